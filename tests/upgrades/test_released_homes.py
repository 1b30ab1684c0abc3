"""Everything that commit 4a8dd4f stored, in format version 1, still works.

The archive was made by write_home.py.
"""

import json
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from itertools import compress
from pathlib import Path

import httpx
import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

from mtcore.cli import main as command
from mtcore.config.launch import Launch
from mtcore.config.pins import Pins
from mtcore.config.upgrades import VERSION, upgrade_launch, upgrade_spec
from mtcore.core.errors import InputError
from mtcore.methods import METHODS, parse_spec
from mtcore.methods.dpo_mbr import DpoMbrSpec
from mtcore.pipelines.ancestors import Ancestors
from mtcore.policy.loading import load_policy
from mtcore.reporting.results import SegmentOutputs
from mtcore.runtime.hub import ModelFiles
from tests.support.forms import submitted_fields
from tests.support.server import Server, wait_for
from tests.support.texts import TEST, TRAIN, tsv

ARCHIVE = Path(__file__).with_name("version-1.tar.xz")
ORIGINAL_ROOT = "/srv/errata"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The unpacked archive, with its absolute paths changed to the new location."""
    root = tmp_path_factory.mktemp("version-1")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(root, filter="data")
    [database] = root.glob("home/*.db")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(
            "UPDATE jobs_run SET pins = replace(pins, ?, ?)", [ORIGINAL_ROOT, str(root)]
        )
    for file in [*root.glob("home/runs/*/*/launch.json"), *root.glob("commands/*/launch.json")]:
        file.write_text(file.read_text().replace(ORIGINAL_ROOT, str(root)))
    return root


def parse_response(text):
    """Links to the next page contain the server's port, which differs each time."""
    return json.loads(re.sub(r"http://127\.0\.0\.1:\d+", "", text))


@pytest.fixture(scope="module")
def expected(root):
    return parse_response((root / "expected.json").read_text())


@pytest.fixture(scope="module")
def runs(expected):
    return {run["name"]: run for run in expected["runs/"]["results"]}


@pytest.fixture(scope="module")
def site(root, tmp_path_factory):
    """A server on the old home folder. Runs wait until a test adds a worker."""
    with Server(root / "home", root / "home/models", options=["--no-run-workers"]) as server:
        yield server


@pytest.fixture(scope="module")
def browser(site):
    with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False) as client:
        client.get(site.link)
        yield client


def read_launch(file):
    stored = upgrade_launch(json.loads(file.read_bytes()))
    return Launch(parse_spec(stored["spec"]), Pins.model_validate(stored["pins"]))


def read_outputs(file, system):
    with file.open() as lines:
        return [SegmentOutputs.model_validate_json(line).outputs[system] for line in lines]


def read_spans(file):
    return [
        [(span.start, span.end) for span in output.annotation.spans]
        for output in read_outputs(file, "Vendor")
    ]


def restrict_to_template(template, actual):
    """`actual` with only the keys that `template` has, and with approximate floats."""
    if isinstance(template, dict) and isinstance(actual, dict):
        return {
            key: restrict_to_template(template[key], actual.get(key, "missing")) for key in template
        }
    if isinstance(template, list) and isinstance(actual, list) and len(template) == len(actual):
        return list(map(restrict_to_template, template, actual))
    return pytest.approx(actual) if isinstance(actual, float) else actual


def assert_same_responses(server, expected):
    for path, answer in expected.items():
        actual = parse_response(server.api.get(path).text)
        assert answer == restrict_to_template(answer, actual), path


def test_a_rater_who_had_finished_sees_the_result_without_asking(browser, site):
    """This comes first, because reading the findings through the API would also unblind them."""
    [evaluation] = site.api.get("evaluations/").json()["results"]
    assert 'class="verdict"' in browser.get(f"/evaluations/{evaluation['id']}/").text


def test_the_api_gives_the_same_responses_as_version_1(site, expected, runs):
    assert {run["spec"]["method"] for run in runs.values()} == set(METHODS)
    assert_same_responses(site, expected)


