"""The packed backend's decoding steps after the first, each of which adds one token to each row."""

import numpy as np
from torch import Tensor

from mtcore.policy.backends.packed.architectures.base import PackedArchitecture
from mtcore.policy.backends.packed.attention import (
    QueryLayout,
    self_attention_masks,
    to_attention_dtype,
)
from mtcore.policy.backends.packed.kv_cache import KVCache
from mtcore.runtime.hardware import to_device


class PackedIncrementalDecoder:
    def __init__(self, architecture: PackedArchitecture, kv_cache: KVCache, logits: Tensor) -> None:
        self._architecture = architecture
        self._kv_cache = kv_cache
        self.logits = logits

    def step(self, parent_rows: np.ndarray, input_ids: np.ndarray) -> None:
        kv_cache = self._kv_cache
        device = kv_cache.device
        # Reserve a slot in the cache for the new token of each row.
        new_slots = to_device(kv_cache.extend_rows(parent_rows), device)
        group_ids = to_device(kv_cache.group_ids, device)
        layout = QueryLayout(kv_cache.group_ids, kv_cache.num_groups, device)
        mask_for = self_attention_masks(
            layout,
            kv_cache.attention_mask,
            kv_cache.position_ids,
            kv_cache.key_position_ids,
            self._architecture.position_bias(is_decoder=True),
            device,
        )

        def self_attention(
            layer_index: int,
            query: Tensor,
            key: Tensor,
            value: Tensor,
            scale: float,
            dropout: float,
            sliding_window: int | None = None,
            softcap: float | None = None,
        ) -> Tensor:
            # Store the new tokens' keys and values, and then attend over the cache.
            cached_keys, cached_values = kv_cache.layers[layer_index]
            cached_keys[group_ids, :, new_slots] = to_attention_dtype(key)
            cached_values[group_ids, :, new_slots] = to_attention_dtype(value)
            mask = mask_for(sliding_window)
            return layout.attend(query, cached_keys, cached_values, mask, scale, dropout, softcap)

        self.logits, _ = self._architecture.decode(
            to_device(input_ids, device),
            to_device(kv_cache.position_ids, device),
            self_attention,
            kv_cache.cross_cache.cross_attention(layout) if kv_cache.cross_cache else None,
            output_indices=slice(None),
        )
