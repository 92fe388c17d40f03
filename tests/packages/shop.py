"""The main job, as it is done on a scratch machine: an API that wants a key, and an agent."""

import json
from typing import Any

from harness import Authority, Exchange, Mock, fresh_secret
from machine import Machine

HOST = "api.example.test"
CURL = f'curl -sS -H "Authorization: Bearer $API_KEY" https://{HOST}/v1/orders'
ADMIN = "sudo -u locum locum"


class Shop:
    def __init__(self, machine: Machine, ca: Authority) -> None:
        self.machine, self.key = machine, fresh_secret()
        self.api = Mock(ca.server_context(HOST))
        self.api.handler = self.echo
        machine.write("/etc/test-ca.pem", ca.file.read_text())
        self.egress = {
            "allow_private": ["127.0.0.1/32"],
            "ca_files": ["/etc/test-ca.pem"],
            "resolve": {f"{HOST}:443": self.api.address},
        }

    @staticmethod
    def echo(exchange: Exchange) -> None:
        exchange.respond(exchange.request.header("Authorization") or "")

    def configure(self, path: str, **sections: Any) -> None:
        self.machine.write(path, json.dumps({"egress": self.egress, **sections}))

    def add_secret(self, locum: str = ADMIN) -> None:
        self.machine.sh(f"{locum} secret add shop --host {HOST} --env API_KEY", input=self.key)

    def agent(self) -> str:
        """A script that calls the API through the service."""
        return f"""{ADMIN} ca export >/tmp/ca.pem
            {ADMIN} token issue --scope shop --format env --ca-file /tmp/ca.pem >/tmp/agent.env
            . /tmp/agent.env; {CURL}"""

    def check_answer(self, answer: str) -> None:
        assert self.api.last.header("Authorization") == f"Bearer {self.key}"
        assert answer == "Bearer " + "*" * len(self.key)

    def check_call(self) -> None:
        self.check_answer(self.machine.out(self.agent()))

    def audited_calls(self, locum: str = ADMIN) -> int:
        lines = self.machine.out(f"{locum} audit list --type request --json").splitlines()
        self.machine.sh(f"{locum} audit verify")
        return sum(json.loads(line)["status"] == 200 for line in lines)
