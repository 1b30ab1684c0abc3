"""A run that has a model."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mtcore import hub
from mtcore.events import Sample, Samples
from mtcore.scoring import Scoring
from mtcore.segments import Segment
from mtcore.spec import RunSpec

if TYPE_CHECKING:
    from mtcore.policy.policy import Policy


class Run(Scoring):
    spec: RunSpec

    @cached_property
    def model_files(self) -> hub.ModelFiles:
        pin = self.pins.models[self.spec.model]
        return hub.ModelFiles(
            hub.download(pin.base or pin), hub.download(pin) if pin.base else None
        )

    @cached_property
    def policy(self) -> "Policy":
        from mtcore.policy.loading import load_policy

        return load_policy(self.model_files, self.spec)

    def restore_base(self) -> None:
        """Free the policy. The pinned model is loaded again when it is next wanted."""
        del self.policy
        self.trained = 0

    def policy_key(self) -> Any:
        """What the policy's output depends on, for the cache."""
        family, pin = self.policy.family, self.pins.models[self.spec.model]
        key: list[Any] = [
            pin.weights_revision,
            family.prompt,
            family.demonstrations,
            self.spec.max_length,
        ]
        key += [self.policy.engine, self.trained]
        # A trained model's results lie in its checkpoints and cannot be made again, so their key
        # must never change. The base model's are shared with runs that have other settings.
        return key if self.trained else [*key, family.settings]

    def show(self, step: int, shown: Sequence[tuple[Segment, str, str, float | None]]) -> None:
        """Send translations, each with its label and score, to be seen with their errors marked."""
        segments = [segment for segment, *_ in shown]
        annotations = self.annotate(segments, [text for _, text, *_ in shown])
        samples = [
            Sample.of(segment, text=text, label=label, score=score, annotation=annotation)
            for (segment, text, label, score), annotation in zip(shown, annotations, strict=True)
        ]
        kind: Any = "held_out" if samples[0].label == "held-out" else "samples"
        by = self.marked_by(self.span_metric(segments))
        self.reporter.emit(Samples(type=kind, step=step, samples=samples, **by))
