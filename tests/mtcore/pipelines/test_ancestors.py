"""No score counts a segment that an earlier run trained the model on."""

import shutil
from pathlib import Path

import pytest

from mtcore.core.errors import SpecError
from mtcore.data.leakage import source_hashes
from mtcore.data.source_record import SOURCE_RECORD_FILE, SourceRecord
from mtcore.reporting.results import SegmentOutputs
from tests.support.texts import PAIRS, TEST, TRAIN, rated_jsonl, tsv

QUICK = {"max_length": 4, "decode": "greedy", "guard": {"enabled": False}, "max_steps": 1}
TRANSLATE = {"max_length": 4, "decode": "greedy"}


def translated(done):
    lines = done.run.folder.translations(0).read_text().splitlines()
    return [SegmentOutputs.model_validate_json(line) for line in lines]


def model_with_record(base, folder, trained):
    shutil.copytree(base, folder)
    hashes = source_hashes([source for source, _ in trained])
    SourceRecord.from_hashes(hashes, hashes[:0]).write(folder / SOURCE_RECORD_FILE)
    return str(folder)


def test_no_generation_is_scored_on_what_an_earlier_one_trained_on(launch, write, tmp_path):
    dev = write("dev.tsv", tsv(PAIRS[60:65]))
    first = launch("sft", train=write("1.tsv", tsv(PAIRS[:20])), dev=dev, test=[], **QUICK)
    second = launch(
        "sft",
        model=str(first.run.folder.model),
        train=write("2.tsv", tsv(PAIRS[20:40])),
        dev=write("dev-2.tsv", tsv([*PAIRS[:3], *PAIRS[60:62]])),
        test=[],
        **QUICK,
    )
    assert [row.source for row in translated(second)] == [source for source, _ in PAIRS[60:62]]
    assert second.finished.summary.dev_left_out == 3
    assert "3 of the 5 segments of “dev-2.tsv”" in second.finished.summary.verdict

    model = shutil.move(second.run.folder.model, tmp_path / "moved")
    for folder in (first.run.folder.root, second.run.folder.root, tmp_path / "cache"):
        shutil.rmtree(folder)
    for name in ("1.tsv", "2.tsv"):
        Path(tmp_path, name).unlink()
    tagged = (f'<g id="1">{PAIRS[1][0].upper()}</g>', PAIRS[1][1])
    test = [write("3.tsv", tsv([tagged, PAIRS[50], PAIRS[30], PAIRS[61]]))]
    third = launch("translate", model=str(model), test=test, **TRANSLATE)
    assert [(row.number, row.source) for row in translated(third)] == [
        (2, PAIRS[50][0]),
        (4, PAIRS[61][0]),
    ]
    assert {result.segments for result in third.finished.results} == {2}
    assert third.finished.summary.tests[0].left_out == 2
    assert third.finished.summary.verdict == (
        "Translated 2 segments. An earlier run trained on 2 of the 4 segments of “3.tsv”, "
        "so they are left out."
    )


def test_a_test_set_that_was_all_trained_on_is_refused_unless_the_spec_is_of_version_1(
    prepare, tiny, tmp_path
):
    model = model_with_record(tiny("t5"), tmp_path / "tuned", TEST)
    with pytest.raises(SpecError, match=r"test: .* trained on every segment of “test\.tsv”"):
        prepare("translate", model=model)
    done = prepare("translate", model=model, version=1, **TRANSLATE).execute()
    assert len(translated(done)) == len(TEST)
    assert done.finished.summary.tests[0].left_out == 0
    assert "trained on 9 of the 9 segments of “test.tsv”, so its scores are" in done.notes


def test_a_damaged_record_is_refused_by_name(prepare, tiny, tmp_path):
    model = model_with_record(tiny("t5"), tmp_path / "tuned", TRAIN)
    file = Path(model, SOURCE_RECORD_FILE)
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(SpecError, match=f"model: the model's {SOURCE_RECORD_FILE} cannot be read"):
        prepare("translate", model=model)


def test_an_annotator_takes_weights_and_is_not_evaluated_on_what_it_was_trained_on(
    launch, write, tiny, tmp_path
):
    done = launch(
        "annotator",
        model=model_with_record(tiny("encoder"), tmp_path / "tuned", TEST[:6] + TRAIN[:5]),
        train=write("a.jsonl", rated_jsonl(TRAIN[:10])),
        more_train=[{"data": write("b.jsonl", rated_jsonl(TRAIN[10:14])), "weight": 3}],
        dev=write("dev.jsonl", rated_jsonl(TRAIN[20:22])),
        test=[write("test.jsonl", rated_jsonl(TEST))],
        planted=0,
        max_steps=1,
    )
    assert f"Training on {20 + 3 * 8} rated translations" in done.notes
    assert {row.source for row in translated(done)} == set(dict(TEST[6:]))
    assert done.finished.summary.tests[0].left_out == 12
    assert len(SourceRecord.read(done.run.folder.model / SOURCE_RECORD_FILE).trained) == 6 + 14
