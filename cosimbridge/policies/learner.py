"""What all learners that we ship share, those of Stable-Baselines3 too."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cosimbridge.errors import ScenarioError
from cosimbridge.policies import released
from cosimbridge.policies import weights as stored
from cosimbridge.policies.interface import Decision, LateReward, Transition, Weights, key_of
from cosimbridge.policies.key_order import check_key_order, key_order
from cosimbridge.policies.packing import pack, read_packed
from cosimbridge.policies.parts import influence, schedules
from cosimbridge.policies.parts.budget import AS_LATE_AS_ANY
from cosimbridge.policies.parts.experience import Experience
from cosimbridge.policies.parts.features import Features
from cosimbridge.policies.parts.heads import Dice
from cosimbridge.policies.parts.memory import Batch, Memory
from cosimbridge.policies.parts.network import Array
from cosimbridge.policies.parts.objective import Objective
from cosimbridge.policies.parts.options import Options
from cosimbridge.policies.parts.statistics import Statistics
from cosimbridge.sim.noise import Noise
from cosimbridge.wire.elements import leaf_bounds, leaves
from cosimbridge.wire.spaces import Space

Figures = dict[str, float]

_STATE = "learner.bin"
_LONG_LIFE = 200
# The largest float32 often stands for infinity.
_NO_BOUND = 1e30


class Learner:
    """Turns transitions into samples that are free of units, and keeps all that is to be saved."""

    #: As a scenario names it.
    name: ClassVar[str]
    #: By trajectory: what `act` has noted for `_recall`.
    _chosen: dict[tuple[int, str], Any]

    def __init__(
        self, observation_space: Space, action_space: Space, *, seed: int, **options: Any
    ) -> None:
        self._observation_space, self._action_space = observation_space, action_space
        self._seed, self._given = seed, options
        self._key_order = key_order(observation_space, action_space)
        self._told = self._draws_so_far = 0
        self._drawing = True
        self._begin(options)

    def _begin(self, options: dict[str, Any]) -> None:
        self._rng = np.random.default_rng(self._seed)
        #: The transitions that it has observed itself, and its updates.
        self.steps = self.updates = 0
        self._next_update = 0
        self._build(released.with_defaults(self.name, options))

    def _prepare(self, options: Options, memory: Memory, surprises: int) -> None:
        """For `_build` to call. `surprises` is the length of what `_recall` gives as such."""
        self._shared = options
        #: The release whose defaults it has.
        self.defaults = options.defaults
        self._features = Features(
            self._observation_space,
            normalize=options.normalize,
            **released.scaling(options.defaults),
        )
        objective = Objective(
            options.gamma, options.discount_by, scale=options.scale_rewards, surprises=surprises
        )
        window = math.inf if options.credit_window is None else options.credit_window
        self._experience = Experience(memory, objective, window)
        self._statistics: list[Statistics] = self._features.statistics + self._experience.statistics
        self._no_surprise = np.zeros(surprises)

    # What each kind fills in

    def _build(self, options: dict[str, Any]) -> None:
        raise NotImplementedError

    def _recall(self, transition: Transition) -> tuple[dict[str, Any] | None, Array]:
        """Its columns of the sample, `row` among them, and the action's surprise."""
        raise NotImplementedError

    def _surprises(self, batch: Batch) -> Array:
        """Those that `_recall` has given, or would have, for these samples."""
        raise NotImplementedError

    def _learn(self, *, now: bool) -> Figures | None:
        """Updates if it is time to, or `now` from whatever is new."""
        raise NotImplementedError

    def _trained_arrays(self) -> Weights:
        """Not copies: `set_weights` writes into them."""
        raise NotImplementedError

    def _needs_to_update(self) -> str:
        """Ends the sentence "It needs ..."."""
        raise NotImplementedError

    def _earlier_state(self, folder: Path) -> dict[str, Any] | None:
        """What a checkpoint has in place of today's file. None leaves only its weights."""
        raise ScenarioError(f"{folder / _STATE} is missing")

    # Playing

    def set_drawing(self, drawing: bool) -> bool:
        self._drawing = drawing
        return self._shared.play == "auto"

    @property
    def _draws(self) -> bool:
        return self._drawing if self._shared.play == "auto" else self._shared.play == "drawn"

    def _dice(self, decisions: Sequence[Decision], explore: bool) -> Dice | None:
        """None if it is to take the likeliest actions."""
        if explore:
            return self._rng
        if not self._draws:
            return None
        first, self._draws_so_far = self._draws_so_far, self._draws_so_far + len(decisions)
        return Noise([key_of(each, number) for number, each in enumerate(decisions, first)])

    # Acting as a copy

    def acting_state(self) -> dict[str, Any]:
        return {"weights": self.get_weights(), "progress": self.progress}

    def set_acting_state(self, state: Mapping[str, Any], *, seed: int) -> None:
        self.set_weights(state["weights"])
        self.set_progress(state["progress"])
        self._rng = np.random.default_rng(seed)

    def take_notes(self, transition: Transition) -> Any:
        return self._chosen.pop((transition.episode, transition.node))

    # Learning

    def observe(self, transitions: Sequence[Transition]) -> Figures:
        if not self.steps and self.defaults != released.VERSION:
            self._check_bounds()  # Only now, since weights of 0.1 may have come after it was built.
        figures = []
        for transition in transitions:
            self.steps += 1
            if transition.notes is not None:
                self._chosen[transition.episode, transition.node] = transition.notes
            notes, surprise = self._recall(transition)
            if notes is not None:
                self._features.learn(notes["row"], self.steps)
            self._experience.add(transition, notes, surprise)
            if self._is_time_to_look(transition):
                self._look_for_influence()
            figures.append(self._learn(now=False))
        return self._means(figures)

    def _check_bounds(self) -> None:
        for leaf in leaves(self._action_space):
            if not (np.abs(np.asarray(leaf_bounds(leaf), float)) < _NO_BOUND).all():
                raise ScenarioError(
                    f"{self.name} cannot know the size of an action with no bounds, as in {leaf}; "
                    "declare the lowest and the highest value that make sense"
                )

    def _is_time_to_look(self, transition: Transition) -> bool:
        """Also after a long life, since a short horizon may make each longer than the last."""
        objective = self._experience.objective
        is_long = transition.decision_info.get("decision", 0) >= _LONG_LIFE
        has_news = transition.terminated and is_long and not objective.looks_far
        return objective.adapts and (has_news or schedules.is_time_to_look(self.steps))

    def _look_for_influence(self) -> None:
        """What its actions change tells how far it needs to look ahead."""
        memory, objective = self._experience.memory, self._experience.objective
        first = max(memory.first, memory.count - influence.MOST_SAMPLES)
        if first == memory.count:
            return
        batch = memory.take(np.arange(first, memory.count))
        surprise = self._surprises(batch) * ~batch["forced"][:, None]
        before, after = (self._features.scaled(batch[name]) for name in ("row", "next"))
        moved = influence.moved_inputs(surprise, before, after)
        objective.has_influence = objective.has_influence or bool(moved.any())
        self._look_at_ends(batch, surprise, moved)

    def _look_at_ends(self, batch: Batch, surprise: Array, moved: Array) -> None:
        """Whether its actions change when a life ends, and which input runs out by then."""
        objective = self._experience.objective
        inputs, ended = batch["row"], batch["carry"] == 0
        signs = influence.trends(inputs[~ended], batch["next"][~ended])
        early = ended & (batch["successor"] != AS_LATE_AS_ANY)
        objective.sets_ends |= influence.sets_ends(surprise, inputs[:, moved & (signs == 0)], early)
        # The known budget need not show again, since no life may have ended of late.
        known, objective.budget = objective.budget, None
        budgets = [known] if known and known.sign == signs[known.column] else []
        if not (objective.ends_are_fixed or objective.is_only_about_lasting):
            budgets += influence.budgets(inputs, signs * moved, ended)
            for budget in budgets:
                self._experience.measure(budget)
            objective.budget = max(budgets, key=lambda each: each.run_out, default=None)

    def observe_late(self, rewards: Sequence[LateReward]) -> None:
        self._experience.add_late(rewards)

    def catch_up(self) -> Figures:
        figures = [self._learn(now=True)] if self._experience.has_news else []
        for statistics in self._statistics:
            statistics.flush()
        return self._means(figures)

    def _means(self, updates: Iterable[Figures | None]) -> Figures:
        figures = defaultdict(list)
        for update in filter(None, updates):
            self.updates += 1
            for name, value in update.items():
                figures[name].append(value)
        return {name: sum(values) / len(values) for name, values in figures.items()}

    def why_untrained(self) -> str | None:
        if self.updates or not self.steps:
            return None
        return f"it had {self.steps} transitions, and needs {self._needs_to_update()}"

    def set_progress(self, steps: int) -> None:
        self._told = max(steps - self.steps, 0)

    @property
    def progress(self) -> int:
        """The steps that schedules run on: its own, or those of its whole federation."""
        return max(self.steps + self._told, self._experience.objective.count)

    @property
    def _dilution(self) -> int:
        """Where only lasting counts, a step teaches less, and changes less of a life's worth."""
        return 8 if self._experience.objective.is_only_about_lasting else 1

    @property
    def _pace(self) -> int:
        """The steps that its learning rate and its curiosity go by."""
        return self.progress // self._dilution

    @property
    def _usual_temperature(self) -> float:
        return schedules.temperature(self.progress) / self._dilution

    def _replay(self, count: int, every: int | None, now: bool) -> Array:
        """The numbers of the samples for an update from a replay memory. None, if it is not due."""
        if not now and (self.steps % every if every else self.steps < self._next_update):
            return np.zeros(0, int)
        self._next_update = self.steps + schedules.steps_between_updates(self.steps)
        numbers = self._experience.draw(count, self._rng, self._shared.recency)
        self._experience.use(None if len(numbers) else numbers)
        return numbers

    # Weights and checkpoints

    def get_weights(self) -> Weights:
        weights = self._trained_arrays()
        for statistics in self._statistics:
            weights = weights | statistics.get_weights()
        return stored.copied(weights)

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        own = self.get_weights()
        if "defaults" not in self._given and released.made(weights, own):
            self._given = self._given | released.OPTION
            self._begin(self._given)
            own = self.get_weights()
        if reason := stored.mismatch(weights, own):
            raise ScenarioError(f"the weights do not fit its spaces and options: {reason}")
        for name, array in self._trained_arrays().items():
            array[...] = weights[name]
        for statistics in self._statistics:
            statistics.set_weights(weights)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        stored.write_weights(folder / stored.FILE, self.get_weights())
        (folder / _STATE).write_bytes(pack(self._state()))

    def load(self, folder: Path) -> None:
        self.set_weights(stored.read_weights(folder / stored.FILE))
        path = folder / _STATE
        if state := read_packed(path) if path.exists() else self._earlier_state(folder):
            check_key_order(self._key_order, state.get("key_order", ()), "the checkpoint")
            self._restore(state)

    def _state(self) -> dict[str, Any]:
        return {
            "key_order": self._key_order,
            "steps": self.steps,
            "updates": self.updates,
            "told": self._told,
            "next_update": self._next_update,
            "rng": self._rng.bit_generator.state,
            "experience": self._experience.state(),
            "pending": [np.array(each.pending, np.float64) for each in self._statistics],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.steps, self.updates, self._told = state["steps"], state["updates"], state["told"]
        self._next_update, self._rng.bit_generator.state = state["next_update"], state["rng"]
        self._experience.restore(state["experience"])
        for statistics, rows in zip(self._statistics, state["pending"], strict=False):
            statistics.pending = list(rows)
