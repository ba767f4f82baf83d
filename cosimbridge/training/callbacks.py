"""Callbacks: what they are told about a run, and how they stop it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cosimbridge.errors import UsageError, suggest
from cosimbridge.store.tables import COLUMNS
from cosimbridge.training.episode_runner import TimeSpent

_METHODS = ("on_episode", "on_round", "on_evaluation")


class StopRun(Exception):
    """Raise it in a callback to end the run early. `recover=True` can go on from there."""


@dataclass(frozen=True, kw_only=True)
class EpisodeOutcome:
    """One finished episode."""

    #: The run folder.
    folder: Path
    #: Its `episode` in the tables.
    number: int
    seed: int
    #: Empty if the scenario has no conditions.
    condition: str
    #: train, eval, test or baseline.
    phase: str
    #: The baseline's name in that phase, and else empty.
    baseline: str
    #: The training episodes that are over.
    trained: int
    #: Each node's return.
    returns: Mapping[str, float]
    #: The summed return of the team's nodes, and the means of the whole network's figures.
    team_return: float
    metrics: Mapping[str, float]
    #: Its figures are of a part only, so they belong in no mean.
    crashed: bool


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """One finished evaluation. Episodes that crashed are left out."""

    #: The run folder.
    folder: Path
    #: The training episodes that are over.
    trained: int
    #: The mean over its episodes of the team's return.
    team_return: float
    #: No earlier evaluation was as good, so its checkpoint is now the best.
    best: bool
    episodes: Sequence[EpisodeOutcome]


@dataclass(frozen=True, kw_only=True)
class RoundOutcome:
    """One finished round of a federation."""

    #: The run folder.
    folder: Path
    number: int
    #: The training episodes that are over.
    trained: int
    #: The name of the [agent.*] section whose nodes are the clients.
    agent: str
    #: Its rows of rounds.csv, each as a dict by column.
    rows: Sequence[Mapping[str, Any]]


class Callback:
    """Follows a run. Write only the methods that you need; the base class is optional.

    A method can `raise StopRun`. Any other exception ends the run at once, and comes out of `run`.
    """

    def on_episode(self, episode: EpisodeOutcome) -> None:
        """Called after each episode of any phase."""

    def on_round(self, round: RoundOutcome) -> None:
        """Called after each round. Rounds in simulated time are told after their episode."""

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """Called after each evaluation during training, when its checkpoint has been written."""


class ProgressCallback(Callback):
    """One of our own, which hears more."""

    def on_start(self, time_spent: TimeSpent) -> None:
        """The totals go on growing."""

    def on_stage(self, title: str, done: int, total: int | None) -> None:
        """The episodes that follow belong to this stage, of which `done` are over."""

    def on_figures(self, trained: int, figures: Mapping[str, float]) -> None:
        """The means, over the policies, of the figures that `observe` has returned."""

    def on_score(
        self, rounds: int, time: float, sent: int | None, figures: Mapping[str, float]
    ) -> None:
        """A task's evaluation after so many rounds, simulated seconds and bytes."""


def checked_callbacks(callbacks: Any) -> list[Any]:
    """Takes one callback or several. A misspelt method would never be called, so it is refused."""
    is_one = any(hasattr(callbacks, name) for name in _METHODS)
    found = [callbacks] if is_one or not isinstance(callbacks, Iterable) else list(callbacks)
    for callback in found:
        if isinstance(callback, type):
            raise UsageError(f"a callback is an object, so write {callback.__name__}()")
        for name in dir(callback):
            if name.startswith("on_") and name not in _METHODS:
                if callable(getattr(callback, name)):
                    raise UsageError(
                        f"a callback's {name} is never called; {suggest(name, _METHODS)}"
                    )
        if not any(hasattr(callback, name) for name in _METHODS):
            raise UsageError(
                f"{callback!r} is not a callback: it needs one of the methods {', '.join(_METHODS)}"
            )
    return found


def _has(callback: Any, name: str) -> bool:
    method = getattr(callback, name, None)
    return method is not None and getattr(method, "__func__", None) is not getattr(Callback, name)


class Callbacks:
    """Calls all the callbacks of the run in `folder`."""

    def __init__(self, each: Sequence[Any], folder: Path) -> None:
        self._each, self._folder = each, folder
        self._own = [callback for callback in each if isinstance(callback, ProgressCallback)]
        #: The methods of `Callback` that any of them has written.
        self.heard = [name for name in _METHODS if any(_has(one, name) for one in each)]
        #: False saves keeping the rows of a long episode's rounds for them.
        self.hears_rounds = "on_round" in self.heard
        #: The run should end at its next checkpoint.
        self.stopping = False

    def started(self, time_spent: TimeSpent) -> None:
        for callback in self._own:
            callback.on_start(time_spent)

    def stage(self, title: str, done: int, total: int | None) -> None:
        for callback in self._own:
            callback.on_stage(title, done, total)

    def learned(self, trained: int, figures: Mapping[str, float]) -> None:
        for callback in self._own:
            callback.on_figures(trained, figures)

    def scored(
        self, rounds: int, time: float, sent: int | None, figures: Mapping[str, float]
    ) -> None:
        for callback in self._own:
            callback.on_score(rounds, time, sent, figures)

    def episode(self, outcome: EpisodeOutcome) -> None:
        self.call("on_episode", outcome)

    def rounds(self, trained: int, rows: Sequence[Sequence[Any]]) -> None:
        """New rows of rounds.csv."""
        columns = COLUMNS["rounds"].split(",")
        grouped: dict[tuple[int, str], list[dict[str, Any]]] = {}
        for row in rows:
            cells = dict(zip(columns, row, strict=True))
            grouped.setdefault((cells["round"], cells["agent"]), []).append(cells)
        for (number, agent), own in sorted(grouped.items()):
            outcome = RoundOutcome(
                folder=self._folder, number=number, trained=trained, agent=agent, rows=own
            )
            self.call("on_round", outcome)

    def evaluated(self, evaluation: Evaluation) -> None:
        self.call("on_evaluation", evaluation)

    def call(self, name: str, event: object) -> None:
        for callback in self._each:
            try:
                if hasattr(callback, name):
                    getattr(callback, name)(event)
            except StopRun:
                self.stopping = True
