"""The parts of one run, gathered so that they can be passed together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from mtcore.config.base import Spec
from mtcore.config.launch import Launch
from mtcore.config.pins import Pins
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import RunFolder
from mtcore.run.checkpoints import Checkpoints
from mtcore.run.datasets import Datasets
from mtcore.run.metric_set import MetricSet
from mtcore.run.policy_loader import PolicyLoader
from mtcore.runtime.cache import Cache

if TYPE_CHECKING:
    from mtcore.policy.policy import Policy
    from mtcore.policy.translator import Translator

SpecT_co = TypeVar("SpecT_co", bound=Spec, covariant=True)
SpecT = TypeVar("SpecT", bound=Spec)


@dataclass(frozen=True)
class RunContext(Generic[SpecT_co]):
    """No part loads a model until it is used, so a run pays only for the parts that it needs."""

    spec: SpecT_co
    pins: Pins
    folder: RunFolder
    cache: Cache
    reporter: Reporter
    checkpoints: Checkpoints
    datasets: Datasets
    metrics: MetricSet
    loader: PolicyLoader

    @staticmethod
    def create(
        spec: SpecT, pins: Pins, folder: RunFolder, cache: Cache, reporter: Reporter
    ) -> RunContext[SpecT]:
        return RunContext(
            spec,
            pins,
            folder,
            cache,
            reporter,
            Checkpoints(folder.root, Launch(spec, pins)),
            Datasets(spec, pins),
            MetricSet(spec, pins),
            PolicyLoader(spec, pins),
        )

    @property
    def policy(self) -> Policy:
        """The translation model. It is loaded on first use."""
        return self.loader.policy

    @property
    def translator(self) -> Translator:
        """Translates whole segments with the policy."""
        return self.loader.translator
