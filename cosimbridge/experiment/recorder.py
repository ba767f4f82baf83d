"""Turns finished episodes into rows and folders."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cosimbridge.experiment.checkpoints import Progress
from cosimbridge.experiment.folder import RunFolder
from cosimbridge.experiment.job import Outcome, Watcher
from cosimbridge.experiment.player import Played
from cosimbridge.experiment.roster import Roster
from cosimbridge.experiment.tables import COLUMNS
from cosimbridge.experiment.units import Unit
from cosimbridge.messages import EpisodeResult
from cosimbridge.nodes import natural_key


class Recorder:
    """`team` names the agents whose return counts. `lanes` has each master's output folder."""

    def __init__(
        self,
        folder: RunFolder,
        roster: Roster,
        progress: Progress,
        watcher: Watcher,
        *,
        team: Sequence[str],
        lanes: Sequence[Path],
        unheld: str,
    ) -> None:
        self._folder, self._roster, self._progress = folder, roster, progress
        self._watcher, self._team, self._lanes, self._unheld = watcher, team, lanes, unheld
        folder.tables.append({"episodes": [], "metrics": []})

    def played(self, played: Played, phase: str, baseline: str = "") -> list[Outcome]:
        outcomes = []
        for result in played.results:
            timeline = played.timeline if result is played.results[-1] else []
            outcomes.append(self.episode(result, phase, baseline, played.lane, timeline))
        return outcomes

    def episode(
        self,
        result: EpisodeResult,
        phase: str,
        baseline: str = "",
        lane: int = 0,
        timeline: Sequence[tuple[float, str, int, Any, float]] = (),
    ) -> Outcome:
        progress = self._progress
        number, trained = progress.episodes, progress.trained + (phase == "train")
        head, nodes, earned = (number, phase, result.seed), [], []
        for node in sorted(result.nodes, key=natural_key):
            life, post = result.nodes[node], self._roster.post_of(node)
            agent, policy = (post.agent.name, post.agent.policy) if post else ("", self._unheld)
            if agent in self._team:
                earned.append(life.total)
                policy = baseline or policy
            who = self._roster.declared(node), agent, policy, baseline
            nodes.append(
                (*head, node, life.steps, life.total, life.end, *who, trained, result.sim_time)
            )
        metrics = [
            (*head, node, name, m.count, m.mean, m.sum, m.min, m.max, m.last)
            for node in sorted(result.metrics, key=natural_key)
            for name, m in sorted(result.metrics[node].items())
        ]
        marks = [(number, t, node, n, _show(action), r) for t, node, n, action, r in timeline]
        if self._lanes:
            self._folder.keep_episode(self._lanes[lane], result.index, number)
        self._folder.tables.append({"episodes": nodes, "metrics": metrics, "timeline": marks})
        progress.episodes, progress.trained = number + 1, trained
        outcome = Outcome(
            number=number,
            phase=phase,
            baseline=baseline,
            trained=trained,
            team_return=math.fsum(earned),
            metrics={name: m.mean for name, m in result.metrics.get("", {}).items()},
        )
        self._watcher.episode(outcome)
        return outcome

    def learned(self, units: Sequence[Unit]) -> dict[Unit, dict[str, float]]:
        figures, trained = {unit: unit.take_figures() for unit in units}, self._progress.trained
        rows = [
            (trained, unit.agent.name, unit.name, name, value)
            for unit, own in figures.items()
            for name, value in sorted(own.items())
        ]
        if rows:
            self._folder.tables.append({"learning": rows})
            names = {row[3] for row in rows}
            means = {name: float(np.mean([r[4] for r in rows if r[3] == name])) for name in names}
            self._watcher.learned(trained, dict(sorted(means.items())))
        return figures

    def round(self, parts: Sequence[Mapping[str, Any]], returns: Mapping[str, float]) -> None:
        """`returns` is by node, from an evaluation of the round's global model."""
        rows = []
        for part in parts:
            own = {"trained": self._progress.trained, "eval_return": returns.get(part["client"])}
            rows.append([{**part, **own}[column] for column in COLUMNS["rounds"].split(",")])
        self._folder.tables.append({"rounds": rows})


def _show(action: Any) -> Any:
    if action is None or isinstance(action, int | np.integer):
        return action
    return json.dumps(action, default=lambda value: value.tolist())
