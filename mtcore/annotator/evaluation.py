"""Evaluates a trained annotator on a test set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from comet.models import XCOMETMetric

from mtcore.annotator.agreement import (
    character_labels,
    is_flagged,
    mark_all_baseline,
    measure_agreement,
)
from mtcore.annotator.examples import CLEAN, CLEAN_NUMBER, Example, ExampleSet
from mtcore.annotator.model import predict_in_batches
from mtcore.annotator.sampling import probe_examples
from mtcore.annotator.synthetic_errors import ERROR_TYPES
from mtcore.core.segments import Annotation, Span
from mtcore.core.text import tokenize
from mtcore.data.dataset_ref import DatasetRef
from mtcore.metrics.annotator import AnnotatorMetadata
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import DetectionCount, Output, Result, SegmentOutputs, TestSummary

_ERRORS_PER_TYPE = 200


class AnnotatorTestSet(NamedTuple):
    name: DatasetRef  # as the spec gave it
    label: str
    examples: ExampleSet
    left_out_rows: Sequence[int] = ()


@dataclass(frozen=True)
class AnnotatorEvaluation:
    label: str  # of the test set
    summary: TestSummary
    results: list[Result]
    segment_outputs: list[SegmentOutputs]


def evaluate_annotator(
    model: XCOMETMetric,
    metadata: AnnotatorMetadata,
    test: AnnotatorTestSet,
    reporter: Reporter,
) -> AnnotatorEvaluation:
    """Compare the model's spans with the ratings, or with synthetic errors if there are none."""
    is_rated = bool(test.examples.rated)
    examples = test.examples.rated or probe_examples(test.examples.clean, _ERRORS_PER_TYPE, seed=0)
    inputs = [example.to_input(with_reference=metadata.reads_references) for example in examples]
    with reporter.stage(f"Mark {test.label}", len(set(inputs))) as progress:
        logits = predict_in_batches(model, inputs, progress.advance)
    predictions = [span_logits.decode() for span_logits in logits]

    texts = [example.text for example in examples]
    gold = character_labels(texts, [example.annotation for example in examples])
    baseline = mark_all_baseline(gold)
    tuned = measure_agreement(gold, character_labels(texts, predictions))
    scores_by_system = {
        system: {
            "span_f1": agreement.f1,
            "span_precision": agreement.precision,
            "span_recall": agreement.recall,
        }
        for system, agreement in (("mark_all", baseline), ("tuned", tuned))
    }
    has_references = any(metric_input.reference for metric_input in inputs)
    if has_references:
        source_only = [span_logits.without_reference().decode() for span_logits in logits]
        source_only_f1 = measure_agreement(gold, character_labels(texts, source_only)).f1
        scores_by_system["mark_all"]["span_f1_no_reference"] = baseline.f1
        scores_by_system["tuned"]["span_f1_no_reference"] = source_only_f1

    gold_system = "labelled" if is_rated else "planted"

    def signature(metric: str) -> str:
        reference_used = "yes" if has_references and metric != "span_f1_no_reference" else "no"
        return f"unit:character|wrong-severity:0.5|errors:{gold_system}|ref:{reference_used}"

    results = [
        Result(
            test=test.name,
            source_lang=metadata.source_lang,
            target_lang=metadata.target_lang,
            system=system,
            metric=metric,
            score=score,
            signature=signature(metric),
            higher_is_better=True,
            trained_on=False,
            segments=len(examples),
        )
        for system, scores in scores_by_system.items()
        for metric, score in scores.items()
    ]
    summary = TestSummary(
        test=test.name,
        systems=[gold_system, "predicted"],
        span_metric=None,
        gain_metric=None,
        caught={} if is_rated else _count_detections(examples, predictions),
        **TestSummary.left_out_fields(list(test.left_out_rows)),
    )
    segment_outputs = [
        SegmentOutputs.from_segment(
            example.segment,
            outputs={
                gold_system: Output(text=example.text, annotation=example.annotation),
                "predicted": Output(text=example.text, annotation=prediction),
            },
        )
        for example, prediction in zip(examples, predictions, strict=True)
    ]
    return AnnotatorEvaluation(test.label, summary, results, segment_outputs)


def _count_detections(
    examples: Sequence[Example], predictions: Sequence[Annotation]
) -> dict[str, DetectionCount]:
    """Counts for each type of error, and false positives on clean sentences and correct numbers."""
    flags: dict[str, list[bool]] = {
        category: [] for category in (*ERROR_TYPES, CLEAN, CLEAN_NUMBER)
    }
    for example, prediction in zip(examples, predictions, strict=True):
        if example.category != CLEAN:
            flags[example.category].append(is_flagged(example.annotation.spans[0], prediction))
            continue
        flags[CLEAN].append(is_flagged(Span(0, len(example.text), "minor"), prediction))
        flags[CLEAN_NUMBER] += [
            is_flagged(Span(token.start, token.end, "minor"), prediction)
            for token in tokenize(example.text)
            if token.kind == "number"
        ]
    return {
        category: DetectionCount(flagged=sum(category_flags), of=len(category_flags))
        for category, category_flags in flags.items()
        if category_flags
    }
