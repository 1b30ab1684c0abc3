"""Scores a system's translations of a test set, and writes a run's results to its folder."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import to_json

from mtcore.analysis.system_stats import Profile, build_profile
from mtcore.config.base import ScoringSpec, Spec
from mtcore.config.launch import Launch
from mtcore.core.segments import Annotation, Segment
from mtcore.metrics import METRICS
from mtcore.metrics.base import CorpusScore
from mtcore.processing.integrity import DAMAGE_NAMES
from mtcore.reporting.events import Finished
from mtcore.reporting.results import Output, Result, SegmentOutputs, Summary, TestSummary
from mtcore.run.context import RunContext
from mtcore.run.metric_set import can_score
from mtcore.runtime.compressed_list import CompressedList
from mtcore.runtime.heartbeat import heartbeat

_ANNOTATIONS_ADAPTER = TypeAdapter(list[Annotation | None])
_ANNOTATION_CHUNK_SEGMENTS = 4096


@dataclass
class SystemOutput:
    texts: list[str]
    scores: dict[str, CorpusScore]  # without their statistics, which only the profile needs
    annotations: Iterable[Annotation | None]
    profile: Profile
    # These are known only when the run's own model made the translations.
    decoding_signature: str = ""
    token_offsets: list[list[tuple[int, int]]] | None = None
    truncated_rows: set[int] = field(default_factory=set)


@dataclass
class TestSet:
    name: Any  # as the spec gave it
    label: str
    segments: list[Segment]
    systems: dict[str, SystemOutput] = field(default_factory=dict)
    left_out_rows: list[int] = field(default_factory=list)  # of the dataset; not in `segments`

    def without_rows(self, rows: list[int]) -> "TestSet":
        left_out = set(rows)
        kept = [segment for row, segment in enumerate(self.segments) if row not in left_out]
        return TestSet(self.name, self.label, kept, left_out_rows=rows)

    @property
    def numbers(self) -> list[int]:
        """Each segment's position in its dataset, from 1."""
        numbers = np.arange(len(self.segments) + len(self.left_out_rows)) + 1
        return np.delete(numbers, self.left_out_rows).tolist()

    @property
    def gain_metric(self) -> str | None:
        """The metric that sorts segments by gain. BLEU is the last choice, as it is coarse on one
        sentence."""
        return min(
            next(iter(self.systems.values())).scores,
            key=lambda name: METRICS[name].coarse_on_sentences,
            default=None,
        )


def load_test_sets(run: RunContext[ScoringSpec]) -> list[TestSet]:
    return [
        TestSet(use.data, run.datasets.label(use), run.datasets.segments(use))
        for use in run.datasets.uses("test")
    ]


def evaluate(
    run: RunContext[ScoringSpec],
    test: TestSet,
    system: str,
    texts: list[str],
    unreferenced: Mapping[int, list[str]] = {},
) -> SystemOutput:
    """For `unreferenced`, see `Metric.count_unreferenced`."""
    segments, label = test.segments, f"{test.label} ({system})"
    scores = {}
    with run.reporter.stage(f"Score {label}"):
        for name in run.spec.metrics:
            metric = run.metrics[name]
            if not can_score(name, segments):
                if not test.systems:
                    run.reporter.warn(
                        f"{metric.title} needs references, and {test.label} has none."
                    )
                continue
            key = ["scores", metric.cache_key, segments, texts]
            scores[name], _ = run.cache.get_or_compute(
                key, CorpusScore, partial(metric.score_corpus, segments, texts)
            )
            if unreferenced:
                scores[name] = metric.count_unreferenced(
                    scores[name], segments[0].direction, unreferenced
                )
            if truncated := metric.count_truncated(segments, texts):
                run.reporter.warn(
                    f"{metric.title} reads {metric.max_tokens} tokens, so it saw only "
                    f"the start of {truncated} segments of {label}."
                )
        annotations = _annotate(run, segments, texts)
        profile = build_profile(segments, texts, scores, annotations)
    scores = {name: replace(score, statistics=[]) for name, score in scores.items()}
    return SystemOutput(texts, scores, annotations, profile)


