"""How a run goes: a live view on a terminal, and plain lines anywhere else."""

import contextlib
import math
import statistics
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from time import monotonic

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from cosimbridge.text import number, printable
from cosimbridge.training.callbacks import EpisodeOutcome, ProgressCallback
from cosimbridge.training.episode_runner import TimeSpent

_BARS = "▁▂▃▄▅▆▇█"
# Running means are over this many episodes.
_WINDOW = 10
_SHOWN = 4


def _pairs(figures: Mapping[str, float]) -> str:
    shown = list(figures.items())[:_SHOWN]
    return "  ".join(f"{printable(name)} {number(value)}" for name, value in shown)


class _Display(ProgressCallback):
    """Keeps the running figures that both displays show."""

    def __init__(self) -> None:
        self._time_spent = TimeSpent()
        self._title, self._done = "starting", 0
        self._total: int | None = None
        self._returns: list[float] = []
        self._staged: list[float] = []
        self._evaluation: float | None = None
        self._metrics: Mapping[str, float] = {}
        self._learning: deque[Mapping[str, float]] = deque(maxlen=_WINDOW)
        # With a task: the latest evaluation in words, and each one's first figure.
        self._score = ""
        self._scores: list[float] = []

    def on_start(self, time_spent: TimeSpent) -> None:
        self._time_spent = time_spent

    def on_stage(self, title: str, done: int, total: int | None) -> None:
        self._scores = self._scores if title == self._title else []
        self._title, self._done, self._total, self._staged = title, done, total, []

    def on_episode(self, episode: EpisodeOutcome) -> None:
        self._done += 1
        if episode.crashed:
            return
        self._metrics = episode.metrics
        if self._score:
            return
        (self._returns if episode.phase == "train" else self._staged).append(episode.team_return)
        if episode.phase == "eval":
            self._evaluation = statistics.fmean(self._staged)

    def on_figures(self, trained: int, figures: Mapping[str, float]) -> None:
        self._learning.append(figures)

    def on_score(
        self, rounds: int, time: float, sent: int | None, figures: Mapping[str, float]
    ) -> None:
        size = "" if sent is None else f"{number(sent / 1e6)} MB  "
        self._score = f"round {rounds:,}  {number(time)} s  {size}{_pairs(figures)}"
        self._scores += filter(math.isfinite, list(figures.values())[:1])

    def _losses(self) -> str:
        recent = list(self._learning)
        names = sorted({name for figures in recent for name in figures})
        return _pairs({n: statistics.fmean(f[n] for f in recent if n in f) for n in names})

    def _count(self) -> str:
        return f"{self._done}" + ("" if self._total is None else f"/{self._total}")

    def _speed(self) -> str:
        time_spent, simulator = self._time_spent, self._time_spent.simulator
        if not time_spent.seconds:
            return ""
        agents = min(time_spent.agents / time_spent.seconds, 1)
        parts = {"simulator and bridge": 1 - agents}
        if simulator is not None:
            share = min(simulator / time_spent.seconds, 1 - agents)
            parts = {"simulator": share, "bridge": 1 - agents - share}
        split = ", ".join(f"{name} {x:.0%}" for name, x in (parts | {"agents": agents}).items())
        return f"{time_spent.decisions / time_spent.seconds:,.0f} decisions/s  ({split})"


class _LineDisplay(_Display):
    """A line for each training episode, but no more than a few a second, and one a stage."""

    _next_line = 0.0

    def on_score(
        self, rounds: int, time: float, sent: int | None, figures: Mapping[str, float]
    ) -> None:
        super().on_score(rounds, time, sent, figures)
        if monotonic() >= self._next_line:
            self._next_line = monotonic() + 1
            print(self._title, self._score, sep="  ", file=sys.stderr)

    def on_episode(self, episode: EpisodeOutcome) -> None:
        super().on_episode(episode)
        last, now = self._done == self._total, monotonic()
        if episode.crashed:
            self._print("crashed")
        elif self._score:
            self._print(self._score, _pairs(episode.metrics))
        elif episode.phase == "train" and (last or now >= self._next_line):
            self._next_line = now + 0.25
            parts = [
                f"return {number(episode.team_return)}",
                _pairs(episode.metrics),
                self._losses(),
            ]
            self._print(*parts, self._speed() if last or self._done % _WINDOW == 0 else "")
        if episode.phase != "train" and last and self._staged:
            self._print(f"mean return {number(statistics.fmean(self._staged))}")

    def _print(self, *parts: str) -> None:
        print(f"{self._title} {self._count()}", *filter(None, parts), sep="  ", file=sys.stderr)


class _LiveDisplay(_Display):
    """A progress bar and the running figures, drawn again in place."""

    def __rich__(self) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", min_width=10)
        grid.add_column(no_wrap=True)
        bar = Table.grid(padding=(0, 2))
        bar.add_row(ProgressBar(self._total, self._done, width=36), self._count())
        grid.add_row(Text(self._title), bar)
        recent = self._returns[-_WINDOW:]
        mean = f"{number(statistics.fmean(recent))}  {_curve(self._returns)}" if recent else ""
        evaluation = "" if self._evaluation is None else number(self._evaluation)
        rows = {
            "return": mean,
            "evaluation": self._score or evaluation,
            "so far": _curve(self._scores) if self._scores else "",
            "network": _pairs(self._metrics),
            "learning": self._losses(),
            "speed": self._speed(),
        }
        for label, text in rows.items():
            if text:
                grid.add_row(label, Text(text))
        return grid


def _curve(values: list[float]) -> str:
    values = values[:]  # The run goes on adding to them.
    step = -(-len(values) // 36)
    points = [statistics.fmean(values[i : i + step]) for i in range(0, len(values), step)]
    low, span = min(points), max(points) - min(points) or 1
    return "".join(_BARS[round((point - low) / span * 7)] for point in points)


@contextlib.contextmanager
def display() -> Iterator[ProgressCallback]:
    console = Console(stderr=True, highlight=False)
    if not console.is_terminal or console.is_dumb_terminal:
        yield _LineDisplay()
        return
    view = _LiveDisplay()
    # A piped stdout stays the user's own.
    with Live(view, console=console, refresh_per_second=4, redirect_stdout=sys.stdout.isatty()):
        yield view
