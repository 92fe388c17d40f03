"""What the TCP port gives a browser, and what it refuses the pages of other sites."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest
from contract import add_identity, checked, failed_start, refused

CONSOLE = Path(__file__).parents[2] / "clients/console"
TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


@pytest.fixture(scope="module")
def shared(module_locum):
    return checked(module_locum)


@pytest.fixture(scope="module")
def key(shared):
    return add_identity(shared, "admin", "admin")


def get(locum, path, **headers):
    return locum.call("GET", path, tcp=True, headers=headers)


def test_every_file_of_the_console_is_served_as_it_is(shared):
    for file in filter(Path.is_file, CONSOLE.rglob("*")):
        response = get(shared, f"/console/{file.relative_to(CONSOLE)}")
        if file.suffix in TYPES:
            assert (response.status, response.header("Content-Type")) == (200, TYPES[file.suffix])
            assert response.body == file.read_bytes(), file
        else:
            refused(response, 404, "not_found")
    assert get(shared, "/console/").body == (CONSOLE / "index.html").read_bytes()
    assert shared.call("HEAD", "/console/", tcp=True).status == 200


@pytest.mark.parametrize("path", ["/", "/console"])
def test_the_bare_address_leads_to_the_console(shared, path):
    response = get(shared, path)
    assert (response.status, response.header("Location")) == (302, "/console/")


@pytest.mark.parametrize("name", ["../v1/status", "..%2f..%2fMakefile", "lib/", "index.html%00"])
def test_nothing_else_is_served(shared, name):
    refused(get(shared, f"/console/{name}"), 404, "not_found")


def test_files_are_only_read(shared):
    response = shared.call("POST", "/console/", tcp=True)
    refused(response, 405, "method_not_allowed")
    assert response.header("Allow") == "GET, HEAD"


@pytest.mark.parametrize(
    "path", ["/console/", "/console/icon.svg", "/console/none", "/v1/status", "/v1/status?a=%ff"]
)
def test_every_answer_has_the_strict_policy(shared, key, path):
    response = shared.call("GET", path, key=key)
    policy = dict(
        part.split(" ", 1) for part in response.header("Content-Security-Policy").split("; ")
    )
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert set(policy.values()) == {"'none'", "'self'"}
    for directive in ("default-src", "base-uri", "form-action", "frame-ancestors", "trusted-types"):
        assert policy[directive] == "'none'"
    assert response.header("X-Content-Type-Options") == "nosniff"
    assert response.header("Cache-Control") == "no-store"
    assert response.header("Cross-Origin-Opener-Policy") == "same-origin"
    assert response.header("Cross-Origin-Resource-Policy") == "same-origin"


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "127.0.0.1:9", "[::1]:8641"])
def test_addresses_and_localhost_are_its_own_names_on_any_port(shared, key, host):
    assert get(shared, "/console/", Host=host).status == 200
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert shared.call("POST", "/v1/sessions", key=key, headers=headers).status == 201


@pytest.mark.parametrize(
    "host", ["rebound.test", "localhost.rebound.test", "127.0.0.1.rebound.test", "a@localhost", ""]
)
def test_another_name_is_refused_even_with_a_key(shared, key, host):
    for path in ("/", "/console/", "/v1/whoami"):
        response = shared.call("GET", path, key=key, headers={"Host": host})
        refused(response, 403, "unknown_host", "broker.advertise_url")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Origin", "http://other.test"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "http://localhost:{port}"),
        ("Origin", "https://127.0.0.1:{port}"),
        ("Origin", "http://127.0.0.1:{port}@other.test"),
        ("Origin", "null"),
        ("Origin", ""),
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
    ],
)
def test_a_call_from_another_origin_is_refused_even_with_a_key(shared, key, name, value):
    headers = {name: value.format(port=urlsplit(shared.status()["api_url"]).port)}
    for method in ("GET", "POST", "OPTIONS"):
        body = {"name": "forged", "allow": ["a.test"]} if method == "POST" else None
        response = shared.call(method, "/v1/scopes", body, key=key, headers=headers)
        refused(response, 403, "cross_origin")
        assert response.header("Access-Control-Allow-Origin") is None
    assert shared.api("GET", "/v1/scopes")["items"] == []
    assert get(shared, "/console/", **headers).status == 200


def test_behind_a_reverse_proxy(locum):
    locum.configure("broker.advertise_url", "https://locum.corp.test/")
    made = checked(locum).api("POST", "/v1/console/links")
    assert made["url"] == f"https://locum.corp.test/console/#code={made['code']}"
    key = locum.api("POST", "/v1/sessions", key=made["code"])["key"]
    for host in ("locum.corp.test", "127.0.0.1:8641"):
        headers = {"Host": host, "Origin": "https://locum.corp.test"}
        assert locum.call("GET", "/v1/whoami", key=key, headers=headers).status == 200
    again = locum.api("POST", "/v1/console/links", key=add_identity(locum, "remote", "auditor"))
    assert again["url"].startswith("https://locum.corp.test/console/#code=")
    for origin in ("http://locum.corp.test", "https://wiki.corp.test"):
        headers = {"Host": "locum.corp.test", "Origin": origin}
        refused(locum.call("GET", "/v1/whoami", key=key, headers=headers), 403, "cross_origin")
    refused(get(locum, "/console/", Host="wiki.corp.test"), 403, "unknown_host")


def test_under_tls_the_certificate_decides_the_names(locum, ca):
    both = str(ca.issue("127.0.0.1"))
    locum.configure("broker.tls", {"cert_file": both, "key_file": both})
    made = checked(locum).api("POST", "/v1/console/links")
    assert made["url"].startswith("https://127.0.0.1:")

    def sign_in(origin):
        headers = {"Host": "locum.corp.test", "Origin": origin}
        return locum.call("POST", "/v1/sessions", key=made["code"], headers=headers)

    refused(sign_in("http://locum.corp.test"), 403, "cross_origin")
    assert sign_in("https://locum.corp.test").status == 201

    def link_by(host):
        return locum.call("POST", "/v1/console/links", key=key, headers={"Host": host})

    key = add_identity(locum, "remote", "auditor")
    url = link_by("locum.corp.test:8641").json()["url"]
    assert url.startswith("https://locum.corp.test:8641/console/#code=")
    for host in ("a.test/b", "a.test#", "a.test?", "a@b.test", "a.test\\b", 'a.test"', "é.test"):
        refused(link_by(host), 403, "unknown_host")


def test_an_advertised_url_with_a_path_is_refused(locum):
    locum.configure("broker.advertise_url", "https://corp.test/locum")
    assert "broker: 'advertise_url' must be a scheme, a host and a port" in failed_start(locum)
