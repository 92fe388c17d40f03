"""The console's pages that keep themselves up to date: Live, Approvals and Tokens."""

import gzip
import re

from browser import expect
from company import GITHUB, REPOSITORY
from harness import bearer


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


def test_a_page_says_when_it_is_out_of_date(locum, open_tab):
    tab = open_tab(locum.start()).follow_link()
    expect(tab.main).to_contain_text("Start with a secret")
    locum.stop()
    expect(tab.main.get_by_role("alert")).to_contain_text("may be out of date")
    tab.page.goto("about:blank")
    tab.problems[:] = [problem for problem in tab.problems if "net::ERR_" not in problem]
