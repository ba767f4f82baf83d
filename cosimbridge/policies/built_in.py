"""What `actor-critic` and `q-learning` share. Each adds its networks, its choice and its loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from cosimbridge.errors import ScenarioError
from cosimbridge.policies import released
from cosimbridge.policies import weights as stored
from cosimbridge.policies.interface import Decision, DenseNetwork, Transition, Weights, flat_mask
from cosimbridge.policies.learner import Figures, Learner
from cosimbridge.policies.option_rules import check_options
from cosimbridge.policies.parts import schedules
from cosimbridge.policies.parts.heads import Dice, make_head
from cosimbridge.policies.parts.memory import Batch, Memory
from cosimbridge.policies.parts.network import Adam, Array, Layer, Network
from cosimbridge.policies.parts.options import Options, automatic, one_of, option

_FOR_REPLAY = {"recency", "train_every"}
# The weight of the latest update in the estimate of the noise.
_NOISE_SHARE = 0.05


@dataclass(frozen=True)
class BuiltInOptions(Options):
    """The options of both built-in learners."""

    hidden: tuple[int, ...] = option((32,), 1, 4096)
    learning_rate: float | None = automatic(float)
    anneal_steps: int = option(0)
    n_step: int | None = automatic(int, 1)
    memory: str = one_of("replay", "on-policy")
    batch_size: int | None = automatic(int, 1)
    capacity: int = option(20_000, 1)
    train_every: int | None = automatic(int, 1)


_Options = TypeVar("_Options", bound=BuiltInOptions)


class BuiltInLearner(Learner):
    """A learner in plain NumPy."""

    #: The network whose outputs go to the head.
    _actor: Network

    def _read(self, kind: type[_Options], given: Mapping[str, Any]) -> _Options:
        """For `_build` to call first."""
        options = self._built_in = kind(**check_options(given, kind.rules()))
        self._head = make_head(self._action_space, released.deviations(options.defaults))
        #: The samples of an update with memory = on-policy.
        self._rollout = options.batch_size or schedules.batch_size(0)
        capacity = max(options.capacity, 0 if options.memory == "replay" else self._rollout)
        self._prepare(options, Memory(capacity), self._head.size)
        self._experience.objective.noise = 1.0
        self._weights: Weights = {}
        self._mu = 0.0
        self._anchor: Weights = {}
        self._all_allowed = np.ones(self._head.size, bool)
        #: By trajectory: the features, the action's code, and the outputs that it was drawn from.
        self._chosen: dict[tuple[int, str], tuple[Array, Array, Array]] = {}
        return options

    def _add_network(
        self, name: str, inputs: int, outputs: int, *, scattered: bool = False
    ) -> Network:
        network = Network(name, [inputs, *self._built_in.hidden, outputs])
        self._weights |= network.initial(self._rng, scattered=scattered)
        self._adam = Adam(self._weights)
        return network

    def _draw(self, outputs: Array, masks: Array, dice: Dice, explore: bool) -> tuple[Array, Array]:
        """The actions' codes, and the outputs from which the head would draw them as often."""
        raise NotImplementedError

    def _update(self, batch: Batch) -> Figures:
        raise NotImplementedError

    def _mask(self, info: Mapping[str, Any]) -> Array:
        mask = flat_mask(info)
        return self._all_allowed if mask is None else np.asarray(mask, bool)

    def act(self, decisions: Sequence[Decision], *, explore: bool) -> list[Any]:
        rows = np.array([self._features.raw(decision.observation) for decision in decisions])
        masks = np.array([self._mask(decision.info) for decision in decisions])
        outputs = self._actor.forward(self._weights, self._features.scaled(rows))[-1]
        if dice := self._dice(decisions, explore):
            codes, outputs = self._draw(outputs, masks, dice, explore)
        else:
            codes = self._head.best(outputs, masks)
        if explore:
            for i, decision in enumerate(decisions):
                self._chosen[decision.episode, decision.node] = rows[i], codes[i], outputs[i]
        return [self._head.to_action(code) for code in codes]

    def dense_network(self) -> DenseNetwork:
        *hidden, (weights, bias, activation) = self._actor.layers(self._weights)
        used, scale, offset = self._head.scaling()
        return DenseNetwork(
            **self._features.scaling(),
            layers=[*hidden, (weights[:, used], bias[used], activation)],
            spread=self._spread(weights, bias) if self._draws else (),
            scale=scale,
            offset=offset,
        )

    def _spread(self, weights: Array, bias: Array) -> list[Layer]:
        """What `_draw` adds to this last layer, as a DenseNetwork has it."""
        raise NotImplementedError

    def _recall(self, transition: Transition) -> tuple[dict[str, Any] | None, Array]:
        chosen = self._chosen.pop((transition.episode, transition.node), None)
        surprise = self._no_surprise
        if transition.action is None:
            return None, surprise
        forced = chosen is None or "forced_action" in transition.decision_info
        if chosen is None or forced:
            code = self._head.to_code(transition.action)
            chosen = self._features.raw(transition.observation), code, np.zeros(self._head.size)
        row, code, outputs = chosen
        # The simulator may force what its own mask rules out.
        mask = self._all_allowed if forced else self._mask(transition.decision_info)
        if self._experience.objective.needs_surprise:
            surprise = self._head.surprise(outputs[None], mask[None], code[None])[0]
        notes = {"row": row, "code": code, "outputs": outputs, "mask": mask, "forced": forced}
        notes["next"] = self._features.raw(transition.next_observation)
        return notes | {"next_mask": self._mask(transition.info)}, surprise

    def _learn(self, *, now: bool) -> Figures | None:
        options, experience = self._built_in, self._experience
        if options.memory != "replay":
            # Only now, so that a stored run with such options still opens and goes on.
            for name in sorted(self._given.keys() & _FOR_REPLAY) if self.steps == 1 else ():
                raise ScenarioError(f"the option {name} has no effect without memory = replay")
            numbers = experience.unused(1 if now else self._rollout)[: self._rollout]
            experience.use(numbers)
        else:
            count = options.batch_size or schedules.batch_size(self.steps)
            numbers = self._replay(count, options.train_every, now)
        if not len(numbers):
            return None
        figures, objective = (
            self._update(experience.batch(numbers, options.n_step)),
            experience.objective,
        )
        share = max(1 / (self.updates + 1), _NOISE_SHARE)
        objective.noise += share * (figures["value_loss"] - objective.noise)
        return figures

    def _surprises(self, batch: Batch) -> Array:
        return self._head.surprise(batch["outputs"], batch["mask"], batch["code"])

    def _look_for_influence(self) -> None:
        super()._look_for_influence()
        # A longer return also shows an effect that no observation does.
        if (self._built_in.n_step or 1) > 1:
            self._experience.objective.has_influence = None

    def _decayed(self, gradient: Weights) -> Weights:
        """That of a network of values, with the pull of its weights towards zero."""
        if self._built_in.scale_rewards and self._built_in.memory == "replay":
            pull = schedules.weight_decay(self.progress, self._experience.objective.noise)
            for name, slope in gradient.items():
                if name.endswith("weight"):
                    slope += pull * self._weights[name]
        return gradient

    def _eased(self, error: Array, advantage: Array) -> Array:
        """The errors of values, without how much worse than bad a choice is.

        Or one huge penalty would take all of the network, and blur the differences that count. A
        choice that ceases to look bad gets its whole error again, so the best one stays the best.
        """
        if not self._built_in.scale_rewards or self._experience.objective.is_only_about_lasting:
            return error
        most = schedules.largest_loss(self.progress, self._experience.objective.noise)
        return np.where(advantage < -most / 2, np.minimum(error, advantage + most), error)

    def _needs_to_update(self) -> str:
        options = self._built_in
        if options.memory != "replay":
            return f"{self._rollout} whose rewards have come (the option batch_size)"
        if options.train_every:
            return f"{options.train_every} (the option train_every)"
        return "one whose reward has come"

    def _descend(self, gradient: Weights) -> None:
        if self._mu:
            for name in gradient:
                gradient[name] += self._mu * (self._weights[name] - self._anchor[name])
        self._adam.step(self._weights, gradient, self.learning_rate)

    @property
    def learning_rate(self) -> float:
        rate, end = self._built_in.learning_rate, self._built_in.anneal_steps
        if rate is None:
            rate = schedules.learning_rate(self._pace)
        return rate * (max(1 - self.progress / end, 0.0) if end else 1.0)

    def _temperature(self, given: float | None) -> float:
        return self._usual_temperature if given is None else max(given, schedules.COLDEST)

    def set_proximal(self, mu: float) -> None:
        self._mu, self._anchor = mu, stored.copied(self._weights)

    def _trained_arrays(self) -> Weights:
        return self._weights

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"adam": vars(self._adam)}

    def _restore(self, state: dict[str, Any]) -> None:
        replay = self._built_in.memory == "replay"
        state |= released.built_in_state(state, self._shared.gamma, replay=replay)
        super()._restore(state)
        vars(self._adam).update(state["adam"])