def _annotate(
    run: RunContext[ScoringSpec], segments: Sequence[Segment], texts: Sequence[str]
) -> Iterable[Annotation | None]:
    annotations = CompressedList(_ANNOTATIONS_ADAPTER)
    for start in range(0, len(segments), _ANNOTATION_CHUNK_SEGMENTS):
        chunk = slice(start, start + _ANNOTATION_CHUNK_SEGMENTS)
        annotations.extend(run.metrics.annotate(segments[chunk], texts[chunk]))
        heartbeat()
    return annotations


def result_rows(run: RunContext[ScoringSpec], test: TestSet) -> list[Result]:
    source, target = test.segments[0].direction
    return [
        Result(
            test=test.name,
            source_lang=source,
            target_lang=target,
            system=system,
            metric=name,
            score=score.score,
            signature="|".join(filter(None, [score.signature, output.decoding_signature])),
            higher_is_better=METRICS[name].higher_is_better,
            trained_on=run.spec.optimises(name),
            segments=len(test.segments),
            own_name=run.metrics[name].model_name,
        )
        for system, output in test.systems.items()
        for name, score in output.scores.items()
    ]


def describe_damage(tests: Sequence[TestSet], systems: Sequence[str]) -> list[str]:
    """A sentence for each system that has lost a tag, a placeholder or a number."""
    sentences = []
    for test in tests:
        for system in systems:
            lost = test.systems[system].profile.lost
            phrases = [
                f"{name} in {lost[kind]:,}" for kind, name in DAMAGE_NAMES.items() if lost[kind]
            ]
            if phrases:
                sentences.append(
                    f"“{system}” lost or broke {', and '.join(phrases)} of {len(test.segments):,} "
                    f"segments of {test.label}, which is a critical error."
                )
    return sentences


def write_test_results(
    run: RunContext[ScoringSpec], tests: Sequence[TestSet], **summary_fields: Any
) -> Finished:
    summary = Summary(
        tests=[_write_test_files(run, test, index) for index, test in enumerate(tests)],
        **summary_fields,
    )
    return write_results(run, summary, [row for test in tests for row in result_rows(run, test)])


def write_results(run: RunContext[Spec], summary: Summary, results: list[Result]) -> Finished:
    """`results.json` is written last, so a folder that has it is complete."""
    Launch(run.spec, run.pins).write(run.folder.launch)
    run.folder.summary.write_bytes(to_json(summary, indent=2))
    run.folder.results.write_bytes(to_json(results, indent=2))
    return Finished(summary=summary, results=results)


def _write_test_files(run: RunContext[ScoringSpec], test: TestSet, index: int) -> TestSummary:
    outputs, gain_metric = list(test.systems.values()), test.gain_metric
    gains: Any = [None] * len(test.segments)
    if gain_metric and len(outputs) > 1:
        first, last = (outputs[i].scores[gain_metric].sentences for i in (0, -1))
        gains = METRICS[gain_metric].gain(first, last)
    sentences: dict[str, Any] = {
        name: [output.scores[name].sentences for output in outputs] for name in outputs[0].scores
    }
    np.savez(run.folder.sentence_scores(index), **sentences)
    profiles = {system: output.profile for system, output in test.systems.items()}
    run.folder.profiles(index).write_bytes(to_json(profiles))
    with run.folder.translations(index).open("w", encoding="utf-8") as file:
        rows = zip(*map(_segment_outputs, outputs), strict=True)
        for number, segment, row, gain in zip(
            test.numbers, test.segments, rows, gains, strict=True
        ):
            by_system = dict(zip(test.systems, row, strict=True))
            line = SegmentOutputs.from_segment(segment, outputs=by_system, gain=gain, number=number)
            print(line.model_dump_json(), file=file)
    return TestSummary(
        test=test.name,
        systems=list(test.systems),
        **run.metrics.span_metric_fields(run.metrics.span_metric(test.segments)),
        gain_metric=gain_metric if len(outputs) > 1 else None,
        **TestSummary.left_out_fields(test.left_out_rows),
    )


def _segment_outputs(output: SystemOutput) -> Iterator[Output]:
    for row, annotation in enumerate(output.annotations):
        yield Output(
            text=output.texts[row],
            annotation=annotation,
            scores={name: score.sentences[row] for name, score in output.scores.items()},
            tokens=output.token_offsets[row] if output.token_offsets else None,
            finished=row not in output.truncated_rows,
        )
