"""The latest samples, in columns."""

import logging
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from cosimbridge.errors import ScenarioError
from cosimbridge.policies.parts.network import Array

log = logging.getLogger("cosimbridge")

Batch = dict[str, Array]

# The bytes of all memories in this process.
_reserved = 0
# Below so many, it is not worth asking the system.
_NOTABLE = 1 << 28


def _reserve(size: int) -> int:
    global _reserved
    _reserved += size
    return _reserved


class Memory:
    """A ring of samples. They are numbered from 0, and it holds those from `first` to `count`.

    `option` is the name under which the user sets the capacity.
    """

    def __init__(self, capacity: int, option: str = "capacity") -> None:
        self.capacity, self._option = capacity, option
        #: A sample's row is its number modulo the capacity.
        self.columns: Batch = {}
        self.first = self.count = 0
        self._release: Callable[[], object] = int

    def add(self, sample: dict[str, Any]) -> int:
        """Returns its number."""
        if not self.columns:
            self._allocate({name: np.asarray(value)[None] for name, value in sample.items()})
        row = self.count % self.capacity
        for name, value in sample.items():
            self.columns[name][row] = value
        self.count += 1
        self.first = max(self.first, self.count - self.capacity)
        return self.count - 1

    def take(self, numbers: Array) -> Batch:
        rows = numbers % self.capacity
        return {name: column.take(rows, axis=0) for name, column in self.columns.items()}

    def _allocate(self, like: Batch) -> None:
        each = sum(rows.itemsize * math.prod(rows.shape[1:]) for rows in like.values())
        size = self.capacity * each
        cure = (
            f"{self.capacity:,} samples of {each:,} bytes need {size / 2**30:.1f} GiB; "
            f"lower the option {self._option}, or make the observations smaller"
        )
        try:
            self.columns = {
                name: np.zeros((self.capacity, *rows.shape[1:]), rows.dtype)
                for name, rows in like.items()
            }
        except (MemoryError, ValueError):
            raise ScenarioError(f"the policy's memory does not fit this machine: {cure}") from None
        self._release()
        self._release = weakref.finalize(self, _reserve, -size)
        # The system gives the pages only as they are filled, and kills the run once it has none.
        before, after = _reserved, _reserve(size)
        if after > _NOTABLE and before <= (have := psutil.virtual_memory().total) < after:
            log.warning(
                "once they are full, the policies' memories will not fit this machine's %.1f GiB. "
                "In the latest, %s",
                have / 2**30,
                cure,
            )

    def state(self) -> dict[str, Any]:
        """The columns have the oldest sample first."""
        return {"count": self.count, "columns": self.take(np.arange(self.first, self.count))}

    def restore(self, state: dict[str, Any]) -> None:
        """If not all samples fit, it keeps the latest."""
        self.columns, self.count = {}, state["count"]
        held = min(len(next(iter(state["columns"].values()), ())), self.capacity)
        self.first = self.count - held
        if held:
            self._allocate(state["columns"])
            rows = np.arange(self.first, self.count) % self.capacity
            for name, column in state["columns"].items():
                self.columns[name][rows] = column[-held:]

    def resize(self, capacity: int) -> None:
        state, self.capacity = self.state(), capacity
        self.restore(state)
