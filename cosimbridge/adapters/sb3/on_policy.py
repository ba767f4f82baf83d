"""`policy = sb3-ppo`."""

from typing import Any, ClassVar

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from cosimbridge.adapters.sb3.learner import LibraryLearner
from cosimbridge.errors import ScenarioError
from cosimbridge.policies.learner import Figures
from cosimbridge.policies.parts import schedules
from cosimbridge.policies.parts.heads import Dice, even_spread
from cosimbridge.policies.parts.memory import Memory
from cosimbridge.policies.parts.network import Array, Layer

# It holds the steps that wait for their rewards too.
_LEAST_MEMORY = 20_000


class _MaskedNetwork(ActorCriticPolicy):
    """The library's network, with masked actions ruled out in its updates."""

    def evaluate_actions(self, obs: Any, actions: torch.Tensor) -> tuple[Any, Any, Any]:
        """An action that the policy did not choose teaches the critic, and not the actor."""
        values, log_prob, entropy = super().evaluate_actions(obs, actions)
        chosen = obs[:, -1]
        return values, log_prob * chosen, None if entropy is None else entropy * chosen


class PPO(LibraryLearner):
    """A rollout has the steps of all trajectories, once their rewards have come."""

    name = "sb3-ppo"
    _algorithm = stable_baselines3.PPO
    _network = _MaskedNetwork
    _defaults: ClassVar[dict[str, Any]] = {
        "gae_lambda": 0.5,
        "ent_coef": 0.01,
        # A spread as wide as the range shrinks too slowly, and drives the mean beyond a bound.
        "policy_kwargs": {"log_std_init": -1.5},
    }

    def _make_memory(self, options: dict[str, Any]) -> Memory:
        if "recency" in self._given:
            raise ScenarioError("sb3-ppo has no replay memory, so it cannot take recency")
        return Memory(max(2 * options.get("n_steps", 0), _LEAST_MEMORY), "n_steps")

    def _connect(self) -> None:
        if self._spaces.choices:
            self.model.policy.pi_features_extractor.guard(self.model.policy.action_net)

    def _acting_modules(self) -> list[torch.nn.Module]:
        policy = self.model.policy
        return [policy.pi_features_extractor, policy.mlp_extractor.policy_net, policy.action_net]

    @property
    def _log_deviations(self) -> Array:
        logarithms: Array = self.model.policy.log_std.detach().numpy()
        return logarithms

    def _spread(self, weights: Array) -> list[Layer]:
        return even_spread(weights, 0.0 if self._spaces.choices else self._log_deviations)

    def _choose(
        self, rows: torch.Tensor, masks: Array, dice: Dice | None, explore: bool
    ) -> tuple[Array, Array, Array]:
        for module in self._acting_modules():
            rows = module(rows)
        outputs, head = rows.numpy().astype(np.float64), self._head
        if self._spaces.choices:
            codes = head.draw(outputs, masks, dice) if dice else head.best(outputs, masks)
            return self._judged(codes, outputs, masks)
        noise = dice.standard_normal(outputs.shape) if dice else np.zeros(outputs.shape)
        logs = -(noise**2 / 2 + self._log_deviations + np.log(2 * np.pi) / 2).sum(axis=1)
        return outputs + np.exp(self._log_deviations) * noise, logs, noise

    @property
    def _rollout_length(self) -> int:
        given: int = self.model.n_steps
        return given if "n_steps" in self._fixed else schedules.rollout_length(self.steps)

    def _needs_to_update(self) -> str:
        return f"{self._rollout_length} whose rewards have come (the option n_steps)"

    def _learn(self, *, now: bool) -> Figures | None:
        numbers = self._experience.unused(1 if now else self._rollout_length)
        if not len(numbers):
            return None
        self._experience.use(numbers)
        self._fill_buffer(numbers)
        return self._train()

    def _fill_buffer(self, numbers: Array) -> None:
        """Generalised advantage estimation, along each trajectory by itself."""
        model, buffer = self.model, self.model.rollout_buffer
        steps = self._experience.batch(numbers, 1)
        rows = self._rows(steps)
        with torch.no_grad():
            values, next_values = (model.policy.predict_values(r).numpy().ravel() for r in rows)
        advantages = steps["reward"] + steps["discount"] * next_values - values
        later = np.searchsorted(numbers, steps["successor"])
        for place in reversed(np.flatnonzero(np.isin(steps["successor"], numbers))):
            share = steps["discount"][place] * model.gae_lambda
            advantages[place] += share * advantages[later[place]]
        buffer.buffer_size = len(numbers)
        buffer.reset()
        buffer.observations[:, 0], buffer.actions[:, 0] = rows[0].numpy(), steps["code"]
        buffer.log_probs[:, 0], buffer.values[:, 0] = steps["log_prob"], values
        buffer.advantages[:, 0], buffer.returns[:, 0] = advantages, advantages + values
        buffer.full = True
