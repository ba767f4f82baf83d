"""`policy = sb3-dqn` and `sb3-sac`. Being off-policy, they learn from forced actions in full."""

from typing import Any, ClassVar

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN

from cosimbridge.adapters.sb3.layers import dense_layers
from cosimbridge.adapters.sb3.learner import LibraryLearner
from cosimbridge.policies import released
from cosimbridge.policies.learner import Figures
from cosimbridge.policies.parts import schedules
from cosimbridge.policies.parts.heads import Dice, draw_by_values, even_spread
from cosimbridge.policies.parts.memory import Memory
from cosimbridge.policies.parts.network import Array, Layer

_EXPLORATION = {
    "total_timesteps", "exploration_fraction", "exploration_initial_eps", "exploration_final_eps"
}  # fmt: skip


class _ReplayLearner(LibraryLearner):
    """The algorithms that learn from a replay memory. It is the library's `replay_buffer`."""

    _unfit_options: ClassVar[set[str]] = {"n_steps"}

    def _make_memory(self, options: dict[str, Any]) -> Memory:
        capacity, options["buffer_size"] = options.get("buffer_size", 1_000_000), 1
        return Memory(capacity, "buffer_size")

    def _connect(self) -> None:
        self.model.replay_buffer = self

    @property
    def _warming_up(self) -> bool:
        return bool(self.progress < self.model.learning_starts)

    def _needs_to_update(self) -> str:
        return (
            f"more than {self.model.learning_starts} (the option learning_starts), and then one "
            "whose reward has come, at a multiple of any train_freq"
        )

    def _learn(self, *, now: bool) -> Figures | None:
        model = self.model
        if not now:
            model._on_step()
        every = model.train_freq.frequency if "train_freq" in self._fixed else None
        if self.progress <= model.learning_starts or not model.gradient_steps:
            return None
        if not len(self._replay(1, every, now)):
            return None
        return self._train(gradient_steps=model.gradient_steps, batch_size=model.batch_size)

    def sample(self, batch_size: int, env: None = None) -> ReplayBufferSamples:
        """For the library. With its gamma of 1, `1 - dones` is each sample's discount."""
        numbers = self._experience.draw(batch_size, self._rng, self._shared.recency)
        batch = self._experience.batch(numbers, 1 if self.defaults == released.VERSION else None)
        before, after = self._rows(batch)
        columns = batch["code"], 1 - batch["discount"][:, None], batch["reward"][:, None]
        actions, dones, rewards = (torch.from_numpy(each.astype(np.float32)) for each in columns)
        return ReplayBufferSamples(before, actions, after, dones, rewards)


class DQN(_ReplayLearner):
    """It explores as `q-learning` does, unless an option asks for the library's way."""

    name = "sb3-dqn"
    _algorithm = stable_baselines3.DQN
    _defaults: ClassVar[dict[str, Any]] = {
        "learning_starts": 0,
        "buffer_size": 20_000,
        "batch_size": 64,
        "target_update_interval": 4,
    }

    def _needs(self) -> str | None:
        fits = isinstance(self._spaces.action_space, spaces.Discrete)
        return None if fits else "a Discrete action"

    def _connect(self) -> None:
        super()._connect()
        for network in (self.model.q_net, self.model.q_net_target):
            network.features_extractor.guard(network)

    def _acting_modules(self) -> list[torch.nn.Module]:
        return [self.model.q_net.features_extractor, self.model.q_net.q_net]

    @property
    def _temperature(self) -> float:
        is_greedy = self.defaults == released.VERSION
        return schedules.COLDEST if is_greedy else self._usual_temperature

    @property
    def _epsilon(self) -> float:
        if self._warming_up:
            return 1.0
        if self._fixed & _EXPLORATION:
            return float(self.model.exploration_schedule(1 - min(self.progress / self._horizon, 1)))
        return schedules.curiosity(self._pace)

    def _spread(self, weights: Array) -> list[Layer]:
        return even_spread(weights, np.log(self._temperature))

    def _choose(
        self, rows: torch.Tensor, masks: Array, dice: Dice | None, explore: bool
    ) -> tuple[Array, Array, Array]:
        values = self.model.q_net(rows).numpy().astype(np.float64)
        if not dice:
            return self._judged(self._head.best(values, masks), values, masks)
        epsilon = self._epsilon if explore else 0.0
        drawn = draw_by_values(self._head, values, masks, dice, self._temperature, epsilon)
        return self._judged(*drawn, masks)

    def _train(self, **arguments: int) -> Figures:
        objective = self._experience.objective
        is_far = objective.looks_far and not objective.is_only_about_lasting
        if is_far and "target_update_interval" not in self._fixed:
            # With a long horizon, values that chase their own copies would grow without end.
            self.model.target_update_interval = max(4, int(0.25 / (1 - objective.gamma)))
        return super()._train(**arguments) | {"exploration_rate": self._epsilon}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.model._n_calls = self.steps  # It times the target network's updates.


class SAC(_ReplayLearner):
    """Soft actor-critic, for Box actions."""

    name = "sb3-sac"
    _algorithm = stable_baselines3.SAC
    _defaults: ClassVar[dict[str, Any]] = {
        "learning_starts": 0,
        "buffer_size": 20_000,
        "batch_size": 64,
        "tau": 0.05,
        "ent_coef": "auto_0.3",
        "policy_kwargs": {"net_arch": [64, 64]},
    }

    def _needs(self) -> str | None:
        fits = not self._spaces.choices and self._spaces.bounded
        return None if fits else "continuous actions with finite bounds"

    def _acting_modules(self) -> list[torch.nn.Module]:
        actor = self.model.actor
        return [actor.features_extractor, actor.latent_pi, actor.mu, torch.nn.Tanh()]

    def _spread(self, weights: Array) -> list[Layer]:
        """The library cuts x to its bounds, and that is low + relu(x - low) - relu(x - high)."""
        ((weights, bias, _),) = dense_layers([self.model.actor.log_std])
        above = np.hstack([bias.astype(np.float64) - x for x in (LOG_STD_MIN, LOG_STD_MAX)])
        ones = np.eye(len(bias))
        return [
            (np.hstack([weights, weights]), above, "relu"),
            (np.vstack([ones, -ones]), np.full(len(bias), float(LOG_STD_MIN)), "identity"),
        ]

    def _choose(
        self, rows: torch.Tensor, masks: Array, dice: Dice | None, explore: bool
    ) -> tuple[Array, Array, Array]:
        means, logs, _ = self.model.actor.get_action_dist_params(rows)
        noise = dice.standard_normal(tuple(means.shape)) if dice else np.zeros(means.shape)
        actions = np.tanh(means.numpy() + np.exp(logs.numpy()) * noise)
        if explore and self._warming_up:
            actions = noise = self._rng.uniform(-1, 1, actions.shape)
        return actions, np.zeros(len(actions)), noise

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        model = self.model
        found = [model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer]
        return [optimizer for optimizer in found if optimizer]

    def _tensors(self) -> dict[str, torch.Tensor]:
        learned = self.model.log_ent_coef
        return super()._tensors() | ({} if learned is None else {"log_ent_coef": learned.detach()})
