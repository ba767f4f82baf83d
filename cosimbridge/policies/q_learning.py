"""`q-learning`: double Q-learning with a target network, for Discrete actions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.errors import ScenarioError
from cosimbridge.policies.built_in import BuiltInLearner, BuiltInOptions
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.learner import Figures
from cosimbridge.policies.parts import schedules
from cosimbridge.policies.parts.heads import Dice, draw_by_values, even_spread
from cosimbridge.policies.parts.memory import Batch
from cosimbridge.policies.parts.network import Array, Layer
from cosimbridge.policies.parts.options import automatic, option
from cosimbridge.policies.weights import copied


@dataclass(frozen=True)
class _QLearningOptions(BuiltInOptions):
    """The options that only `q-learning` has."""

    temperature: float | None = automatic(float)
    epsilon_start: float = option(1.0, 0, 1)
    epsilon_end: float = option(0.0, 0, 1)
    explore_steps: int | None = automatic(int, 1)
    target_every: int = option(4, 1)


class QLearning(BuiltInLearner):
    """It explores by the softmax of its values, and with the probability `epsilon` at random.

    It expects the next choice to follow that softmax too.
    """

    name = "q-learning"

    def _build(self, options: dict[str, Any]) -> None:
        if not isinstance(space := self._action_space, spaces.Discrete):
            raise ScenarioError(f"it needs Discrete actions, not {space}; use actor-critic")
        self._options = self._read(_QLearningOptions, options)
        self._q = self._actor = self._add_network("q", self._features.size, self._head.size)
        self._target: Weights = {}
        self._target_period = -1

    @property
    def epsilon(self) -> float:
        options = self._options
        done, end = 1 - schedules.curiosity(self._pace), options.epsilon_end
        if options.explore_steps:
            done = min(self.progress / options.explore_steps, 1.0)
        return (1 - done) * options.epsilon_start + done * end

    @property
    def temperature(self) -> float:
        return self._temperature(self._options.temperature)

    def _draw(self, outputs: Array, masks: Array, dice: Dice, explore: bool) -> tuple[Array, Array]:
        epsilon = self.epsilon if explore else 0.0
        return draw_by_values(self._head, outputs, masks, dice, self.temperature, epsilon)

    def _spread(self, weights: Array, bias: Array) -> list[Layer]:
        return even_spread(weights, np.log(self.temperature))

    def _update(self, batch: Batch) -> Figures:
        weights, period = self._weights, self.steps // self._options.target_every
        if period != self._target_period:
            self._target, self._target_period = copied(weights), period
        rows, taken = np.arange(len(batch["code"])), batch["code"][:, 0]
        after = self._features.scaled(batch["next"])
        # Among values that are about alike, the highest is mostly the one with the largest error.
        scores = self._q.forward(weights, after)[-1] / self.temperature
        chances = self._head.chances(scores, batch["next_mask"])
        future = (chances * self._q.forward(self._target, after)[-1]).sum(axis=1)
        outputs = self._q.forward(weights, self._features.scaled(batch["row"]))
        value = outputs[-1][rows, taken]
        advantage = value - np.where(batch["mask"], outputs[-1], -np.inf).max(axis=1)
        error = self._eased(value - batch["reward"] - batch["discount"] * future, advantage)
        slope = np.zeros_like(outputs[-1])
        slope[rows, taken] = error / len(rows)
        self._descend(self._decayed(self._q.backward(weights, outputs, slope)))
        return {"value_loss": float(error @ error / len(rows)), "epsilon": self.epsilon}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"target": self._target, "target_period": self._target_period}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._target, self._target_period = state["target"], state["target_period"]
