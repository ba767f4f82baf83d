"""`actor-critic`: a policy that follows a learned critic, for choices and for numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cosimbridge.errors import ScenarioError
from cosimbridge.policies import released
from cosimbridge.policies.built_in import BuiltInLearner, BuiltInOptions
from cosimbridge.policies.interface import Transition
from cosimbridge.policies.learner import Figures
from cosimbridge.policies.parts import schedules
from cosimbridge.policies.parts.features import Features
from cosimbridge.policies.parts.heads import Dice, spread_layers
from cosimbridge.policies.parts.memory import Batch
from cosimbridge.policies.parts.network import Array, Layer
from cosimbridge.policies.parts.options import automatic, one_of, option
from cosimbridge.wire.spaces import Space

# With so few, the samples lie close enough to show several borders between the best choices.
_FEW_INPUTS = 2
# Of a mean beyond its bound. There all actions would be alike, and no reward could bring it back.
_PULL_BACK = 5
# Of the usual temperature. With a wide spread, a bound would look better than a peak near it.
_BONUS_SHARE = 1 / 6


@dataclass(frozen=True)
class _ActorCriticOptions(BuiltInOptions):
    """The options that only `actor-critic` has."""

    critic: str = one_of("choices", "value")
    use_state: bool = option(False)
    epochs: int = option(1, 1)
    entropy: float | None = automatic(float)
    clip: float = option(0.2)


class ActorCritic(BuiltInLearner):
    """The critic learns a situation's value, and how much better than that each choice is.

    The actor's choices follow the critic's, so every sample teaches about all of them. Its numbers
    follow the samples that did better than the critic expected, and with `critic = value` its
    choices do too. Such a sample counts by how likely its action is now against when it was drawn.
    """

    name = "actor-critic"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        *,
        seed: int,
        state_space: Space | None = None,
        **options: Any,
    ) -> None:
        self._state_space = state_space
        super().__init__(observation_space, action_space, seed=seed, **options)

    def _build(self, options: dict[str, Any]) -> None:
        implied = {"critic": "value"} if "clip" in options else {}
        self._options = self._read(_ActorCriticOptions, implied | options)
        self._world: Features | None = None
        if self._options.use_state:
            if self._state_space is None:
                raise ScenarioError(
                    "the option use_state needs a global state; the model must call "
                    "declare_state (declareState in C++)"
                )
            normalize = self._options.normalize
            self._world = Features(self._state_space, normalize=normalize, prefix="state.")
            self._statistics += self._world.statistics
        #: The actor's outputs for which the critic has one too.
        self._valued = np.flatnonzero(self._head.choices & (self._options.critic == "choices"))
        seen = self._features.size
        scattered = seen <= _FEW_INPUTS and len(self._valued) == self._head.size
        self._actor = self._add_network("actor", seen, self._head.size, scattered=scattered)
        seen += self._world.size if self._world else 0
        self._critic = self._add_network("critic", seen, 1 + len(self._valued), scattered=scattered)

    def _draw(self, outputs: Array, masks: Array, dice: Dice, explore: bool) -> tuple[Array, Array]:
        return self._head.draw(outputs, masks, dice), outputs

    def _spread(self, weights: Array, bias: Array) -> list[Layer]:
        return spread_layers(self._head, released.deviations(self.defaults), weights, bias)

    def _recall(self, transition: Transition) -> tuple[dict[str, Any] | None, Array]:
        notes, surprise = super()._recall(transition)
        if notes is not None and self._world:
            for name, state in ("state", transition.state), ("next_state", transition.next_state):
                unknown = np.full(self._world.size, np.nan)
                notes[name] = unknown if state is None else self._world.raw(state)
            if transition.state is not None:
                self._world.learn(notes["state"], self.steps)
        return notes, surprise

    def _critics_inputs(self, inputs: Array, states: Array | None) -> Array:
        """Before the model has sent a state, the usual one stands in."""
        if self._world is None or states is None:
            return inputs
        return np.hstack([inputs, np.nan_to_num(self._world.scaled(states))])

    def _update(self, batch: Batch) -> Figures:
        weights, head, valued, masks = self._weights, self._head, self._valued, batch["mask"]
        inputs, count = self._features.scaled(batch["row"]), len(masks)
        known = self._critics_inputs(inputs, batch.get("state"))
        after = self._critics_inputs(self._features.scaled(batch["next"]), batch.get("next_state"))
        future = self._critic.forward(weights, after)[-1][:, 0]
        target = batch["reward"] + batch["discount"] * future
        temperature, advantage = self._temperature(self._options.entropy), None
        for _ in range(self._options.epochs):
            actor = self._actor.forward(weights, inputs)
            critic = self._critic.forward(weights, known)
            # An action's value is the situation's, plus its choices', less the expected choices'.
            terms = np.ones_like(critic[-1])
            if len(valued):
                chances = head.chances(actor[-1], masks)
                terms[:, 1:] = head.taken(batch["code"]) - chances
            value = (critic[-1] * terms).sum(axis=1)
            error = self._eased(value - target, value - critic[-1][:, 0])
            if len(valued) < head.size:
                advantage = _standardised(-error) if advantage is None else advantage
                gain, entropy = self._policy_gradient(batch, actor[-1], advantage)
            else:
                gain, entropy = np.empty_like(chances), -(chances * np.log(chances + 1e-300)).sum()
            if len(valued):
                gain[:, valued] = self._wanted(critic[-1][:, 1:], masks, temperature) - chances
            fit = self._critic.backward(weights, critic, terms * (error / count)[:, None])
            self._descend(self._actor.backward(weights, actor, gain / -count) | self._decayed(fit))
        return {"value_loss": float(error @ error / count), "entropy": float(entropy / count)}

    def _wanted(self, values: Array, masks: Array, temperature: float) -> Array:
        """The probabilities that the actor's choices should have."""
        scores = np.zeros(masks.shape)
        even = self._head.chances(scores, masks)
        scores[:, self._valued] = values / temperature
        best = self._head.chances(scores, masks)
        wanted: Array = best + schedules.curiosity(self._pace) * (even - best)
        return wanted

    def _policy_gradient(
        self, batch: Batch, outputs: Array, advantage: Array
    ) -> tuple[Array, float]:
        """The way in which the samples move the actor's outputs, and their summed entropy."""
        head, masks, codes = self._head, batch["mask"], batch["code"]
        now, entropies, slope, spread = head.judge(outputs, masks, codes)
        bonus = self._temperature(self._options.entropy)
        if self._options.entropy is None:
            bonus *= _BONUS_SHARE
        gain = bonus * spread
        if self.defaults != released.VERSION:
            # All that is drawn beyond a bound is one action, and must not widen the spread.
            # And after one huge slope, Adam would take tiny steps for thousands of updates.
            slope = head.surprise(outputs, masks, head.tamed(outputs, codes))
            gain -= _PULL_BACK * head.excess(outputs)
        return gain + self._pull(batch, now, advantage)[:, None] * slope, float(entropies.sum())

    def _pull(self, batch: Batch, now: Array, advantage: Array) -> Array:
        """How much each sample draws the policy to its action. `now` is its log-probability."""
        drawn_with = self._head.judge(batch["outputs"], batch["mask"], batch["code"])[0]
        ratio = np.exp(np.minimum(now - drawn_with, 1))
        far_enough = (ratio - 1) * np.sign(advantage) > self._options.clip
        if self._options.memory == "replay":
            # Old samples are far from the policy. Weighted by their ratio, the good ones would
            # cease to pull it back while the bad ones still push it away, without end.
            ratio = np.where(advantage > 0, 1, np.minimum(ratio, 1))
        # How likely a forced action was is unknown, so those that did well are imitated.
        return np.where(batch["forced"], np.maximum(advantage, 0), ~far_enough * ratio * advantage)


def _standardised(values: Array) -> Array:
    return (values - values.mean()) / (values.std() + 1e-8) if len(values) > 1 else values
