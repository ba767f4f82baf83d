"""An input that actions use up until a life ends, such as a battery or the rest of a file."""

import math
from dataclasses import dataclass

import numpy as np

from cosimbridge.policies.parts.memory import Batch
from cosimbridge.policies.parts.network import Array

#: As the `successor` of a step that is terminated at the latest time at which any life has ended.
AS_LATE_AS_ANY = -2
# The price is right for the usual life. Looking ahead mends it for a node that earns more or less.
_LIVES_AHEAD = 2
# Of the lives. A cause that ends fewer does not set the horizon.
_HARDLY_ANY = 0.1
# Of the rewards at the ends. If the steps earn less, the task is to reach a goal, and not to save.
_LEAST_SHARE = 0.5


@dataclass
class Budget:
    """What a step uses up is missing at the end of the life, too far ahead to learn from there.

    So each step pays for it at once, and a life's last step pays for all that is left. The steps
    of a life then pay the same sum whatever they do, which leaves the best policy as it is.
    """

    #: The input, and 1 if it falls or -1 if it rises.
    column: int
    sign: int
    #: The input times its sign, once nothing is left.
    empty: float = math.inf
    #: The shares of the lives that use it up, and of those that are truncated.
    run_out: float = 0.0
    truncated: float = 0.0
    #: Whether the model terminates lives at a time limit. Those count as truncated.
    has_deadline: bool = False
    #: In reward, for one unit.
    price: float = 0.0
    #: The means of the rewards and of their squares, after paying.
    reward: float = 0.0
    square: float = 0.0

    def _spent(self, columns: Batch, rows: Array) -> Array:
        before, after = (self.sign * columns[name][rows, self.column] for name in ("row", "next"))
        spent: Array = before - np.where(self._ended(columns, rows), self.empty, after)
        return spent

    def _ended(self, columns: Batch, rows: Array) -> Array:
        at_deadline = (columns["successor"][rows] == AS_LATE_AS_ANY) & self.has_deadline
        ended: Array = (columns["carry"][rows] == 0) & ~at_deadline
        return ended

    def paid(self, columns: Batch, rows: Array) -> Array:
        """The rewards in these rows of a memory, after paying."""
        rewards: Array = columns["reward"][rows] - self.price * self._spent(columns, rows)
        return rewards

    def measure(self, columns: Batch, rows: Array, lives: int) -> None:
        """From these rows, in which so many lives are terminated or truncated.

        A unit is worth what one has lately earned, but only to a life that runs out. A reward at
        the end, as for reaching a goal, does not count: no unit that is saved would add to it.
        """
        left = self.sign * columns["row"][rows, self.column]
        self.empty = min(self.empty, float(left.min()))
        steps = rows[columns["carry"][rows] > 0]
        if (used := self._spent(columns, steps)).sum() > 0:
            if lives:
                is_low = left - self.empty <= used.max()
                is_late = columns["successor"][rows] == AS_LATE_AS_ANY
                self.has_deadline = bool((is_late & ~is_low).any())
                ended = self._ended(columns, rows)
                self.run_out = float((ended & is_low).sum() / lives)
                self.truncated = float(1 - ended.sum() / lives)
            earned = columns["reward"][steps].sum()
            matters = abs(earned) > _LEAST_SHARE * abs(columns["reward"][rows].sum() - earned)
            self.price = float(self.run_out * earned / used.sum()) if matters else 0.0
        paid = self.paid(columns, rows)
        self.reward, self.square = float(paid.mean()), float(np.square(paid).mean())

    def horizon(self, life: float) -> float | None:
        """The steps to look ahead, or None if lives do not end by it, or it is worth nothing."""
        if self.truncated and self.run_out + self.truncated > 1 - _HARDLY_ANY:
            # Looking beyond a time limit, it would save for steps that never come.
            return min(_LIVES_AHEAD * life, self.truncated**-2)
        return _LIVES_AHEAD * life if self.run_out > _HARDLY_ANY and self.price else None
