"""One server, CI and a fleet, set up with the commands and settings of docs/deploy.md."""

import json
import time

import pytest
from harness import wait_until
from harness.postgres import Postgres
from harness.workloads import public_jwk, rsa_key, sign
from manual import commands, settings
from shop import ADMIN, CURL

NAMES = [f"{name}.example.com" for name in ("locum", "proxy", "b1", "b2", "db")]


@pytest.fixture(autouse=True)
def site(machine, ca):
    """Every name is this machine, which has a certificate for them all and trusts its root."""
    machine.sh(f"dpkg -i /root/locum_*.deb; echo 127.0.0.1 {' '.join(NAMES)} >>/etc/hosts")
    pair = ca.issue(*NAMES).read_text()
    split = pair.index("-----BEGIN PRIVATE KEY")
    machine.write("/tls.pem", pair[:split])
    machine.write("/tls.key", pair[split:])
    machine.write("/brokers-ca.pem", ca.file.read_text())
    machine.sh("cat /brokers-ca.pem >>/etc/ssl/certs/ca-certificates.crt")


@pytest.fixture
def postgres(machine, ca):
    with Postgres(port=5432) as server:
        server.serve_tls(ca.issue("db.example.com"))
        server.sql("postgres", "CREATE DATABASE locum OWNER locum")
        machine.write("/var/lib/locum/.pgpass", f"*:*:*:locum:{server.password}\n")
        machine.write("/var/lib/locum/.postgresql/root.crt", ca.file.read_text())
        machine.sh("chmod 600 /var/lib/locum/.pgpass; chown -R locum: /var/lib/locum")
        yield server


def wait_for_lease(machine):
    """The unit has started once it listens, which is before it has joined."""
    ready = "curl -f localhost:8645/readyz"
    wait_until(lambda: machine.sh(ready, check=False).returncode == 0, "a lease")


def run_ci_job(machine, shop):
    key, now = rsa_key("workloads"), int(time.time())
    claims = {"iss": "https://ci.test", "aud": "locum", "sub": "job", "iat": now, "exp": now + 600}
    machine.write("/job.jwt", sign(key, {"alg": "RS256", "kid": "one"}, claims))
    machine.write("/jwks.json", json.dumps({"keys": [public_jwk(key, "one")]}))
    machine.sh(f"""{ADMIN} identity add ci --role agent --scope shop --oidc-jwks /jwks.json \
        --oidc-issuer https://ci.test --oidc-audience locum --oidc-claim sub=job""")
    machine.sh(f"{ADMIN} ca export | cat - /brokers-ca.pem >locum-ca.pem")
    job = commands("CI")[0].replace("github:read", "shop")
    curl = f"{CURL} --proxy-cacert /brokers-ca.pem"
    shop.check_answer(machine.out(f"{job}\n. ./agent.env; {curl}"))


def run_sandboxed_job(machine, shop):
    """As a user of its own, with the identity of run_ci_job. It stops the injector."""
    # bubblewrap can mount a /proc only where one is fully in view.
    machine.sh("mount -t proc proc /mnt; useradd -m runner; install -d -o runner /srv/job")
    machine.write("/srv/job/agent", f"{CURL}; cat /etc/locum-injector/* 2>/dev/null; true")
    job = """cd /srv/job; sudo -u runner LOCUM_URL=https://locum.example.com:8641 \
        locum run --oidc-token-file /job.jwt --scope shop -- sh agent"""
    assert "group locum-run" in machine.sh(job, check=False).stderr
    machine.sh("usermod -aG locum-run runner; systemctl restart locum-injector")
    wait_for_lease(machine)
    shop.check_answer(machine.out(job))
    machine.sh("systemctl stop locum-injector")
    assert "Start locum-injector.service" in machine.sh(job, check=False).stderr


def test_a_server_serves_other_machines(machine, shop):
    start, serve, use = commands("One server")
    machine.sh(start)
    shop.configure("/etc/locum/config.json", **settings("One server")[0])
    machine.sh(serve)
    shop.add_secret()
    assert "shop" in machine.out(use)
    run_ci_job(machine, shop)
    assert shop.audited_calls() == 1


def test_a_fleet_runs_the_main_job(machine, shop, postgres):
    make_key, enrol, start_broker, start_injector = commands("A fleet")
    injector, broker = settings("A fleet")
    machine.sh(make_key)
    shop.configure("/etc/locum-injector/config.json", **injector)
    broker["link"]["injectors"] = json.loads(machine.out(enrol))
    shop.configure("/etc/locum/config.json", **broker)
    machine.sh(start_broker + start_injector)
    assert machine.sh("sudo -u locum-injector ls /var/lib/locum-key", check=False).returncode != 0

    shop.add_secret()
    wait_for_lease(machine)
    run_ci_job(machine, shop)
    run_sandboxed_job(machine, shop)
    assert machine.show("locum-injector", "Result") == "success"
    assert shop.audited_calls() == 2
    machine.sh(commands("Backup")[0])
    machine.sh("test ! -e /var/lib/locum/store.db; test -s /var/backups/locum/*.db")
