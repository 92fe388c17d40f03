"""locum doctor."""

import json
import os
import shlex

import pytest
from harness import closed_port


def doctor(locum, **options):
    """The findings, by check. The exit status must agree with them."""
    result = locum.cli("doctor", "--json", check=False, **options)
    findings = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == any(finding["status"] == "failed" for finding in findings)
    return {finding["check"]: finding for finding in findings}


def test_on_a_new_machine_it_starts_and_makes_nothing(user_locum):
    user_locum.config = None
    findings = doctor(user_locum)
    assert (findings["daemon"]["status"], findings["daemon"]["detail"]) == (
        "warning",
        "not running",
    )
    assert "defaults" in findings["configuration"]["detail"]
    assert list(user_locum.home.iterdir()) == []


def test_a_working_installation_passes(module_user_locum):
    module_user_locum.start()
    findings = doctor(module_user_locum)
    for check in ("configuration", "files", "sandbox", "daemon", "curl", "git"):
        assert findings[check]["status"] == "ok", findings[check]
    version = module_user_locum.run("git", "--version").stdout.split()[2].split(".")
    assert findings["git"]["detail"].endswith(f" is {version[0]}.{version[1]}")
    lines = module_user_locum.cli("doctor").stdout.splitlines()
    assert ["ok", "sandbox"] in [line.split()[:2] for line in lines]


def test_it_agrees_with_run_on_whether_a_limit_can_be_enforced(module_user_locum):
    module_user_locum.add_scope("nothing", allow=["api.test"])
    findings = doctor(module_user_locum)
    limits = {"--memory": "512M", "--cpus": "1", "--pids": "256"}
    assert {check for check in findings if check.startswith("--")} == set(limits)
    for flag, value in limits.items():
        run = module_user_locum.cli("run", "--scope", "nothing", flag, value, "true", check=False)
        assert findings[flag]["status"] == ("ok" if run.returncode == 0 else "warning")


@pytest.mark.parametrize(
    ("name", "mode", "status"),
    [
        ("key", 0o640, "failed"),
        ("data/store.db", 0o604, "failed"),
        ("run", 0o755, "failed"),
        ("config.json", 0o666, "failed"),
        ("config.json", 0o664, "warning"),
        ("presets/it's mine.json", 0o646, "failed"),
        ("../bin/locum-injector", 0o757, "failed"),
        ("../bin/locum-init", 0o757, "failed"),
    ],
)
def test_a_wrong_mode_is_named_with_a_command_that_mends_it(module_user_locum, name, mode, status):
    locum = module_user_locum.start()
    path = (locum.home / name).resolve()
    path.parent.mkdir(0o700, exist_ok=True)
    path.touch()
    path.chmod(mode)
    finding = doctor(locum)["files"]
    locum.run("sh", "-c", finding["hint"].removeprefix("Run: "))
    assert finding["status"] == status and shlex.split(finding["hint"])[-1] == str(path)
    assert doctor(locum)["files"]["status"] == "ok"


def test_each_key_that_the_configuration_names_must_be_private(user_locum):
    paths = {name: user_locum.work / name for name in ("port.key", "join.key", "url", "signing")}
    for path in paths.values():
        path.touch()
        path.chmod(0o644)
    port, join, url, signing = map(str, paths.values())
    user_locum.configure("injector.tls", {"cert_file": "port.pem", "key_file": port})
    user_locum.configure("join", {"brokers": ["https://broker.test"], "key_file": join})
    user_locum.configure("webhooks.chat", {"url_file": url, "secret_file": signing})
    report = user_locum.cli("doctor", check=False).stdout
    assert [name for name, path in paths.items() if f"{path} is open to" not in report] == []


def test_a_wrong_configuration_does_not_stop_the_other_checks(user_locum):
    user_locum.configure("injector.thredas", 2)
    findings = doctor(user_locum)
    assert findings["configuration"]["status"] == "failed"
    assert "thredas" in findings["configuration"]["detail"]
    assert findings["files"]["status"] == findings["sandbox"]["status"] == "ok"


def test_a_broker_that_is_not_there_is_a_failure(user_locum):
    key = user_locum.work / "key"
    key.touch(0o600)
    key.write_text("lck_" + "a" * 40)
    env = {"LOCUM_URL": f"http://127.0.0.1:{closed_port()}", "LOCUM_KEY_FILE": str(key)}
    assert doctor(user_locum, env=env)["daemon"]["status"] == "failed"


def test_it_runs_no_client_that_an_agent_could_have_written(user_locum):
    planted = user_locum.work / "node_modules/.bin/git"
    planted.parent.mkdir(parents=True)
    planted.write_text(f"#!/bin/sh\n: >{user_locum.work}/ran\n")
    planted.chmod(0o755)
    findings = doctor(user_locum, env={"PATH": f"{planted.parent}:{user_locum.env['PATH']}"})
    assert findings["git"]["detail"].startswith(f"{planted} is not the system's")
    assert not (user_locum.work / "ran").exists()


def test_a_client_that_ignores_proxy_variables_gets_a_remedy(user_locum):
    (user_locum.bin / "java").touch(0o755)
    assert "base URL" in doctor(user_locum)["java"]["hint"]


def test_without_user_namespaces_it_gives_the_cause_and_a_remedy(user_locum):
    # The limit is that of a namespace made for this command, and ends with it.
    script = "echo 0 >/proc/sys/user/max_user_namespaces; locum doctor --json"
    result = user_locum.run("unshare", "--map-root-user", "sh", "-ec", script, check=False)
    findings = {item["check"]: item for item in map(json.loads, result.stdout.splitlines())}
    assert (result.returncode, findings["sandbox"]["status"]) == (1, "failed")
    assert "max_user_namespaces" in findings["sandbox"]["hint"]


@pytest.mark.skipif(os.geteuid() != 0, reason="in a user namespace, bwrap is not root's")
def test_a_sandbox_in_which_a_command_fails_does_not_pass(locum):
    # The mount is in a namespace made for this command, and ends with it.
    script = "mount --bind /bin/false /bin/sh; locum doctor"
    result = locum.run("unshare", "--mount", "sh", "-ec", script, check=False)
    assert "/bin/sh ended with status 1 in the sandbox" in result.stdout


def test_a_missing_first_process_is_named(user_locum):
    (user_locum.bin / "locum-init").unlink()
    findings = doctor(user_locum)
    assert findings["files"]["status"] == findings["sandbox"]["status"] == "failed"
    assert "locum-init" in findings["sandbox"]["detail"]
