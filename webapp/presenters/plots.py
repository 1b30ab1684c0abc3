"""Computes the coordinates of a small line plot, which `parts/plot.html` draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 392, 10, 170


class Point(NamedTuple):
    mean: float
    spread: float


@dataclass(frozen=True)
class Plot:
    title: str
    labels: list[str]
    lines: dict[str, list[Point | None]]
    baseline: float | None
    display: Callable[[float], str]

    @cached_property
    def _range(self) -> tuple[float, float]:
        points = [point for line in self.lines.values() for point in line if point]
        values = [point.mean + sign * point.spread for point in points for sign in (-1, 1)]
        values += [] if self.baseline is None else [self.baseline]
        margin = max((max(values) - min(values)) / 10, abs(max(values)) / 200) or 0.5
        return min(values) - margin, max(values) + margin

    def x(self, index: int) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * (index + 0.5) / len(self.labels))

    def y(self, value: float) -> int:
        low, high = self._range
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low))

    def ticks(self) -> list[tuple[int, str]]:
        low, high = self._range
        values = (low + (high - low) * index / 3 for index in range(4))
        return [(self.y(value), self.display(value)) for value in values]

    def columns(self) -> list[tuple[int, str]]:
        max_characters = max(60 // len(self.labels), 3)
        return [(self.x(index), label[:max_characters]) for index, label in enumerate(self.labels)]

    def baseline_y(self) -> int | None:
        return None if self.baseline is None else self.y(self.baseline)

    def line_points(self) -> dict[str, list[dict[str, int]]]:
        return {
            name: [
                {
                    "x": self.x(index),
                    "y": self.y(point.mean),
                    "top": self.y(point.mean + point.spread),
                    "bottom": self.y(point.mean - point.spread),
                }
                for index, point in enumerate(line)
                if point
            ]
            for name, line in self.lines.items()
        }
