"""A tuned model's history, which is stored in its folder. Each further run adds an entry."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from mtcore.core.validation import errors_for_file

LINEAGE_FILE = "lineage.json"


class OriginalModel(BaseModel):
    """The model that the first run started from."""

    name: str
    revision: str
    licence: str | None


class TrainingRun(BaseModel):
    title: str
    data: list[str]  # the SHA-256 digest of each training dataset
    weights: list[float] = []  # of each dataset; format 1 had none
    rewards: dict[str, str]  # from the title of each metric that it trained on to its licence
    options: dict[str, Any]


class Lineage(BaseModel):
    base: OriginalModel
    runs: list[TrainingRun] = []

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        file = folder / LINEAGE_FILE
        with errors_for_file(file):
            return cls.model_validate_json(file.read_bytes()) if file.exists() else None

    def write(self, folder: Path) -> None:
        (folder / LINEAGE_FILE).write_text(self.model_dump_json(indent=2), encoding="utf-8")

    @property
    def licences(self) -> dict[str, str]:
        """The licence of the original model and of each metric that any run trained on, by name."""
        metrics = {title: licence for run in self.runs for title, licence in run.rewards.items()}
        return {self.base.name: self.base.licence or "not stated"} | metrics
