"""Measuring a trained annotator on test sets, and writing down what was found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from huggingface_hub import ModelCardData
from tabulate import tabulate

from mtcore.annotator.agreement import agreement, flags, labels, marking_everything
from mtcore.annotator.examples import Example, Examples, probe_examples
from mtcore.annotator.model import tag_all
from mtcore.annotator.synthetic_errors import KINDS
from mtcore.core.languages import primary
from mtcore.core.segments import Annotation, Span
from mtcore.core.text import split
from mtcore.metrics.annotator import AnnotatorMetadata
from mtcore.reporting.events import Finished
from mtcore.reporting.results import (
    DetectionCount,
    Output,
    Result,
    SegmentOutputs,
    Summary,
    TestSummary,
)
from mtcore.run.context import RunContext
from mtcore.run.evaluation import write_results
from mtcore.runtime.hub import describe_licence

_TRIALS = 200  # of each kind


@dataclass(frozen=True)
class Measured:
    summary: TestSummary
    results: list[Result]
    rows: list[SegmentOutputs]


def measure(
    run: RunContext[Any],
    model: Any,
    about: AnnotatorMetadata,
    name: Any,
    label: str,
    test: Examples,
) -> Measured:
    """Against its ratings; or, if it has none, against errors planted in its translations."""
    examples = test.rated or probe_examples(test.sound, _TRIALS, seed=0)
    rows = [one.row(about.reads_references) for one in examples]
    with run.reporter.stage(f"Mark {label}", len(set(rows))) as progress:
        tagged = tag_all(model, rows, progress.advance)
    texts, found = [one.text for one in examples], [one.decode() for one in tagged]
    known = labels(texts, [one.annotation for one in examples])
    everything, own = marking_everything(known), agreement(known, labels(texts, found))
    systems = {
        system: {f"span_{part}": getattr(scores, part) for part in ("f1", "precision", "recall")}
        for system, scores in (("mark_all", everything), ("tuned", own))
    }
    if any(row.reference for row in rows):
        unaided = agreement(known, labels(texts, [one.from_source.decode() for one in tagged]))
        for system, scores in (("mark_all", everything), ("tuned", unaided)):
            systems[system]["span_f1_no_reference"] = scores.f1
    truth = "labelled" if test.rated else "planted"
    referenced = "yes" if any(row.reference for row in rows) else "no"
    results = [
        Result(
            test=name,
            source_lang=about.source_lang,
            target_lang=about.target_lang,
            system=system,
            metric=metric,
            score=score,
            signature=f"unit:character|wrong-severity:0.5|errors:{truth}|ref:"
            + ("no" if metric.endswith("no_reference") else referenced),
            higher_is_better=True,
            trained_on=False,
            segments=len(examples),
        )
        for system, measures in systems.items()
        for metric, score in measures.items()
    ]
    summary = TestSummary(
        test=name,
        systems=[truth, "predicted"],
        span_metric=None,
        gain_metric=None,
        caught={} if test.rated else _caught(examples, found),
    )
    comparisons = [
        SegmentOutputs.of(
            one.segment,
            outputs={
                truth: Output(text=one.text, annotation=one.annotation),
                "predicted": Output(text=one.text, annotation=predicted),
            },
        )
        for one, predicted in zip(examples, found, strict=True)
    ]
    return Measured(summary, results, comparisons)


def _caught(examples: Sequence[Example], found: Sequence[Annotation]) -> dict[str, DetectionCount]:
    """By kind of error; and, as false alarms, on the sound translations and the right numbers."""
    outcomes: dict[str, list[bool]] = {kind: [] for kind in (*KINDS, "sound", "sound_number")}
    for one, predicted in zip(examples, found, strict=True):
        if one.kind != "sound":
            outcomes[one.kind].append(flags(predicted, one.annotation.spans[0]))
            continue
        outcomes["sound"].append(flags(predicted, Span(0, len(one.text), "minor")))
        outcomes["sound_number"] += [
            flags(predicted, Span(unit.start, unit.end, "minor"))
            for unit in split(one.text)
            if unit.kind == "number"
        ]
    return {kind: DetectionCount(flagged=sum(v), of=len(v)) for kind, v in outcomes.items() if v}


def write_report(
    run: RunContext[Any],
    about: AnnotatorMetadata,
    tests: Sequence[Measured],
    kept_step: int,
    reason: str | None,
) -> Finished:
    sentences = [f"Training stopped early: {reason}."] * bool(reason) + [f"Kept step {kept_step}."]
    for index, test in enumerate(tests):
        with run.folder.translations(index).open("w", encoding="utf-8") as file:
            file.writelines(f"{row.model_dump_json()}\n" for row in test.rows)
        everything, own = (row.score for row in test.results if row.metric == "span_f1")
        where = f"test set {index + 1}" if len(tests) > 1 else "sources that it has not seen"
        errors = " of planted errors" * bool(test.summary.caught)
        sentences.append(
            f"On {where}, span F1{errors} is {own:.3f}, against {everything:.3f} for marking "
            "everything."
        )
    if not tests:
        sentences.append("It is unmeasured: there is too little data to hold any out.")
    summary = Summary(
        verdict=" ".join(sentences),
        tests=[test.summary for test in tests],
        kept_step=kept_step,
        stop_reason=reason,
    )
    _write_card(run, about, tests, summary.verdict)
    return write_results(run, summary, [row for test in tests for row in test.results])


def _write_card(
    run: RunContext[Any], about: AnnotatorMetadata, tests: Sequence[Measured], verdict: str
) -> None:
    languages = sorted({primary(about.source_lang), primary(about.target_lang)})
    scores = [
        [number, row.system, row.metric, f"{row.score:.3f}"]
        for number, test in enumerate(tests, 1)
        for row in test.results
    ]
    reads = "the source, and a reference if given one" if about.reads_references else "the source"
    sections = [
        f"---\n{ModelCardData(language=languages, license=about.licence).to_yaml()}\n---",
        f"# {about.name}",
        f"Marks errors in {about.source_lang} → {about.target_lang} translations, beside {reads}. "
        f"It is `{about.encoder}`, trained on data with SHA-256 "
        f"{', '.join(digest[:12] for digest in run.datasets.training_digests)}. "
        "It has xCOMET's format, but is not xCOMET.",
        verdict,
        tabulate(
            scores, ["Test set", "System", "Measure", "Score"], "github", disable_numparse=True
        ),
        'Load it with `comet.load_from_checkpoint("checkpoints/model.ckpt")`.'
        + " Give it no reference." * (not about.reads_references),
        f"The encoder's licence is {describe_licence(about.licence or 'not stated')}. "
        "The training data's own terms apply too.",
    ]
    (run.folder.model / "README.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
