"""PPO's critic."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mtcore.hardware import to_device


class ValueHead:
    """A linear map from the policy's detached states, so its errors never disturb the policy."""

    def __init__(self, width: int, device: torch.device, learning_rate: float) -> None:
        self._layer = nn.Linear(width, 1, device=device)
        nn.init.zeros_(self._layer.weight)
        nn.init.zeros_(self._layer.bias)
        self._optimizer = torch.optim.Adam(self._layer.parameters(), learning_rate * 512 / width)

    def state_dict(self) -> dict[str, Any]:
        return {"layer": self._layer.state_dict(), "optimizer": self._optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._layer.load_state_dict(state["layer"])
        self._optimizer.load_state_dict(state["optimizer"])

    @torch.no_grad()
    def predict(self, states: Sequence[Tensor]) -> list[np.ndarray]:
        values = self._values(states).cpu().split([len(row) for row in states])
        return [row.double().numpy() for row in values]

    def fit(self, states: Sequence[Tensor], returns: Sequence[np.ndarray]) -> float:
        """One step towards the returns; gives the squared error before it."""
        values = self._values(states)
        loss = functional.mse_loss(
            values, to_device(np.concatenate(returns), values.device, values.dtype)
        )
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        return loss.item()

    def _values(self, states: Sequence[Tensor]) -> Tensor:
        flat = torch.cat(list(states))
        # Families differ a hundredfold in the size of their last hidden state.
        return self._layer(functional.layer_norm(flat, flat.shape[1:]))[:, 0]
