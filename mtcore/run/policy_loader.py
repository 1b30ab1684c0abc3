"""Loads a run's translation model when it is first used."""

from __future__ import annotations

import gc
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mtcore.config.base import Demonstration, RunSpec, Spec
from mtcore.config.pins import Pins
from mtcore.runtime import hub

if TYPE_CHECKING:
    from mtcore.policy.added_characters import VocabularyExtension
    from mtcore.policy.policy import Policy
    from mtcore.policy.translator import Translator


class PolicyLoader:
    def __init__(self, spec: Spec, pins: Pins) -> None:
        self._any_spec, self._pins = spec, pins
        self._demonstrations: list[Demonstration] = []
        self._extension: VocabularyExtension | None = None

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

        policy = load_policy(self.files, self._spec, extension=self._extension)
        if self._demonstrations:
            policy.family.set_demonstrations(self._demonstrations)
        return policy

    @cached_property
    def translator(self) -> Translator:
        from mtcore.policy.translator import Translator

        return Translator(self.policy, self._spec)

    def use_extension(self, extension: VocabularyExtension | None) -> None:
        """From now on, the policy is the base model with this extension of its vocabulary."""
        if extension is not self._extension:
            self._extension = extension
            self.unload()
            gc.collect()  # free this copy of the model before the next is loaded

    def use_demonstrations(self, demonstrations: list[Demonstration]) -> None:
        """Give the policy these few-shot examples, now and whenever it is loaded again."""
        self._demonstrations = demonstrations
        self.policy.family.set_demonstrations(demonstrations)
        vars(self).pop("translator", None)  # it has measured the prompt

    def unload(self) -> None:
        """Free the policy. Its next use loads the base model again."""
        vars(self).pop("policy", None)
        vars(self).pop("translator", None)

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
        return key if policy.trained_steps else [*key, family.settings, policy.samples_unknown]

    @property
    def _spec(self) -> RunSpec:
        if not isinstance(self._any_spec, RunSpec):
            raise TypeError(f"a {self._any_spec.method} run has no translation model")
        return self._any_spec
