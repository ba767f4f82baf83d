"""`policy = sb3-ppo`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import stable_baselines3
import torch
from numpy.typing import NDArray
from stable_baselines3.common.policies import ActorCriticPolicy

from cosimbridge.adapters.sb3.learner import LibraryLearner
from cosimbridge.policies.interface import Decision, Transition, Weights


class _RolloutStep(NamedTuple):
    """One transition, kept until the next update."""

    row: NDArray[Any]
    action: NDArray[Any]
    log_prob: float
    reward: float
    next_row: NDArray[Any]
    terminated: bool
    #: How many steps back in the rollout its trajectory's previous one is; 0 if there is none.
    back: int


class _MaskedNetwork(ActorCriticPolicy):
    """The library's network, with masked actions ruled out in its updates."""

    def evaluate_actions(self, obs: Any, actions: torch.Tensor) -> tuple[Any, Any, Any]:
        """An action that the policy did not choose teaches the critic, and not the actor."""
        values, log_prob, entropy = super().evaluate_actions(obs, actions)
        chosen = obs[:, -1]
        return values, log_prob * chosen, None if entropy is None else entropy * chosen


class PPO(LibraryLearner):
    """It updates after every `n_steps` transitions, from whichever trajectories they come."""

    name = "sb3-ppo"
    _algorithm = stable_baselines3.PPO
    _network = _MaskedNetwork

    def _prepare(self) -> None:
        if self._spaces.choices:
            self.model.policy.pi_features_extractor.guard(self.model.policy.action_net)
        self._rollout: list[_RolloutStep] = []
        # By trajectory: the action before clipping with its log-probability, and the latest step.
        self._chosen: dict[tuple[int, str], tuple[NDArray[Any], float]] = {}
        self._latest: dict[tuple[int, str], int] = {}

    def _acting_modules(self) -> list[torch.nn.Module]:
        policy = self.model.policy
        return [policy.pi_features_extractor, policy.mlp_extractor.policy_net, policy.action_net]

    def _explore(self, decisions: Sequence[Decision], rows: torch.Tensor) -> NDArray[Any]:
        distribution = self.model.policy.get_distribution(rows)
        sampled = distribution.sample()
        actions: NDArray[Any] = sampled.numpy().reshape(len(rows), -1)
        log_probs = distribution.log_prob(sampled).tolist()
        for decision, action, log_prob in zip(decisions, actions, log_probs, strict=True):
            self._chosen[decision.episode, decision.node] = action, log_prob
        return actions

    def _take(self, transition: Transition) -> None:
        key, place = (transition.episode, transition.node), len(self._rollout)
        row = self._spaces.row(transition.observation, transition.decision_info)
        chosen = self._chosen.pop(key, None)
        if chosen is None or "forced_action" in transition.decision_info:
            row[-1], chosen = 0, (np.zeros(self.model.rollout_buffer.action_dim), 0.0)
        next_row = self._spaces.row(transition.next_observation, transition.info)
        back = place - self._latest.pop(key, place)
        step = _RolloutStep(row, *chosen, transition.reward, next_row, transition.terminated, back)
        self._rollout.append(step)
        if not (transition.terminated or transition.truncated):
            self._latest[key] = place
        if len(self._rollout) == self.model.n_steps:
            self._fill_buffer()
            self._rollout, self._latest = [], {}
            self._train()

    def _fill_buffer(self) -> None:
        """Generalised advantage estimation, along each trajectory by itself."""
        model, buffer, steps = self.model, self.model.rollout_buffer, self._experience()
        with torch.no_grad():
            values, next_values = (
                model.policy.predict_values(torch.from_numpy(steps[name])).numpy().ravel()
                for name in ("row", "next_row")
            )
        advantages = steps["reward"] + model.gamma * next_values * ~steps["terminated"] - values
        for place in reversed(np.flatnonzero(steps["back"])):
            previous = place - steps["back"][place]
            advantages[previous] += model.gamma * model.gae_lambda * advantages[place]
        buffer.reset()
        buffer.observations[:, 0], buffer.actions[:, 0] = steps["row"], steps["action"]
        buffer.log_probs[:, 0], buffer.values[:, 0] = steps["log_prob"], values
        buffer.advantages[:, 0], buffer.returns[:, 0] = advantages, advantages + values
        buffer.full = True

    def _experience(self) -> Weights:
        return {
            name: np.array([step[i] for step in self._rollout])
            for i, name in enumerate(_RolloutStep._fields)
        }

    def _restore_experience(self, arrays: Weights) -> None:
        steps = [
            _RolloutStep(*parts)
            for parts in zip(*(arrays[n] for n in _RolloutStep._fields), strict=True)
        ]
        # With a smaller n_steps than it was saved with, it starts a new rollout.
        self._rollout = steps if len(steps) < self.model.n_steps else []
        self._chosen, self._latest = {}, {}
