"""A rule of thumb for the cameras, to compare the learner with."""

from collections.abc import Sequence
from typing import Any

#: The choices of `actions` in omnetpp.ini, in seconds, from the slowest to the fastest.
INTERVALS = [0.16, 0.08, 0.04, 0.025]


class DelayRule:
    """Sends one step faster while the delay is low, and one step slower when it is high."""

    LOW, HIGH = 0.010, 0.030  # seconds

    def __init__(self, observation_space: Any, action_space: Any, *, seed: int) -> None:
        pass

    def act(self, decisions: Sequence[Any], *, explore: bool) -> list[int]:
        return [self.choose(*decision.observation) for decision in decisions]

    def choose(self, queue: float, delay: float, longest: float, interval: float) -> int:
        step = min(range(len(INTERVALS)), key=lambda i: abs(INTERVALS[i] - interval))
        if delay > self.HIGH:
            return max(step - 1, 0)
        if delay < self.LOW:
            return min(step + 1, len(INTERVALS) - 1)
        return step
