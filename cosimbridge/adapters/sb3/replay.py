"""`policy = sb3-dqn` and `sb3-sac`. Being off-policy, they learn from forced actions in full."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from cosimbridge.adapters.sb3.learner import LibraryLearner
from cosimbridge.policies.interface import Decision, Transition, Weights

_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones")


class _ReplayLearner(LibraryLearner):
    """The algorithms that learn from a replay buffer."""

    # The library's n-step buffer takes neighbouring entries for one trajectory.
    _unfit_options: ClassVar[set[str]] = {"n_steps"}

    @property
    def _warming_up(self) -> bool:
        return bool(self.model.num_timesteps < self.model.learning_starts)

    def _take(self, transition: Transition) -> None:
        model, translator = self.model, self._spaces
        if transition.action is not None:
            row = translator.row(transition.observation, transition.decision_info)
            next_row = translator.row(transition.next_observation, transition.info)
            action = translator.from_node(transition.action)
            if translator.choices:  # The simulator may force what it forbids the agent.
                row[translator.features + action[0]] = 1
            model.replay_buffer.add(
                row, next_row, action, transition.reward, transition.terminated, [{}]
            )
        model._on_step()
        steps, every = model.num_timesteps, model.train_freq.frequency
        count = model.gradient_steps if model.gradient_steps >= 0 else every
        if steps > model.learning_starts and not steps % every:
            if count and model.replay_buffer.size():
                self._train(gradient_steps=count, batch_size=model.batch_size)

    def _experience(self) -> Weights:
        buffer = self.model.replay_buffer
        arrays = {name: getattr(buffer, name)[: buffer.size()] for name in _COLUMNS}
        return arrays | {"position": np.array(buffer.pos)}

    def _restore_experience(self, arrays: Weights) -> None:
        buffer = self.model.replay_buffer
        saved, position = len(arrays["rewards"]), int(arrays["position"])
        order = np.arange(saved)
        if saved != buffer.buffer_size:  # Oldest first, and only the newest if not all fit.
            order = np.roll(order, -position)[-buffer.buffer_size :]
            position = len(order) % buffer.buffer_size
        for name in _COLUMNS:
            getattr(buffer, name)[: len(order)] = arrays[name][order]
        buffer.pos, buffer.full = position, len(order) == buffer.buffer_size


class DQN(_ReplayLearner):
    """Exploration falls over `exploration_fraction` of `total_timesteps` transitions."""

    name = "sb3-dqn"
    _algorithm = stable_baselines3.DQN

    def _needs(self) -> str | None:
        fits = isinstance(self._spaces.action_space, spaces.Discrete)
        return None if fits else "a Discrete action"

    def _prepare(self) -> None:
        for network in (self.model.q_net, self.model.q_net_target):
            network.features_extractor.guard(network)

    def _acting_modules(self) -> list[torch.nn.Module]:
        return [self.model.q_net.features_extractor, self.model.q_net.q_net]

    def _explore(self, decisions: Sequence[Decision], rows: torch.Tensor) -> NDArray[Any]:
        model = self.model
        rate = (
            1 if self._warming_up else model.exploration_schedule(model._current_progress_remaining)
        )
        actions: NDArray[Any] = model.policy._predict(rows).numpy()
        for i in np.flatnonzero(np.random.random(len(rows)) < rate):
            allowed = np.flatnonzero(rows[i, self._spaces.features : -1].numpy())
            actions[i] = np.random.choice(allowed)
        return actions

    def _restore_experience(self, arrays: Weights) -> None:
        super()._restore_experience(arrays)
        self.model._n_calls = self.model.num_timesteps  # It times the target network's updates.


class SAC(_ReplayLearner):
    """Soft actor-critic, for Box actions."""

    name = "sb3-sac"
    _algorithm = stable_baselines3.SAC

    def _needs(self) -> str | None:
        fits = not self._spaces.choices and self._spaces.bounded
        return None if fits else "continuous actions with finite bounds"

    def _acting_modules(self) -> list[torch.nn.Module]:
        actor = self.model.actor
        return [actor.features_extractor, actor.latent_pi, actor.mu, torch.nn.Tanh()]

    def _explore(self, decisions: Sequence[Decision], rows: torch.Tensor) -> NDArray[Any]:
        if self._warming_up:
            return np.random.uniform(-1, 1, (len(rows), *self.model.action_space.shape))
        actions: NDArray[Any] = self.model.policy._predict(rows, deterministic=False).numpy()
        return actions

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        model = self.model
        found = [model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer]
        return [optimizer for optimizer in found if optimizer]

    def _tensors(self) -> dict[str, torch.Tensor]:
        learned = self.model.log_ent_coef
        return super()._tensors() | ({} if learned is None else {"log_ent_coef": learned.detach()})
