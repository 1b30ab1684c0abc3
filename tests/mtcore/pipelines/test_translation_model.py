import json
import subprocess
import sys

import pytest

from mtcore.core.errors import InputError
from mtcore.reporting.results import SegmentOutputs
from tests.support.texts import TEST, TRAIN, tsv


def cached(done):
    return {stage.name for stage in done.events_of("stage") if stage.cached}


def test_a_second_beta_reuses_the_samples_and_ends_as_an_uncached_run_would(launch, tmp_path):
    first, second = (launch("dpo_mbr", beta=beta) for beta in (0.7, 0.1))
    assert not cached(first)
    assert cached(second) >= {
        "Sample training sources",
        "Rank training sources by chrF",
        "Translate “test.tsv” (base)",
    }
    assert not any("tuned" in name for name in cached(second))
    assert launch("dpo_mbr", beta=0.7).curve("loss") == first.curve("loss")
    assert "Sample training sources" not in cached(launch("dpo_mbr", seed=1))


def test_mbr_decoding_is_a_baseline_with_its_own_signature(launch):
    done = launch("translate", decode={"strategy": "mbr", "samples": 4, "utility": "chrf"})
    assert {result.system for result in done.finished.results} == {"base"}
    assert "decode:mbr4(chrf,t=0.7,e=0)" in done.finished.results[0].signature


def test_with_no_test_set_the_held_out_data_is_reported(launch):
    results = launch("sft", test=[]).finished.results
    assert {(result.test, result.system) for result in results} == {
        ("held-out", "base"),
        ("held-out", "tuned"),
    }


def test_sources_alone_are_translated_and_shown_as_not_scored(launch, write):
    done = launch("translate", test=[write("sources.txt", "We see a bird.\n")])
    assert done.finished.results == []
    assert "BLEU needs references" in done.notes
    assert (
        SegmentOutputs.model_validate_json(done.run.folder.translations(0).read_text())
        .outputs["base"]
        .annotation
        is None
    )


def test_a_language_that_the_model_lacks_is_refused_before_any_work(prepare, write):
    launched = prepare(
        "translate", "nllb", target_lang="br", test=[write("br.tsv", tsv(TEST, "en\tbr"))]
    )
    with pytest.raises(InputError, match="no tag for Breton"):
        launched.execute()
    assert [stage.name for stage in launched.events_of("stage")] == ["Start"] * 2 + [
        "Load the model"
    ] * 2


def command(tmp_path, spec):
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    arguments = [sys.executable, "-m", "mtcore", "run", "spec.json", "--out", "out"]
    return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)


def test_the_command_line_runs_a_spec_and_never_overwrites_a_run(tmp_path, tiny, write):
    write("train.tsv", tsv(TRAIN))
    for side, name in enumerate(("test.en", "test.de")):
        write(name, "".join(f"{pair[side]}\n" for pair in TEST))
    spec = {"method": "dpo_mbr", "model": str(tiny("t5")), "source_lang": "en", "target_lang": "de"}
    spec |= {"train": "train.tsv", "test": [["test.en", "test.de"]], "max_steps": 2}
    done = command(tmp_path, spec)
    assert done.returncode == 0, done.stderr
    assert "chrF" in done.stdout
    assert "Warning" not in done.stderr
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results[0].keys() >= {"test", "system", "metric", "score", "signature"}
    assert results[0]["test"] == ["test.en", "test.de"]
    assert "holds an earlier run" in command(tmp_path, spec).stderr


def test_the_command_line_reports_an_error_without_a_traceback(tmp_path, tiny):
    done = command(
        tmp_path,
        {
            "method": "sft",
            "model": str(tiny("t5")),
            "source_lang": "en",
            "target_lang": "de",
            "train": "gone.tsv",
        },
    )
    assert (done.returncode, done.stderr) == (
        1,
        "Error: train: gone.tsv cannot be read: No such file or directory\n",
    )
