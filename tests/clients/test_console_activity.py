"""The console's pages that keep themselves up to date: Live, Approvals and Tokens."""

import gzip
import re

from browser import expect
from company import GITHUB, REPOSITORY
from harness import bearer, wait_until


def test_the_chart_speaks_its_numbers_and_a_bar_leads_to_its_calls(console):
    tab = console("auditor")
    chart = tab.visit("live?period=7d").get_by_role("slider")
    chart.press("Home")
    expect(chart).to_have_attribute("aria-valuetext", re.compile(": 0 allowed, 0 refused$"))
    chart.press("End")
    if chart.get_attribute("aria-valuetext").endswith(": 0 allowed, 0 refused"):
        chart.press("ArrowLeft")  # a new bar began after the calls
    counts = re.search(r"(\d+) allowed, (\d+) refused", chart.get_attribute("aria-valuetext"))
    chart.press("Enter")
    rows = tab.rows("Events")
    expect(rows.filter(has_text="Allowed")).to_have_count(int(counts[1]))
    expect(rows.filter(has_text="Refused")).to_have_count(int(counts[2]))
    assert int(counts[1]) > 0


def test_no_click_decides_an_approval_that_was_not_read(console, company):
    locum, token = company.locum, company.issue("shop", subject="hurried")

    def states():
        items = locum.api("GET", f"/v1/approvals?state=all&token_id={token.id}")["items"]
        return [item["state"] for item in items]

    assert company.merge(31, token) == 403
    tab = console("approver")
    request = tab.main.locator(".wire")
    expect(request).to_contain_text("pulls/31/merge")
    (first,) = locum.api("GET", "/v1/approvals")["items"]
    locum.cli("approval", "deny", first["id"])
    packed = bearer(token.string) | {"Content-Encoding": "gzip"}
    path = f"{REPOSITORY}/pulls/32/merge"
    assert (
        locum.client(token, GITHUB).request("PUT", path, packed, gzip.compress(b"{}")).status == 403
    )

    onward = tab.main.get_by_role("link", name="Next that is waiting")
    expect(onward).to_be_visible()
    expect(request).to_contain_text("pulls/31/merge")
    onward.click()
    expect(tab.main).to_contain_text("is compressed, and cannot be shown")
    tab.main.get_by_label("Reason").press("Enter")
    tab.main.get_by_role("button", name="Approve").dispatch_event("click", {"detail": 2})
    tab.press("Deny")
    expect(tab.main.get_by_text("Denied", exact=True)).to_be_visible()
    assert states() == ["denied", "denied"]
    assert locum.audit(type="approval.approved", token_id=token.id) == []

    tab.follow("History")
    entries = tab.main.get_by_role("list", name="Approvals").get_by_role("link")
    expect(entries).to_contain_text(["pulls/32/merge", "pulls/31/merge"])


def test_an_update_keeps_folds_and_focus_and_a_filter_bounds_revoking(console, company):
    tab = console("admin")
    fold = tab.visit("tokens").get_by_role("button", name="Children of fix-checkout")
    fold.press("Enter")
    doomed = company.issue("shop", subject="a&b c")
    expect(tab.rows("Tokens").filter(has_text="a&b c")).to_have_count(1)
    expect(fold).to_be_focused()
    expect(tab.main).not_to_contain_text("fix-checkout/review")

    tab.main.get_by_role("searchbox", name="Subject").fill("a&b c")
    tab.press("Filter")
    tab.press("Revoke all that match")
    tab.fill({"Reason": "leaked"})
    tab.confirm("Revoke all that match")
    expect(tab.main).to_contain_text("No token matches")
    revoked = company.locum.api("GET", "/v1/tokens?state=revoked")["items"]
    assert [token["id"] for token in revoked] == [doomed.id]


def test_pause_holds_live_still_even_for_an_answer_on_its_way(console, company):
    tab = console("auditor")
    calls = tab.rows("Recent activity")
    expect(calls.first).to_be_visible()
    with tab.delaying("/v1/audit") as arrived:
        arrived()
        tab.press("Pause")
        assert company.call(company.lead, "GET", GITHUB, f"{REPOSITORY}/unseen") == 200
        wait_until(lambda: "/unseen" in str(company.locum.audit(type="request")), "its record")

    # The menu's count goes on, and so tells when two of Live's turns would have passed.
    asked = []
    tab.page.on("request", lambda request: asked.append(request.url))
    for _ in range(2):
        tab.page.wait_for_event("requestfinished", lambda request: "limit=99" in request.url)
    assert [url for url in asked if "/v1/audit" in url] == []
    assert calls.filter(has_text="/unseen").count() == 0
    tab.press("Resume")
    expect(calls.first).to_contain_text("/unseen")


def test_a_page_says_when_the_broker_is_slow_until_it_answers(open_tab, company):
    tab = open_tab(company.locum)
    tab.page.clock.install()
    tab.sign_in(company.keys["agent"])
    expect(tab.rows("Tokens").first).to_be_visible()
    with tab.delaying("/v1/tokens") as arrived:
        arrived()
        tab.page.clock.fast_forward(10_000)
        expect(tab.main).to_contain_text("slow to answer")
    expect(tab.main).not_to_contain_text("slow to answer")


def test_a_subject_does_not_pass_for_whoever_acted(console, company):
    token = company.issue("shop", subject="on-call")
    company.locum.api("POST", f"/v1/tokens/{token.id}/revoke", {}, key=company.keys["admin"])
    tab = console("auditor")
    tab.visit(f"audit?token_id={token.id}")
    expect(tab.rows("Events")).to_contain_text(["by platform", "by ci"])
    tab.visit("identities/platform")
    expect(tab.rows("Events").first).to_contain_text("token.revoked")


def test_a_page_says_when_it_is_out_of_date(locum, open_tab):
    tab = open_tab(locum.start()).follow_link()
    expect(tab.main).to_contain_text("Start with a secret")
    locum.stop()
    expect(tab.main.get_by_role("alert")).to_contain_text("may be out of date")
    tab.page.goto("about:blank")
    tab.problems[:] = [problem for problem in tab.problems if "net::ERR_" not in problem]
