"""`q-learning`: double Q-learning with a target network, for Discrete actions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.errors import ScenarioError
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.learner import Learner
from cosimbridge.policies.parts.memory import Batch
from cosimbridge.policies.parts.network import Array
from cosimbridge.policies.parts.options import Options, one_of, option
from cosimbridge.policies.weights import copied
from cosimbridge.wire.spaces import Space


@dataclass(frozen=True)
class _QLearningOptions(Options):
    """The options that only `q-learning` has."""

    memory: str = one_of("replay", "on-policy")
    epsilon_start: float = option(1.0, 0, 1)
    epsilon_end: float = option(0.05, 0, 1)
    explore_steps: int = option(3000, 1)
    target_every: int = option(200, 1)


class QLearning(Learner):
    """Double Q-learning with a target network, for discrete actions."""

    def __init__(
        self, observation_space: Space, action_space: Space, *, seed: int, **options: Any
    ) -> None:
        if not isinstance(action_space, spaces.Discrete):
            raise ScenarioError(f"it needs Discrete actions, not {action_space}; use actor-critic")
        self._options = _QLearningOptions.read(options)
        super().__init__(observation_space, action_space, seed, self._options)
        self._q = self._actor = self._add_network("q", self._head.size)
        self._target: Weights = {}
        self._target_period = -1

    @property
    def epsilon(self) -> float:
        options = self._options
        done = min(self.steps / options.explore_steps, 1.0)
        return (1 - done) * options.epsilon_start + done * options.epsilon_end

    def _choose(self, inputs: Array, masks: Array, explore: bool) -> tuple[Array, Array]:
        values = scores = self._q.forward(self._weights, inputs)[-1]
        if explore:
            dice = self._rng.random((len(values), 1 + self._head.size))
            scores = np.where(dice[:, :1] < self.epsilon, dice[:, 1:], values)
        return self._head.best(scores, masks), values

    def _update(self, batch: Batch) -> dict[str, float]:
        weights, period = self._weights, self.steps // self._options.target_every
        if period != self._target_period:
            self._target, self._target_period = copied(weights), period
        rows, taken = np.arange(len(batch["code"])), batch["code"][:, 0]
        after = self._features.scaled(batch["next"])
        best = self._head.best(self._q.forward(weights, after)[-1], batch["next_mask"])[:, 0]
        future = self._q.forward(self._target, after)[-1][rows, best]
        outputs = self._q.forward(weights, self._features.scaled(batch["row"]))
        error = outputs[-1][rows, taken] - batch["reward"] - batch["discount"] * future
        slope = np.zeros_like(outputs[-1])
        slope[rows, taken] = error / len(rows)
        self._descend(self._q.backward(weights, outputs, slope))
        return {"value_loss": float(np.mean(error**2)), "epsilon": self.epsilon}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"target": self._target, "target_period": self._target_period}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._target, self._target_period = state["target"], state["target_period"]
