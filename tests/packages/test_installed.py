"""The package and `make install` on a fresh system, with no source tree in sight."""

import json
import shlex
import subprocess

import pytest
from harness import TIMEOUT, wait_until
from machine import ENVIRONMENT, run
from manual import commands
from shop import ADMIN, CURL

UNITS = ("locum", "locum-injector")
INSTALL = "dpkg -i /root/locum_*.deb"


@pytest.fixture(params=["package", "clone"])
def installed(request, machine, release):
    if request.param == "package":
        machine.sh(INSTALL)
    else:
        run("cp", "-a", release.staged / "usr/local", machine.root / "usr")
        machine.sh(commands("Installing")[-1])


@pytest.fixture
def service(machine, shop):
    machine.sh(INSTALL)
    shop.configure("/etc/locum/config.json")
    machine.sh("systemctl enable --now locum")
    shop.add_secret()


def test_on_a_laptop_no_service_starts_and_the_main_job_runs(installed, machine, shop):
    machine.halt()
    machine.boot()
    for unit in UNITS:
        assert machine.show(unit, "ActiveState") == "inactive"
        assert machine.show(unit, "UnitFileState") == "disabled"
    # A sandbox can mount /proc only where one is wholly visible, as it is outside a container.
    machine.sh("mount -t proc proc /mnt; useradd -m someone")
    shop.configure("/home/someone/.config/locum/config.json")
    machine.sh("chown -R someone: /home/someone; install -d -o someone /srv/project")
    locum = "cd /srv/project; sudo -u someone locum"
    shop.add_secret(locum)
    shop.check_answer(machine.out(f"{locum} run --scope shop -- sh -c {shlex.quote(CURL)}"))
    assert shop.audited_calls(locum) == 1
    machine.sh(f"{locum} stop")


def test_the_service_runs_the_main_job_confined(installed, machine, shop):
    shop.configure("/etc/locum/config.json")
    machine.sh(commands("One server")[0])
    shop.add_secret()
    shop.check_call()
    assert shop.audited_calls() == 1

    broker, injector = json.loads(machine.out(f"{ADMIN} status --json"))["pids"]
    assert machine.show("locum", "MainPID") == str(broker)
    user = machine.out("id -u locum")
    for pid in (broker, injector):
        status = machine.out(f"cat /proc/{pid}/status").splitlines()
        assert {"NoNewPrivs:\t1", "Seccomp:\t2", "CapBnd:\t" + "0" * 16} <= set(status)
        assert "\t".join(["Uid:", *[user] * 4]) in status
    assert "without seccomp" not in machine.out(f"{ADMIN} status")  # nspawn may deny Landlock
    refused = machine.sh(f"nsenter -t {broker} -m touch /etc/locum/config.json", check=False)
    assert "Read-only file system" in refused.stderr
    assert machine.out("stat -c '%U %a' /var/lib/locum-key/key") == "locum 600"


def test_systemd_approves_of_the_units(machine):
    machine.sh(INSTALL)
    for unit in UNITS:
        result = machine.sh(f"systemd-analyze verify --man=no {unit}.service")
        assert result.stdout + result.stderr == ""
        machine.sh(f"systemd-analyze security --offline=yes --threshold=15 {unit}.service")


def test_no_command_starts_a_second_daemon(service, machine):
    for state in ("start", "stop"):
        machine.sh(f"systemctl {state} locum")
        forgot_the_user = machine.sh("locum secret list", check=False)
        assert forgot_the_user.returncode == 1 and "sudo -u locum locum" in forgot_the_user.stderr
    for command in ("secret list", "status", "doctor"):
        result = machine.sh(f"{ADMIN} {command}", check=False)
        assert result.returncode == 1 and "systemctl status locum" in result.stdout + result.stderr
    assert "locum" not in machine.out("cat /proc/[0-9]*/comm || true")
    machine.sh("test ! -e /root/.local; export LOCUM_HOME=/root/own; locum secret list; locum stop")


def test_no_agent_is_pointed_into_the_services_closed_folder(service, machine):
    for form in ("", "--format env"):
        result = machine.sh(f"{ADMIN} token issue --scope shop {form}")
        assert "locum ca export" in result.stdout + result.stderr
        assert "/var/lib/locum" not in result.stdout


def test_a_start_that_fails_is_reported_and_explained(machine):
    machine.sh(INSTALL)
    machine.write("/etc/locum/config.json", '{"brokr": {}}')
    assert machine.sh("systemctl start locum", check=False).returncode != 0
    wait_until(lambda: "brokr" in machine.journal(), "the cause to reach the journal")


def test_a_stop_lets_a_request_finish(service, machine, shop):
    shop.api.hold()
    command = machine.command(shop.agent())
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as agent:
        exchange = shop.api.take()
        machine.sh("systemctl stop --no-block locum")
        wait_until(
            lambda: machine.sh("curl localhost:8642", check=False).returncode == 7,
            "the proxy port to close",
        )
        shop.echo(exchange)
        exchange.release()
        shop.check_answer(agent.communicate(timeout=TIMEOUT)[0])
    wait_until(lambda: machine.show("locum", "ActiveState") == "inactive", "the service to stop")
    machine.sh("systemctl start locum")
    assert shop.audited_calls() == 1


def test_a_broker_that_dies_is_started_again(service, machine, shop):
    first = machine.show("locum", "MainPID")
    machine.sh(f"kill -KILL {first}")
    wait_until(lambda: machine.show("locum", "MainPID") not in (first, "0"), "another broker")
    machine.sh("systemctl start locum")  # waits for it
    shop.check_call()


def test_a_backup_is_restored_across_a_key_rotation(service, machine, shop):
    backup, restore = commands("Backup")[:2]
    machine.sh(f"{backup}{ADMIN} key rotate")
    machine.sh(f"{ADMIN} secret remove shop; ! {ADMIN} secret show shop")
    machine.sh("mv /var/backups/locum/*.db /var/backups/locum/2030-01-31.db")
    assert machine.sh(restore, check=False).returncode != 0
    machine.sh(f"{restore.strip()} --key-file /var/lib/locum-key/key.old.1")
    shop.check_call()


def test_upgrade_remove_and_purge_keep_the_store_and_its_key(service, machine, shop):
    first = machine.show("locum", "MainPID")
    machine.sh(INSTALL)  # to dpkg, an upgrade
    assert machine.show("locum", "MainPID") not in (first, "0")
    assert machine.show("locum-injector", "ActiveState") == "inactive"
    shop.check_call()

    machine.sh("dpkg --remove locum")
    assert "locum" not in machine.out("cat /proc/[0-9]*/comm || true")
    assert "Keeping /var/lib/locum-key" in machine.out("dpkg --purge locum")
    assert machine.out("find /usr /etc/systemd/system/*.wants -name '*locum*'") == ""

    machine.sh(INSTALL)
    assert machine.show("locum", "ActiveState") == "inactive"
    machine.sh("systemctl start locum")
    shop.check_call()
    assert shop.audited_calls() == 2
