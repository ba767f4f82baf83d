"""Where samples wait for an update: used once and dropped, or replayed."""

from typing import Any

import numpy as np

from cosimbridge.policies.parts.network import Array

Batch = dict[str, Array]


class Memory:
    """Gives a batch for every `every` samples, however they arrive.

    With a `capacity`, that batch is drawn from the latest so many. Without, it is the samples
    since the previous batch.
    """

    def __init__(self, batch_size: int, every: int, capacity: int | None) -> None:
        self._batch_size, self._replay = batch_size, capacity is not None
        self._every = every if self._replay else batch_size
        self._capacity = capacity or batch_size
        self._columns: Batch = {}
        self._count = 0

    def add(self, sample: dict[str, Any], rng: np.random.Generator) -> Batch | None:
        if not self._columns:
            self._allocate({name: np.asarray(value)[None] for name, value in sample.items()})
        for name, value in sample.items():
            self._columns[name][self._count % self._capacity] = value
        self._count += 1
        if self._count % self._every or self._count < self._batch_size:
            return None
        if not self._replay:
            return self._columns
        rows = rng.integers(min(self._count, self._capacity), size=self._batch_size)
        return {name: column[rows] for name, column in self._columns.items()}

    def _allocate(self, like: Batch) -> None:
        for name, rows in like.items():
            self._columns[name] = np.zeros((self._capacity, *rows.shape[1:]), rows.dtype)

    def state(self) -> dict[str, Any]:
        columns = {name: column[: self._count] for name, column in self._columns.items()}
        return {"count": self._count, "capacity": self._capacity, "columns": columns}

    def restore(self, state: dict[str, Any]) -> None:
        """A memory of another size starts empty."""
        self._columns, self._count = {}, 0
        if state["capacity"] == self._capacity:
            self._count = state["count"]
            self._allocate(state["columns"])
            for name, rows in state["columns"].items():
                self._columns[name][: len(rows)] = rows
