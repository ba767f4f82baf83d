"""Follows the figures that an app's strategy notes in Flower's `Result` or `History`."""

import itertools
import numbers
from collections.abc import Collection, Iterator
from typing import Any

from flwr.server.history import History
from flwr.serverapp.strategy import Result

from cosimbridge.adapters.flower_grid.grid import SimulatedGrid

# What the server has measured keeps its name.
_SERVER, _EVALUATION, _TRAINING = "", "clients.", "training."

Figure = tuple[int, str, Any]


class AppFigures:
    """Sees each `Result` and `History` that is made in this process from now on.

    Each start of a strategy makes one, and counts its rounds from 1. The run's rounds count on.
    """

    def __init__(self, grid: SimulatedGrid) -> None:
        self._grid = grid
        # Each with whether rounds had gone before it.
        self._logs: list[tuple[Result | History, bool]] = []
        # For all but the newest: how many those were.
        self._rounds_before: list[int] = []
        self._taken: dict[int, int] = {}
        for kind in (Result, History):
            self._follow(kind)

    def _follow(self, kind: Any) -> None:
        make = kind.__init__

        def make_and_follow(log: Any, *arguments: Any, **named: Any) -> None:
            make(log, *arguments, **named)
            if self._logs:
                self._rounds_before.append(self._grid.rounds_before)
            self._logs.append((log, self._grid.round > 0))
            self._grid.may_count_anew = True

        kind.__init__ = make_and_follow

    def take(self) -> list[Figure]:
        """The new ones that are single numbers, each as its round, its name and its value."""
        found, offsets = [], [*self._rounds_before, self._grid.rounds_before]
        for (log, is_later), offset in zip(self._logs, offsets, strict=False):
            new = self._of_result(log) if isinstance(log, Result) else self._of_history(log)
            # A later start's round 0 is no round of the run.
            found += [(int(n) + offset, name, x) for n, name, x in new if n or not is_later]
        return [(n, name, float(x)) for n, name, x in found if isinstance(x, numbers.Real)]

    def _of_result(self, log: Result) -> Iterator[Figure]:
        for prefix, by_round in (
            (_SERVER, log.evaluate_metrics_serverapp),
            (_EVALUATION, log.evaluate_metrics_clientapp),
            (_TRAINING, log.train_metrics_clientapp),
        ):
            for number in self._new(by_round):
                yield from ((number, prefix + name, x) for name, x in by_round[number].items())

    def _of_history(self, log: History) -> Iterator[Figure]:
        for prefix, by_name in (
            (_SERVER, log.metrics_centralized),
            (_SERVER, {"loss": log.losses_centralized}),
            (_EVALUATION, log.metrics_distributed),
            (_EVALUATION, {"loss": log.losses_distributed}),
            (_TRAINING, log.metrics_distributed_fit),
        ):
            for name, series in by_name.items():
                yield from ((number, prefix + name, x) for number, x in self._new(series))

    def _new(self, entries: Collection[Any]) -> Iterator[Any]:
        start, self._taken[id(entries)] = self._taken.get(id(entries), 0), len(entries)
        return itertools.islice(entries, start, None)
