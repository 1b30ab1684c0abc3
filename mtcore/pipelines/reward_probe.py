"""Tests a span model on synthetic errors before it is used as a reward.

A model that marks nothing, or everything, gives every token the same reward. Hours of training
would then learn only noise.
"""

from mtcore.annotator.agreement import character_labels, is_flagged
from mtcore.annotator.examples import CLEAN, clean_example
from mtcore.annotator.sampling import probe_examples
from mtcore.config.rl import RlSpec
from mtcore.config.training import TrainingSpec
from mtcore.core.errors import InputError
from mtcore.metrics.xcomet import XComet
from mtcore.run.context import RunContext
from mtcore.training.data import TrainingData

_SOURCE_COUNT = 16
_SOURCE_LENGTH = 80  # characters: long enough for every type of synthetic error
_ERRORS_PER_TYPE = 3
_MAX_MARKED_SHARE = 0.9  # of the characters; the spaces between spans are never marked


def probe_rewards(run: RunContext[TrainingSpec], data: TrainingData) -> None:
    if not isinstance(run.spec, RlSpec):
        return
    for name in run.spec.trained_on():
        if isinstance(metric := run.metrics[name], XComet):
            with run.reporter.stage(f"Probe {metric.title}"):
                _probe(run, metric, data)


def _probe(run: RunContext[TrainingSpec], metric: XComet, data: TrainingData) -> None:
    candidates = data.peek(4 * _SOURCE_COUNT)
    segments = [segment for segment in candidates if segment.direction == candidates[0].direction]
    segments.sort(key=lambda segment: abs(len(segment.source) - _SOURCE_LENGTH))
    segments = segments[:_SOURCE_COUNT]
    if all(segment.references for segment in segments):
        clean_texts = [segment.references[0] for segment in segments]
        clean_description = "references"
    else:
        clean_texts = [hypothesis.text for hypothesis in run.policy.search(segments, num_beams=1)]
        clean_description = "model's own translations; if those are all wrong, start with SFT"
    clean = list(map(clean_example, segments, clean_texts))
    examples = probe_examples(clean, _ERRORS_PER_TYPE, seed=0)  # those with errors come first
    corrupted = [example for example in examples if example.category != CLEAN]
    if not corrupted:
        return
    texts = [example.text for example in examples]
    predictions = metric.annotate([example.segment for example in examples], texts)
    description = f"{len(corrupted)} translations with synthetic errors"
    if not any(prediction.spans for prediction in predictions):
        raise InputError(
            f"{metric.model_label} cannot be a reward: it marked nothing in {description}"
        )
    if (share := character_labels(texts, predictions).astype(bool).mean()) >= _MAX_MARKED_SHARE:
        raise InputError(
            f"{metric.model_label} cannot be a reward: it marked everything "
            f"({share:.0%} of the text) in {description}, and in the {clean_description}"
        )
    detected = sum(
        is_flagged(example.annotation.spans[0], prediction)
        for example, prediction in zip(corrupted, predictions, strict=False)
    )
    run.reporter.info(
        f"{metric.model_label} found {detected} of {len(corrupted)} synthetic errors."
    )
