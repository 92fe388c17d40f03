"""Signing in to the console: links, sessions, and all the ways in which they end."""

import re
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from contract import add_identity, checked, files_of, refused
from harness import wait_until
from harness.clock import Clock


@pytest.fixture(scope="module")
def shared(module_locum):
    return checked(module_locum)


def link(locum, **login):
    return locum.api("POST", "/v1/console/links", **login)


def sign_in(locum, key=None):
    return locum.api("POST", "/v1/sessions", key=key or link(locum)["code"])


def works(locum, session):
    response = locum.call("GET", "/v1/whoami", key=session["key"])
    assert response.status in (200, 401), response.text
    return response.status == 200


def story(locum, session):
    events = (event for event in locum.events() if event.get("session_id") == session["id"])
    return [(e["type"], e["actor"], e.get("via") or e.get("cause")) for e in events]


def test_a_link_signs_in_once_as_whoever_made_it(shared):
    me = shared.api("GET", "/v1/whoami")
    made = link(shared)
    assert made["url"] == f"{shared.status()['api_url']}/console/#code={made['code']}"
    refused(shared.call("GET", "/v1/secrets", key=made["code"]), 401, "unauthenticated", "only")
    refused(shared.call("POST", "/v1/console/links", key=made["code"]), 401, "unauthenticated")

    session = sign_in(shared, made["code"])
    assert shared.api("GET", "/v1/whoami", key=session["key"]) == me
    refused(shared.call("POST", "/v1/sessions", key=made["code"]), 401, "unauthenticated", "used")
    shared.api("POST", "/v1/scopes", {"name": "by-link", "allow": ["a.test"]}, key=session["key"])
    assert shared.audit(type="scope.added")[-1]["actor"] == me["name"]

    shared.api("DELETE", "/v1/sessions/current", key=session["key"])
    assert not works(shared, session)
    assert story(shared, session) == [
        ("session.link_created", me["name"], None),
        ("session.started", me["name"], "link"),
        ("session.ended", me["name"], "signed_out"),
    ]


def test_of_many_who_race_for_a_link_one_gets_in(shared):
    code = link(shared)["code"]
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: shared.call("POST", "/v1/sessions", key=code), range(8))
    assert sorted(answer.status for answer in answers) == [201] + [401] * 7


def test_a_session_cannot_prolong_itself(shared):
    session = sign_in(shared)
    for path in ("/v1/sessions", "/v1/console/links"):
        refused(shared.call("POST", path, key=session["key"]), 403, "forbidden", "cannot start")


def test_the_local_admins_session_has_none_of_the_sockets_powers(shared):
    key = sign_in(shared)["key"]
    refused(shared.call("POST", "/v1/match", {"texts": ["guess"]}, key=key), 403, "forbidden")


def test_no_cookie_is_set_or_heeded(shared):
    response = shared.call("POST", "/v1/sessions", key=link(shared)["code"])
    assert response.header("Set-Cookie") is None
    cookie = {"Cookie": f"session={response.json()['key']}"}
    refused(shared.call("GET", "/v1/whoami", tcp=True, headers=cookie), 401, "unauthenticated")


@pytest.mark.parametrize(
    ("method", "suffix", "body"),
    [("PATCH", "", {"disabled": True}), ("POST", "/rotate", {}), ("DELETE", "", None)],
)
def test_sessions_and_links_end_with_their_identitys_key(shared, method, suffix, body):
    name = f"holder-{method.lower()}"
    key = add_identity(shared, name, "auditor")
    session, unused, bystander = sign_in(shared, key), link(shared, key=key), sign_in(shared)
    assert (session["name"], session["role"]) == (name, "auditor")

    shared.api(method, f"/v1/identities/{name}{suffix}", body)
    if method == "PATCH":
        shared.api("PATCH", f"/v1/identities/{name}", {"disabled": False})
    if method == "DELETE":
        add_identity(shared, name, "admin")
    assert not works(shared, session) and works(shared, bystander)
    refused(shared.call("POST", "/v1/sessions", key=unused["code"]), 401, "unauthenticated")
    assert story(shared, session) == [
        ("session.started", name, "key"),
        ("session.ended", bystander["name"], "identity"),
    ]


