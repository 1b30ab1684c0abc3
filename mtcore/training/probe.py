"""Tries a span model on planted errors before it is trusted as a reward.

One that marks nothing, or everything, gives all tokens the same reward, and hours of training would
follow noise.
"""

from mtcore.annotator.agreement import flags, labels
from mtcore.annotator.examples import sound_example, trials
from mtcore.errors import InputError
from mtcore.methods.rl import RlSpec
from mtcore.metrics.xcomet import XComet
from mtcore.run import Run
from mtcore.spec import TrainingSpec
from mtcore.training.data import TrainingData

_SOURCES = 16
_EACH_KIND = 3
_EVERYTHING = 0.9  # of the characters, since the spaces between spans are never marked


def probe_rewards(run: Run, spec: TrainingSpec, data: TrainingData) -> None:
    names = spec.trained_on() if isinstance(spec, RlSpec) else []
    for metric in map(run.metric, names):
        if isinstance(metric, XComet):
            with run.reporter.stage(f"Probe {metric.title}"):
                _probe(run, metric, data)


def _probe(run: Run, metric: XComet, data: TrainingData) -> None:
    # In one direction, and the longer ones, which have room for every kind of error.
    drawn = data.peek(4 * _SOURCES)
    segments = [segment for segment in drawn if segment.direction == drawn[0].direction]
    segments = sorted(segments, key=lambda one: abs(len(one.source) - 80))[:_SOURCES]
    if all(segment.references for segment in segments):
        texts, plain = [segment.references[0] for segment in segments], "references"
    else:
        texts = [found.text for found in run.policy.search(segments, beams=1)]
        plain = "model's own translations; if those are all wrong, start with SFT"
    examples = trials(list(map(sound_example, segments, texts)), _EACH_KIND, seed=0)
    planted = [one for one in examples if one.kind != "sound"]
    if not planted:
        return
    texts = [one.text for one in examples]
    found = metric.annotate([one.segment for one in examples], texts)
    tried = f"{len(planted)} translations with planted errors"
    if not any(one.spans for one in found):
        raise InputError(f"{metric.label} cannot be a reward: it marked nothing in {tried}")
    if (share := labels(texts, found).astype(bool).mean()) >= _EVERYTHING:
        raise InputError(
            f"{metric.label} cannot be a reward: it marked everything ({share:.0%} of the text) "
            f"in {tried}, and in the {plain}"
        )
    caught = sum(flags(b, a.annotation.spans[0]) for a, b in zip(planted, found, strict=False))
    run.reporter.info(f"{metric.label} flagged {caught} of {len(planted)} planted errors.")
