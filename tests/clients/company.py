"""A small company's Locum, with agents at work: what the console's tests and pictures show."""

import json

from contract import add_identity
from harness import Exchange, Locum, Token, bearer, fresh_secret

GITHUB, ANTHROPIC, STRIPE = "api.github.com", "api.anthropic.com", "api.stripe.com"
REPOSITORY = "/repos/acme/shop"


class Company:
    """`keys` has a key for each role. `lead` is a token of the agent, and `helper` its child."""

    def __init__(self, locum: Locum) -> None:
        self.locum = locum
        locum.configure("approvals.wait", 0)
        self.upstream = locum.mock(GITHUB, ANTHROPIC, STRIPE, "api.openai.com", "api.crm.test")
        self.upstream.handle(self._answer)
        for name in ("github", "anthropic", "stripe"):
            locum.add_secret(name, value=fresh_secret())
        locum.add_scope(
            "shop",
            secret="github",
            allow=[f"GET {GITHUB}{REPOSITORY}/**", f"POST {GITHUB}{REPOSITORY}/pulls"],
            approve=[f"PUT {GITHUB}{REPOSITORY}/pulls/*/merge"],
            deny=[f"DELETE {GITHUB}/**"],
            max_ttl_seconds=4 * 3600,
        )
        locum.add_scope(
            "refunds",
            secret="stripe",
            allow=[f"GET {STRIPE}/v1/charges/**"],
            approve=[f"POST {STRIPE}/v1/refunds"],
            max_uses=200,
            rate="60/min",
        )
        self.keys = {
            "admin": add_identity(locum, "platform", "admin"),
            "auditor": add_identity(locum, "compliance", "auditor"),
            "approver": add_identity(locum, "on-call", "approver"),
            "agent": add_identity(locum, "ci", "agent", scopes=["shop", "anthropic", "refunds"]),
        }
        self.lead = self.issue(
            "shop", "anthropic", subject="fix-checkout", reason="Fix the failing checkout test"
        )
        self.helper = self.issue("shop", subject="fix-checkout/review", parent_id=self.lead.id)
        self.support = self.issue("refunds", subject="support-triage", reason="Morning queue")

    @staticmethod
    def _answer(exchange: Exchange) -> None:
        exchange.respond('{"ok": true}', headers={"Content-Type": "application/json"})

    def issue(self, *scopes: str, **keys: str) -> Token:
        """As the agent."""
        request = {"scopes": scopes, **keys}
        return Token(self.locum.api("POST", "/v1/tokens", request, key=self.keys["agent"]))

    def call(self, token: Token, method: str, host: str, path: str, body: object = None) -> int:
        """Returns the status."""
        client = self.locum.client(token, host)
        data = None if body is None else json.dumps(body).encode()
        headers = bearer(token.string) | ({"Content-Type": "application/json"} if data else {})
        status = client.request(method, path, headers, data).status
        client.close()
        return status

    def work(self) -> None:
        """Six calls that are allowed, and two that are refused."""
        statuses = [
            self.call(self.lead, "GET", GITHUB, f"{REPOSITORY}/issues/418"),
            self.call(self.lead, "POST", ANTHROPIC, "/v1/messages", {}),
            self.call(self.lead, "GET", GITHUB, f"{REPOSITORY}/contents/src/checkout.ts"),
            self.call(self.lead, "DELETE", GITHUB, f"{REPOSITORY}/git/refs/heads/main"),
            self.call(self.lead, "POST", GITHUB, f"{REPOSITORY}/pulls", {"head": "fix"}),
            self.call(self.helper, "GET", GITHUB, f"{REPOSITORY}/pulls/421/files"),
            self.call(self.helper, "GET", GITHUB, "/repos/acme/payroll/contents"),
            self.call(self.support, "GET", STRIPE, "/v1/charges/ch_3Nq"),
        ]
        assert statuses == [200, 200, 200, 403, 200, 200, 403, 200]

    def merge(self, pull: int, token: Token | None = None, title: str = "Fix checkout") -> int:
        """A call that needs approval: 403 until it has one, and then 200."""
        path = f"{REPOSITORY}/pulls/{pull}/merge"
        body = {"commit_title": title, "merge_method": "squash"}
        return self.call(token or self.lead, "PUT", GITHUB, path, body)
