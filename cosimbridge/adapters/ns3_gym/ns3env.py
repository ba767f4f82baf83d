"""Stands for `ns3gym.ns3env`, whose `Ns3Env` has the API of gym 0.21."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.adapters._old_api import OldApi, OldStepResult
from cosimbridge.adapters.ns3_gym import env
from cosimbridge.wire.spaces import Space

__all__ = ["Ns3Env"]


def _with_boxes(space: Space, value: Any, change: Callable[[Space, Any], Any]) -> Any:
    """What does not fit is left as it is, for `step` to refuse."""
    if isinstance(space, spaces.Dict):
        if isinstance(value, Mapping) and value.keys() == space.keys():
            return {key: _with_boxes(space[key], value[key], change) for key in value}
    elif isinstance(space, spaces.Tuple):
        if isinstance(value, tuple | list) and len(value) == len(space):
            return tuple(_with_boxes(space[i], item, change) for i, item in enumerate(value))
    elif isinstance(space, spaces.Box):
        return change(space, value)
    return value


def _flat(space: Space, value: Any) -> Any:
    return value.ravel().astype(float if value.dtype.kind == "f" else int)


def _shaped(space: Space, value: Any) -> Any:
    shape = space.shape or ()
    try:
        return np.reshape(value, shape) if len(value) == math.prod(shape) else value
    except (TypeError, ValueError):
        return value


class OldNs3Env(OldApi):
    """An `Ns3Env` as ns3-gym's scripts expect it: Boxes are flat, and `info` is the text."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(env.Ns3Env(*arguments, **named))
        self._state: OldStepResult | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("simSeed", "simArgs"):
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)

    def _keep(self, result: OldStepResult) -> OldStepResult:
        observation = _with_boxes(self.observation_space, result.observation, _flat)
        text = result.info.get("simulator", {}).get("text", {})
        self._state = result._replace(observation=observation, info=text)
        return self._state

    def reset(
        self,
        seed: int | None = None,
        return_info: bool = False,
        options: dict[str, Any] | None = None,
    ) -> Any:
        observation, info = super().reset(seed, True, options)
        state = self._keep(OldStepResult(observation, 0.0, False, info))
        return (state.observation, state.info) if return_info else state.observation

    def step(self, action: Any) -> OldStepResult:
        self.get_state()
        return self._keep(super().step(_with_boxes(self.action_space, action, _shaped)))

    def get_state(self) -> OldStepResult:
        """What the latest step returned. In ns3-gym, a new env needs no `reset`."""
        if self._state is None:
            self.reset()
        assert self._state
        return self._state


Ns3Env = OldNs3Env