def test_the_backup_restores_into_another_folder(root, expected, runs, tmp_path):
    server = Server(tmp_path, tmp_path, options=["--no-run-workers"])
    server.command("restore", root / "backup")
    with server:
        assert_same_responses(server, expected)
        pk = runs["after sft"]["id"]
        answer = server.api.post(f"runs/{pk}/translate/", json={"source": TEST[0][0]}).json()
    [stored, *_] = expected[f"runs/{pk}/translations/"]["results"]
    for system in ("base", "tuned"):
        text = stored.get("segment", stored)["outputs"][system]["text"]
        assert answer["segment"]["outputs"][system]["text"] == text


def test_every_page_that_can_be_reached_opens(browser, runs):
    to_visit = ["/", f"/compare/?run={runs['sft']['id']}&run={runs['dpo']['id']}"]
    seen = set()
    while to_visit:
        if (path := to_visit.pop()) not in seen:
            seen.add(path)
            response = browser.get(path)
            assert response.status_code == 200, path
            to_visit += re.findall(r'href="(/(?!admin|static|api|sign)[^"?#]*/)"', response.text)
    assert {f"/runs/{run['id']}/" for run in runs.values()} < seen
    assert {"datasets", "sweeps", "evaluations", "corrections"} <= {
        path.split("/")[1] for path in seen
    }


def submit_run_form(browser, site, path, **changes):
    """Submit the run form with the values shown. Cancel the new run, and return its spec."""
    response = browser.post("/runs/new/", data=submitted_fields(browser.get(path).text) | changes)
    launched = re.fullmatch(r"/runs/(\d+)/", response.url.path)
    assert launched, re.findall(r'class="(?:errorlist|fault)[^>]*>(.*?)</', response.text)
    return site.api.post(f"runs/{launched[1]}/cancel/").json()["spec"]


def test_every_run_clones_to_the_same_spec(browser, site, runs):
    for run in runs.values():
        clone = submit_run_form(browser, site, f"/runs/new/?clone={run['id']}")
        stored = site.run(run["id"])["spec"]
        assert clone == stored, run["name"]


def test_train_further_launches_from_every_model(browser, site, runs):
    for run in runs.values():
        if run["summary"] and run["summary"]["kept_step"]:
            spec = submit_run_form(browser, site, f"/runs/new/?after={run['id']}")
            assert spec["model"] == f"run:{run['id']}"


def test_cancelled_runs_resume_with_the_gradients_of_the_uninterrupted_runs(site, expected, runs):
    site.add_worker()
    for method in ("ppo", "dpo_mbr", "sft", "cpo"):
        pk = runs[f"cancelled {method}"]["id"]
        uninterrupted_id = runs[f"unbroken {method}"]["id"]
        steps_done = len(expected[f"runs/{pk}/events/?type=step"]["results"])
        site.api.post(f"runs/{pk}/resume/").raise_for_status()
        wait_for(lambda pk=pk: site.run(pk)["status"] not in ("queued", "running"))
        assert (site.run(pk)["status"], site.run(pk)["error"]) == ("succeeded", "")
        assert f"Resumed from step {steps_done}." in str(site.events(pk, type="note"))
        # Only three steps are compared, since another processor's rounding changes later samples.
        # The SFT run trains a Gemma 2, and version 1 did not apply its attention soft-capping.
        resumed_norms, expected_norms = (
            [event["values"]["grad_norm"] for event in events[steps_done : steps_done + 3]]
            for events in (
                site.events(pk, type="step"),
                expected[f"runs/{uninterrupted_id}/events/?type=step"]["results"],
            )
        )
        assert resumed_norms == pytest.approx(
            expected_norms, rel=0.02 if method == "sft" else 1e-3
        ), method


TUNED_RUN_NAMES = [
    "sft",
    "dpo",
    "cpo",
    "reinforce",
    "grpo",
    "untied",
    "mbart-25",
    "chat",
    "completion",
]


