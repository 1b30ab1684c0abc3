"""Each page with real results, in light and dark, and at a phone's width."""

import zipfile
from contextlib import suppress

import psutil
import redis
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.server import wait_for
from tests.support.texts import TEST, TRAIN

UNUSUAL_PAIRS = [
    ("我们去公园 👩🏽‍🚀 12", "نذهب إلى الحديقة 👩🏽‍🚀 12"),
    ("<script>x</script>", "=1+1 <pad>"),
]
WRONG = "نذهب إلى السوق 👩🏽‍🚀 13"


def check_accessibility(page, path=None, ready="h1"):
    if path:
        page.goto(path)
    expect(page.locator(ready).first).to_be_visible()
    for scheme, rules in (("light", {}), ("dark", {"runOnly": ["color-contrast"]})):
        page.emulate_media(color_scheme=scheme)
        report = Axe().run(page, options={"resultTypes": ["violations"], **rules}).response
        serious = [
            violation
            for violation in report["violations"]
            if violation["impact"] in ("serious", "critical")
        ]
        assert [(violation["id"], violation["nodes"][0]["html"]) for violation in serious] == [], (
            page.url
        )
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 360", timeout=3000)
    page.set_viewport_size({"width": 1280, "height": 720})


def test_a_sweep_from_its_form_to_a_downloaded_model(page, server, tiny):
    train, test = server.upload(TRAIN), server.upload([*TEST, *UNUSUAL_PAIRS])
    check_accessibility(page, f"/sweeps/new/?train={train}&test={test}")
    expect(page.locator("#launch-info")).to_contain_text("This makes 5 runs.")
    page.get_by_label("Vary").fill("beta: 0.1, 0.5")
    page.get_by_label("Model", exact=True).first.fill(tiny("t5").name)
    page.get_by_label("Max steps").fill("8")
    page.get_by_text("Advanced options").click()
    page.get_by_label("Enabled").select_option("No")
    page.get_by_label("Learning rate", exact=True).fill("0.003")
    expect(page.locator("#launch-info")).to_contain_text("This makes 2 runs.")
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_text("2 of 2 runs have succeeded")).to_be_visible()
    expect(page.locator(".figures tbody td:first-child")).to_have_text(["Baseline", "0.1", "0.5"])
    check_accessibility(page, ready=".plot circle")
    run_id = server.api.get(page.url.removeprefix(f"{server.url}/")).json()["runs"][1]["id"]
    stages = {event["name"]: event["cached"] for event in server.events(run_id, type="stage")}
    assert stages["Sample training sources"]
    assert stages["Rank training sources by chrF"]

    page.get_by_role("link", name="Compare").click()
    check_accessibility(page, ready="[data-curve=loss][data-points='8']")
    expect(page.locator("tr", has=page.locator("code", has_text="beta"))).to_contain_text("0.5")

    check_accessibility(page, f"/runs/{run_id}/", "[data-curve=margins][data-points]")
    check_accessibility(page, f"/runs/{run_id}/heatmap/?rewards=mqm", ".token")
    check_accessibility(page, f"/runs/{run_id}/rankings/", ".badge.chosen")
    check_accessibility(page, f"/runs/{run_id}/checkpoints/", "text=Step 8")
    page.get_by_role("slider").press("ArrowLeft")
    expect(page.locator("#checkpoint h2")).to_contain_text("Step 6")
    page.goto("/workers/")
    page.go_back()
    expect(page.locator("#checkpoint h2")).to_contain_text("Step 6")

    # Interactive translation and export must work while another run is training.
    endless_run = server.launch(max_steps=10**6, guard={"enabled": False})
    page.get_by_role("link", name="Try it").click()
    page.get_by_label("Source").fill(TEST[0][0])
    page.get_by_label("Reference").fill("Etwas ganz anderes 😀")
    page.get_by_role("button", name="Translate").click()
    check_accessibility(page, ready="#answer .tuned mark")
    model_processes = server.children("mtcore answer")
    answer = server.api.post(f"runs/{run_id}/translate/", json={"source": TEST[0][0]}).json()
    stored = server.api.get(f"runs/{run_id}/translations/").json()["results"][0]
    for system in ("base", "tuned"):
        assert (
            answer["segment"]["outputs"][system]["text"]
            == stored["segment"]["outputs"][system]["text"]
        )
    assert server.children("mtcore answer") == model_processes != []

    # Leaving the page withdraws a request. The model is frozen, so that no reply can end it first.
    [model_process] = model_processes
    with redis.Redis(unix_socket_path=server.broker_socket()) as broker:
        model_process.suspend()
        try:
            page.get_by_role("button", name="Translate").click()
            wait_for(lambda: broker.keys("*.waiting"))
            page.get_by_role("link", name="Download").click()
            wait_for(lambda: not broker.keys("*.waiting"), 60)
        finally:
            with suppress(psutil.NoSuchProcess):
                model_process.resume()

    page.get_by_role("button", name="Convert").click()
    with page.expect_download(timeout=90_000) as download:
        page.get_by_role("link", name="Download CTranslate2 model").click(timeout=90_000)
    assert (
        f"errata-run-{run_id}-ctranslate2/model.bin"
        in zipfile.ZipFile(download.value.path()).namelist()
    )
    assert server.api.post(f"runs/{endless_run}/cancel/").status_code == 200
    check_accessibility(page)


def test_scoring_outside_translations_from_chinese_into_arabic(page, server):
    def upload(name, text):
        fields = {"name": name, "source_lang": "zh", "target_lang": "ar"}
        files = {"file": ("data.txt", text.encode())}
        return server.api.post("datasets/", data=fields, files=files).json()["id"]

    test = upload(
        "考试", "zh\tar\n" + "".join(f"{source}\t{target}\n" for source, target in UNUSUAL_PAIRS)
    )
    upload("صحيح", f"{UNUSUAL_PAIRS[0][1]}\n{UNUSUAL_PAIRS[1][1]}")
    upload("Wrong 😀", f"{WRONG}\n{UNUSUAL_PAIRS[1][1]}")
    check_accessibility(page, f"/runs/new/?method=score&test={test}")
    for name in ("صحيح", "Wrong 😀"):
        page.get_by_role("group", name="Systems").get_by_label(name).check()
    page.get_by_role("button", name="Launch").click()
    page.get_by_role("link", name="Heatmap").click(timeout=90_000)
    check_accessibility(page, ready=".segment")
    expect(page.locator(".tuned [dir=rtl] mark")).to_have_text(["السوق", "13"])
    page.goto("/")
    page.get_by_role("checkbox").first.check()
    check_accessibility(page)
    page.get_by_role("button", name="Compare ticked").click()
    check_accessibility(page, ready="text=Worst regressions")
    for path in (
        f"/datasets/{test}/",
        f"/datasets/{test}/skipped/",
        "/datasets/",
        "/datasets/new/",
        "/sweeps/",
        "/severity-maps/",
        "/account/",
        "/sign-in/",
    ):
        check_accessibility(page, path)


def test_the_form_warns_of_non_commercial_licences_before_launch(page, tiny, model_dir):
    folder = model_dir / "for-research"
    folder.mkdir()
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    page.goto("/runs/new/?preset=fix_errors")
    page.get_by_label("Model", exact=True).first.fill(folder.name)
    page.get_by_label("Reward metric").select_option("xcomet")
    expect(page.locator("#launch-info .warning")).to_contain_text(["for-research", "xCOMET"])
    check_accessibility(page)
