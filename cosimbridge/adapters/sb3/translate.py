"""A node's observations and actions as the flat rows that Stable-Baselines3 works on."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from cosimbridge.envs.flat import FlatActions
from cosimbridge.wire.spaces import Space

# In place of minus infinity, which would turn entropies into NaN.
_FORBIDDEN = -1e8
_LARGEST = float(np.finfo(np.float32).max)


class Translator(gymnasium.Env[Any, Any]):
    """To Stable-Baselines3 it is an env, of which only the spaces are used.

    An observation's row is its features, then its action mask, then 1 if the policy chose the
    action itself. So the last two reach the library's losses; the networks do not see them.
    Discrete actions count from zero, and bounded continuous ones lie in [-1, 1].
    """

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self._flat = FlatActions(action_space, 1)
        self.features = spaces.flatdim(observation_space)
        flat = self._flat.space
        if isinstance(flat, spaces.Box):
            self.choices, self._box = 0, flat
            bounded = flat.bounded_below & flat.bounded_above
            self.bounded = bool(bounded.all())
            low, high = np.where(bounded, flat.low, -1), np.where(bounded, flat.high, 1)
            self._middle, self._radius = low / 2 + high / 2, high / 2 - low / 2
            self.action_space = spaces.Box(-1, 1, flat.shape)
        else:
            assert isinstance(flat, spaces.MultiDiscrete)
            self.choices, self.bounded = int(flat.nvec.sum()), True
            self.action_space = spaces.Discrete(self.choices) if len(flat.nvec) == 1 else flat
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.features + self.choices + 1,))

    def rows(self, features: NDArray[Any], masks: NDArray[Any], chosen: Any = 1) -> torch.Tensor:
        rows = np.empty((len(features), self.features + self.choices + 1), np.float32)
        rows[:, : self.features] = features.clip(-_LARGEST, _LARGEST)
        rows[:, self.features : -1], rows[:, -1] = masks, chosen
        return torch.from_numpy(rows)

    def to_node(self, action: NDArray[Any]) -> Any:
        action = np.ravel(action)
        if not self.choices:
            scaled = (self._middle + self._radius * action).astype(self._box.dtype)
            action = np.clip(scaled, self._box.low, self._box.high)
        return self._flat.pick(action, [0])[0]

    def scaling(self) -> dict[str, Any]:
        """What `to_node` does, as the fields of a DenseNetwork."""
        if self.choices:
            return {}
        return {"scale": self._radius, "offset": self._middle, "choose": "nearest"}

    def from_node(self, action: Any) -> NDArray[Any]:
        flat: NDArray[Any] = self._flat.flatten(action)
        if self.choices:
            return flat
        scaled: NDArray[Any] = (flat - self._middle) / np.where(self._radius, self._radius, 1)
        return scaled


class MaskKeepingExtractor(BaseFeaturesExtractor):
    """Cuts a row down to its features, and keeps the masks of the latest batch."""

    def __init__(self, observation_space: Space, features: int) -> None:
        super().__init__(observation_space, features)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        self._forbidden = rows[:, self.features_dim : -1] == 0
        return rows[:, : self.features_dim]

    def guard(self, layer: torch.nn.Module) -> None:
        """Applies the masks to what `layer` puts out, which is a score for each choice."""
        layer.register_forward_hook(lambda _, __, out: out.masked_fill(self._forbidden, _FORBIDDEN))
