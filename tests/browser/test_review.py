"""Corrections and blind evaluations, in a real browser."""

import random
import re

from playwright.sync_api import expect

from mtcore.data.limits import MAX_SEGMENT_CHARACTERS
from tests.browser.test_every_page import check_accessibility
from tests.support.texts import TEST

SELECT_WORD_JS = """(element, word) => {
  const node = [...element.childNodes].findLast((node) => node.data?.includes(word));
  const at = node.data.lastIndexOf(word);
  getSelection().setBaseAndExtent(node, at, node, at + word.length);
}"""


def score_systems(server, **systems):
    def upload(lines):
        fields = {"source_lang": "en", "target_lang": "de"}
        files = {"file": ("out.txt", "\n".join(lines).encode())}
        return server.api.post("datasets/", data=fields, files=files).json()["id"]

    spec = {"method": "score", "source_lang": "en", "target_lang": "de"}
    spec |= {
        "test": [server.upload(TEST)],
        "systems": {name: upload(lines) for name, lines in systems.items()},
    }
    return server.wait_until_ended(server.api.post("runs/", json={"spec": spec}).json()["id"])["id"]


def launch(page, model):
    page.get_by_label("Model", exact=True).first.fill(model)
    page.get_by_label("Max steps").fill("4")
    expect(page.locator("#memory")).to_contain_text("GB")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("h1 .badge")).to_have_text("Succeeded")


def test_correcting_a_span_and_a_translation_and_training_from_them(page, server, tiny):
    texts = ["😀 Wir Fisch sehen einen Vogel.", *(target for _, target in TEST[1:])]
    pk = score_systems(server, vendor=texts)
    server.upload(TEST[1:], "Unseen")
    page.goto(f"/runs/{pk}/heatmap/?segment=1")
    page.get_by_role("button", name="Make a correction").click()
    page.get_by_label("Remove the mark on 😀").click()
    expect(page.locator(".editor mark")).to_have_text(["Fisch"])
    page.get_by_label("Severity of Fisch").select_option("critical")
    expect(page.locator(".editor mark.critical")).to_have_text("Fisch")
    page.locator(".selectable").evaluate(SELECT_WORD_JS, "en")
    expect(page.get_by_label("Words to mark")).to_have_value("en")
    page.get_by_role("button", name="Minor").click()
    expect(page.locator(".editor mark")).to_have_text(["Fisch", "en"])
    check_accessibility(page)
    page.get_by_label("Corrected translation").fill("Wir sehen <b>einen</b> Vogel.")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Corrected by admin")).to_be_visible()
    page.reload()
    expect(page.locator(".correction .edit")).to_have_text("Wir sehen <b>einen</b> Vogel.")
    [saved] = server.api.get("corrections/", params={"run": pk}).json()["results"]
    spans = [(span["start"], span["end"], span["severity"]) for span in saved["spans"]]
    assert spans == [(6, 11, "critical"), (21, 23, "minor")]

    page.get_by_role("link", name="Review").click()
    check_accessibility(page, ready=".segment")
    dataset_count = server.api.get("datasets/").json()["count"]
    page.get_by_role("button", name="Make datasets").dblclick()
    expect(page).to_have_url("/datasets/")
    assert server.api.get("datasets/").json()["count"] == dataset_count + 2
    page.get_by_role("link", name="Corrections: edits").click()
    page.get_by_role("link", name="Train on this").click()
    launch(page, tiny("t5").name)
    without_markup = ["Wir sehen einen Vogel.", "Wir Fisch sehen einen Vogel."]  # as it trains
    expect(page.locator("#samples .sample p")).to_have_text(without_markup)

    page.goto("/datasets/")
    page.get_by_role("link", name="Corrections: spans").click()
    check_accessibility(page, ready="mark.critical")
    page.get_by_role("link", name="Train an annotator").click()
    page.get_by_role("group", name="Test").get_by_label("Unseen").check()
    page.get_by_text("Advanced options").click()
    page.get_by_role("group", name="More train").get_by_label("Corrections: edits").check()
    launch(page, tiny("encoder").name)
    check_accessibility(page, ready="text=Known and predicted errors")
    expect(page.get_by_text("marking everything").first).to_be_visible()
    run_url = page.url
    for tab in ("heatmap/", "checkpoints/", "ship/"):
        check_accessibility(page, run_url + tab)
    page.goto(run_url)
    page.get_by_role("link", name="Use as a reward").click()
    expect(page.get_by_label("Annotator model")).to_have_value(f"run:{run_url.split('/')[-2]}")


