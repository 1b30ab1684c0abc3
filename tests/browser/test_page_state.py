"""What a user has typed survives presets, Back and reloads, in a real browser."""

import re

from playwright.sync_api import expect

from tests.support.texts import PAIRS, TRAIN


def test_typed_options_survive_a_preset_and_back_and_then_launch(page, server, tiny):
    page.goto(f"/runs/new/?train={server.upload(TRAIN)}")
    page.get_by_label("Model", exact=True).first.fill(tiny("t5").name)
    page.get_by_label("Max steps").fill("7")
    page.get_by_role("button", name="Improve without references").click()
    page.get_by_label("Beta").fill("0.3")
    page.get_by_label("Method").select_option("grpo")
    expect(page.get_by_label("Reward level")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Beta")).to_have_value("0.3")
    expect(page.get_by_label("Method")).to_have_value("dpo_mbr")
    page.get_by_role("button", name="Launch").dblclick()
    expect(page).to_have_url(re.compile(r"/runs/\d+/$"))
    spec = server.api.post(f"runs/{page.url.split('/')[-2]}/cancel/").json()["spec"]
    assert [spec[name] for name in ("method", "beta", "max_steps")] == ["dpo_mbr", 0.3, 7]


def test_a_clone_differs_only_in_what_is_changed_on_the_page(page, server, tiny):
    weights = {"correct": 1, "minor": 0, "major": -3, "critical": -30}
    map_id = server.api.post("severity-maps/", json={"name": "brief", **weights}).json()["id"]
    run_id = server.launch(
        queue="gpu",  # no worker takes it
        method="ppo",
        model=tiny("t5").name,
        reward={"metric": "reference_spans", "severity_map": "brief"},
        max_sources=None,
        metrics=["ter", "bleu"],
    )
    server.api.patch(f"runs/{run_id}/", json={"priority": 7})
    original = server.api.post(f"runs/{run_id}/cancel/").json()
    assert server.api.delete(f"severity-maps/{map_id}/").status_code == 204
    page.goto(f"/runs/{run_id}/")
    pins = page.locator("pre", has_text="severity_maps")
    original_pins = pins.text_content()
    page.get_by_role("link", name="Clone").click()
    expect(page.get_by_text("A copy of A run")).to_be_visible()
    page.get_by_label("Max steps").fill("9")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("h1")).to_contain_text("A run (copy)")
    copy = server.api.post(f"runs/{page.url.split('/')[-2]}/cancel/").json()
    assert copy["spec"] == original["spec"] | {"max_steps": 9}
    assert (copy["queue"], copy["priority"], pins.text_content()) == ("gpu", 7, original_pins)


def test_split_sizes_survive_the_checks_a_refusal_and_a_search(page, server):
    page.goto(f"/datasets/{server.upload(PAIRS)}/")
    size = page.get_by_label("Test", exact=True)
    size.fill("5000")
    expect(page.get_by_role("heading", name="Checks")).to_be_visible()
    page.reload()
    expect(size).to_have_value("5000")
    page.get_by_role("button", name="Split").click()
    expect(page.locator("main .notice.error")).to_be_visible()
    page.get_by_label("Search").fill(PAIRS[0][0])
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".rows tbody tr")).to_have_count(1)
    expect(size).to_have_value("5000")
