"""In a real browser: the way in by `locum console`, and the fences around the console."""

import pytest
from browser import Tab, chromium, expect
from contract import add_identity
from harness.mock import Mock


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture
def tab(browser, module_locum):
    opened = Tab(browser, module_locum)
    yield opened
    opened.close()


@pytest.fixture
def neighbour():
    """The address of a page on another port of this machine, as an agent's dev server would be."""
    mock = Mock(None)
    mock.handler = lambda exchange: exchange.respond("<p>Hi", headers={"Content-Type": "text/html"})
    yield f"http://{mock.address}/"
    mock.stop()


def test_the_file_that_locum_console_opens_signs_in_once(browser, tab, module_locum):
    url = module_locum.cli("console", env={"BROWSER": "true"}).stdout.strip()
    sent = []
    tab.page.on("request", lambda request: sent.append(request))
    tab.page.goto((module_locum.home / "run/console.html").as_uri(), wait_until="commit")
    expect(tab.page.get_by_role("navigation").first).to_be_attached()
    assert tab.page.url.startswith(f"{tab.origin}/console/") and "lcs_" not in tab.page.url
    assert tab.context.cookies() == [] and tab.page.evaluate("localStorage.length") == 0
    code = url.partition("#code=")[2]
    assert not any(code in request.url.partition("#")[0] for request in sent)
    carried = [
        (request.url, name)
        for request in sent
        for name, value in request.headers.items()
        if code in value
    ]
    assert carried == [(f"{tab.origin}/v1/sessions", "authorization")]

    second = Tab(browser, module_locum)
    second.page.goto(url)
    expect(second.page.get_by_text("link has been used")).to_be_visible()
    assert second.close() == []


@pytest.mark.parametrize(
    "script",
    [
        "document.body.innerHTML = '<b>markup</b>'",
        "document.createElement('script').textContent = 'code()'",
        "trustedTypes.createPolicy('default', {createHTML: text => text})",
    ],
)
def test_the_browser_will_parse_no_string_as_markup_or_code(tab, script):
    tab.page.goto(f"{tab.origin}/console/")
    outcome = tab.page.evaluate(f"() => {{ try {{ {script} }} catch (e) {{ return e.name }} }}")
    assert outcome == "TypeError"


def test_the_console_can_send_nothing_elsewhere(tab, neighbour):
    send = "url => fetch(url, {mode: 'no-cors'}).then(() => 'sent', () => 'blocked')"
    tab.page.goto(f"{tab.origin}/console/")
    assert tab.page.evaluate(send, neighbour) == "blocked"
    assert any("connect-src" in problem for problem in tab.problems)


def test_a_page_on_another_port_can_neither_call_nor_frame_it(tab, module_locum, neighbour):
    key = add_identity(module_locum, "known", "admin")
    tab.follow_link().page.goto(neighbour)
    assert tab.page.evaluate("sessionStorage.length") == 0

    add_scope = """([origin, key]) => fetch(`${origin}/v1/scopes`, {
        method: 'POST',
        headers: {Authorization: `Bearer ${key}`},
        body: JSON.stringify({name: 'forged', allow: ['a.test']}),
    }).then(() => 'answered', () => 'blocked')"""
    assert tab.page.evaluate(add_scope, [tab.origin, key]) == "blocked"
    assert module_locum.api("GET", "/v1/scopes")["items"] == []

    frame = """src => new Promise(onload => document.body.append(
        Object.assign(document.createElement('iframe'), {src, onload: () => onload()})))"""
    tab.page.evaluate(frame, f"{tab.origin}/console/")
    assert tab.page.frames[1].url.startswith("chrome-error:")
