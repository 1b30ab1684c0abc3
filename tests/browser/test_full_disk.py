"""A run that fills the disk, in a real browser. tests/support/full_disk simulates the disk."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_numbers import move_to_cpu
from tests.support.texts import TEST


@pytest.fixture
def large_run(server):
    """A queued run. The disk is full from when it makes its folder until that is deleted."""
    dataset = server.upload(TEST)
    spec = {"method": "score", "source_lang": "en", "target_lang": "de"}
    spec |= {"test": [dataset], "systems": {"same": dataset}}
    body = {"spec": spec, "queue": "gpu"}  # no worker takes it before the link is made
    pk = server.api.post("runs/", json=body).json()["id"]
    link = server.home / "fills-the-disk"
    link.symlink_to(server.home / "runs" / str(pk))
    yield pk
    link.unlink()


def test_a_run_that_fills_the_disk_gives_that_reason_and_can_be_deleted(page, server, large_run):
    page.goto(f"/runs/{large_run}/")
    assert page.request.get("/health/").json()["disk"]
    move_to_cpu(page)
    expect(page.locator("h1 .badge")).to_have_text("Failed")
    expect(page.locator("#state").get_by_role("alert")).to_have_text(
        "The disk is full; free some space, and then resume the run."
    )
    assert not page.request.get("/health/").json()["disk"]

    page.reload()  # or a late live update could close the question
    page.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page).to_have_url("/")
    assert server.api.get(f"runs/{large_run}/").status_code == 404
    assert page.request.get("/health/").json()["disk"]
