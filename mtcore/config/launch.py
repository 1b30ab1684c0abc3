"""What a run was started with: its spec, and the data and models that the spec's names meant."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from mtcore.config import upgrades
from mtcore.config.base import Spec
from mtcore.config.pins import Pins


@dataclass(frozen=True)
class Launch:
    spec: Spec
    pins: Pins

    def write(self, file: Path) -> None:
        stored = {"version": upgrades.VERSION, "spec": self.spec, "pins": self.pins}
        file.write_bytes(to_json(stored, indent=2))

    def matches_checkpoint(self, checkpoint: Path) -> bool:
        """Whether the checkpoint was made with the same options, data and models."""
        stored = upgrades.checkpoint_launch(checkpoint)
        if not stored:
            return upgrades.matches_checkpoint_hash(checkpoint, self.spec, _inputs(self.pins))
        if stored["spec"]["method"] != self.spec.method:
            return False
        options = type(self.spec).model_validate(stored["spec"]).model_dump(mode="json")
        same_inputs = _inputs(Pins.model_validate(stored["pins"])) == _inputs(self.pins)
        return same_inputs and options == self.spec.model_dump(mode="json")


def _inputs(pins: Pins) -> list[Any]:
    """The pins without their paths, which change when a backup is restored to another folder."""
    return [
        {field: corpus.digest for field, corpus in pins.corpora.items()},
        {name: model.weights_revision for name, model in pins.models.items()},
        pins.severity_maps,
    ]