@pytest.mark.parametrize("name", TUNED_RUN_NAMES)
def test_each_tuned_model_gives_the_same_translations_and_trains_further(root, runs, launch, name):
    folder = root / "home/runs" / str(runs[name]["id"]) / "attempt-1"
    languages = {side: runs[name]["spec"][side] for side in ("source_lang", "target_lang")}
    options = {"guard": {"enabled": False}, "learning_rate": 1e-3, **languages}
    completed = launch("sft", model=str(folder / "model"), **options)
    old_texts = [output.text for output in read_outputs(folder / "translations-0.jsonl", "tuned")]
    new_file = completed.run.folder.translations(0)
    new_texts = [output.text for output in read_outputs(new_file, "base")]
    assert new_texts == old_texts
    assert completed.finished.summary.kept_step == 2
    assert completed.finished.summary.export_error is None
    assert len(json.loads((completed.run.folder.model / "lineage.json").read_text())["runs"]) == 2


def test_an_old_run_and_its_model_still_name_languages_without_their_regions(root, runs):
    folder = root / "home/runs" / str(runs["chat"]["id"]) / "attempt-1"
    old = read_launch(folder / "launch.json").spec
    new = old.model_copy(update={"language_variants": None})
    base = root / "home/models/gemma"
    prompts = [
        load_policy(ModelFiles(model), spec).family.render("", spec.direction)
        for model, spec in ((base, old), (folder / "model", new), (base, new))
    ]
    assert ["English to German." in text for text in prompts] == [True, True, False]
    assert "English (United Kingdom) to German (Switzerland)." in prompts[2]


def test_the_annotator_gives_the_same_scores_and_trains_further(
    root, runs, expected, launch, write
):
    model = str(root / "home/runs" / str(runs["annotator"]["id"]) / "attempt-1/model")
    scored = runs["scored by the annotator"]
    system = write("wrong.txt", "\n".join(f"{target[:-1]} рыба." for _, target in TEST))
    options = {"metrics": ["annotator"], "metric_options": {"annotator": {"model": model}}}
    completed = launch("score", systems={"Vendor": system}, **options)
    old_score = next(row["score"] for row in scored["results"] if row["metric"] == "annotator")
    assert completed.finished.results[0].score == pytest.approx(old_score, abs=1e-5)
    old_spans = read_spans(root / f"home/runs/{scored['id']}/attempt-1/translations-0.jsonl")
    new_spans = read_spans(completed.run.folder.translations(0))
    assert new_spans == old_spans
    assert any(new_spans)
    assert launch("annotator", model=model).finished.summary.kept_step


def test_the_command_line_resumes_and_exports_its_old_folders(root, monkeypatch, tmp_path):
    monkeypatch.chdir(root / "commands")
    monkeypatch.setenv("ERRATA_HOME", str(tmp_path))
    monkeypatch.setattr(command.signal, "signal", lambda *_: None)
    monkeypatch.setattr(command.faulthandler, "register", lambda *_: None)
    # A model folder's revision is a hash of its files' modification times, which tar has rounded.
    [pinned] = read_launch(Path("finished/launch.json")).pins.models.values()
    monkeypatch.setattr("mtcore.runtime.hub.pin_model", lambda *_: pinned)

    other_spec = json.loads(Path("spec.json").read_text()) | {"seed": 1}
    Path("other.json").write_text(json.dumps(other_spec))
    assert command.main(["run", "other.json", "--out", shutil.copytree("stopped", "copy")]) == 1
    assert command.main(["run", "spec.json", "--out", "stopped"]) == 0
    resumed, uninterrupted = (
        read_launch(Path(name, "launch.json")) for name in ("stopped", "finished")
    )
    assert resumed.spec == uninterrupted.spec
    weights = (load_file(f"{name}/model/model.safetensors") for name in ("stopped", "finished"))
    assert_close(*weights, atol=5e-3, rtol=0)
    assert command.main(["export", "finished", "--out", str(tmp_path / "fast")]) == 0


