"""Very long names at a phone's width, and the question before a delete."""

from playwright.sync_api import expect

from tests.support.texts import TEST

LONG = "W" * 190
# Elements that reach past the screen's edge, unless they are in a box that is meant to scroll.
OVERFLOWING_JS = """() => [...document.querySelectorAll("body *")]
  .filter((element) => element.getBoundingClientRect().right > innerWidth + 1)
  .filter((element) => !element.parentElement.closest(".scroll, .tabs, pre, .site nav"))
  .map((element) => element.outerHTML.slice(0, 100))"""


def create(server, path, **body):
    response = server.api.post(path, json=body)
    assert response.status_code == 201, response.text
    return response.json()["id"]


def create_long_named_things(server):
    """Returns the pages that show them."""
    test = server.upload([*TEST, (LONG, LONG)], LONG)
    systems = {
        f"{LONG}{word}": server.upload([*TEST, (LONG, f"{word} {LONG}")], f"{LONG}{word}")
        for word in ("Ja", "Nein")
    }
    spec = {"method": "score", "source_lang": "en", "target_lang": "de", "test": [test]}
    sweep = create(
        server, "sweeps/", name=LONG, spec=spec | {"systems": systems}, grid={"seed": [0]}
    )
    run = server.wait_until_ended(server.api.get(f"sweeps/{sweep}/").json()["runs"][0]["id"])["id"]
    weights = {"correct": 1, "minor": 0, "major": -1, "critical": -2}
    create(server, "severity-maps/", name=LONG[:100], **weights)
    evaluation = create(server, "evaluations/", name=LONG, run=[run], kind="direct")
    create(server, "corrections/", run=run, test=0, number=10, system=f"{LONG}Ja", edit=LONG)
    return [
        *("/", "/runs/new/?method=score", f"/runs/{run}/", f"/runs/{run}/heatmap/"),
        *(f"/compare/?run={run}", "/sweeps/", f"/sweeps/{sweep}/", "/sweeps/new/"),
        *("/datasets/", f"/datasets/{test}/", f"/datasets/{test}/skipped/", "/corrections/"),
        *("/evaluations/", f"/evaluations/new/?run={run}", f"/evaluations/{evaluation}/"),
        *("/workers/", "/account/", "/account/people/", "/severity-maps/"),
    ]


def test_long_names_fit_every_page_and_a_delete_asks_first(page, server):
    paths = create_long_named_things(server)
    server.command("token", "--name", LONG[:100])
    page.goto("/account/people/")
    page.get_by_label("User name").fill(LONG[:150])
    page.get_by_role("button", name="Add, and make").click()
    expect(page.locator("#link")).to_contain_text(f"{server.url}/sign-in/")
    for path in [page.url, *paths]:
        page.goto(path)
        page.evaluate(
            "document.querySelectorAll('details:not([hx-get])').forEach((d) => d.open = true)"
        )
        for width in (1280, 768, 360):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate(OVERFLOWING_JS) == [], (path, width)

    row = page.get_by_role("row").filter(has_text=LONG[:100])
    row.get_by_role("button", name="Delete…").click()
    expect(page.get_by_role("alertdialog")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Keep it").click()
    expect(page.get_by_role("alertdialog")).to_be_hidden()
    row.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(row).to_have_count(0)
