"""Launching, cancelling and deleting sweeps."""

from contextlib import suppress
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from jobs.models import Sweep
from jobs.models.sanitize import replace_nul
from jobs.services import runs
from jobs.services.resolver import ServerResolver
from mtcore.config.pins import pin
from mtcore.config.sweeps import grid_cells, spec_for_cell
from mtcore.config.upgrades import VERSION
from mtcore.core.errors import InputError, SpecError
from mtcore.methods import parse_spec
from mtcore.runtime.hub import ModelPin


def launch(owner: User, name: str, raw_spec: Any, grid: Any, **fields: object) -> Sweep:
    """Every cell is checked before any is queued."""
    raw_spec, grid = replace_nul(raw_spec), replace_nul(grid)
    if not isinstance(raw_spec, dict):
        raise SpecError({"spec": "a spec is a JSON object"})
    raw_spec, checked = {"version": VERSION} | raw_spec, []
    models: dict[str, ModelPin] = {}
    for cell in grid_cells(grid):
        try:
            spec = parse_spec(spec_for_cell(raw_spec, cell), ids_only=True)
            pins = pin(spec, ServerResolver(), models)
        except SpecError as error:
            problems = {
                field: f"with {cell_label(cell)}: {why}" for field, why in error.problems.items()
            }
            raise SpecError(problems) from error
        models |= pins.models
        checked.append((cell, spec, pins))
    name = name or f"Sweep of {', '.join(grid)}"[:200]
    with transaction.atomic():
        sweep = Sweep.objects.create(owner=owner, name=name, spec=raw_spec, axes=list(grid.items()))
        for cell, spec, pins in checked:
            runs.enqueue(
                owner,
                f"{name[:100]}: {cell_label(cell)}",
                spec,
                pins,
                sweep=sweep,
                cell=cell,
                **fields,
            )
    return sweep


def cell_label(cell: dict[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in cell.items())


def cancel(sweep: Sweep) -> None:
    for run in sweep.runs.all():  # the last first, so that none starts meanwhile
        with suppress(InputError):
            runs.cancel(run)


def delete(sweep: Sweep) -> None:
    """With all its runs, or if one cannot go, with none."""
    with transaction.atomic():
        for run in sweep.runs.all():
            runs.delete(run)
        sweep.delete()
