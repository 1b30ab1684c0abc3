"""A sweep's grid: options, by their dotted names, each with the values to try."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from mtcore.errors import SpecError
from mtcore.presets import merged
from mtcore.segments import SEVERITY_MAPS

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
        "How closely DPO keeps to the base model: the DPO-MBR paper's table 2.",
        {"method": "dpo_mbr", "pairs": "cps"},
        {"beta": [0.1, 0.3, 0.5, 0.7, 0.9]},
    ),
    "pairs": SweepPreset(
        "Pair strategy by sample count",
        "The DPO-MBR paper's table 3.",
        {"method": "dpo_mbr"},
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


def cells_of(grid: Any) -> list[dict[str, Any]]:
    """Each combination of values. Raises SpecError."""
    if not isinstance(grid, dict) or not grid:
        raise SpecError({"grid": "give at least one option, with a list of values"})
    for name, values in grid.items():
        if name.count(".") > 3 or not isinstance(values, list) or not values:
            raise SpecError({"grid": f"{name[:100]} must be an option, with a list of values"})
    if (count := prod(map(len, grid.values()))) > MAX_CELLS:
        raise SpecError({"grid": f"this makes {count:,} runs, and a sweep has {MAX_CELLS} at most"})
    for name, values in grid.items():
        if any(values.count(value) > 1 for value in values):
            raise SpecError({"grid": f"{name} has the same value twice"})
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def spec_of(spec: dict[str, Any], cell: dict[str, Any]) -> dict[str, Any]:
    if isinstance(spec.get("decode"), str):  # shorthand, which a cell's `decode.…` must not erase
        spec = spec | {"decode": {"strategy": spec["decode"]}}
    for name, value in cell.items():
        for part in reversed(name.split(".")):
            value = {part: value}
        spec = merged(spec, value)
    return spec
