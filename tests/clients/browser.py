"""Debian's Chromium, driven by Playwright, on the console of one Locum and nothing else."""

import contextlib
import importlib
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from agent import TOOLS
from harness import TIMEOUT, Locum, wait_until

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}
AXE = TOOLS / "node/node_modules/axe-core/axe.min.js"
# No name resolves. Playwright's own flags turn off updates, sync and telemetry.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


def import_playwright() -> Any:
    """From the clients' packages, whose others must not mix with the system's pytest."""
    packages = sysconfig.get_path("platlib", "venv", {"platbase": str(TOOLS / "venv")})
    sys.path.append(packages)
    try:
        return importlib.import_module("playwright.sync_api")
    finally:
        sys.path.remove(packages)


playwright = import_playwright()
expect = playwright.expect
expect.set_options(timeout=TIMEOUT * 1000)


@contextlib.contextmanager
def chromium(home: Path) -> Iterator[Any]:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH; `make test-clients` installs it"
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    flags = [*OFFLINE, "--disable-gpu"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=flags, env=env)
        with contextlib.closing(browser):
            yield browser


class Tab:
    """One tab with storage of its own. `problems` has what no page may ever do.

    options are those of Playwright's new_context(), such as viewport and color_scheme.
    """

    def __init__(self, browser: Any, locum: Locum, **options: Any) -> None:
        self.locum = locum
        self.origin = str(locum.status()["api_url"]).rstrip("/")
        self.problems: list[str] = []
        defaults = {"viewport": DESKTOP, "locale": "en-GB", "timezone_id": "UTC"}
        self.context = browser.new_context(**{**defaults, "reduced_motion": "reduce", **options})
        self.context.set_default_timeout(TIMEOUT * 1000)
        self.page = self.context.new_page()
        self.page.on("console", self._on_message)
        self.page.on("pageerror", lambda error: self.problems.append(f"uncaught: {error}"))
        self.page.on("dialog", self._on_dialog)
        self.page.on("request", self._on_request)
        self.page.on("response", self._on_response)

    def _on_message(self, message: Any) -> None:
        """Chromium reports a breach of the CSP here. It also logs each refusal by the API."""
        is_refusal = "responded with a status of 4" in message.text
        from_api = message.location["url"].startswith(f"{self.origin}/v1/")
        if message.type in ("error", "warning") and not (is_refusal and from_api):
            self.problems.append(f"console: {message.text} ({message.location['url']})")

    def _on_dialog(self, dialog: Any) -> None:
        self.problems.append(f"a script opened a dialog: {dialog.message}")
        dialog.dismiss()

    def _on_request(self, request: Any) -> None:
        if not request.url.startswith((f"{self.origin}/console/", f"{self.origin}/v1/")):
            self.problems.append(f"asked for {request.url}")

    def _on_response(self, response: Any) -> None:
        if response.status == 403:
            self.problems.append(f"offered what the role may not do: {response.url}")

    def follow_link(self) -> "Tab":
        """Signs in as the daemon's own user, by the link of `locum console`."""
        self.page.goto(self.locum.cli_json("console", "--no-browser")["url"])
        return self._signed_in()

    def sign_in(self, key: str) -> "Tab":
        self.page.goto(f"{self.origin}/console/")
        self.page.locator("input[type=password]").fill(key)
        self.page.keyboard.press("Enter")
        return self._signed_in()

    def _signed_in(self) -> "Tab":
        expect(self.page.get_by_role("navigation").first).to_be_attached()
        return self

    def visit(self, route: str) -> Any:
        """Opens a route such as "scopes/github". Returns its content, once it is drawn."""
        script = """hash => {
            history.pushState(null, "", hash);
            dispatchEvent(new HashChangeEvent("hashchange"));
        }"""
        self.page.evaluate(script, f"#/{route}")
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)
        return self.main

    @property
    def main(self) -> Any:
        return self.page.get_by_role("main")

    @property
    def dialog(self) -> Any:
        return self.page.get_by_role("dialog")

    def press(self, name: str) -> None:
        """The button of that name: the open dialog's, or else the page's."""
        place = self.dialog if self.dialog.count() else self.page
        place.get_by_role("button", name=name, exact=True).click()

    def follow(self, name: str) -> None:
        """A link, to its end."""
        self.page.get_by_role("link", name=name, exact=True).first.click()
        self.settle()

    def settle(self) -> None:
        """Waits for the page that the address names."""
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        expect(self.main).not_to_have_attribute("aria-busy", "true")

    def fill(self, fields: Mapping[str, str], within: Any = None) -> None:
        """By label, in the dialog unless told otherwise."""
        for label, text in fields.items():
            control = (within or self.dialog).get_by_label(label, exact=True)
            if control.evaluate("element => element.localName") == "select":
                control.select_option(text)
            else:
                control.fill(text)

    def confirm(self, name: str) -> None:
        """Presses the dialog's button, which must close it."""
        dialog = self.dialog.element_handle()
        self.press(name)
        dialog.wait_for_element_state("hidden")
        self.settle()

    def download(self, name: str) -> Path:
        """The file that this button saves."""
        with self.page.expect_download() as download:
            self.press(name)
        return Path(download.value.path())

    @contextlib.contextmanager
    def delaying(self, route: str) -> Iterator[Callable[[], None]]:
        """Holds back calls to a route until the block ends. Yields a way to wait for the first."""
        held: list[Any] = []
        holding = True

        def arrived() -> None:
            # Playwright runs its handlers only during one of its own calls.
            wait_until(lambda: self.page.evaluate("true") and held, f"a call to {route}")

        self.page.route(
            f"{self.origin}{route}*",
            lambda call: held.append(call) if holding else call.continue_(),
        )
        yield arrived
        holding = False
        for call in held:
            call.continue_()

    def rows(self, table: str) -> Any:
        return self.main.get_by_role("table", name=table, exact=True).locator("tbody tr")

    def barriers(self, within: str = "html") -> list[str]:
        """What axe finds against WCAG and its own best practices."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        found = self.page.evaluate(
            "within => axe.run(within, {preload: false, resultTypes: ['violations']})", within
        )
        return [
            f"{violation['id']}: {node['html'][:200]}: {node['failureSummary']}"
            for violation in found["violations"]
            for node in violation["nodes"]
        ]

    def overflow(self) -> int:
        """By how many pixels the page scrolls sideways."""
        script = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
        return int(self.page.evaluate(script))

    def close(self) -> list[str]:
        """Returns the problems. What the page holds is searched for stored values too."""
        self.locum.leaks.watch("the console's page", self.page.content().encode())
        self.context.close()
        return self.problems
