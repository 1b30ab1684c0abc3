"""The queue places and sweep scores that pages show, in a real browser."""

import re

from playwright.sync_api import expect

from tests.support.texts import TEST


def test_queue_places_and_a_sweep_of_two_systems_that_lacks_a_seed(page, server):
    worse = [(source, f"Fisch {target}") for source, target in TEST]
    spec = {"method": "score", "source_lang": "en", "target_lang": "de", "metrics": ["chrf"]}
    spec |= {
        "test": [server.upload(TEST)],
        "systems": {"same": server.upload(TEST), "worse": server.upload(worse)},
    }
    grid = {"span_metric": [None], "seed": [0, 1]}
    body = {"name": "Seeds", "spec": spec, "grid": grid, "queue": "gpu"}  # no worker takes them
    sweep = server.api.post("sweeps/", json=body).json()
    page.goto(f"/runs/{sweep['runs'][1]['id']}/")
    expect(page.locator("#state")).to_contain_text("Number 2 in the queue. No worker can take it")
    page.get_by_label("Queue").select_option("cpu")
    page.get_by_role("button", name="Change").click()
    expect(page.locator("h1")).to_have_text("Seeds: span_metric null, seed 1 Succeeded")
    server.api.post(f"sweeps/{sweep['id']}/cancel/")
    page.goto(f"/sweeps/{sweep['id']}/")
    expect(page.locator(".figures tbody tr")).to_have_text(
        [re.compile(r"same\s+100\.0\s+1 of 2 seeds"), re.compile(r"worse\s+9\d\.\d\s+1 of 2 seeds")]
    )
