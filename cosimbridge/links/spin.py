"""Waiting without sleeping, for as long as that pays.

Waking a process costs far more than a step does. So a waiter first asks again and again for a
moment. If that keeps failing, as with a slow peer or a busy machine, it only tries now and then.
"""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_SECONDS = 400e-6
# A failure outweighs this many successes, so at most a fifth of all spins are in vain.
_PENALTY, _MOST_CREDIT = 4, 32
# The waits that then go without. They double for as long as spinning goes on failing: beside a
# busy process, each try in vain costs a whole time slice.
_LEAST_REST, _MOST_REST = 64, 4096


class Spinner:
    def __init__(self) -> None:
        self._credit, self._rest = _MOST_CREDIT, _LEAST_REST
        self._resting = -1 if os.environ.get("COSIM_SPIN") == "0" else 0

    def spin(self, poll: Callable[[int], T]) -> T | None:
        """What `poll(0)` has found, or None if the caller has to sleep."""
        if self._resting:
            self._resting -= 1
            return None
        end = time.perf_counter() + _SECONDS
        while not (found := poll(0)):
            # The peer may well be waiting for this very core.
            os.sched_yield()
            if time.perf_counter() > end:
                self._credit -= _PENALTY
                if self._credit < 0:
                    self._credit, self._resting = _PENALTY, self._rest
                    self._rest = min(2 * self._rest, _MOST_REST)
                return None
        if self._credit < _MOST_CREDIT:
            self._credit += 1
        else:
            self._rest = _LEAST_REST
        return found
