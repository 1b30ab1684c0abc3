"""Attention for tokens that lie end to end, each over the keys of its own group."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mtcore.runtime.hardware import to_device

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
        self._tokens = to_device(self.tokens, device)
        self._back = to_device(group_of * self.tokens.shape[1] + places, device)

    def attend(
        self,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        mask: Tensor,
        scale: float,
        drop: float,
        softcap: float | None = None,
    ) -> Tensor:
        """`query` is (tokens, heads, width); `keys` are (groups, heads or fewer, slots, width)."""
        rows = in_rows(query, self._tokens)  # (groups, heads, queries, width)
        # Heads that share their keys go side by side, as more queries. `enable_gqa` would do the
        # same, but with a mask it falls to the slowest kernel.
        folded = rows.reshape(*keys.shape[:2], -1, rows.shape[3])
        # The fused CPU kernel is no faster at these sizes and cannot learn a bias. None has a cap.
        if query.is_cpu or softcap:
            with torch.autocast(query.device.type, enabled=False):
                scores = (folded @ keys.mT).float().view(*rows.shape[:3], -1)
                if softcap:
                    scores, scale = scores.mul(scale / softcap).tanh(), softcap
                weights = torch.add(mask, scores, alpha=scale).softmax(-1)
                weights = functional.dropout(weights, drop) if drop else weights
                found = weights.to(values.dtype).view(*folded.shape[:3], -1) @ values
        else:
            if folded.shape != rows.shape:  # no such model has a mask for each head
                mask = mask.expand(-1, rows.shape[1] // keys.shape[1], rows.shape[2], -1)
                mask = mask.flatten(1, 2)[:, None]
            found = functional.scaled_dot_product_attention(
                folded, keys, values, mask.to(rows.dtype).contiguous(), drop, scale=scale
            )
        found = found.reshape(*rows.shape[:3], -1).transpose(1, 2)
        return found.flatten(0, 1).index_select(0, self._back).to(query.dtype)


def for_attention(states: Tensor) -> Tensor:
    """On a CPU, a bf16 product is compiled for each shape, which costs more than it saves."""
    half = not states.is_cpu and torch.is_autocast_enabled(states.device.type)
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
            return additive(to_device(seen, device)[:, None])
        reach = int(max(positions.max(), key_positions.max()))
        table = bias(torch.arange(-reach, reach + 1, device=device)).float()
        table = functional.pad(table, (0, 1), value=_NEVER)
        columns = to_device(np.where(seen, distances + reach, 2 * reach + 1), device)
        return table.index_select(1, columns.flatten()).view(-1, *seen.shape).transpose(0, 1)

    return mask


def additive(seen: Tensor) -> Tensor:
    return torch.where(seen, 0.0, _NEVER)


_NEVER = -1e30  # finite, so that a row of padding that sees nothing is still a number
