"""Sends examples of preference pairs and rankings to the run's page."""

from collections.abc import Sequence

from mtcore.config.base import RunSpec
from mtcore.reporting.events import Ranked, Ranking, Rankings, Sample
from mtcore.run.context import RunContext
from mtcore.training.preference.pairs import PreferenceExample
from mtcore.training.sample_events import emit_samples

_RANKED_SAMPLES_SHOWN = 800


def show_pair(run: RunContext[RunSpec], step: int, example: PreferenceExample) -> None:
    """Show the example's first pair."""
    sides = [example.candidates[index] for index in example.pairs[0]]
    texts = [side.hypothesis.text for side in sides]
    annotations = run.metrics.annotate([example.segment] * 2, texts)
    samples = [
        Sample.from_segment(
            example.segment, label=label, text=text, score=side.score, annotation=annotation
        )
        for label, side, text, annotation in zip(
            ("chosen", "rejected"), sides, texts, annotations, strict=True
        )
    ]
    emit_samples(run, step, samples, run.metrics.span_metric([example.segment]))


def show_rankings(
    run: RunContext[RunSpec], step: int, examples: Sequence[PreferenceExample]
) -> None:
    """Show the first sources with all their ranked samples."""
    source_count = max(_RANKED_SAMPLES_SHOWN // len(examples[0].ranking), 1)
    rankings = [
        Ranking.from_segment(
            example.segment,
            samples=[
                Ranked(
                    text=sample.hypothesis.text, utility=sample.score, flawed=sample.is_degenerate
                )
                for sample in example.ranking
            ],
            pairs=example.rank_pairs,
        )
        for example in examples[:source_count]
    ]
    run.reporter.emit(Rankings(step=step, rankings=rankings))
