"""A learner's past steps, with each reward at the decision that earned it."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from cosimbridge.policies.interface import LateReward, Transition
from cosimbridge.policies.parts import schedules
from cosimbridge.policies.parts.budget import AS_LATE_AS_ANY, Budget
from cosimbridge.policies.parts.memory import Batch, Memory
from cosimbridge.policies.parts.network import Array
from cosimbridge.policies.parts.objective import Objective
from cosimbridge.policies.parts.statistics import Statistics

_NONE = -1
# The share of a step's surprise that counts again for the next, since an effect may be delayed.
_TRACE = 0.5
_PRICE_EVERY = 64


class Experience:
    """Keeps each step at once, and adds a late reward to it whenever that comes.

    A step is *ready* once no more reward is to be expected for it, judging by how late rewards
    have come so far. It waits `window` steps at the most. With 0, a reward counts where it arrives.
    """

    def __init__(self, memory: Memory, objective: Objective, window: float) -> None:
        self.memory, self.objective, self._window = memory, objective, window
        # So that a new client of a federation knows how long to wait, before it has seen that.
        self._lateness = Statistics("lateness.", 1)
        self.statistics = objective.statistics + [self._lateness] * (window == math.inf)
        # The most steps that a decision's first reward has taken, and a further one.
        self._patience = [0, 0]
        # By (episode, node, decision): the number of its sample.
        self._numbers: OrderedDict[tuple[int, str, int], int] = OrderedDict()
        # By trajectory: its latest decision, and the trace of its surprises.
        self._latest: dict[tuple[int, str], tuple[int, Array]] = {}
        # The latest time at which a life has ended.
        self._last_end = -math.inf
        #: The samples that are new, or have got more reward, since they were last `used`.
        self._unused: set[int] = set()

    def add(self, transition: Transition, notes: dict[str, Any] | None, surprise: Array) -> None:
        """`notes` are the learner's own columns. Without them, the step gives no sample."""
        memory, info, life = self.memory, transition.info, (transition.episode, transition.node)
        previous, trace = self._latest.pop(life, (_NONE, surprise * 0))
        decision = transition.decision_info.get("decision", previous + 1)
        credits = info.get("credits", ()) if self._window else ()
        reward = float(transition.reward - sum(value for _, value in credits))
        elapsed, number = float(info.get("elapsed", 1.0)), _NONE
        if notes is not None:
            outcome = {"reward": reward, "elapsed": elapsed, "carry": 1.0 - transition.terminated}
            number = memory.add(notes | outcome | {"successor": _NONE, "credited": False})
            self.objective.pay(0.0, reward)
            self._unused.add(number)
            self._unused.discard(memory.first - 1)
            if (before := self._numbers.get((*life, previous), _NONE)) >= memory.first:
                memory.columns["successor"][before % memory.capacity] = number
        self._numbers[*life, decision] = number
        if len(self._numbers) > memory.capacity:
            self._numbers.popitem(last=False)
        for earner, value in credits:
            self._credit((*life, earner), value)
        trace = surprise + _TRACE * trace
        if notes is not None:
            self.objective.note(elapsed, transition.terminated, trace)
            if schedules.is_time_to_look(memory.count):
                rows = np.arange(memory.first, memory.count) % memory.capacity
                self.objective.measure_unevenness(*self._outcomes(rows)[:2])
        if transition.terminated or transition.truncated:
            end = float(info.get("sim_time", decision))
            self.objective.note_life(decision + 1, end)
            if notes is not None and transition.terminated and math.isclose(end, self._last_end):
                memory.columns["successor"][number % memory.capacity] = AS_LATE_AS_ANY
            self._last_end = max(self._last_end, end)
        else:
            self._latest[life] = decision, trace
        if self.objective.budget and memory.count % _PRICE_EVERY == 0:
            self.measure(self.objective.budget)

    def measure(self, budget: Budget) -> None:
        """By the newer half of the memory, since its price follows the policy."""
        memory = self.memory
        first = (memory.first + memory.count) // 2
        rows = np.arange(first, memory.count) % memory.capacity
        lives = int((memory.columns["successor"][rows] < 0).sum())
        for life, (decision, _) in self._latest.items():
            lives -= self._numbers.get((*life, decision), _NONE) >= first
        budget.measure(memory.columns, rows, lives)

    def _outcomes(self, rows: Array) -> tuple[Array, Array, Array]:
        """The arguments of `Objective.terms`."""
        columns, budget = self.memory.columns, self.objective.budget
        rewards = budget.paid(columns, rows) if budget else columns["reward"][rows]
        return rewards, columns["elapsed"][rows], columns["carry"][rows]

    def add_late(self, rewards: Sequence[LateReward]) -> None:
        for each in rewards if self._window else ():
            self._credit((each.episode, each.node, each.decision), each.reward)

    def _credit(self, key: tuple[int, str, int], value: float) -> None:
        memory, number = self.memory, self._numbers.get(key)
        if number is None and memory.count - memory.first == memory.capacity:
            memory.resize(2 * memory.capacity)  # Its step is forgotten, but the next will not be.
        if number is None or number < memory.first:
            return
        row, lateness = number % memory.capacity, memory.count - 1 - number
        rewards, credited = memory.columns["reward"], memory.columns["credited"]
        self.objective.pay(rewards[row], rewards[row] + value)
        rewards[row] += value
        further = int(credited[row])
        self._patience[further] = max(self._patience[further], lateness)
        if self._lateness in self.statistics and not further:
            self._lateness.pending.append([lateness])
        credited[row] = True
        self._unused.add(number)

    def _waits(self) -> tuple[int, int]:
        """For a step that has had no reward by name, and for one that has."""
        self._lateness.flush()
        moments, (first, further) = self._lateness.moments, self._patience
        if moments.count:
            first = max(first, int(moments.mean[0] + math.sqrt(moments.variance[0])))
        return int(min(first, self._window)), int(min(further, self._window))

    def _ready(self, numbers: Array, waits: tuple[int, int]) -> Array:
        credited = self.memory.columns["credited"][numbers % self.memory.capacity]
        ready: Array = self.memory.count - numbers > np.where(credited, waits[1], waits[0])
        return ready

    def draw(self, count: int, rng: np.random.Generator, recency: float) -> Array:
        """The numbers of so many ready samples, or none. A `recency` above 1 favours new ones."""
        memory, waits = self.memory, self._waits()
        settled = max(memory.count - max(waits), memory.first)
        young = np.arange(settled, memory.count)
        if len(young):
            young = young[self._ready(young, waits)]
        if not (total := settled - memory.first + len(young)):
            return young
        ages = (total * rng.random(count) ** recency).astype(int)
        numbers: Array = settled - 1 + len(young) - ages
        recent = numbers >= settled
        numbers[recent] = young[numbers[recent] - settled]
        return numbers

    def unused(self, least: int) -> Array:
        """The numbers of the ready samples that are not used yet, if there are `least`."""
        if len(self._unused) >= max(least, 1):
            numbers = np.sort(np.fromiter(self._unused, int))
            numbers = numbers[self._ready(numbers, self._waits())]
            if len(numbers) >= least:
                return numbers
        return np.zeros(0, int)

    @property
    def has_news(self) -> bool:
        return bool(self._unused)

    def use(self, numbers: Array | None = None) -> None:
        """Without `numbers`, all."""
        self._unused = set() if numbers is None else self._unused.difference(numbers.tolist())

    def batch(self, numbers: Array, n_step: int | None) -> Batch:
        """With a `reward` over up to n steps, and the `discount` of the value of `next`."""
        memory, columns = self.memory, self.memory.columns
        batch = memory.take(numbers)
        self.objective.flush()
        if (length := n_step or self.objective.return_length) == 1:
            terms = self.objective.terms(*self._outcomes(numbers % memory.capacity))
            batch["reward"], batch["discount"] = terms
            return batch
        # A line for each step ahead. Where a trajectory has no more, its last one is repeated.
        path, waits = np.tile(numbers, (length, 1)), self._waits()
        for ahead in range(1, length):
            later = columns["successor"][path[ahead - 1] % memory.capacity]
            goes_on = (later >= 0) & self._ready(later, waits)
            path[ahead] = np.where(goes_on, later, path[ahead - 1])
        rows, counts = path % memory.capacity, np.diff(path, axis=0, prepend=_NONE) != 0
        rewards, discounts = self.objective.terms(*self._outcomes(rows))
        discounts = np.cumprod(np.where(counts, discounts, 1.0), axis=0)
        batch["reward"] = rewards[0] + (discounts[:-1] * (rewards * counts)[1:]).sum(axis=0)
        batch["discount"] = discounts[-1]
        for name in (name for name in columns if name.startswith(("next", "successor"))):
            batch[name] = columns[name][rows[-1]]
        return batch

    def state(self) -> dict[str, Any]:
        """Between episodes, so no reward is under way."""
        return {
            "memory": self.memory.state(),
            "patience": self._patience,
            "unused": np.sort(np.fromiter(self._unused, int)),
            "paid": [float(each) for each in self.objective.paid],
            "noise": self.objective.noise,
            "has_influence": self.objective.has_influence,
            "sets_ends": self.objective.sets_ends,
            "budget": self.objective.budget and asdict(self.objective.budget),
            "last_end": self._last_end,
            "unevenness": self.objective.unevenness,
            "capacity": self.memory.capacity if max(self._patience) else 0,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.memory.capacity = max(self.memory.capacity, state["capacity"])
        self.memory.restore(state["memory"])
        self._patience, self.objective.paid = state["patience"], state["paid"]
        self._unused = {each for each in state["unused"].tolist() if each >= self.memory.first}
        self.objective.noise = state.get("noise", self.objective.noise)
        self.objective.has_influence = state.get("has_influence")
        self.objective.sets_ends = state.get("sets_ends", False)
        self.objective.budget = Budget(**state["budget"]) if state.get("budget") else None
        self.objective.unevenness = state.get("unevenness", 1.0)
        self._last_end = state.get("last_end", -math.inf)
        self._numbers.clear()
        self._latest.clear()
