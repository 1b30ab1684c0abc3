"""Common tasks from start to end, in a real browser."""

from playwright.sync_api import expect

from tests.support.texts import PAIRS, TEST, TRAIN, tsv

PAIR_WITH_MARKUP = (
    "We see <script>alert(1)</script> 😀.",
    "Wir sehen <img src=x onerror=alert(1)> 😀.",
)


def upload(page, name, text):
    page.goto("/datasets/new/")
    page.get_by_label("File", exact=True).set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    )
    page.get_by_label("Source language").fill("en")
    page.get_by_label("Target language").fill("de")
    page.get_by_role("button", name="Import").click()


def test_from_upload_to_form_to_live_curve_to_heatmap(page, server, tiny):
    upload(page, "exam.tsv", tsv([*TEST, PAIR_WITH_MARKUP]))
    expect(page.get_by_text(PAIR_WITH_MARKUP[0])).to_be_visible()
    upload(page, "lessons.tsv", tsv(TRAIN))
    page.get_by_role("link", name="Train on this").click()
    page.get_by_role("button", name="Fix errors word by word").click()
    page.get_by_label("Model", exact=True).first.fill(tiny("t5").name)
    page.get_by_role("group", name="Test").get_by_label("exam.tsv").check()
    page.get_by_label("Max steps").fill("many")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#id_max_steps_error")).to_contain_text("whole number")
    page.get_by_label("Max steps").fill("150")
    page.get_by_text("Advanced options").click()
    page.get_by_label("Patience").fill("100")
    page.get_by_label("Learning rate", exact=True).fill("0.001")
    page.get_by_text("The same through the API").click()
    expect(page.locator("pre")).to_contain_text('"max_steps": 150')
    page.get_by_role("button", name="Launch").click()

    reward = page.locator("[data-curve=reward][data-points]")
    expect(reward).to_be_visible()
    first = reward.get_attribute("data-points")
    assert int(first) < 150
    expect(reward).not_to_have_attribute("data-points", first)
    expect(page.locator("#samples .marked mark").first).to_be_visible()
    page.reload()
    expect(page.locator(".badge.succeeded").first).to_have_text("Succeeded")
    for curve in ("reward", "loss", "kl", "length"):
        expect(page.locator(f"[data-curve={curve}]")).to_have_attribute("data-points", "150")
    page.get_by_role("link", name="Download").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download model").click()
    assert download.value.path().read_bytes().startswith(b"PK")

    page.get_by_role("link", name="Heatmap").click()
    expect(page.locator(".segment")).to_have_count(len(TEST) + 1)
    expect(page.locator(".segment .base mark").first).to_be_visible()
    expect(page.locator(".segment .tuned mark").first).to_be_visible()
    gains = [float(text) for text in page.locator(".segment header b").all_inner_texts()]
    assert gains == sorted(gains, reverse=True)
    page.get_by_label("Search").fill("<SCRIPT>")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".segment .inputs p")).to_have_text(list(PAIR_WITH_MARKUP))


def test_choosing_columns_then_cleaning_and_splitting(page):
    upload(
        page,
        "unclear.tsv",
        tsv([(target, "x", source) for source, target in [*PAIRS, PAIRS[0]]], "theirs\tnote\tours"),
    )
    expect(page.get_by_role("heading", name="Which columns?")).to_be_visible()
    page.get_by_label("Source column").select_option(index=3)
    page.locator("[name=target_columns]").first.check()
    page.get_by_label("Header", exact=True).select_option("Yes")
    page.get_by_role("button", name="Import").click()
    expect(page.locator(".rows td").nth(1)).to_have_text(PAIRS[0][0])
    page.get_by_role("button", name="Make a cleaned copy").click()
    expect(page.get_by_text("80 pairs")).to_be_visible()
    expect(page.get_by_role("heading", name="Checks")).to_be_visible()
    page.get_by_role("button", name="Split").click()
    page.get_by_role("link", name="Train on this").click()
    assert page.locator("[name=test]:checked").count() == 1


def test_cancelling_from_the_page(page, server, tiny):
    pk = server.launch(model=tiny("t5").name, max_steps=10**6)
    page.goto(f"/runs/{pk}/")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1 .badge")).to_have_text("Cancelled")


def test_adding_a_severity_map_and_reading_the_api_docs(page):
    page.goto("/severity-maps/")
    for label, value in {
        "Name": "steep",
        "Correct": "1",
        "Minor": "0",
        "Major": "-3",
        "Critical": "-30",
    }.items():
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Add map").click()
    expect(page.locator("tr", has_text="steep").locator("mark.critical .token")).to_have_attribute(
        "data-reward", "-30"
    )
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/api/v1/runs/{id}/events/")).to_be_visible()
