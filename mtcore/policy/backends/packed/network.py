"""The fast path: no padding, and nothing computed twice that translations have in common.

A source is encoded, and its cross-attention keys are made, once for all its translations. So is a
prompt, the demonstrations that all prompts start with, and any start that translations share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from os.path import commonprefix
from typing import Any, Self

import numpy as np
from torch import Tensor

from mtcore.policy.backends.base import Forced, Network, Prompt, Stepper, Targets
from mtcore.policy.backends.packed.architectures import STACKS, Attend, Consult, Stack
from mtcore.policy.backends.packed.attention import (
    Layout,
    additive,
    for_attention,
    in_rows,
    masks,
    places_in_groups,
)
from mtcore.policy.backends.packed.prefix_tree import Forest, grow

_GROUP = 8  # targets; a group's attention grows with the square of its size
_ROUND = 8  # slots; fused attention wants its masks aligned
_AHEAD = 6  # steps for which a pool has room; each step attends over all of it

Pairs = list[tuple[Tensor, Tensor]]  # each layer's keys and values: (groups, heads, slots, width)


@dataclass(frozen=True)
class _Sources:
    """The encoded source of each group."""

    layers: Pairs
    mask: Tensor

    def take(self, groups: Tensor) -> Self:
        return type(self)([(k[groups], v[groups]) for k, v in self.layers], self.mask[groups])

    def consulted_by(self, layout: Layout) -> Consult:
        return lambda layer, query, scale, drop: layout.attend(
            query, *self.layers[layer], self.mask, scale, drop
        )


class PackedNetwork(Network):
    pads = False

    @property
    def stack(self) -> Stack:
        model = self.model.get_base_model() if hasattr(self.model, "peft_config") else self.model
        return STACKS[model.config.model_type](model)

    def teacher_force(self, prompts: Sequence[Prompt], targets: Targets) -> Forced:
        groups = [
            (index, [[*prompt.context, *target[:-1]] for target in group[start : start + _GROUP]])
            for index, (prompt, group) in enumerate(zip(prompts, targets, strict=True))
            for start in range(0, len(group), _GROUP)
        ]
        forest = self.plant(prompts, groups)
        starts = [len(prompts[index].context) - 1 for index, group in groups for _ in group]
        paths = zip(forest.paths[-len(starts) :], starts, strict=True)
        nodes = np.concatenate([path[start:] for path, start in paths])
        wanted, rows = np.unique(nodes, return_inverse=True)
        with self.precision():
            sources = self.encode([prompts[index] for index, _ in groups])
            return Forced(*self.decode(forest, sources, wanted), self.tensor(rows))

    def stepper(self, prompts: Sequence[Prompt]) -> Stepper:
        return _Stepper(self, prompts)

    def plant(self, prompts: Sequence[Prompt], groups: list[tuple[int, Any]]) -> Forest:
        """With no encoder all have one root, and their common start is a first group of its own."""
        if self.has_encoder:
            return grow(groups)
        common = commonprefix([prompt.ids for prompt in prompts])  # noqa: RUF071 - these are no paths
        return grow([(0, [common])] * bool(common) + [(0, group) for _, group in groups])

    def encode(self, prompts: Sequence[Prompt]) -> _Sources | None:
        if not self.has_encoder:
            return None
        forest = grow([(tuple(prompt.ids), [prompt.ids]) for prompt in prompts], causal=False)
        _, attend = self._attention(forest, decoder=False)
        index = self.tensor(forest.keys)
        found = self.stack.encode(self.tensor(forest.ids), self.tensor(forest.positions), attend)
        layers = [
            (in_rows(k, index).contiguous(), in_rows(v, index).contiguous()) for k, v in found
        ]
        used = self.tensor(np.arange(index.shape[1]) < forest.sizes[:, None])
        return _Sources(layers, additive(used)[:, None, None])

    def decode(
        self, forest: Forest, sources: _Sources | None, wanted: Any, kept: Pairs | None = None
    ) -> tuple[Tensor, Tensor]:
        layout, attend = self._attention(forest, decoder=True, kept=kept)
        ids, positions = self.tensor(forest.ids), self.tensor(forest.positions)
        consult = sources and sources.consulted_by(layout)
        return self.stack.decode(ids, positions, attend, consult, self.tensor(wanted))

    def _attention(
        self, forest: Forest, decoder: bool, kept: Pairs | None = None
    ) -> tuple[Layout, Attend]:
        layout = Layout(forest.group_of, len(forest.keys), self.device)
        index, positions = self.tensor(forest.keys), forest.positions
        bias = self.stack.bias(decoder)
        mask = masks(layout, forest.sees, positions, positions[forest.keys], bias, self.device)
        mask(None)  # now, or a checkpointed layer would make it once and not when it is run again

        def attend(
            layer: int,
            query: Tensor,
            key: Tensor,
            value: Tensor,
            scale: float,
            drop: float,
            window: int | None = None,
            softcap: float | None = None,
        ) -> Tensor:
            keys, values = in_rows(key, index), in_rows(value, index)
            if kept is not None:
                kept.append((keys, values))
            return layout.attend(query, keys, values, mask(window), scale, drop, softcap)

        return layout, attend


class _Stepper:
    """A prompt's rows write into one pool of keys and values, and each sees its own path there.

    So rows can fork, change places and end without anything being copied.
    """

    def __init__(self, network: PackedNetwork, prompts: Sequence[Prompt]) -> None:
        self._network, self._stack, count = network, network.stack, len(prompts)
        forest = network.plant(prompts, [(i, [one.context]) for i, one in enumerate(prompts)])
        self._sources = network.encode(prompts)
        self._pool: Pairs = []
        last = [path[-1] for path in forest.paths[-count:]]
        self.logits, _ = network.decode(forest, self._sources, last, self._pool)
        self._pool = [(keys[-count:], values[-count:]) for keys, values in self._pool]
        self._used = forest.sizes[-count:].copy()  # (groups,) slots
        self._key_positions = forest.positions[forest.keys[-count:]]  # (groups, slots)
        self._group_of, self._positions = np.arange(count), self._used - 1  # (rows,)
        self._sees = np.arange(forest.keys.shape[1]) < self._used[:, None]  # (rows, slots)

    def step(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        network = self._network
        self._group_of, self._positions = self._group_of[rows], self._positions[rows] + 1
        self._sees = self._sees[rows]
        slots = self._take_slots()
        layout = Layout(self._group_of, len(self._used), network.device)
        bias = self._stack.bias(decoder=True)
        mask = masks(layout, self._sees, self._positions, self._key_positions, bias, network.device)
        groups, places = network.tensor(self._group_of), network.tensor(slots)

        def attend(
            layer: int,
            query: Tensor,
            key: Tensor,
            value: Tensor,
            scale: float,
            drop: float,
            window: int | None = None,
            softcap: float | None = None,
        ) -> Tensor:
            keys, values = self._pool[layer]
            keys[groups, :, places], values[groups, :, places] = map(for_attention, (key, value))
            return layout.attend(query, keys, values, mask(window), scale, drop, softcap)

        consult = self._sources and self._sources.consulted_by(layout)
        ids, positions = network.tensor(tokens), network.tensor(self._positions)
        self.logits, _ = self._stack.decode(ids, positions, attend, consult, slice(None))

    def _take_slots(self) -> np.ndarray:
        """A new slot for each row, in its group's pool."""
        live = np.unique(self._group_of)
        places = places_in_groups(self._group_of)
        is_full = (self._used[self._group_of] + places).max() >= self._sees.shape[1]
        if is_full or len(live) <= len(self._used) // 2:
            self._repack(live, _AHEAD * int(places.max() + 1))
        slots = self._used[self._group_of] + places
        self._used += np.bincount(self._group_of, minlength=len(self._used))
        self._sees[np.arange(len(slots)), slots] = True
        self._key_positions[self._group_of, slots] = self._positions
        return slots

    def _repack(self, live: np.ndarray, room: int) -> None:
        """Keep only the groups that have rows, and the slots that those rows see, and add room."""
        seen = np.logical_or.reduceat(self._sees, np.searchsorted(self._group_of, live))
        self._used = seen.sum(1)
        size = _rounded(self._used.max() + room)
        order = np.zeros((len(live), size), np.int64)  # (groups, slots) where each comes from
        filled = np.arange(size) < self._used[:, None]
        order[filled] = np.nonzero(seen)[1]
        self._group_of = np.searchsorted(live, self._group_of)
        self._sees = np.take_along_axis(self._sees, order[self._group_of], 1)
        self._sees &= filled[self._group_of]
        self._key_positions = np.take_along_axis(self._key_positions[live], order, 1)

        @cache
        def index_for(heads: int, before: int) -> Tensor:
            flat = (live[:, None] * heads + np.arange(heads))[:, :, None] * before + order[:, None]
            return self._network.tensor(flat.ravel())

        for layer, pair in enumerate(self._pool):
            _, heads, before, width = pair[0].shape  # Gemma 4's layers differ in these
            keys, values = (
                old.reshape(-1, width)
                .index_select(0, index_for(heads, before))
                .view(len(live), heads, size, width)
                for old in pair
            )
            self._pool[layer] = keys, values
        if self._sources and len(live) < len(self._sources.mask):
            self._sources = self._sources.take(self._network.tensor(live))


def _rounded(slots: Any) -> int:
    return -(-int(slots) // _ROUND) * _ROUND
