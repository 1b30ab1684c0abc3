"""Scoring a system's translations of a test set, and writing down what a run found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from pydantic_core import to_json

from mtcore.analysis.profile import Profile, profile
from mtcore.events import Finished
from mtcore.metrics import METRICS
from mtcore.metrics.base import CorpusScore
from mtcore.results import Comparison, Output, Result, Summary, TestSummary
from mtcore.scoring import Scoring, can_score
from mtcore.segments import Annotation, Segment
from mtcore.stages import Stages


@dataclass
class SystemOutput:
    texts: list[str]
    scores: dict[str, CorpusScore]
    annotations: Sequence[Annotation | None]
    profile: Profile
    # These are known only of our own models.
    decoding: str = ""
    tokens: list[list[tuple[int, int]]] | None = None
    cut_off: set[int] = field(default_factory=set)


@dataclass
class TestSet:
    name: Any  # as the spec gave it
    label: str
    segments: list[Segment]
    systems: dict[str, SystemOutput] = field(default_factory=dict)

    @property
    def gain_metric(self) -> str | None:
        """BLEU is too coarse on one sentence to sort by, unless there is nothing else."""
        return min(
            next(iter(self.systems.values())).scores, key=lambda name: name == "bleu", default=None
        )


def test_sets(run: Scoring) -> list[TestSet]:
    uses = [use for use in run.spec.data_uses() if use.role == "test"]
    return [
        TestSet(
            use.data, f"test set {number}" if len(uses) > 1 else "the test set", run.segments(use)
        )
        for number, use in enumerate(uses, 1)
    ]


def evaluate(run: Scoring, test: TestSet, system: str, texts: list[str]) -> SystemOutput:
    segments, label = test.segments, f"{test.label} ({system})"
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
            inputs = ["scores", run.metric_key(name), segments, texts]
            scores[name], _ = run.store.fetch(
                inputs, CorpusScore, partial(metric.corpus, segments, texts)
            )
            if over := metric.overflows(segments, texts):
                run.reporter.warn(
                    f"{metric.title} reads {metric.max_tokens} tokens, so it saw only "
                    f"the start of {over} segments of {label}."
                )
        annotations = run.annotate(segments, texts)
        return SystemOutput(
            texts, scores, annotations, profile(segments, texts, scores, annotations)
        )


def results_of(run: Scoring, test: TestSet) -> list[Result]:
    source, target = test.segments[0].direction
    return [
        Result(
            test=test.name,
            source_lang=source,
            target_lang=target,
            system=system,
            metric=name,
            score=score.score,
            signature="|".join(filter(None, [score.signature, output.decoding])),
            higher_is_better=METRICS[name].higher_is_better,
            trained_on=run.spec.optimises(name),
            segments=len(test.segments),
            own_name=run.metric(name).own_name,
        )
        for system, output in test.systems.items()
        for name, score in output.scores.items()
    ]


def finish(run: Scoring, tests: Sequence[TestSet], **summary_fields: Any) -> Finished:
    summary = Summary(
        tests=[_write(run, test, index) for index, test in enumerate(tests)], **summary_fields
    )
    return conclude(run, summary, [row for test in tests for row in results_of(run, test)])


def conclude(run: Stages, summary: Summary, results: list[Result]) -> Finished:
    """`results.json` comes last, so a folder that has it is complete."""
    run.launch.write(run.folder.launch)
    run.folder.summary.write_bytes(to_json(summary, indent=2))
    run.folder.results.write_bytes(to_json(results, indent=2))
    return Finished(summary=summary, results=results)


def _write(run: Scoring, test: TestSet, index: int) -> TestSummary:
    outputs, by = list(test.systems.values()), test.gain_metric
    gains: Any = [None] * len(test.segments)
    if by and len(outputs) > 1:
        gains = METRICS[by].gain(outputs[0].scores[by].sentences, outputs[-1].scores[by].sentences)
    sentences: dict[str, Any] = {
        name: [output.scores[name].sentences for output in outputs] for name in outputs[0].scores
    }
    np.savez(run.folder.sentence_scores(index), **sentences)
    profiles = {system: output.profile for system, output in test.systems.items()}
    run.folder.profiles(index).write_bytes(to_json(profiles))
    with run.folder.comparisons(index).open("w", encoding="utf-8") as file:
        for row, segment in enumerate(test.segments):
            comparison = Comparison.of(
                segment,
                outputs={system: _output(output, row) for system, output in test.systems.items()},
                gain=gains[row],
            )
            print(comparison.model_dump_json(), file=file)
    return TestSummary(
        test=test.name,
        systems=list(test.systems),
        **run.marked_by(run.span_metric(test.segments)),
        gain_metric=by if len(outputs) > 1 else None,
    )


def _output(output: SystemOutput, row: int) -> Output:
    return Output(
        text=output.texts[row],
        annotation=output.annotations[row],
        scores={name: score.sentences[row] for name, score in output.scores.items()},
        tokens=output.tokens[row] if output.tokens else None,
        finished=row not in output.cut_off,
    )
