"""Copies a run's progress into TensorBoard's event files."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from cosimbridge.extras import require
from cosimbridge.training.callbacks import EpisodeOutcome, ProgressCallback


class TensorBoardCallback(ProgressCallback):
    """Writes figures by training episode."""

    def __init__(self, folder: Path) -> None:
        self._library = require("tensorboardX", "tensorboard")
        self._folder = folder / "tensorboard"
        self._writer: Any = None
        self._left, self._title, self._has_task = 0, "", False
        self._samples: list[dict[str, float]] = []

    def on_stage(self, title: str, done: int, total: int | None) -> None:
        if self._writer is None:
            # After a recovery, TensorBoard then hides what is played again.
            self._writer = self._library.SummaryWriter(
                str(self._folder), purge_step=done + 1 if done else None, flush_secs=5
            )
        self._left, self._samples, self._title = total or 0, [], title

    def on_episode(self, episode: EpisodeOutcome) -> None:
        if not episode.crashed:
            own = {} if self._has_task else {"return": episode.team_return}
            self._samples.append({**episode.metrics, **own})
        self._left -= 1
        if episode.phase == "train" or not self._left:
            names = dict.fromkeys(name for sample in self._samples for name in sample)
            means = {n: fmean(one[n] for one in self._samples if n in one) for n in names}
            self._write(episode.baseline or episode.phase, episode.trained, means)
            self._samples = []

    def on_figures(self, trained: int, figures: Mapping[str, float]) -> None:
        self._write("learning", trained, figures)

    def on_score(
        self, rounds: int, time: float, sent: int | None, figures: Mapping[str, float]
    ) -> None:
        self._has_task = True
        self._write(f"{self._title} by round", rounds, figures)

    def _write(self, group: str, step: int, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
