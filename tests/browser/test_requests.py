"""Requests that are repeated or that fail, in a real browser."""

from playwright.sync_api import expect

from tests.support.texts import PAIRS, tsv

# Sends the form three times at once, as a browser with no JavaScript would for repeated clicks.
SEND_THREE_TIMES_JS = """({ form }) => Promise.all([1, 2, 3].map(async () =>
  (await fetch(form.action, { method: "POST", body: new FormData(form) })).url))"""


def test_a_double_click_or_a_reload_makes_one_thing(page, server):
    def count_datasets():
        return server.api.get("datasets/").json()["count"]

    before = count_datasets()
    page.goto("/datasets/new/")
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "twice.tsv", "mimeType": "text/plain", "buffer": tsv(PAIRS).encode()}
    )
    page.get_by_label("Source language").fill("en")
    page.get_by_label("Target language").fill("de")
    page.get_by_role("button", name="Import").dblclick()
    expect(page.get_by_role("heading", name="Checks")).to_be_visible()
    assert count_datasets() == before + 1
    urls = page.get_by_role("button", name="Split").evaluate(SEND_THREE_TIMES_JS)
    assert (len(set(urls)), count_datasets()) == (1, before + 4)

    page.goto("/account/")
    tokens = page.locator("tr", has_text="Revoke")
    before = tokens.count()
    page.get_by_role("button", name="New token").dblclick()
    expect(page.locator("#token")).to_be_visible()
    page.reload()
    expect(page.get_by_text("already been sent")).to_be_visible()
    expect(tokens).to_have_count(before + 1)


def test_a_failed_request_is_shown_until_one_succeeds(page, server, tiny):
    notice = page.locator("#request-error")
    run_id = server.launch(model=tiny("t5").name, queue="gpu")  # no worker takes it
    server.api.post(f"runs/{run_id}/cancel/")
    page.goto(f"/runs/{run_id}/")
    assert server.api.delete(f"runs/{run_id}/").status_code == 204
    with page.expect_response(f"/runs/{run_id}/log/") as response:
        page.get_by_text("Log", exact=True).click()
    assert response.value.status == 404
    expect(notice).to_contain_text("no longer exists")

    page.goto("/runs/new/")
    page.context.set_offline(True)
    page.get_by_text("The same through the API").click()
    expect(notice).to_contain_text("could not be reached")
    page.context.set_offline(False)
    page.get_by_label("Max steps").fill("7")
    expect(page.locator("pre")).to_contain_text('"max_steps": 7')
    expect(notice).to_be_hidden()

    page.context.clear_cookies(name="errata_session")
    page.get_by_label("Max steps").blur()
    expect(notice).to_contain_text("Your session has ended")
    expect(notice.get_by_role("link", name="Sign in")).to_be_visible()
    expect(page.get_by_label("Max steps")).to_have_value("7")
    page.errors.clear()
