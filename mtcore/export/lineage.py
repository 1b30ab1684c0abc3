"""Where a tuned model came from. It lies in the model's folder, and each further run adds to it."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

LINEAGE_FILE = "lineage.json"


class Base(BaseModel):
    name: str
    revision: str
    licence: str | None


class Training(BaseModel):
    title: str
    data: list[str]  # digests
    rewards: dict[str, str]  # the licence of each metric that it was guided by
    options: dict[str, Any]


class Lineage(BaseModel):
    base: Base
    runs: list[Training] = []

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        file = folder / LINEAGE_FILE
        return cls.model_validate_json(file.read_bytes()) if file.exists() else None

    def write(self, folder: Path) -> None:
        (folder / LINEAGE_FILE).write_text(self.model_dump_json(indent=2), encoding="utf-8")

    @property
    def licences(self) -> dict[str, str]:
        rewards = {name: terms for run in self.runs for name, terms in run.rewards.items()}
        return {self.base.name: self.base.licence or "not stated"} | rewards
