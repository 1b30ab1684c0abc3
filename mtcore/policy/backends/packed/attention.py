"""Attention for packed tokens, in which each token attends to the keys of its own group."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mtcore.runtime.hardware import to_device

# The score of a masked key. It is finite, so that a row with every key masked does not give NaN.
_MASKED_SCORE = -1e30

# A layer's keys and values, each of shape (groups, kv_heads, slots, head_dim).
KeysAndValues = tuple[Tensor, Tensor]

# Maps relative positions (key minus query), of shape (n,), to a bias of shape (heads, n).
PositionBias = Callable[[Tensor], Tensor]


class SelfAttention(Protocol):
    def __call__(
        self,
        layer_index: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        dropout: float,
        sliding_window: int | None = None,
        softcap: float | None = None,
    ) -> Tensor:
        """Each tensor, and the result, has the shape (tokens, heads, head_dim)."""


class CrossAttention(Protocol):
    def __call__(self, layer_index: int, query: Tensor, scale: float, dropout: float) -> Tensor:
        """The query and the result have the shape (tokens, heads, head_dim)."""


class QueryLayout:
    """Arranges packed queries into one padded row for each group, and computes their attention."""

    def __init__(self, group_ids: np.ndarray, num_groups: int, device: torch.device) -> None:
        """`group_ids` has the group of each token, and must be sorted."""
        columns = index_within_group(group_ids)
        row_length = columns.max() + 1
        # (groups, queries) the packed token at each place of the padded rows; padding repeats 0
        self.token_indices = np.zeros((num_groups, row_length), np.int64)
        self.token_indices[group_ids, columns] = np.arange(len(group_ids))
        self._pad_indices = to_device(self.token_indices, device)
        self._unpad_indices = to_device(group_ids * row_length + columns, device)

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Tensor,
        scale: float,
        dropout: float,
        softcap: float | None = None,
    ) -> Tensor:
        """Scaled dot-product attention.

        query, and the result: (tokens, heads, head_dim).
        key and value: (groups, kv_heads, slots, head_dim).
        attention_mask: added to the scores; broadcasts to (groups, heads, queries, slots).
        """
        padded_query = gather_by_group(query, self._pad_indices)
        num_groups, num_heads, num_queries, head_dim = padded_query.shape
        num_kv_heads = key.shape[1]
        # In grouped-query attention, treat the heads that share a key as more queries of one head.
        # `enable_gqa` gives the same result, but with a mask it selects the slowest kernel.
        folded_query = padded_query.reshape(num_groups, num_kv_heads, -1, head_dim)

        # The fused CPU kernel is no faster at these sizes, and gives no gradient for a position
        # bias. No fused kernel supports a soft cap.
        if query.is_cpu or softcap:
            with torch.autocast(query.device.type, enabled=False):
                scores = (folded_query @ key.mT).float()
                scores = scores.view(num_groups, num_heads, num_queries, -1)
                if softcap:  # softcap * tanh(scale * scores / softcap)
                    scores = scores.mul(scale / softcap).tanh()
                    scale = softcap
                weights = torch.add(attention_mask, scores, alpha=scale).softmax(-1)
                if dropout:
                    weights = functional.dropout(weights, dropout)
                output = weights.to(value.dtype).view(*folded_query.shape[:3], -1) @ value
        else:
            if num_kv_heads != num_heads:
                # Fold the mask like the query. These models use one mask for all their heads.
                folded_mask = attention_mask.expand(-1, num_heads // num_kv_heads, num_queries, -1)
                attention_mask = folded_mask.flatten(1, 2)[:, None]
            attention_mask = attention_mask.to(padded_query.dtype).contiguous()
            output = functional.scaled_dot_product_attention(
                folded_query, key, value, attention_mask, dropout, scale=scale
            )

        # Unfold the heads, and drop the padding.
        output = output.reshape(num_groups, num_heads, num_queries, -1).transpose(1, 2)
        return output.flatten(0, 1).index_select(0, self._unpad_indices).to(query.dtype)


@dataclass(frozen=True)
class CrossAttentionCache:
    """The keys and values of each group's encoded source, for each layer of the decoder."""

    layers: list[KeysAndValues]
    attention_mask: Tensor  # (groups, 1, 1, slots) additive; it masks the padding

    def select_groups(self, group_ids: Tensor) -> Self:
        layers = [(key[group_ids], value[group_ids]) for key, value in self.layers]
        return type(self)(layers, self.attention_mask[group_ids])

    def cross_attention(self, layout: QueryLayout) -> CrossAttention:
        def attend(layer_index: int, query: Tensor, scale: float, dropout: float) -> Tensor:
            key, value = self.layers[layer_index]
            return layout.attend(query, key, value, self.attention_mask, scale, dropout)

        return attend


def self_attention_masks(
    layout: QueryLayout,
    attention_mask: np.ndarray,
    position_ids: np.ndarray,
    key_position_ids: np.ndarray,
    position_bias: PositionBias | None,
    device: torch.device,
) -> Callable[[int | None], Tensor]:
    """Returns a cached function from a layer's sliding window, or None, to its additive mask.

    attention_mask: (tokens, slots), boolean. position_ids: (tokens,).
    key_position_ids: (groups, slots).
    The additive mask includes the position bias, and is (groups, heads or 1, queries, slots).
    """

    @cache
    def mask_for(sliding_window: int | None) -> Tensor:
        is_visible = attention_mask[layout.token_indices]  # (groups, queries, slots)
        if position_bias or sliding_window:
            query_position_ids = position_ids[layout.token_indices]
            relative_positions = key_position_ids[:, None, :] - query_position_ids[:, :, None]
        if sliding_window:
            is_visible = is_visible & (relative_positions > -sliding_window)
        if not position_bias:
            return to_additive_mask(to_device(is_visible, device)[:, None])

        # Compute the bias once for each possible relative position, and look the mask up in that
        # table. One more column at the end of the table holds the score of masked keys.
        max_distance = int(max(position_ids.max(), key_position_ids.max()))
        table = position_bias(torch.arange(-max_distance, max_distance + 1, device=device)).float()
        table = functional.pad(table, (0, 1), value=_MASKED_SCORE)
        masked_column = 2 * max_distance + 1
        columns = np.where(is_visible, relative_positions + max_distance, masked_column)
        mask = table.index_select(1, to_device(columns, device).flatten())
        return mask.view(-1, *is_visible.shape).transpose(0, 1)

    return mask_for


def to_additive_mask(is_visible: Tensor) -> Tensor:
    return torch.where(is_visible, 0.0, _MASKED_SCORE)


def to_attention_dtype(states: Tensor) -> Tensor:
    """Always fp32 on a CPU, where compiling a bf16 product for each new shape takes too long."""
    uses_bf16 = not states.is_cpu and torch.is_autocast_enabled(states.device.type)
    return states.to(torch.bfloat16 if uses_bf16 else torch.float32)


def gather_by_group(states: Tensor, token_indices: Tensor) -> Tensor:
    """From (tokens, heads, head_dim) to (groups, heads, n, head_dim), by indices (groups, n)."""
    gathered = to_attention_dtype(states).index_select(0, token_indices.flatten())
    return gathered.unflatten(0, token_indices.shape).transpose(1, 2)


def index_within_group(group_ids: np.ndarray) -> np.ndarray:
    """For sorted group ids, such as [0, 0, 0, 2, 2], returns [0, 1, 2, 0, 1]."""
    return np.arange(len(group_ids)) - np.searchsorted(group_ids, group_ids)
