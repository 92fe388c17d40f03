"""Tokens that are asked for at once, and so share commits."""

from concurrent.futures import ThreadPoolExecutor

# The second is refused before anything is written; the third only after its row and event are.
ASKS = [
    ({"scopes": ["github"]}, 201),
    ({"scopes": ["missing"]}, 404),
    ({"scopes": ["github"], "environment": {"ca_file": "relative"}}, 400),
]


def test_each_caller_gets_its_own_answer_and_only_successes_are_kept(locum):
    locum.add_secret("github")

    def ask(number):
        body, status = ASKS[number % len(ASKS)]
        answer = locum.call("POST", "/v1/tokens", {**body, "subject": f"s{number}"})
        assert answer.status == status
        return answer.json()

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, range(90)))

    issued = {token["id"]: token["subject"] for token in answers[:: len(ASKS)]}
    assert list(issued.values()) == [f"s{number}" for number in range(0, 90, len(ASKS))]
    assert {t["id"]: t["subject"] for t in locum.api("GET", "/v1/tokens")["items"]} == issued
    events = locum.api("GET", "/v1/audit?type=token.issued")["items"]
    assert sorted(event["token_id"] for event in events) == sorted(issued)
    locum.cli("audit", "verify")
