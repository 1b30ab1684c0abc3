"""A run that has a model."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mtcore import hub
from mtcore.checkpoints import Checkpoints
from mtcore.events import Sample, Samples
from mtcore.scoring import Scoring
from mtcore.segments import Segment
from mtcore.spec import RunSpec
from mtcore.store import Store

if TYPE_CHECKING:
    from mtcore.policy.policy import Policy


class Run(Scoring):
    spec: RunSpec
    trained = 0  # the steps by which the policy has left the pinned model

    @cached_property
    def checkpoints(self) -> Checkpoints:
        data = [corpus.digest for corpus in self.pins.corpora.values()]
        models = [model.revision for model in self.pins.models.values()]
        return Checkpoints(self.folder.root, [self.spec, data, models, self.pins.severity_maps])

    @cached_property
    def model_folder(self) -> Path:
        return hub.download(self.pins.models[self.spec.model])

    @cached_property
    def policy(self) -> "Policy":
        from mtcore.policy.loading import load_policy

        return load_policy(self.model_folder, self.spec)

    def restore_base(self) -> None:
        """Free the policy. The pinned model is loaded again when it is next wanted."""
        del self.policy
        self.trained = 0

    def policy_key(self) -> Any:
        """What the policy's output depends on, for the cache."""
        family, revision = self.policy.family, self.pins.models[self.spec.model].revision
        return [
            revision,
            family.prompt,
            family.demonstrations,
            self.spec.max_length,
            self.policy.engine,
            self.trained,
        ]

    @property
    def stage_store(self) -> Store:
        """What a trained policy made is of use to this run alone, and goes into its checkpoints."""
        return Store(self.checkpoints.work) if self.trained else self.store

    def show(self, step: int, shown: Sequence[tuple[Segment, str, str, float | None]]) -> None:
        """Send translations, each with its label and score, to be seen with their errors marked."""
        segments = [segment for segment, *_ in shown]
        annotations = self.annotate(segments, [text for _, text, *_ in shown])
        samples = [
            Sample.of(segment, text=text, label=label, score=score, annotation=annotation)
            for (segment, text, label, score), annotation in zip(shown, annotations, strict=True)
        ]
        kind: Any = "held_out" if samples[0].label == "held-out" else "samples"
        by = self.span_metric(segments)
        self.reporter.emit(Samples(type=kind, step=step, span_metric=by, samples=samples))
