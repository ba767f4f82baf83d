"""The policies that do not learn: `simulator`, `random` and `constant`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.errors import ScenarioError
from cosimbridge.policies.interface import Decision, DenseNetwork, flat_mask
from cosimbridge.wire.codec import SpaceMismatch, make_codec, refuse
from cosimbridge.wire.elements import leaf_values
from cosimbridge.wire.spaces import Space

# More episodes than ever run at once.
_OPEN_EPISODES = 256


class Simulator:
    """Leaves every decision to the simulator's own rule."""

    def __init__(self, observation_space: Space, action_space: Space, *, seed: int) -> None:
        pass

    def act(self, decisions: Sequence[Decision], *, explore: bool) -> list[None]:
        return [None] * len(decisions)


class Constant:
    """Always the same action. Where a mask rules it out, the simulator's own rule decides."""

    def __init__(
        self, observation_space: Space, action_space: Space, *, seed: int, action: Any = 0
    ) -> None:
        if isinstance(action, int | float) and action_space.shape:
            action = np.full(action_space.shape, action)
        codec = make_codec(action_space, "action")
        try:
            self._action = codec.decode(codec.encode(action, refuse), 0)
        except SpaceMismatch as error:
            raise ScenarioError(f"the option action is not in {action_space}: {error}") from None
        self._spaces = observation_space, action_space
        self._places: Any = None
        if isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete):
            counts = choice_counts(action_space)
            self._places = np.cumsum(counts) - counts + np.ravel(self._action - action_space.start)

    def act(self, decisions: Sequence[Decision], *, explore: bool) -> list[Any]:
        masks = (flat_mask(decision.info) for decision in decisions)
        return [self._action if m is None or m[self._places].all() else None for m in masks]

    def dense_network(self) -> DenseNetwork:
        observation_space, action_space = self._spaces
        bias = np.concatenate(list(leaf_values(action_space, self._action)))
        weights = np.zeros((spaces.flatdim(observation_space), len(bias)))
        return DenseNetwork(layers=[(weights, bias, "identity")], choose="nearest")


class Random:
    """Any allowed action. Each episode has its own random numbers, so it has no state to save."""

    def __init__(self, observation_space: Space, action_space: Space, *, seed: int) -> None:
        self._space, self._seed = action_space, seed
        self._samplers: dict[int, _ActionSampler] = {}

    def act(self, decisions: Sequence[Decision], *, explore: bool) -> list[Any]:
        return [(self._samplers.get(d.episode) or self._begin(d)).sample(d) for d in decisions]

    def _begin(self, decision: Decision) -> "_ActionSampler":
        if len(self._samplers) >= _OPEN_EPISODES:
            del self._samplers[next(iter(self._samplers))]
        seed = np.random.SeedSequence([self._seed, decision.info.get("seed", 0)]).generate_state(1)
        dice = self._samplers[decision.episode] = _ActionSampler(self._space, int(seed[0]))
        return dice


class _ActionSampler:
    """Draws one episode's random actions."""

    def __init__(self, space: Space, seed: int) -> None:
        self._space = copy.deepcopy(space)
        self._space.seed(seed)
        self._drawn: list[int] = []

    def sample(self, decision: Decision) -> Any:
        space, mask = self._space, decision.info.get("action_mask")
        if mask is not None:
            return space.sample(mask)
        if self._drawn:
            return self._drawn.pop()
        if not isinstance(space, spaces.Discrete):
            return space.sample()
        # Drawing one number costs as much as drawing dozens.
        self._drawn = (int(space.start) + space.np_random.integers(int(space.n), size=64)).tolist()
        return self._drawn.pop()


def choice_counts(space: "spaces.Discrete[Any] | spaces.MultiDiscrete") -> np.ndarray[Any, Any]:
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
