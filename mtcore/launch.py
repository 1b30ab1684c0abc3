"""What a run was started with: its spec, and what the names in it meant."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_json

from mtcore import upgrades
from mtcore.pins import Pins
from mtcore.spec import Spec


@dataclass(frozen=True)
class Launch:
    spec: Spec
    pins: Pins

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls._parse(upgrades.upgrade_launch(json.loads(file.read_bytes())))

    @classmethod
    def _parse(cls, stored: dict[str, Any]) -> Self:
        from mtcore.methods import parse_spec  # the methods import this module

        return cls(parse_spec(stored["spec"]), Pins.model_validate(stored["pins"]))

    def write(self, file: Path) -> None:
        stored = {"version": upgrades.VERSION, "spec": self.spec, "pins": self.pins}
        file.write_bytes(to_json(stored, indent=2))

    def made(self, checkpoint: Path) -> bool:
        """Whether the checkpoint comes from the same options, data and models."""
        if stored := upgrades.checkpoint_launch(checkpoint):
            other = self._parse(stored)
            same_options = other.spec.model_dump(mode="json") == self.spec.model_dump(mode="json")
            return same_options and other._inputs == self._inputs
        return upgrades.matches_checkpoint_hash(checkpoint, self.spec, self._inputs)

    @property
    def _inputs(self) -> list[Any]:
        """Without paths, which change when a backup is restored into another folder."""
        return [
            {field: corpus.digest for field, corpus in self.pins.corpora.items()},
            {name: model.weights_revision for name, model in self.pins.models.items()},
            self.pins.severity_maps,
        ]
