"""The course of a run with class policies: training, evaluation, checkpoints and baselines."""

import contextlib
import dataclasses
import logging
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gymnasium.spaces import Discrete

from cosimbridge.core.seeds import episode_seed, evaluation_seed, testing_seed
from cosimbridge.errors import ScenarioError
from cosimbridge.experiment import checkpoints
from cosimbridge.experiment.checkpoints import Progress
from cosimbridge.experiment.folder import RunFolder
from cosimbridge.experiment.job import Watcher
from cosimbridge.experiment.player import Planned, Played, Player
from cosimbridge.experiment.recorder import Recorder
from cosimbridge.experiment.rounds import Rounds
from cosimbridge.experiment.units import Unit
from cosimbridge.scenario import Scenario

log = logging.getLogger("cosimbridge")

# With several simulators, all come to rest for a checkpoint after this many episodes each.
_STRETCH = 8
# Between evaluations and rounds, checkpoints take at most this share of the time.
_SAVING_SHARE = 0.05
_CONSTANTS = 16


@dataclasses.dataclass(kw_only=True)
class Trainer:
    scenario: Scenario
    seed: int
    folder: RunFolder
    progress: Progress
    units: Sequence[Unit]
    #: The agents that are judged, and that a baseline replaces.
    team: Sequence[str]
    player: Player
    lanes: int
    #: The master is another process's, so it may report episodes that these policies missed.
    guest: bool
    recorder: Recorder
    rounds: Rounds | None
    watcher: Watcher
    _save_due: float = 0.0

    def train(self, episodes: int) -> None:
        progress, run = self.progress, self.scenario.run
        if self.rounds and run.eval_every % self.rounds.length:
            raise ScenarioError(
                f"eval_every ({run.eval_every}) must be a multiple of episodes_per_round "
                f"({self.rounds.length}), since it is a round's global model that is evaluated"
            )
        key = "episodes_per_round" if self.rounds else "eval_every"
        at_once = self.rounds.length if self.rounds else run.eval_every
        if 0 < at_once < self.lanes:
            log.warning(
                "only %d of the %d simulators can train at a time, since %s is %d; raise that",
                at_once,
                self.lanes,
                key,
                at_once,
            )
        self.save()
        while progress.trained < episodes:
            self.watcher.stage("train", progress.trained, episodes)
            before = progress.trained
            parts = self._train_stretch(episodes)
            last = progress.trained >= episodes
            due = run.eval_every and progress.trained // run.eval_every > before // run.eval_every
            returns, best = (
                self._evaluate(last) if run.eval_episodes and (due or last) else ({}, False)
            )
            if parts:
                self.recorder.round(parts, returns)
            if parts or returns or last or time.monotonic() > self._save_due:
                self.save(best=best)
        if run.eval_episodes and progress.evaluated != progress.trained:
            self.save(best=self._evaluate(True)[1])
        if run.baselines and not progress.baselines_done:
            if run.eval_episodes:
                self._baselines(evaluation_seed, run.eval_episodes)
                progress.baselines_done = True
                self.save()
            else:
                log.warning("the baselines are left out, since eval_episodes in [run] is 0")

    def test(self, episodes: int) -> None:
        self.watcher.stage("test", 0, episodes)
        for _ in self._judge("test", testing_seed, episodes, timeline=True):
            pass
        self._baselines(testing_seed, episodes)

    def _train_stretch(self, episodes: int) -> list[dict[str, Any]]:
        """Plays up to the next point at which a checkpoint can be made."""
        trained, run = self.progress.trained, self.scenario.run
        if self.rounds:
            count = self.rounds.length - trained % self.rounds.length
        else:
            count = 1 if self.lanes == 1 else _STRETCH * self.lanes
            count = min(
                count, run.eval_every - trained % run.eval_every if run.eval_every else count
            )
        count = min(count, episodes - trained)
        for unit in self.units:
            unit.training = True
        if self.rounds:
            self.rounds.begin()
        seeds = [episode_seed(self.seed, trained + i) for i in range(count)]
        shown = count - 1 if trained + count == episodes and not run.eval_episodes else None
        for played in self._play(seeds, shown):
            self.recorder.played(played, "train")
            for result in played.results if self.rounds else ():
                assert self.rounds
                self.rounds.note(result)
        figures = self.recorder.learned(self.units)
        if not self.rounds:
            return []
        parts = self.rounds.end(figures)
        self.rounds.mend(checkpoints.latest(self.folder.path))
        return parts

    def _play(self, seeds: Sequence[int], shown: int | None) -> Iterator[Played]:
        first = self.progress.episodes
        plan = [Planned(first + i, seed, timeline=i == shown) for i, seed in enumerate(seeds)]
        for played in self.player.play(plan):
            if self.guest:
                del played.results[:-1]
            yield played

    def _judge(
        self,
        phase: str,
        stream: Callable[[int, int], int],
        count: int,
        *,
        baseline: str = "",
        timeline: bool = False,
    ) -> Iterator[tuple[Played, float]]:
        for unit in self.units:
            unit.training = False
        seeds = [stream(self.seed, i) for i in range(count)]
        for played in self._play(seeds, 0 if timeline else None):
            yield played, self.recorder.played(played, phase, baseline)[-1].team_return

    def _evaluate(self, last: bool) -> tuple[dict[str, float], bool]:
        """Each fixed node's mean return, and whether the team has never done better."""
        progress, count = self.progress, self.scenario.run.eval_episodes
        self.watcher.stage("eval", 0, count)
        returns = {node: 0.0 for unit in self.units for node in unit.post.fixed} | {"": 0.0}
        totals = []
        with self.rounds.global_model() if self.rounds else contextlib.nullcontext():
            for played, total in self._judge("eval", evaluation_seed, count, timeline=last):
                totals.append(total)
                for node, life in played.results[-1].nodes.items():
                    if node in returns:
                        returns[node] += life.total / count
        progress.evaluated, mean = progress.trained, statistics.fmean(totals)
        best = progress.best_return is None or mean > progress.best_return
        if best:
            progress.best_return = mean
        return returns, best

    def _baselines(self, stream: Callable[[int, int], int], count: int) -> None:
        judged = [unit for unit in self.units if unit.agent.name in self.team]
        others = [unit for unit in self.units if unit not in judged]
        for label, policy, options in self._baseline_list(judged):
            self.watcher.stage(label, 0, count)
            stand_ins = [self._stand_in(unit, policy, options) for unit in judged]
            self.player.cast([*others, *stand_ins])
            for _ in self._judge("baseline", stream, count, baseline=label):
                pass
        self.player.cast(self.units)

    def _baseline_list(self, judged: Sequence[Unit]) -> Iterator[tuple[str, str, dict[str, int]]]:
        for policy in self.scenario.run.baselines:
            if policy != "constant":
                yield policy, policy, {}
                continue
            spaces = [unit.post.spaces.action_space for unit in judged]
            ranges = [
                (int(s.start), int(s.start) + int(s.n)) for s in spaces if isinstance(s, Discrete)
            ]
            if len(ranges) < len(spaces):
                log.warning("the constant baselines are left out: they need Discrete actions")
                continue
            actions = range(max(low for low, _ in ranges), min(high for _, high in ranges))
            if len(actions) > _CONSTANTS:
                log.warning("of the constant baselines, only the first %d are run", _CONSTANTS)
            for action in actions[:_CONSTANTS]:
                yield f"constant {action}", policy, {"action": action}

    def _stand_in(self, unit: Unit, policy: str, options: dict[str, int]) -> Unit:
        plain: dict[str, Any] = {"control": "separate", "isolation": None, "python": None}
        agent = dataclasses.replace(unit.agent, policy=policy, options=options, **plain)
        other = Unit(dataclasses.replace(unit.post, agent=agent), self.scenario.folder, self.seed)
        other.find()
        other.build()
        return other

    def save(self, *, best: bool = False) -> None:
        began, tables = time.monotonic(), self.folder.tables
        tables.sync()
        self.progress.tables = tables.sizes()
        checkpoints.write(self.folder.path, self.progress, self._fill, best=best)
        now = time.monotonic()
        self._save_due = now + (now - began) / _SAVING_SHARE

    def _fill(self, checkpoint: Path) -> None:
        checkpoints.save_units(checkpoint, self.units)
        if self.rounds:
            self.rounds.save(checkpoint)