def test_the_review_page_shows_a_correction_of_the_largest_size(page, server):
    rng = random.Random(0)
    text, edit = (
        " ".join("".join(rng.choices(letters, k=4)) for _ in range(2000)) + "."
        for letters in ("abcdefghij", "nopqrstuvw")
    )
    assert len(text) == len(edit) == MAX_SEGMENT_CHARACTERS
    pk = score_systems(server, long=[text, *(target for _, target in TEST[1:])])
    body = {"run": pk, "number": 1, "system": "long", "edit": edit}
    correction = server.api.post("corrections/", json=body).json()["id"]
    try:
        page.get_by_role("link", name="Review").click()
        newest = page.locator(".segment").first
        expect(newest.locator(".edit")).to_have_text(edit)
        expect(newest.locator(".marked")).to_have_text(text)
        expect(newest.locator(".marked mark").first).to_be_visible()
    finally:  # another test trains on all of the server's corrections
        server.api.delete(f"corrections/{correction}/")


def expect_no_names_or_result(page, text):
    expect(page.get_by_text(text)).to_be_visible()
    assert "vendor-" not in page.content()
    expect(page.locator(".verdict")).to_have_count(0)


def test_a_blind_evaluation_of_each_kind(page, server):
    good = [target for _, target in TEST]
    pk = score_systems(server, **{"vendor-a": [f"Fisch {text}" for text in good], "vendor-b": good})
    for kind in ("direct", "ab"):
        page.goto(f"/compare/?run={pk}")
        page.get_by_label("Baseline", exact=True).select_option("vendor-b")
        page.get_by_role("button", name="Apply").click()
        expect(page).to_have_url(re.compile("baseline=1"))
        page.get_by_role("link", name="Ask people").click()
        page.get_by_label("Kind").select_option(kind)
        page.get_by_label("Segments").fill("6")
        page.get_by_role("button", name="Start").click()
        expect_no_names_or_result(page, "hidden from you")
        page.get_by_role("link", name="Start rating").click()
        check_accessibility(page, ready=".rating")
        if kind == "ab":  # a wrong click, which is changed below
            page.locator(".card", has_text="Fisch").get_by_role("button").click()
            page.get_by_role("link", name="Previous segment").click()
            expect(page.locator(".card", has=page.locator("[aria-pressed]"))).to_contain_text(
                "Fisch"
            )
        for number in range(1, 7):
            expect_no_names_or_result(page, f"Segment {number} of 6")
            cards = page.locator(".rating .columns .card")
            better, worse = cards.filter(has_not_text="Fisch"), cards.filter(has_text="Fisch")
            if kind == "ab":
                better.get_by_role("button").click()
            else:
                better.locator("[type=range]").fill("90")
                worse.get_by_role("spinbutton").fill("30")
                page.get_by_role("button", name="Next").click()
        expect_no_names_or_result(page, "You have rated every segment")
        page.get_by_role("link", name="Back to your last rating").click()
        expect_no_names_or_result(page, "A new rating replaces")
        last_rating = page.url
        page.get_by_role("link", name="Stop for now").click()
        page.get_by_role("button", name="Finish, and show the result").click()
        verdict = "Raters prefer “vendor-b” to “vendor-a” (p = 0.031)."
        expect(page.locator(".verdict")).to_have_text(verdict)
        expect(page.locator(".score .muted, .figures td").first).to_have_text("vendor-b")
        check_accessibility(page)
        page.goto(last_rating)
        expect(page.get_by_text("can no longer give or change a rating")).to_be_visible()
        expect(page.locator(".rating")).to_have_count(0)
    check_accessibility(page, "/evaluations/")
    check_accessibility(page, "/workers/", "text=Runs, on")
