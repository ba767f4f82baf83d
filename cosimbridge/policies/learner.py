"""What the built-in learners share. Each adds its networks, its way to choose, and its loss."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cosimbridge.errors import ScenarioError
from cosimbridge.policies import weights as stored
from cosimbridge.policies.interface import Decision, DenseNetwork, Transition, Weights, flat_mask
from cosimbridge.policies.key_order import check_key_order, key_order
from cosimbridge.policies.packing import pack, read_packed
from cosimbridge.policies.parts.features import Features
from cosimbridge.policies.parts.heads import make_head
from cosimbridge.policies.parts.memory import Batch, Memory
from cosimbridge.policies.parts.network import Adam, Array, Network
from cosimbridge.policies.parts.options import Options
from cosimbridge.policies.parts.returns import Returns
from cosimbridge.wire.spaces import Space

_STATE = "learner.bin"
# The normalizer takes in this many observations at a time.
_CHUNK = 32


class Learner:
    """What both built-in learners share: features, returns, memory and checkpoints."""

    #: The network whose outputs go to the head.
    _actor: Network

    def __init__(
        self, observation_space: Space, action_space: Space, seed: int, options: Options
    ) -> None:
        self._shared = options
        self._rng = np.random.default_rng(seed)
        self._features = Features(observation_space, normalize=options.normalize)
        self._head = make_head(action_space)
        self._key_order = key_order(observation_space, action_space)
        by_time, replay = options.discount_by == "elapsed", options.memory == "replay"
        self._returns = Returns(
            options.gamma, options.n_step, options.credit_window, by_time=by_time
        )
        capacity = options.capacity if replay else None
        self._memory = Memory(options.batch_size, options.train_every, capacity)
        self._weights: Weights = {}
        self._adam = Adam({})
        self._mu = 0.0
        self._anchor: Weights = {}
        self._all_allowed = np.ones(self._head.size, bool)
        self._unscaled: list[Array] = []
        #: By trajectory: the features, the action's code, and the outputs that it was drawn from.
        self._chosen: dict[tuple[int, str], tuple[Array, Array, Array]] = {}
        #: The transitions observed. Schedules run on these, not on calls or updates.
        self.steps = 0

    def _add_network(self, name: str, outputs: int) -> Network:
        network = Network(name, [self._features.size, *self._shared.hidden, outputs])
        self._weights |= network.initial(self._rng)
        self._adam = Adam(self._weights)
        return network

    def _choose(self, inputs: Array, masks: Array, explore: bool) -> tuple[Array, Array]:
        """The actions' codes, and the network's outputs."""
        raise NotImplementedError

    def _update(self, batch: Batch) -> dict[str, float]:
        raise NotImplementedError

    def _mask(self, info: Mapping[str, Any]) -> Array:
        mask = flat_mask(info)
        return self._all_allowed if mask is None else np.asarray(mask, bool)

    def act(self, decisions: Sequence[Decision], *, explore: bool) -> list[Any]:
        rows = np.array([self._features.raw(decision.observation) for decision in decisions])
        masks = np.array([self._mask(decision.info) for decision in decisions])
        codes, outputs = self._choose(self._features.scaled(rows), masks, explore)
        if explore:
            for i, decision in enumerate(decisions):
                self._chosen[decision.episode, decision.node] = rows[i], codes[i], outputs[i]
        return [self._head.to_action(code) for code in codes]

    def dense_network(self) -> DenseNetwork:
        *hidden, (weights, bias, activation) = self._actor.layers(self._weights)
        used, scale, offset = self._head.scaling()
        layers = [*hidden, (weights[:, used], bias[used], activation)]
        return DenseNetwork(**self._features.scaling(), layers=layers, scale=scale, offset=offset)

    def observe(self, transitions: Sequence[Transition]) -> dict[str, float]:
        figures: dict[str, list[float]] = defaultdict(list)
        for transition in transitions:
            self.steps += 1
            after = {
                "next": self._features.raw(transition.next_observation),
                "next_mask": self._mask(transition.info),
            }
            for sample in self._returns.add(transition, self._recall(transition), after):
                if batch := self._memory.add(sample, self._rng):
                    for name, value in self._update(batch).items():
                        figures[name].append(value)
        return {name: sum(values) / len(values) for name, values in figures.items()}

    def _recall(self, transition: Transition) -> dict[str, Any] | None:
        chosen = self._chosen.pop((transition.episode, transition.node), None)
        if transition.action is None:
            return None
        forced = chosen is None or "forced_action" in transition.decision_info
        if chosen is None or forced:
            code = self._head.to_code(transition.action)
            chosen = self._features.raw(transition.observation), code, np.zeros(self._head.size)
        row, code, outputs = chosen
        self._unscaled.append(row)
        # At first every one counts, or an early update would see all features at their limits.
        if len(self._unscaled) == _CHUNK or self.steps <= _CHUNK:
            self._features.learn(np.array(self._unscaled))
            self._unscaled.clear()
        # The simulator may force what its own mask rules out.
        mask = self._all_allowed if forced else self._mask(transition.decision_info)
        return {"row": row, "code": code, "outputs": outputs, "mask": mask, "forced": forced}

    def _descend(self, gradient: Weights) -> None:
        if self._mu:
            for name in gradient:
                gradient[name] += self._mu * (self._weights[name] - self._anchor[name])
        self._adam.step(self._weights, gradient, self.learning_rate)

    @property
    def learning_rate(self) -> float:
        end = self._shared.anneal_steps
        return self._shared.learning_rate * (max(1 - self.steps / end, 0.0) if end else 1.0)

    def set_proximal(self, mu: float) -> None:
        self._mu, self._anchor = mu, stored.copied(self._weights)

    def get_weights(self) -> Weights:
        return stored.copied(self._weights | self._features.statistics)

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        own = self._weights | self._features.statistics
        if reason := stored.mismatch(weights, own):
            raise ScenarioError(f"the weights do not fit its spaces and options: {reason}")
        for name, array in own.items():
            array[...] = weights[name]

    def _state(self) -> dict[str, Any]:
        return {
            "key_order": self._key_order,
            "steps": self.steps,
            "rng": self._rng.bit_generator.state,
            "adam": vars(self._adam),
            "memory": self._memory.state(),
            "credited": self._returns.credited,
            "unscaled": self._unscaled,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.steps, self._unscaled = state["steps"], state["unscaled"]
        self._rng.bit_generator.state = state["rng"]
        vars(self._adam).update(state["adam"])
        self._memory.restore(state["memory"])
        self._returns.credited = state["credited"]

    def save(self, folder: Path) -> None:
        stored.write_weights(folder / stored.FILE, self.get_weights())
        (folder / _STATE).write_bytes(pack(self._state()))

    def load(self, folder: Path) -> None:
        weights, state = stored.read_weights(folder / stored.FILE), read_packed(folder / _STATE)
        check_key_order(self._key_order, state.get("key_order", ()), "the checkpoint")
        self.set_weights(weights)
        self._restore(state)
