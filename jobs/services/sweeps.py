"""Launches, cancels and deletes sweeps."""

from contextlib import suppress
from typing import Any

from django.contrib.auth.models import User

from jobs.models import Run, Sweep
from jobs.models.deletion import deletion_lock
from jobs.services import runs
from jobs.services.resolver import ServerResolver
from mtcore.config.pins import pin
from mtcore.config.sweeps import grid_cells, spec_for_cell
from mtcore.config.upgrades import VERSION
from mtcore.core.errors import InputError, SpecError
from mtcore.core.options import as_text
from mtcore.methods import parse_spec
from mtcore.runtime.hub import ModelPin


def launch(
    owner: User,
    name: str,
    raw_spec: object,
    grid: Any,
    resolver: ServerResolver | None = None,
    **fields: object,
) -> Sweep:
    """Queue a run for each cell of the grid. Every cell is validated before any is queued."""
    if not isinstance(raw_spec, dict):
        raise SpecError({"spec": "a spec is a JSON object"})
    shared_spec = {"version": VERSION} | raw_spec
    validated_cells = []
    pinned_models: dict[str, ModelPin] = {}
    for cell in grid_cells(grid):
        try:
            spec = parse_spec(spec_for_cell(shared_spec, cell), ids_only=True)
            pins = pin(spec, resolver or ServerResolver(), pinned_models)
        except SpecError as error:
            problems = {
                field: f"with {cell_label(cell)}: {problem}"
                for field, problem in error.problems.items()
            }
            raise SpecError(problems) from error
        pinned_models |= pins.models
        validated_cells.append((cell, spec, pins))
    name = name or f"Sweep of {', '.join(grid)}"[:200]
    with deletion_lock():
        sweep = Sweep.objects.create(
            owner=owner, name=name, spec=shared_spec, axes=list(grid.items())
        )
        for cell, spec, pins in validated_cells:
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
    return ", ".join(f"{name} {as_text(value)}" for name, value in cell.items())


def cancel(sweep: Sweep) -> None:
    for run in sweep.runs.all():  # newest first, so that no queued run starts meanwhile
        with suppress(InputError):
            runs.cancel(run)


def delete(sweep: Sweep) -> None:
    """Delete the sweep and its runs. If any run cannot be deleted, nothing is deleted."""
    with deletion_lock(sweep):
        runs.delete(*Run.objects.filter(sweep=sweep))
        sweep.delete()