@pytest.mark.parametrize("listed", [{"filed": {"role": "auditor", "disabled": True}}, {}])
def test_a_policy_file_ends_sessions_too(locum, listed):
    def apply(identities):
        body = {"policy": {"identities": identities}, "prune": True}
        return locum.call("POST", "/v1/policy/apply", body)

    session = sign_in(locum, add_identity(checked(locum), "filed", "auditor"))
    refused(apply({"filed": {"role": "admin"}}), 409, "conflict", "cannot be changed")
    assert locum.api("GET", "/v1/whoami", key=session["key"])["role"] == "auditor"
    assert apply(listed).status == 200
    assert apply({"filed": {"role": "auditor"}}).status == 200
    assert not works(locum, session)


def test_an_agents_session_has_the_scopes_that_its_identity_has_now(shared):
    def issue(scope):
        return shared.call("POST", "/v1/tokens", {"scopes": [scope]}, key=key)

    for name in ("earlier", "later"):
        shared.add_scope(name, allow=["a.test"])
    key = sign_in(shared, add_identity(shared, "moved", "agent", scopes=["earlier"]))["key"]
    assert (issue("earlier").status, issue("later").status) == (201, 403)
    shared.api("PATCH", "/v1/identities/moved", {"scopes": ["later"]})
    assert (issue("earlier").status, issue("later").status) == (403, 201)
    others = shared.issue("later").id
    refused(shared.call("GET", f"/v1/tokens/{others}", key=key), 404, "not_found")


def test_only_an_admin_ends_anothers_session(shared):
    auditor, approver = (add_identity(shared, role, role) for role in ("auditor", "approver"))
    session = sign_in(shared, approver)
    refused(shared.call("DELETE", f"/v1/sessions/{session['id']}", key=auditor), 403, "forbidden")
    refused(shared.call("DELETE", "/v1/sessions/current", key=approver), 404, "not_found")
    assert works(shared, session)

    assert re.search(rf"{session['id']} +approver", shared.cli("session", "list").stdout)
    assert "of approver" in shared.cli("session", "end", session["id"], "--reason", "left").stdout
    assert not works(shared, session)
    ended = shared.audit(type="session.ended")[-1]
    assert (ended["holder"], ended["cause"], ended["reason"]) == ("approver", "revoked", "left")
    assert "ended already" in shared.cli("session", "end", session["id"], check=False).stderr


def test_a_holders_33rd_session_displaces_its_oldest(shared):
    key, bystander = add_identity(shared, "many-tabs", "approver"), sign_in(shared)
    sessions = [sign_in(shared, key) for _ in range(33)]
    (gone,) = [session for session in sessions if not works(shared, session)]
    assert gone["created_at"] == sessions[0]["created_at"] and works(shared, bystander)
    assert story(shared, gone)[-1] == ("session.ended", "many-tabs", "displaced")

    whole = shared.api("GET", "/v1/sessions?limit=1000")["items"]
    page = shared.api("GET", "/v1/sessions?limit=5")
    paged = page["items"]
    while page["next"]:
        page = shared.api("GET", f"/v1/sessions?limit=5&cursor={page['next']}")
        paged += page["items"]
    assert paged == whole and len(whole) >= 33

    shared.api("DELETE", "/v1/identities/many-tabs")
    assert "many-tabs" not in shared.call("GET", "/v1/sessions?limit=1000").text


def test_links_and_sessions_expire(locum):
    clock = Clock(locum)
    brief = sign_in(locum, add_identity(locum, "brief", "admin", expires_in_seconds=3600))
    assert brief["expires_at"] == locum.api("GET", "/v1/identities/brief")["expires_at"]
    session, in_time, late = sign_in(locum), link(locum), link(locum)

    clock.jump(3 * 60)
    assert works(locum, sign_in(locum, in_time["code"]))
    clock.jump(3 * 60)
    refused(locum.call("POST", "/v1/sessions", key=late["code"]), 401, "unauthenticated")
    clock.jump(11 * 3600)
    assert works(locum, session) and not works(locum, brief)
    clock.jump(3600)
    assert not works(locum, session)
    assert locum.api("GET", "/v1/sessions")["items"] == []


