"""Every example of the SDKs in the docs is run as it is written, the TypeScript after tsc."""

import json
import re
import shutil
import subprocess

import pytest
from agent import PROGRAMS, PYTHON, QUIET, TOOLS, folder_of
from harness import TIMEOUT
from orchestrator import ROOT, Orchestrator, install

PAGES = ("README.md", "docs/sdks.md", "clients/python/README.md", "clients/typescript/README.md")
EXAMPLES = {
    f"{re.sub(r'[^A-Za-z]', '-', page)}-{number}": found
    for page in PAGES
    for number, found in enumerate(
        re.findall(r"^```(python|ts)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    )
}
# No option is given for `await using`: the SDK's types bring what it needs.
TSC = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"]
MISUSE = """import { Locum, ForbiddenError, LocumError } from "locum-sdk";
const locum = new Locum();
// @ts-expect-error
await locum.lease({ scope: "github" });
// @ts-expect-error
locum.audit({ decision: "maybe" });
// @ts-expect-error
const text: string = await locum.withLease({}, () => 1);
function codeOf(error: LocumError): string {
  return error instanceof ForbiddenError ? "" : error.code;
}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = install(tmp_path_factory.getbasetemp())
    sources = {name: source for name, (language, source) in EXAMPLES.items() if language == "ts"}
    for name, source in (sources | {"misuse": MISUSE}).items():
        (project / f"{name}.ts").write_text(source)
    tsc = [TOOLS / "node/node_modules/.bin/tsc", *TSC, *project.glob("*.ts")]
    subprocess.run(tsc, cwd=project, check=True, timeout=10 * TIMEOUT)
    return project


@pytest.fixture(scope="module")
def shared(module_locum):
    locum = module_locum
    locum.configure("approvals.wait", 0)
    locum.github = locum.mock("api.github.com")
    locum.key = locum.add_secret("github")
    locum.add_scope("held", secret="github", approve=["POST api.github.com"])
    # A lease passes on none of the variables that keep gh quiet.
    quiet = " ".join(f"{name}={value}" for name, value in QUIET.items())
    commands = {
        "gh": f"env {quiet} {shutil.which('gh')}",
        "docker": f"{PYTHON} {PROGRAMS / 'docker_stand_in.py'}",
    }
    for name, command in commands.items():
        (locum.work / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (locum.work / name).chmod(0o755)
    locum.env["PATH"] = f"{locum.work}:{folder_of('gh')}:{locum.env['PATH']}"
    return locum


def test_the_packages_carry_their_types_and_locums_version(project, shared):
    version = shared.status()["version"]
    assert (project / "python/locum/py.typed").exists()
    assert (project / f"python/locum_sdk-{version}.dist-info").exists()
    package = json.loads((project / "node_modules/locum-sdk/package.json").read_text())
    assert package["version"] == version


def test_the_documented_npm_install_survives_npm_ci_and_leaves_the_source_alone(shared):
    (line,) = re.findall(r"^    (npm install [^#]*)", (ROOT / "docs/sdks.md").read_text(), re.M)
    install_it = [word.replace("../locum", str(ROOT)) for word in line.split()]
    before = set((ROOT / "clients/typescript").rglob("*"))
    (shared.work / "package.json").write_text("{}")
    env = {**QUIET, "PATH": f"{folder_of('node')}:{shared.env['PATH']}"}
    for command in (install_it, ["npm", "ci"]):
        shared.run(*command, "--offline", "--no-audit", env=env)
    program = 'import("locum-sdk").then((sdk) => console.log(sdk.Locum.name))'
    assert shared.run("node", "-e", program, env=env).stdout == "Locum\n"
    assert set((ROOT / "clients/typescript").rglob("*")) == before


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example(shared, project, name):
    language, source = EXAMPLES[name]
    sdk = Orchestrator(shared, language, project)
    token = shared.issue("held")
    client = shared.client(token, "api.github.com")
    labels, bug = "/repos/acme/app/issues/7/labels", b'{"labels":["bug"]}'
    for path, body in ((labels, bug), (labels, b"{}"), (f"{labels}?a", bug), (f"/{name}", bug)):
        assert client.request("POST", path, body=body).status == 403
    shared.github.reset()
    shared.github.handle(lambda exchange: exchange.respond('{"login": "ada"}'))

    program = source if language == "python" else (project / f"{name}.js").read_text()
    output = shared.run(*sdk.command(program), env=sdk.env).stdout

    if re.search(r"lease\(", source, re.I):
        seen = {(r.target, r.header("Authorization")) for r in shared.github.requests}
        assert seen == {("/user", f"token {shared.key}")} and "ada" in output
        issued = shared.api("GET", "/v1/tokens?scope=github:read")["items"]
        assert {token["state"] for token in issued} == {"revoked"} and sdk.leftovers() == []
    elif "approvals(" in source:
        decided = shared.api("GET", f"/v1/approvals?state=all&token_id={token.id}")["items"]
        assert [approval["state"] for approval in decided] == ["approved", *["denied"] * 3]
    else:
        assert f"/{name}" in output
    shared.revoke(token)