def test_an_upgraded_spec_sets_every_current_option(runs):
    """If this fails, an option was added, renamed or removed with no step in upgrades.py."""
    for run in runs.values():
        upgraded = upgrade_spec(run["spec"])
        assert parse_spec(upgraded).model_dump(mode="json") == upgraded


def test_a_short_spec_of_version_1_gets_the_defaults_of_version_1(expected, runs):
    """If this fails, a default was changed with no step in upgrades.py."""
    required_options = ["method", "source_lang", "target_lang", "test", "model", "train", "systems"]
    given_options = [
        *required_options,
        "max_steps",
        "learning_rate",
        "precision",
        "guard",
        "reward",
        "samples",
    ]
    for name in ("sft", "dpo", "cpo", "reinforce", "grpo", "unbroken ppo", "annotator", "score"):
        stored = runs[name]["spec"]
        short_spec = {
            key: stored[key] for key in [*given_options, "checkpoint_seconds"] if key in stored
        }
        short_spec |= {"guard": {"enabled": False}} if "guard" in short_spec else {}
        short_spec |= {"reward": {"metric": "reference_spans"}} if "reward" in short_spec else {}
        parsed = parse_spec(short_spec | {"version": 1})
        assert parsed.model_dump(mode="json") == upgrade_spec(stored)


def test_a_changed_default_does_not_change_an_old_run_or_invalidate_its_checkpoint(
    root, runs, monkeypatch
):
    class SpecWithNewDefault(DpoMbrSpec):
        beta: float = 0.1

    monkeypatch.setitem(METHODS, "dpo_mbr", SpecWithNewDefault)
    attempt = root / "backup/runs" / str(runs["cancelled dpo_mbr"]["id"]) / "attempt-1"
    stored = {name: json.loads((attempt / f"{name}.json").read_text()) for name in ("spec", "pins")}
    (root / "launch.json").write_text(json.dumps(stored))
    launch = read_launch(root / "launch.json")
    assert type(launch.spec) is SpecWithNewDefault
    assert launch.spec.beta == 0.7
    assert launch.spec.version == VERSION
    [checkpoint] = attempt.glob("checkpoint-*")
    assert launch.matches_checkpoint(checkpoint)
    assert not Launch(launch.spec.model_copy(update={"beta": 0.1}), launch.pins).matches_checkpoint(
        checkpoint
    )


def test_what_old_runs_trained_on_is_worked_out_from_what_still_exists(
    root, runs, prepare, write, tmp_path
):
    def ancestors_of(model):
        launched = prepare("translate", model=str(model))
        launched.run.folder.root.mkdir()
        return Ancestors(launched.run)

    def unseen_sources(ancestors):
        sources = [source for source, _ in TEST + TRAIN]
        return set(compress(sources, ~ancestors.excluded.was_trained_on(sources)))

    pk = runs["after sft"]["id"]
    model = root / "home/runs" / str(pk) / "attempt-1/model"
    [database] = root.glob("home/*.db")
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT data FROM jobs_event WHERE run_id = ? AND type = 'held_out'"
        [event] = connection.execute(query, [pk]).fetchone()
    held_out = {sample["source"] for sample in json.loads(event)["samples"]}
    assert len(held_out) == 7
    assert unseen_sources(ancestors_of(model)) == set(dict(TEST)) | held_out

    moved = shutil.copytree(model, tmp_path / "moved")
    unknown = ancestors_of(moved)
    assert unknown.extend_verdict("").startswith(" The training data of 2 earlier runs")
    # The dataset is found by its digest, once it has been imported.
    old_data = {"test": [write("same.tsv", tsv(TRAIN))]}
    with pytest.raises(InputError, match="this model was trained on every segment of “"):
        prepare("translate", model=str(moved), **old_data).execute()
    assert unseen_sources(ancestors_of(moved)) == set(dict(TEST))
