"""The correction editor and the heatmap's address, in a real browser with a slow network."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_review import score_systems
from tests.support.texts import TEST

TEXT = "Der Hund stand lange an der Matte, wir sehen einen Vogel Fisch."


@pytest.fixture(scope="module")
def run_id(server):
    return score_systems(server, vendor=[TEXT, *(target for _, target in TEST[1:])])


def open_editor(page, run_id):
    page.goto(f"/runs/{run_id}/heatmap/?segment=1")
    page.get_by_role("button", name="Make a correction").click()
    expect(page.locator(".editor .selectable")).to_have_text(TEXT)


def mark(page, words, severity):
    page.get_by_label("Words to mark").fill(words)
    page.get_by_role("button", name=severity).click()


def save(page):
    page.get_by_role("button", name="Save", exact=True).click()


def test_the_editor_loses_nothing_when_the_network_is_slow_or_a_tab_is_old(page, server, run_id):
    def saved():
        rows = server.api.get("corrections/", params={"run": run_id}).json()["results"]
        fields = ("start", "end", "severity", "missing")
        return [
            ([tuple(map(span.get, fields)) for span in row["spans"]], row["edit"]) for row in rows
        ]

    open_editor(page, run_id)
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    speeds = {"downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", {"offline": False, "latency": 500} | speeds)
    assert page.locator(".chip.suggested").count() > 1
    for severity in ("minor", "critical"):
        page.get_by_label("Severity of Fisch").select_option(severity)
    mark(page, "an", "Minor")
    expect(page.locator(".editor mark.minor").first).to_have_text("an")
    page.get_by_label("These words are omitted").check()
    mark(page, "today", "Major")
    page.get_by_label("Corrected translation").fill("Neu.")
    save(page)
    expect(page.get_by_text("Corrected by admin")).to_be_visible()
    spans = [(21, 23, "minor", ""), (57, 62, "critical", ""), (63, 63, "major", "today")]
    assert saved() == [(spans, "Neu.")]

    page.get_by_role("button", name="Make a correction").click()
    page.get_by_label("Corrected translation").fill("From the older tab.")
    elsewhere = {"run": run_id, "number": 1, "system": "vendor", "spans": [], "edit": "Newer."}
    server.api.post("corrections/", json=elsewhere)
    save(page)
    expect(page.locator(".problem")).to_contain_text("saved on another page")
    assert saved() == [([], "Newer.")]
    page.route("**/correct/**", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Save this page's version").click()
    expect(page.locator("#request-error")).to_contain_text("could not be reached")
    expect(page.locator(".save-state")).to_have_text("Not saved")
    page.errors.clear()
    page.get_by_role("button", name="Save this page's version").click()
    expect(page.locator(".editor")).to_have_count(0)
    expect(page.locator("#request-error")).to_be_hidden()

    network.detach()
    page.get_by_role("button", name="Make a correction").click()
    page.get_by_role("button", name="Remove all").click()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Make a correction").click()
    page.get_by_role("button", name="Delete…").click()
    assert saved() == [(spans, "From the older tab.")]
    page.get_by_role("button", name="Delete for good").click()
    expect(page.locator(".editor")).to_have_count(0)
    assert saved() == []

    page.get_by_label("Token rewards").select_option("mqm")
    page.get_by_role("button", name="Apply").click()
    expect(page).to_have_url(re.compile("segment=1&rewards=mqm"))
    page.get_by_role("link", name="Show all").click()
    page.get_by_role("link", name="#2", exact=True).click()
    expect(page.locator(".segment.rewards")).to_have_count(1)
