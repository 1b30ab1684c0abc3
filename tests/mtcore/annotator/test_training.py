"""Training an annotator, and using it as a metric and as a reward."""

import json
import shutil

import pytest
import torch

from mtcore.core.errors import InputError, SpecError
from mtcore.reporting.results import SegmentOutputs
from tests.support.launching import crash_at
from tests.support.shorthand import T5_SMALL, marked_spans, segment
from tests.support.texts import TEST, TRAIN, WRONG_WORD, rated_jsonl, tsv


@pytest.fixture
def options(tiny, write):
    return {
        "model": str(tiny("encoder")),
        "train": write("rated.jsonl", rated_jsonl(TRAIN)),
        "test": [write("unseen.jsonl", rated_jsonl(TEST)), write("plain.tsv", tsv(TEST))],
        "max_steps": 300,
        "planted": 0.25,
        "batch_size": 12,
        "learning_rate": 0.005,
        "annotator_name": "birds",
    }


def annotator_options(folder):
    return {"metric_options": {"annotator": {"model": str(folder)}}}


def test_an_annotator_learns_loads_in_comet_and_rewards_ppo_without_references(
    launch, options, write, tmp_path
):
    from comet import load_from_checkpoint

    from mtcore.metrics.comet_compat import patch_model

    # With fewer synthetic examples, some seeds do not learn to mark untranslated text.
    options |= {"planted": 0.5, "batch_size": 24, "learning_rate": 0.003}
    trained = launch("annotator", **options)
    scores = {(row.system, row.metric): row.score for row in trained.finished.results[:6]}
    assert scores["tuned", "span_f1"] > 0.6 > 0.2 > scores["mark_all", "span_f1"]
    detections = trained.finished.summary.tests[1].caught
    assert detections["untranslated"].of == detections["sound"].of == len(TEST)
    assert detections["untranslated"].flagged > detections["sound"].flagged

    folder = trained.run.folder
    lines = folder.translations(0).read_bytes().splitlines()
    rows = list(map(SegmentOutputs.model_validate_json, lines))
    model = patch_model(load_from_checkpoint(folder.model / "checkpoints/model.ckpt", strict=True))
    samples = [{"src": row.source, "mt": row.outputs["predicted"].text} for row in rows]
    comet_output = model.predict(samples, gpus=0).metadata
    wrong_scores, clean_scores = [], []
    for row, spans, score in zip(
        rows, comet_output.error_spans, comet_output.src_scores, strict=True
    ):
        predicted = row.outputs["predicted"]
        # COMET joins neighbouring spans of different severities, so the characters are compared.
        comet_marked = "".join(predicted.text[span["start"] : span["end"]] for span in spans)
        errata_marked = "".join(
            words for words, _ in marked_spans(predicted.text, predicted.annotation)
        )
        assert comet_marked.replace(" ", "") == errata_marked.replace(" ", "")
        (wrong_scores if row.outputs["labelled"].annotation.spans else clean_scores).append(score)
    assert sum(wrong_scores) / len(wrong_scores) < sum(clean_scores) / len(clean_scores)

    moved = shutil.move(folder.model, tmp_path / "moved")
    sources = write("sources.txt", "\n".join(source for source, _ in TRAIN))
    metrics = ["annotator", "annotator_mqm"]
    ppo = launch(
        "ppo",
        model=T5_SMALL,
        decode="greedy",
        train=sources,
        reward={"metric": "annotator"},
        metrics=metrics,
        **annotator_options(moved),
    )
    assert "synthetic errors" in ppo.notes
    assert all(result.trained_on for result in ppo.finished.results)
    # The guard does not validate with the metric that gives the reward.
    assert {check.metric for check in ppo.events_of("check")} == {None}
    assert {(row.own_name, row.signature.split("@")[0]) for row in ppo.finished.results} == {
        ("birds", "model:birds")
    }
    assert ppo.finished.results[0].signature.count("ref:no") == 1  # it was trained without any
    assert {event.span_model for event in ppo.events_of("samples")} == {"birds"}

    continued = launch(
        "annotator", **options | {"model": str(moved), "max_steps": 1, "learning_rate": 1e-6}
    )
    assert continued.finished.results[3].score == pytest.approx(scores["tuned", "span_f1"], abs=0.1)
    with pytest.raises(SpecError, match="is a trained annotator, not xCOMET"):
        launch("translate", metrics=["xcomet"], metric_options={"xcomet": {"model": str(moved)}})


