"""The user's callbacks: what they are told about a run, and how they stop it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cosimbridge.errors import UsageError, suggest
from cosimbridge.store.tables import COLUMNS
from cosimbridge.training.job import EpisodeOutcome, Evaluation, Watcher

_METHODS = ("on_episode", "on_round", "on_evaluation")


class StopRun(Exception):
    """Raise it in a callback to end the run early. `recover=True` can go on from there."""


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


class CallbackWatcher(Watcher):
    """Calls the callbacks of the run in `folder`."""

    def __init__(self, callbacks: Sequence[Any], folder: Path) -> None:
        self._callbacks, self._folder = callbacks, folder
        self._stopping = False
        self.hears_rounds = any(hasattr(callback, "on_round") for callback in callbacks)

    @property
    def stopping(self) -> bool:
        return self._stopping

    def episode(self, outcome: EpisodeOutcome) -> None:
        self._call("on_episode", outcome)

    def rounds(self, trained: int, rows: Sequence[Sequence[Any]]) -> None:
        columns = COLUMNS["rounds"].split(",")
        grouped: dict[tuple[int, str], list[dict[str, Any]]] = {}
        for row in rows:
            cells = dict(zip(columns, row, strict=True))
            grouped.setdefault((cells["round"], cells["agent"]), []).append(cells)
        for (number, agent), own in sorted(grouped.items()):
            outcome = RoundOutcome(
                folder=self._folder, number=number, trained=trained, agent=agent, rows=own
            )
            self._call("on_round", outcome)

    def evaluated(self, evaluation: Evaluation) -> None:
        self._call("on_evaluation", evaluation)

    def _call(self, name: str, event: object) -> None:
        for callback in self._callbacks:
            try:
                if hasattr(callback, name):
                    getattr(callback, name)(event)
            except StopRun:
                self._stopping = True
