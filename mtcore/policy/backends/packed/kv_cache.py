"""A KV cache that all the samples or beams of a prompt share."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from mtcore.policy.backends.packed.attention import (
    CrossAttentionCache,
    KeysAndValues,
    index_within_group,
)
from mtcore.runtime.hardware import to_device

_SLOT_ALIGNMENT = 8  # fused attention needs the rows of its mask to be aligned
# Compaction leaves free slots for this many steps. More would slow down every step, because
# attention also covers the free slots.
_RESERVED_STEPS = 6


class KVCache:
    """Each prompt is a group with one list of slots, and all its rows write their keys there.

    Each row's attention mask selects the slots of its own tokens. So when rows are duplicated,
    reordered or dropped, only their masks change, and no keys or values are copied.
    """

    def __init__(
        self,
        layers: list[KeysAndValues],
        prompt_lengths: np.ndarray,
        key_position_ids: np.ndarray,
        cross_cache: CrossAttentionCache | None,
        device: torch.device,
    ) -> None:
        """Starts with one row for each prompt, from the keys and values of the prompts."""
        self.layers = layers
        self.cross_cache = cross_cache
        self.device = device
        self.key_position_ids = key_position_ids  # (groups, slots)
        self._num_used_slots = prompt_lengths.copy()  # (groups,)
        self.group_ids = np.arange(len(prompt_lengths))  # (rows,) sorted
        self.position_ids = prompt_lengths - 1  # (rows,) the position of each row's last token
        num_slots = key_position_ids.shape[1]
        self.attention_mask = np.arange(num_slots) < prompt_lengths[:, None]  # (rows, slots)

    @property
    def num_groups(self) -> int:
        return len(self._num_used_slots)

    def extend_rows(self, parent_rows: np.ndarray) -> np.ndarray:
        """Makes each new row one token longer than its parent. Returns the new tokens' slots."""
        # A new row inherits its parent's group and mask.
        self.group_ids = self.group_ids[parent_rows]
        self.position_ids = self.position_ids[parent_rows] + 1
        self.attention_mask = self.attention_mask[parent_rows]

        # Compact the cache if a group has too few free slots, or if half the groups have finished.
        active_groups = np.unique(self.group_ids)
        offsets = index_within_group(self.group_ids)
        last_slot = (self._num_used_slots[self.group_ids] + offsets).max()
        is_full = last_slot >= self.attention_mask.shape[1]
        if is_full or len(active_groups) <= self.num_groups // 2:
            max_rows_per_group = int(offsets.max() + 1)
            self._compact(active_groups, num_free_slots=_RESERVED_STEPS * max_rows_per_group)

        # Give the rows of each group its next free slots. Each row attends to its own new slot.
        slots = self._num_used_slots[self.group_ids] + offsets
        self._num_used_slots += np.bincount(self.group_ids, minlength=self.num_groups)
        self.attention_mask[np.arange(len(slots)), slots] = True
        self.key_position_ids[self.group_ids, slots] = self.position_ids
        return slots

    def _compact(self, active_groups: np.ndarray, num_free_slots: int) -> None:
        """Drops groups that have no rows and slots that no row uses, and adds free slots."""
        # A slot is kept if any row of its group attends to it.
        first_rows = np.searchsorted(self.group_ids, active_groups)
        is_kept = np.logical_or.reduceat(self.attention_mask, first_rows)  # (groups, old slots)
        self._num_used_slots = is_kept.sum(1)
        num_slots = int(self._num_used_slots.max()) + num_free_slots
        num_slots += -num_slots % _SLOT_ALIGNMENT

        # Move the kept slots to the front. A free slot is a copy of old slot 0, and is masked.
        is_used = np.arange(num_slots) < self._num_used_slots[:, None]  # (groups, slots)
        old_slots = np.zeros((len(active_groups), num_slots), np.int64)  # the origin of each slot
        _, old_slots[is_used] = np.nonzero(is_kept)

        # Renumber the groups, and move the masks and positions with their slots.
        self.group_ids = np.searchsorted(active_groups, self.group_ids)
        self.attention_mask = np.take_along_axis(self.attention_mask, old_slots[self.group_ids], 1)
        self.attention_mask &= is_used[self.group_ids]
        self.key_position_ids = np.take_along_axis(
            self.key_position_ids[active_groups], old_slots, 1
        )

        # Move the keys and values. Layers can differ in shape, as they do in Gemma 4.
        @cache
        def flat_indices(num_heads: int, num_old_slots: int) -> Tensor:
            """Indices into an old tensor whose groups, heads and slots are flattened together."""
            heads = active_groups[:, None] * num_heads + np.arange(num_heads)  # (groups, heads)
            indices = heads[:, :, None] * num_old_slots + old_slots[:, None]
            return to_device(indices.ravel(), self.device)

        def move_slots(states: Tensor) -> Tensor:
            _, num_heads, num_old_slots, head_dim = states.shape
            indices = flat_indices(num_heads, num_old_slots)
            moved = states.reshape(-1, head_dim).index_select(0, indices)
            return moved.view(len(active_groups), num_heads, num_slots, head_dim)

        # Replace one layer at a time, so that there are never two whole caches in memory.
        for layer_index, (key, value) in enumerate(self.layers):
            self.layers[layer_index] = move_slots(key), move_slots(value)
        if self.cross_cache and len(active_groups) < len(self.cross_cache.attention_mask):
            self.cross_cache = self.cross_cache.select_groups(to_device(active_groups, self.device))