def test_a_session_outlives_a_restart_and_a_new_unlock_key_but_not_a_restore(locum):
    session, unused, signed_out = sign_in(checked(locum)), link(locum), sign_in(locum)
    locum.api("POST", "/v1/backup", {"path": str(locum.work / "backup")})
    locum.api("DELETE", "/v1/sessions/current", key=signed_out["key"])
    locum.restart()
    assert works(locum, session)
    locum.api("POST", "/v1/restore", {"path": str(locum.work / "backup")})
    assert not works(locum, session) and not works(locum, signed_out)
    refused(locum.call("POST", "/v1/sessions", key=unused["code"]), 401, "unauthenticated")

    session = sign_in(locum)
    locum.api("POST", "/v1/key/rotate")
    assert works(locum, session)


def test_keys_and_codes_are_on_no_disk_even_if_pasted(locum):
    locum.configure("log.level", "debug")
    code = link(locum)["code"]
    key = sign_in(locum, code)["key"]
    locum.add_scope("pasted", allow=["a.test"], reason=f"{key} {code}")
    locum.call("GET", f"/console/{key}", tcp=True)
    assert locum.audit(type="scope.added")[-1]["reason"] == " ".join(["lcs_" + "*" * 40] * 2)
    everything = b"".join(files_of(locum).values()) + locum.log().encode()
    assert key[4:].encode() not in everything and code[4:].encode() not in everything


def test_a_session_edited_in_the_store_is_void(locum):
    edits = ["identity_id = ''", "expires_at_ms = expires_at_ms + 1", "name = 'other'"]
    key = add_identity(locum, "reader", "auditor")
    untouched, *sessions = (sign_in(locum, key) for _ in range(len(edits) + 1))
    locum.stop()
    with closing(sqlite3.connect(locum.home / "data/store.db")) as db, db:
        for session, edit in zip(sessions, edits, strict=True):
            db.execute(f"UPDATE sessions SET {edit} WHERE id = ?", [session["id"]])
    assert works(locum, untouched)
    assert not any(works(locum, session) for session in sessions)


@pytest.fixture
def browser(shared):
    """A stand-in that saves its arguments in the file `opened` beside it."""
    program = shared.work / "browser"
    program.write_text('#!/bin/sh\ncd "${0%/*}" && echo "$@" >new && mv new opened\n')
    program.chmod(0o755)
    (shared.work / "opened").unlink(missing_ok=True)
    return program


def test_locum_console_keeps_the_link_out_of_the_browsers_arguments(shared, browser):
    result = shared.cli("console", env={"BROWSER": str(browser)})
    url, opened, page = (
        result.stdout.strip(),
        shared.work / "opened",
        shared.home / "run/console.html",
    )
    wait_until(opened.exists, "the browser to start")
    assert opened.read_text() == f"{page}\n"
    assert f'content="0; url={url}"' in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert sign_in(shared, url.partition("#code=")[2])["role"] == "admin"


@pytest.mark.parametrize("flag", ["--no-browser", "--json"])
def test_locum_console_can_just_print(shared, browser, flag):
    page = shared.home / "run/console.html"
    page.unlink(missing_ok=True)
    assert (
        "/console/#code=lcs_" in shared.cli("console", flag, env={"BROWSER": str(browser)}).stdout
    )
    assert not page.exists()


def test_locum_console_signs_in_as_the_identity_of_a_remote_caller(shared):
    key_file = shared.work / "remote.key"
    key_file.touch(0o600)
    key_file.write_text(add_identity(shared, "remote", "approver"))
    env = {"LOCUM_URL": shared.status()["api_url"], "LOCUM_KEY_FILE": str(key_file)}
    assert sign_in(shared, shared.cli_json("console", env=env)["code"])["name"] == "remote"


@pytest.mark.parametrize("host", ["localhost:9", "127.0.0.1:9", "[::1]:9"])
def test_a_link_leads_to_the_address_that_a_forwarded_caller_used(shared, host):
    key = add_identity(shared, "forwarded-" + host.encode().hex(), "approver")
    made = link(shared, key=key, headers={"Host": host})
    assert made["url"] == f"http://{host}/console/#code={made['code']}"
    # Nothing has checked the Host of a call on the socket.
    assert link(shared, headers={"Host": host})["url"].startswith(shared.status()["api_url"])


def test_locum_console_says_why_it_cannot_work_without_tcp(locum):
    locum.configure("broker.listen", None)
    result = locum.cli("console", check=False)
    assert result.returncode == 1 and "broker.listen" in result.stderr and not result.stdout
