"""Loads a run's translation model when it is first used."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from mtcore.config.base import Demonstration, RunSpec, Spec
from mtcore.config.pins import Pins
from mtcore.runtime import hub

if TYPE_CHECKING:
    from mtcore.policy.policy import Policy


class PolicyLoader:
    def __init__(self, spec: Spec, pins: Pins) -> None:
        self._any_spec, self._pins = spec, pins
        self._demonstrations: list[Demonstration] = []

    @cached_property
    def files(self) -> hub.ModelFiles:
        """The files of the base model, downloaded if necessary."""
        pin = self._pins.models[self._spec.model]
        if pin.base:
            return hub.ModelFiles(hub.download(pin.base), adapter=hub.download(pin))
        return hub.ModelFiles(hub.download(pin))

    @cached_property
    def policy(self) -> Policy:
        from mtcore.policy.loading import load_policy

        policy = load_policy(self.files, self._spec)
        if self._demonstrations:
            policy.family.set_demonstrations(self._demonstrations)
        return policy

    def use_demonstrations(self, demonstrations: list[Demonstration]) -> None:
        """Give the policy these few-shot examples, now and whenever it is loaded again."""
        self._demonstrations = demonstrations
        self.policy.family.set_demonstrations(demonstrations)

    def unload(self) -> None:
        """Free the policy. Its next use loads the base model again."""
        vars(self).pop("policy", None)

    def cache_key(self) -> list[Any]:
        """Everything that the policy's output depends on, apart from its input."""
        policy, family = self.policy, self.policy.family
        key = [
            self._pins.models[self._spec.model].weights_revision,
            family.prompt,
            family.demonstrations,
            self._spec.max_length,
            policy.engine,
            policy.trained_steps,
        ]
        # A trained model's outputs are stored in checkpoints and cannot be computed again, so
        # their key must never change. The base model's outputs are shared with other runs, whose
        # prompt settings may differ.
        return key if policy.trained_steps else [*key, family.settings]

    @property
    def _spec(self) -> RunSpec:
        if not isinstance(self._any_spec, RunSpec):
            raise TypeError(f"a {self._any_spec.method} run has no translation model")
        return self._any_spec
