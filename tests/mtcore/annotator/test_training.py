import json
import shutil

import pytest
import torch

from mtcore.core.errors import InputError, SpecError
from mtcore.reporting.results import SegmentOutputs
from tests.support.launching import die_at
from tests.support.shorthand import T5_SMALL, marked, segment
from tests.support.texts import TEST, TRAIN, WRONG, rated, tsv


@pytest.fixture
def options(tiny, write):
    return {
        "model": str(tiny("encoder")),
        "train": write("rated.jsonl", rated(TRAIN)),
        "test": [write("unseen.jsonl", rated(TEST)), write("plain.tsv", tsv(TEST))],
        "max_steps": 300,
        "planted": 0.25,
        "batch_size": 12,
        "learning_rate": 0.005,
        "annotator_name": "birds",
    }


def using(folder):
    return {"metric_options": {"annotator": {"model": str(folder)}}}


def test_it_learns_loads_in_comet_and_rewards_ppo_on_sources_alone(
    launch, options, write, tmp_path
):
    from comet import load_from_checkpoint

    from mtcore.metrics.comet_compat import adapt

    trained = launch("annotator", **options)
    scores = {(r.system, r.metric): r.score for r in trained.finished.results[:6]}
    assert scores["tuned", "span_f1"] > 0.6 > 0.2 > scores["mark_all", "span_f1"]
    caught = trained.finished.summary.tests[1].caught
    assert caught["untranslated"].of == caught["sound"].of == len(TEST)
    assert caught["untranslated"].flagged > caught["sound"].flagged

    folder = trained.run.folder
    rows = list(
        map(SegmentOutputs.model_validate_json, folder.translations(0).read_bytes().splitlines())
    )
    model = adapt(load_from_checkpoint(folder.model / "checkpoints/model.ckpt", strict=True))
    theirs = model.predict(
        [{"src": row.source, "mt": row.outputs["predicted"].text} for row in rows], gpus=0
    )
    wrong, right = [], []
    for row, spans, score in zip(
        rows, theirs.metadata.error_spans, theirs.metadata.src_scores, strict=True
    ):
        ours = row.outputs["predicted"]
        # COMET joins neighbouring spans of different severities, so letters are compared.
        letters = "".join(ours.text[span["start"] : span["end"]] for span in spans)
        own = "".join(words for words, _ in marked(ours.text, ours.annotation))
        assert letters.replace(" ", "") == own.replace(" ", "")
        (wrong if row.outputs["labelled"].annotation.spans else right).append(score)
    assert sum(wrong) / len(wrong) < sum(right) / len(right)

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
        **using(moved),
    )
    assert "planted errors" in ppo.notes
    assert all(result.trained_on for result in ppo.finished.results)
    assert {check.metric for check in ppo.of("check")} == {None}  # it may not judge itself
    assert {(r.own_name, r.signature.split("@")[0]) for r in ppo.finished.results} == {
        ("birds", "model:birds")
    }
    assert ppo.finished.results[0].signature.count("ref:no") == 1  # it never learnt to read one
    assert {event.span_model for event in ppo.of("samples")} == {"birds"}

    further = launch(
        "annotator", **options | {"model": str(moved), "max_steps": 1, "learning_rate": 1e-6}
    )
    assert further.finished.results[3].score == pytest.approx(scores["tuned", "span_f1"], abs=0.1)
    with pytest.raises(SpecError, match="is a trained annotator, not xCOMET"):
        launch("translate", metrics=["xcomet"], metric_options={"xcomet": {"model": str(moved)}})


def test_with_references_it_reads_them_and_works_without(launch, prepare, options, write):
    options["train"] = write("referenced.jsonl", rated(TRAIN, references=True))
    folder = launch("annotator", **options | {"planted": 0, "max_steps": 40}).run.folder.model
    assert json.loads((folder / "annotator.json").read_text())["reads_references"]
    metric = prepare("translate", metrics=["annotator"], **using(folder)).run.metrics["annotator"]
    text, source = f"Wir sehen einen {WRONG}.", "We see a bird."
    both = [segment(source), segment(source, "Wir sehen einen Vogel.")]
    assert [marked(text, one) for one in metric.annotate(both, [text] * 2)] == [
        [(WRONG, "major")]
    ] * 2
    assert len(set(metric.score_sentences(both, [text] * 2))) == 2


def test_a_resumed_annotator_has_the_same_weights(prepare, options):
    options |= {"max_steps": 12, "checkpoint_seconds": 0, "test": []}
    whole, first, second = (prepare("annotator", **options) for _ in range(3))
    second.run.checkpoints.resume_from = die_at(first, 8)
    assert whole.execute().finished == second.execute().finished
    assert first.of("step") + second.of("step") == whole.of("step")
    files = (each.run.folder.model / "checkpoints/model.ckpt" for each in (whole, second))
    torch.testing.assert_close(*(torch.load(file)["state_dict"] for file in files), atol=0, rtol=0)


def test_post_edits_train_an_annotator_and_cpo(launch, options, write):
    rows = [(a, f"{b.rpartition(' ')[0]} {WRONG}.", b) for a, b in TRAIN[::2]]
    rows += [(a, b, b) for a, b in TRAIN[1::2]]
    edits = write("edits.tsv", tsv(rows, "source\tmt\tpost-edit"))
    learnt = launch("annotator", **options | {"train": edits, "planted": 0, "max_steps": 40})
    assert learnt.finished.results[3].score > 0.8
    cpo = launch("cpo", train=edits, max_steps=10)
    for chosen, rejected in (event.samples for event in cpo.of("samples")):
        assert (chosen.text, rejected.text) in [(edit, draft) for _, draft, edit in rows[:36]]
    assert not [stage for stage in cpo.of("stage") if stage.name.startswith("Sample")]


def test_what_cannot_train_an_annotator_is_refused_at_launch(prepare, options, tiny, write):
    for change, cause in (
        ({"model": str(tiny("t5"))}, "model: .* is a t5 model"),
        ({"train": write("sources.txt", "Hello.\nGoodbye.")}, "train: .*sources only"),
    ):
        with pytest.raises(SpecError, match=cause):
            prepare("annotator", **options | change)
    with pytest.raises(SpecError, match="choose the annotator"):
        prepare("ppo", reward={"metric": "annotator"})


@pytest.mark.parametrize(("label", "cause"), [(0, "marked nothing"), (3, "marked everything")])
def test_a_span_model_that_marks_nothing_or_everything_is_no_reward(
    prepare, tiny, tmp_path, label, cause
):
    folder = shutil.copytree(tiny("xcomet"), tmp_path / "blunt")
    checkpoint = torch.load(folder / "checkpoints/model.ckpt")
    checkpoint["state_dict"]["hidden2tag.bias"][label] = 1e4
    torch.save(checkpoint, folder / "checkpoints/model.ckpt")
    run = prepare(
        "ppo", reward={"metric": "xcomet"}, metric_options={"xcomet": {"model": str(folder)}}
    )
    with pytest.raises(InputError, match=f"blunt@.* cannot be a reward: it {cause}"):
        run.execute()
    assert run.of("step") == []
