"""Translating and scoring a test set, for the base model and the tuned one alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mtcore.mbr import sample_and_rank
from mtcore.metrics import METRICS
from mtcore.metrics.base import CorpusScore
from mtcore.results import Comparison, Output, Result, TestSummary
from mtcore.run import Run, can_score
from mtcore.segments import Annotation, Hypothesis, Segment


@dataclass(frozen=True)
class SystemOutput:
    texts: list[str]
    scores: dict[str, CorpusScore]
    annotations: Sequence[Annotation | None]
    decoding: str


@dataclass
class TestSet:
    name: Any  # as the spec gave it
    label: str
    segments: list[Segment]
    systems: dict[str, SystemOutput] = field(default_factory=dict)


def evaluate(run: Run, test: TestSet, system: str) -> SystemOutput:
    segments, label = test.segments, f"{test.label} ({system})"
    hypotheses, decoding = _translate(run, segments, label)
    texts = [hypothesis.text for hypothesis in hypotheses]
    if cut := sum(not hypothesis.finished for hypothesis in hypotheses):
        run.reporter.warn(
            f"{cut} of {len(texts)} translations of {label} were cut off at the length limit."
        )

    scores = {}
    with run.reporter.stage(f"Score {label}"):
        for name in run.spec.metrics:
            metric = run.metric(name)
            if not can_score(name, segments):
                if not test.systems:
                    run.reporter.warn(
                        f"{metric.title} needs references, and {test.label} has none."
                    )
                continue
            scores[name], _ = run.store.fetch(
                ["scores", run.metric_key(name), segments, texts],
                CorpusScore,
                lambda metric=metric: metric.corpus(segments, texts),  # type: ignore[misc]
            )
            if over := metric.overflows(segments, texts):
                run.reporter.warn(
                    f"{metric.title} reads {metric.max_tokens} tokens, so it saw only "
                    f"the start of {over} segments of {label}."
                )
        return SystemOutput(texts, scores, run.annotate(segments, texts), decoding)


def _translate(run: Run, segments: list[Segment], label: str) -> tuple[list[Hypothesis], str]:
    decode = run.spec.decode
    if decode.strategy == "mbr":
        rankings = sample_and_rank(run, segments, decode, label)
        utility = "+".join(f"{weight:g}*{name}" for name, weight in decode.utility_weights.items())
        sampling = f"t={decode.temperature:g},e={decode.epsilon:g}"
        how = f"mbr{decode.samples}({utility.removeprefix('1*')},{sampling})"
        hypotheses = [ranking[0].hypothesis for ranking in rankings]
    else:
        beams = decode.beams if decode.strategy == "beam" else 1
        how = f"beam{beams}" if beams > 1 else "greedy"
        sources = [Segment(segment.source, (), segment.direction) for segment in segments]
        distinct = list(dict.fromkeys(sources))
        found = run.stage(
            f"Translate {label}",
            len(distinct),
            ["search", run.policy_key(), distinct, beams],
            list[Hypothesis],
            lambda advance: run.policy.search(distinct, beams, advance),
        )
        by_source = dict(zip(distinct, found, strict=True))
        hypotheses = [by_source[source] for source in sources]
    return hypotheses, f"decode:{how}|engine:{run.policy.engine}"


def results_of(run: Run, test: TestSet) -> list[Result]:
    return [
        Result(
            test=test.name,
            source_lang=test.segments[0].direction.source,
            target_lang=test.segments[0].direction.target,
            system=system,
            metric=name,
            score=score.score,
            signature=f"{score.signature}|{output.decoding}",
            higher_is_better=METRICS[name].higher_is_better,
            trained_on=name in run.spec.trained_on(),
            segments=len(test.segments),
        )
        for system, output in test.systems.items()
        for name, score in output.scores.items()
    ]


def write_comparisons(run: Run, test: TestSet, path: Path) -> TestSummary:
    base, tuned = test.systems["base"], test.systems.get("tuned")
    # BLEU is too coarse on one sentence to sort by, unless there is nothing else.
    by = min(base.scores, key=lambda name: name == "bleu", default=None) if tuned else None
    with path.open("w", encoding="utf-8") as file:
        for index, segment in enumerate(test.segments):
            outputs = {
                system: Output(
                    text=output.texts[index],
                    annotation=output.annotations[index],
                    scores={name: score.sentences[index] for name, score in output.scores.items()},
                )
                for system, output in test.systems.items()
            }
            gain = None
            if by:
                gain = outputs["tuned"].scores[by] - outputs["base"].scores[by]
                gain *= 1 if METRICS[by].higher_is_better else -1
            row = Comparison(
                source=segment.source,
                reference=segment.reference,
                source_lang=segment.direction.source,
                target_lang=segment.direction.target,
                outputs=outputs,
                gain=gain,
            )
            print(row.model_dump_json(), file=file)
    return TestSummary(test=test.name, span_metric=run.span_metric(test.segments), gain_metric=by)
