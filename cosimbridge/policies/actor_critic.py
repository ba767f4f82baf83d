"""`actor-critic`: a policy gradient with a learned baseline, for choices and for numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cosimbridge.policies.learner import Learner
from cosimbridge.policies.parts.memory import Batch
from cosimbridge.policies.parts.network import Array
from cosimbridge.policies.parts.options import Options, option
from cosimbridge.wire.spaces import Space


@dataclass(frozen=True)
class _ActorCriticOptions(Options):
    """The options that only `actor-critic` has."""

    epochs: int = option(4, 1)
    entropy: float = option(0.01)
    clip: float = option(0.2)


class ActorCritic(Learner):
    """A sample counts by how likely its action is now against when it was drawn, within `clip`.

    That lets it learn from samples that have waited for their credits, or are replayed.
    """

    def __init__(
        self, observation_space: Space, action_space: Space, *, seed: int, **options: Any
    ) -> None:
        self._options = _ActorCriticOptions.read(options)
        super().__init__(observation_space, action_space, seed, self._options)
        self._actor = self._add_network("actor", self._head.size)
        self._critic = self._add_network("critic", 1)

    def _choose(self, inputs: Array, masks: Array, explore: bool) -> tuple[Array, Array]:
        outputs = self._actor.forward(self._weights, inputs)[-1]
        if explore:
            return self._head.draw(outputs, masks, self._rng), outputs
        return self._head.best(outputs, masks), outputs

    def _update(self, batch: Batch) -> dict[str, float]:
        weights, options, forced = self._weights, self._options, batch["forced"]
        inputs, count = self._features.scaled(batch["row"]), len(forced)
        future = self._critic.forward(weights, self._features.scaled(batch["next"]))[-1][:, 0]
        target = batch["reward"] + batch["discount"] * future
        advantage = target - self._critic.forward(weights, inputs)[-1][:, 0]
        if count > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        drawn_with = self._head.judge(batch["outputs"], batch["mask"], batch["code"])[0]
        for _ in range(options.epochs):
            actor = self._actor.forward(weights, inputs)
            now, entropy, slope, spread = self._head.judge(actor[-1], batch["mask"], batch["code"])
            ratio = np.exp(np.minimum(now - drawn_with, 1))
            far_enough = (ratio - 1) * np.sign(advantage) > options.clip
            if options.memory == "replay":
                # Old samples are far from the policy. Weighted by their ratio, the good ones would
                # cease to pull it back while the bad ones still push it away, without end.
                ratio = np.where(advantage > 0, 1, np.minimum(ratio, 1))
            # How likely a forced action was is unknown, so those that did well are imitated.
            pull = np.where(forced, np.maximum(advantage, 0), ~far_enough * ratio * advantage)
            gain = pull[:, None] * slope + options.entropy * spread
            critic = self._critic.forward(weights, inputs)
            error = critic[-1] - target[:, None]
            self._descend(
                self._actor.backward(weights, actor, -gain / count)
                | self._critic.backward(weights, critic, error / count)
            )
        return {"value_loss": float(np.mean(error**2)), "entropy": float(entropy.mean())}