def test_an_annotator_trained_with_references_works_with_and_without_one(
    launch, prepare, options, write
):
    options["train"] = write("referenced.jsonl", rated_jsonl(TRAIN, references=True))
    folder = launch("annotator", **options | {"planted": 0, "max_steps": 40}).run.folder.model
    assert json.loads((folder / "annotator.json").read_text())["reads_references"]
    metric = prepare("translate", metrics=["annotator"], **annotator_options(folder)).run.metrics[
        "annotator"
    ]
    source = "We see a bird."
    text = f"Wir sehen einen {WRONG_WORD}."
    segments = [segment(source), segment(source, "Wir sehen einen Vogel.")]
    annotations = metric.annotate(segments, [text] * 2)
    assert [marked_spans(text, annotation) for annotation in annotations] == [
        [(WRONG_WORD, "major")]
    ] * 2
    assert len(set(metric.score_sentences(segments, [text] * 2))) == 2


def test_a_resumed_annotator_has_the_same_weights(prepare, options):
    options |= {"max_steps": 12, "checkpoint_seconds": 0, "test": []}
    uninterrupted, killed, resumed = (prepare("annotator", **options) for _ in range(3))
    resumed.run.checkpoints.resume_from = crash_at(killed, 8)
    assert uninterrupted.execute().finished == resumed.execute().finished
    assert killed.events_of("step") + resumed.events_of("step") == uninterrupted.events_of("step")
    expected, actual = (
        torch.load(launched.run.folder.model / "checkpoints/model.ckpt")["state_dict"]
        for launched in (uninterrupted, resumed)
    )
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def test_post_edits_train_an_annotator_and_cpo(launch, options, write):
    rows = [
        (source, f"{edit.rpartition(' ')[0]} {WRONG_WORD}.", edit) for source, edit in TRAIN[::2]
    ]
    rows += [(source, edit, edit) for source, edit in TRAIN[1::2]]
    edits = write("edits.tsv", tsv(rows, "source\tmt\tpost-edit"))
    trained = launch("annotator", **options | {"train": edits, "planted": 0, "max_steps": 40})
    assert trained.finished.results[3].score > 0.8
    cpo = launch("cpo", train=edits, max_steps=10)
    for chosen, rejected in (event.samples for event in cpo.events_of("samples")):
        assert (chosen.text, rejected.text) in [(edit, draft) for _, draft, edit in rows[:36]]
    assert not [stage for stage in cpo.events_of("stage") if stage.name.startswith("Sample")]


def test_an_unsuitable_model_or_dataset_is_refused_at_launch(prepare, options, tiny, write):
    for change, message in (
        ({"model": str(tiny("t5"))}, "model: .* is a t5 model"),
        ({"train": write("sources.txt", "Hello.\nGoodbye.")}, "train: .*sources only"),
    ):
        with pytest.raises(SpecError, match=message):
            prepare("annotator", **options | change)
    with pytest.raises(SpecError, match="choose the annotator"):
        prepare("ppo", reward={"metric": "annotator"})


@pytest.mark.parametrize(("label", "message"), [(0, "marked nothing"), (3, "marked everything")])
def test_a_span_model_that_marks_nothing_or_everything_is_refused_as_a_reward(
    prepare, tiny, tmp_path, label, message
):
    folder = shutil.copytree(tiny("xcomet"), tmp_path / "constant")
    checkpoint = torch.load(folder / "checkpoints/model.ckpt")
    checkpoint["state_dict"]["hidden2tag.bias"][label] = 1e4
    torch.save(checkpoint, folder / "checkpoints/model.ckpt")
    run = prepare(
        "ppo", reward={"metric": "xcomet"}, metric_options={"xcomet": {"model": str(folder)}}
    )
    with pytest.raises(InputError, match=f"constant@.* cannot be a reward: it {message}"):
        run.execute()
    assert run.events_of("step") == []
