"""PPO's value head, which estimates the return from each token on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mtcore.runtime.hardware import to_device


class ValueHead:
    """A linear layer on detached hidden states, so its loss never changes the policy."""

    def __init__(self, hidden_size: int, device: torch.device, learning_rate: float) -> None:
        self._layer = nn.Linear(hidden_size, 1, device=device)
        nn.init.zeros_(self._layer.weight)
        nn.init.zeros_(self._layer.bias)
        self._optimizer = torch.optim.Adam(
            self._layer.parameters(), learning_rate * 512 / hidden_size
        )

    def state_dict(self) -> dict[str, Any]:
        return {"layer": self._layer.state_dict(), "optimizer": self._optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._layer.load_state_dict(state["layer"])
        self._optimizer.load_state_dict(state["optimizer"])

    @torch.no_grad()
    def predict(self, hidden_states: Sequence[Tensor]) -> list[np.ndarray]:
        """For each rollout, from shape (tokens, hidden size) to V with shape (tokens,)."""
        values = self._values(hidden_states).cpu().split([len(row) for row in hidden_states])
        return [row.double().numpy() for row in values]

    def fit(self, hidden_states: Sequence[Tensor], returns: Sequence[np.ndarray]) -> float:
        """One optimiser step towards the returns. Returns the mean squared error before it."""
        values = self._values(hidden_states)
        loss = functional.mse_loss(
            values, to_device(np.concatenate(returns), values.device, values.dtype)
        )
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        return loss.item()

    def _values(self, hidden_states: Sequence[Tensor]) -> Tensor:
        flat = torch.cat(list(hidden_states))
        # The scale of the last hidden state differs by a factor of 100 between model families.
        return self._layer(functional.layer_norm(flat, flat.shape[1:]))[:, 0]
