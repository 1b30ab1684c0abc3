"""Attention for tokens that lie end to end, each over the keys of its own group."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# From distances (key less query), to what each head adds to its score: (heads, distances).
Bias = Callable[[Tensor], Tensor]


def places_in_groups(group_of: np.ndarray) -> np.ndarray:
    """0, 1, 2… through each run of equal groups."""
    return np.arange(len(group_of)) - np.searchsorted(group_of, group_of)


class Layout:
    """Where each token goes among rows of queries, one a group."""

    def __init__(self, group_of: np.ndarray, groups: int, device: torch.device) -> None:
        places = places_in_groups(group_of)
        self.tokens = np.zeros((groups, places.max() + 1), np.int64)  # padded with token 0
        self.tokens[group_of, places] = np.arange(len(group_of))
        self._tokens = torch.as_tensor(self.tokens, device=device)
        self._back = torch.as_tensor(group_of * self.tokens.shape[1] + places, device=device)

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float, drop: float
    ) -> Tensor:
        """`query` is (tokens, heads, width); `keys` are (groups, heads or fewer, slots, width)."""
        rows = in_rows(query, self._tokens)
        if query.is_cuda:
            shared = rows.shape[1] != keys.shape[1]
            mask = mask.to(rows.dtype).contiguous()
            found = functional.scaled_dot_product_attention(
                rows, keys, values, mask, drop, scale=scale, enable_gqa=shared
            )
        else:  # the fused CPU kernel is no faster at these sizes, and cannot learn a bias
            with torch.autocast("cpu", enabled=False):
                folded = (*keys.shape[:2], -1)  # heads that share their keys go side by side
                scores = rows.reshape(*folded, rows.shape[3]) @ keys.mT
                weights = torch.add(mask, scores.view(*rows.shape[:3], -1), alpha=scale).softmax(-1)
                weights = functional.dropout(weights, drop) if drop else weights
                found = (weights.view(*folded, keys.shape[2]) @ values).view(*rows.shape[:3], -1)
        return found.transpose(1, 2).flatten(0, 1).index_select(0, self._back).to(query.dtype)


def for_attention(states: Tensor) -> Tensor:
    """On a CPU, a bf16 product is compiled for each shape, which costs more than it saves."""
    half = states.is_cuda and torch.is_autocast_enabled("cuda")
    return states.to(torch.bfloat16 if half else torch.float32)


def in_rows(flat: Tensor, index: Tensor) -> Tensor:
    """From (tokens, heads, width) to (groups, heads, slots, width)."""
    rows = for_attention(flat).index_select(0, index.flatten())
    return rows.unflatten(0, index.shape).transpose(1, 2)


def masks(
    layout: Layout,
    sees: np.ndarray,
    positions: np.ndarray,
    key_positions: np.ndarray,
    bias: Bias | None,
    device: torch.device,
) -> Callable[[int | None], Tensor]:
    """From a layer's sliding window, if any, to what it adds to its scores."""

    @cache
    def mask(window: int | None) -> Tensor:
        seen = sees[layout.tokens]  # (groups, queries, slots)
        if bias or window:
            distances = key_positions[:, None, :] - positions[layout.tokens][:, :, None]
            seen = seen & (distances > -window) if window else seen
        if not bias:
            return additive(torch.as_tensor(seen, device=device)[:, None])
        reach = int(max(positions.max(), key_positions.max()))
        table = bias(torch.arange(-reach, reach + 1, device=device)).float()
        table = functional.pad(table, (0, 1), value=_NEVER)
        columns = torch.as_tensor(np.where(seen, distances + reach, 2 * reach + 1), device=device)
        return table.index_select(1, columns.flatten()).view(-1, *seen.shape).transpose(0, 1)

    return mask


def additive(seen: Tensor) -> Tensor:
    return torch.where(seen, 0.0, _NEVER)


_NEVER = -1e30  # finite, so that a row of padding that sees nothing is still a number
