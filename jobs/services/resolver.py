"""Resolves the names in a spec on the server, where datasets have ids and a model may be a run."""

import os
from collections.abc import Mapping
from pathlib import Path

from django.conf import settings

from jobs.models import Dataset, Run, SeverityMap
from mtcore.core import segments
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data.dataset_ref import DatasetRef, ref_name


def find_run(model: str) -> Run | None:
    """The run that a model name such as `run:3` refers to."""
    prefix, _, run_id = model.partition(":")
    if prefix != "run" or not run_id.isdecimal():
        return None
    return Run.objects.filter(pk=int(run_id)).first()


def local_models() -> list[str]:
    return sorted(folder.name for root in settings.MODEL_DIRS for folder in root.glob("*/"))


def _find_dataset(data: DatasetRef) -> Dataset | None:
    return Dataset.objects.filter(pk=data).first() if isinstance(data, int) else None


class ServerResolver:
    """A web user may name only dataset ids, and folders inside the configured model folders."""

    def __init__(self, severity_maps: Mapping[str, segments.SeverityMap] = {}) -> None:
        """`severity_maps` are used instead of the stored maps of those names."""
        self._severity_maps = severity_maps

    def corpus(self, data: DatasetRef, direction: Direction) -> Path:
        dataset = _find_dataset(data)
        if dataset is None:
            raise InputError(f"there is no dataset {data}")
        if not dataset.is_ready:
            state = (
                "is still importing"
                if dataset.status == Dataset.Status.IMPORTING
                else "failed to import"
            )
            raise InputError(f"the dataset “{dataset}” {state}")
        return dataset.path

    def dataset_name(self, data: DatasetRef) -> str:
        dataset = _find_dataset(data)
        return dataset.name if dataset else ref_name(data)

    def severity_map(self, name: str) -> segments.SeverityMap:
        if name in self._severity_maps:
            return self._severity_maps[name]
        if severity_map := SeverityMap.objects.filter(name=name).first():
            return severity_map.weights
        known_names = ", ".join(SeverityMap.objects.values_list("name", flat=True)[:20])
        raise InputError(f"there is no severity map {name!r}; choose one of {known_names}")

    def model_folder(self, name: str) -> Path | None:
        if name.startswith("run:"):
            run = find_run(name)
            if run is None or not run.has_model:
                raise InputError(f"{name} is not a finished run with a tuned model")
            run.require_model()
            return run.folder.model
        for root in settings.MODEL_DIRS:
            # Links are not resolved: only an admin can put one in a model folder.
            folder = Path(os.path.normpath(root / name))
            # Unlike Path.is_dir, os.path.isdir returns False for every invalid name.
            if root in folder.parents and os.path.isdir(folder):  # noqa: PTH112
                return folder
        if name.startswith(("/", ".", "~")):
            raise InputError(
                "a local model must be in ERRATA_HOME/models, or in one of ERRATA_MODEL_DIRS"
            )
        return None
