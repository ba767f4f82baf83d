"""Turns transitions into n-step samples, with each reward at the decision that earned it."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from cosimbridge.policies.interface import Transition


@dataclass(slots=True)
class _Step:
    """One decision, with the rewards that are known for it so far."""

    number: int
    #: The learner's own notes on the decision and on what came next. No notes, no sample.
    before: dict[str, Any] | None
    after: dict[str, Any]
    reward: float
    discount: float


class Returns:
    """Holds each step until its n rewards are known.

    Once the simulator has credited a reward to an earlier decision, steps are held `window`
    decisions longer. A credit that comes later still goes to the oldest step that can take it,
    so no reward is lost. With `window` 0, each reward counts where it was delivered.
    """

    def __init__(self, gamma: float, n_step: int, window: int, *, by_time: bool) -> None:
        self._gamma, self._n, self._window, self._by_time = gamma, n_step, window, by_time
        self._open: dict[tuple[int, str], deque[_Step]] = {}
        self.credited = False

    def add(
        self, transition: Transition, before: dict[str, Any] | None, after: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """The samples that are now complete: both notes, a `reward` and a `discount`."""
        key, info = (transition.episode, transition.node), transition.info
        steps = self._open.get(key) or self._open.setdefault(key, deque())
        number = transition.decision_info.get("decision", steps[-1].number + 1 if steps else 0)
        discount = self._gamma ** info.get("elapsed", 1.0) if self._by_time else self._gamma
        last = _Step(number, before, after, transition.reward, discount)
        steps.append(last)
        if self._window:
            for decision, reward in info.get("credits", ()):
                self.credited = True
                last.reward -= reward
                steps[min(max(decision - steps[0].number, 0), len(steps) - 1)].reward += reward
        held = self._n - 1 + (self._window if self.credited else 0)
        if transition.terminated or transition.truncated:
            # After a time limit the future still counts, so it is estimated.
            last.discount *= not transition.terminated
            del self._open[key]
            held = 0
        samples = (self._take(steps) for _ in range(len(steps) - held))
        return [sample for sample in samples if sample]

    def _take(self, steps: deque[_Step]) -> dict[str, Any] | None:
        reward, discount = 0.0, 1.0
        for i in range(min(self._n, len(steps))):
            step = steps[i]
            reward += discount * step.reward
            discount *= step.discount
        before = steps.popleft().before
        return before and {**before, **step.after, "reward": reward, "discount": discount}
