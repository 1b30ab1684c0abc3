"""Sweeps. A grid maps each option's dotted name to the values to try."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from mtcore.config.presets import PAPER_DPO, deep_merge
from mtcore.core.errors import SpecError
from mtcore.core.segments import SEVERITY_MAPS

MAX_CELLS = 256
Grid = dict[str, list[Any]]


@dataclass(frozen=True)
class SweepPreset:
    title: str
    description: str
    spec: dict[str, Any]
    grid: Grid


_BY_SPANS = {"method": "ppo", "reward": {"metric": "reference_spans"}}
SWEEP_PRESETS = {
    "beta": SweepPreset(
        "β",
        "How close DPO stays to the base model: the DPO-MBR paper's table 2.",
        PAPER_DPO | {"pairs": "cps"},
        {"beta": [0.1, 0.3, 0.5, 0.7, 0.9]},
    ),
    "pairs": SweepPreset(
        "Pair strategy by sample count",
        "The DPO-MBR paper's table 3.",
        PAPER_DPO,
        {"pairs": ["bw", "bmw", "cp", "cps"], "samples": [8, 16, 32]},
    ),
    "severity_maps": SweepPreset(
        "The five severity maps",
        "The severity paper's table 4.",
        _BY_SPANS,
        {"reward.severity_map": list(SEVERITY_MAPS)},
    ),
    "algorithms": SweepPreset(
        "REINFORCE against PPO",
        "By sentence and by token: the severity paper's table 5.",
        _BY_SPANS,
        {"method": ["reinforce", "ppo"], "reward.level": ["sentence", "token"]},
    ),
}


def grid_cells(grid: Any) -> list[dict[str, Any]]:
    """Every combination of the grid's values. Raises SpecError."""
    if not isinstance(grid, dict) or not grid:
        raise SpecError({"grid": "give at least one option, with a list of values"})
    for name, values in grid.items():
        if name.count(".") > 3 or not isinstance(values, list) or not values:
            raise SpecError({"grid": f"{name[:100]} must be an option, with a list of values"})
    if (count := prod(map(len, grid.values()))) > MAX_CELLS:
        raise SpecError({"grid": f"this makes {count:,} runs, and the limit is {MAX_CELLS}"})
    for name, values in grid.items():
        if any(values.count(value) > 1 for value in values):
            raise SpecError({"grid": f"{name} has the same value twice"})
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def spec_for_cell(spec: dict[str, Any], cell: dict[str, Any]) -> dict[str, Any]:
    """The spec with one cell's values set in it."""
    if isinstance(spec.get("decode"), str):  # expand the short form, so that `decode.…` can merge
        spec = spec | {"decode": {"strategy": spec["decode"]}}
    for name, value in cell.items():
        for part in reversed(name.split(".")):
            value = {part: value}
        spec = deep_merge(spec, value)
    return spec
