"""Exports to transformers and CTranslate2, their checks, and the model card."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from huggingface_hub import metadata_load
from safetensors.torch import load_file, save_file

from mtcore.core.errors import InputError
from mtcore.export.ct2 import export_ctranslate2
from mtcore.export.finished_run import open_run
from mtcore.pipelines import translation_model
from mtcore.reporting.results import SegmentOutputs
from tests.support.shorthand import FAMILIES
from tests.support.texts import tsv

QUICK = {"guard": {"enabled": False}, "decode": "greedy"}


def corrupt_weights(folder):
    weights = {name: -weight for name, weight in load_file(folder / "model.safetensors").items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def reopen_run(done):
    return open_run(done.run.folder.root, done.run.reporter)


def run_card_snippet(done, index, assignment, monkeypatch):
    """Runs a snippet of the model card, with `assignment` in the place of its example text."""
    card = (done.run.folder.model / "README.md").read_text()
    snippet = re.findall(r"```python\n(.*?)```", card, re.DOTALL)[index]
    monkeypatch.chdir(done.run.folder.model)
    variables = {}
    exec(re.sub("(?m)^(texts|source) = .*", assignment, snippet), variables)
    return variables


@pytest.mark.parametrize("family", [name.replace("gemma4", "gemma4_dense") for name in FAMILIES])
def test_each_family_translates_by_its_card_and_passes_its_check_in_ctranslate2(
    launch, tmp_path, monkeypatch, family
):
    done = launch("sft", family, **QUICK)
    rows = map(SegmentOutputs.model_validate_json, done.run.folder.translations(0).open())
    row = next(row for row in rows if row.outputs["tuned"].finished)
    variables = run_card_snippet(done, 1, f"source = {row.source!r}", monkeypatch)
    assert variables["translation"] == row.outputs["tuned"].text

    export_ctranslate2(reopen_run(done), tmp_path / "converted")
    assert {"model.bin", "README.md", "errata.json", "tokenizer_config.json"} <= {
        file.name for file in (tmp_path / "converted").iterdir()
    }


def test_a_model_that_ctranslate2_cannot_convert_is_refused_with_its_reason(launch, tmp_path):
    run = reopen_run(launch("sft", "gemma4", **QUICK))
    with pytest.raises(
        InputError, match=r"cannot convert this model: .*KV-shared.*not yet supported"
    ):
        export_ctranslate2(run, tmp_path / "converted")


STANDALONE_SCRIPT = """
import sys, ctranslate2, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained("converted")
inputs = tokenizer("translate English to German: " + sys.argv[2], return_tensors="pt")
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(sys.argv[1])
print(tokenizer.decode(model.generate(**inputs)[0], skip_special_tokens=True))
[result] = ctranslate2.Translator("converted").translate_batch([inputs.tokens()], beam_size=1)
print(tokenizer.convert_tokens_to_string(result.hypotheses[0]))
assert "mtcore" not in sys.modules
"""


def test_both_exports_translate_without_importing_errata(launch, tmp_path):
    folder = launch("sft", tuning="lora", learning_rate=0.01, max_steps=40, **QUICK).run.folder
    subprocess.run(
        [sys.executable, "-m", "mtcore", "export", folder.root, "--out", tmp_path / "converted"],
        check=True,
    )
    rows = map(SegmentOutputs.model_validate_json, folder.translations(0).read_text().splitlines())
    first = next(row for row in rows if row.outputs["tuned"].finished)
    printed = subprocess.check_output(
        [sys.executable, "-c", STANDALONE_SCRIPT, folder.model, first.source],
        cwd=tmp_path,
        text=True,
    )
    assert printed.splitlines() == [first.outputs["tuned"].text] * 2


def test_a_saved_model_that_differs_from_its_checkpoint_is_reported(launch, monkeypatch):
    save_policy = translation_model.save_policy

    def save_and_corrupt(policy, base, spec, folder):
        save_policy(policy, base, spec, folder)
        corrupt_weights(folder)

    monkeypatch.setattr(translation_model, "save_policy", save_and_corrupt)
    assert (
        "the export differs from its checkpoint"
        in launch("sft", **QUICK).finished.summary.export_error
    )


def test_a_conversion_that_differs_from_its_checkpoint_fails_and_leaves_nothing(
    launch, tmp_path, monkeypatch
):
    from ctranslate2.converters import TransformersConverter

    run = reopen_run(launch("sft", **QUICK))
    convert = TransformersConverter.convert

    def corrupt_and_convert(*arguments, **options):
        corrupt_weights(run.folder.model)
        return convert(*arguments, **options)

    monkeypatch.setattr(TransformersConverter, "convert", corrupt_and_convert)
    with pytest.raises(InputError, match=r"differs from its checkpoint.*CTranslate2 gives"):
        export_ctranslate2(run, tmp_path / "exports" / "converted")
    assert not list((tmp_path / "exports").iterdir())


def test_the_card_keeps_lineage_scores_and_licences_across_two_runs(launch, tiny, tmp_path):
    base = shutil.copytree(tiny("t5"), tmp_path / "my-base")
    (base / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    more_train = [{"data": str(tmp_path / "train.tsv"), "weight": 2}]
    first = launch("sft", model=str(base), more_train=more_train, **QUICK)
    reward_options = {
        "reward": {"metric": "xcomet"},
        "metric_options": {"xcomet": {"model": str(tiny("xcomet"))}},
    }
    second = launch("ppo", model=str(first.run.folder.model), **reward_options, **QUICK)
    folder = second.run.folder.model
    card = (folder / "README.md").read_text()
    assert metadata_load(folder / "README.md")["license"] == "cc-by-nc-4.0"
    for part in (
        "1. `my-base`",
        "2. SFT",
        "3. PPO",
        "- xCOMET: CC-BY-NC-SA-4.0 (non-commercial)",
        f"{second.finished.results[-1].score:.1f}",
    ):
        assert part in card
    assert [
        step["options"]["method"]
        for step in json.loads((folder / "lineage.json").read_text())["runs"]
    ] == ["sft", "ppo"]
    assert not [
        file.name for file in folder.iterdir() if str(tmp_path.parent).encode() in file.read_bytes()
    ]


def test_the_cards_snippet_reproduces_the_scored_translations(launch, write, monkeypatch):
    pair = "We see <b>a bird</b>. I need {n} tables.", "Wir sehen <b>einen Vogel</b>. Ja, {n}."
    done = launch("sft", test=[write("tagged.tsv", tsv([pair]))], max_length=9, **QUICK)
    assert "gives it one sentence at a time" in (done.run.folder.model / "README.md").read_text()
    variables = run_card_snippet(done, 0, f"texts = [{pair[0]!r}]", monkeypatch)
    scored = SegmentOutputs.model_validate_json(done.run.folder.translations(0).read_text())
    assert variables["translations"] == [scored.outputs["tuned"].text]
