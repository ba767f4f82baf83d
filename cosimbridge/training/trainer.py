"""The course of a run with class policies: training, evaluation, checkpoints and baselines."""

import contextlib
import dataclasses
import itertools
import logging
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.agents import saving
from cosimbridge.agents.agent import Agent
from cosimbridge.clock import awake_time
from cosimbridge.core.seeds import episode_seed, evaluation_seed, testing_seed, trial_seed
from cosimbridge.errors import ScenarioError
from cosimbridge.federated.lives import EvaluatedLives
from cosimbridge.federated.run_rounds import Rounds
from cosimbridge.federated.timed_rounds import TimedRounds
from cosimbridge.messages import EpisodeResult
from cosimbridge.scenario import Scenario
from cosimbridge.store import checkpoints
from cosimbridge.store.folder import RunFolder
from cosimbridge.store.progress import Progress
from cosimbridge.store.tables import read_rows
from cosimbridge.text import listed, plural
from cosimbridge.training.callbacks import Callbacks, EpisodeOutcome, Evaluation
from cosimbridge.training.constants import constant_actions
from cosimbridge.training.episode_runner import (
    EpisodeRecord,
    EpisodeRounds,
    EpisodeRunner,
    PlannedEpisode,
)
from cosimbridge.training.recorder import Recorder
from cosimbridge.training.worker_pool import WorkerPool
from cosimbridge.wire.spaces import Space

log = logging.getLogger("cosimbridge")

# With several simulators, all come to rest for a checkpoint after this many episodes each.
EPISODES_PER_CHECKPOINT = 8
# Between evaluations and rounds, checkpoints take at most this share of the time.
_SAVING_SHARE = 0.05
# A trial has enough episodes once each way to play has made so many decisions.
_TRIAL_DECISIONS = 200
# It has one episode for each way, and one more for each so many of training.
_TRAINED_PER_TRIAL = 10
# While the better way is in doubt, it goes on: one for each so many between two evaluations.
_TRAINED_IF_IN_DOUBT = 40
# A shorter run with no evaluation is not worth a trial.
_LEAST_TRAINED = 5
_SEEDS = {"train": episode_seed, "eval": evaluation_seed, "test": testing_seed, "trial": trial_seed}


@dataclasses.dataclass(kw_only=True)
class Trainer:
    """Decides which episodes are played, and when a checkpoint is made."""

    scenario: Scenario
    seed: int
    folder: RunFolder
    progress: Progress
    agents: Sequence[Agent]
    #: The agents that a baseline replaces.
    team_agents: Sequence[str]
    #: The conditions of a phase, which its episodes take in turn.
    conditions: Callable[[str], Sequence[str]]
    #: These differ if it trains on one simulator, and has several for all else.
    runner: EpisodeRunner | WorkerPool
    training_runner: EpisodeRunner | WorkerPool
    slots: int
    #: The master is another process's, so it may report episodes that these policies missed.
    connected: bool
    recorder: Recorder
    rounds: Rounds[Any] | None
    #: In a test: the nodes that come and go, and have a policy each.
    lives: EvaluatedLives | None
    callbacks: Callbacks
    _save_due: float = 0.0
    _trial_episodes: int = 0

    def train(self, episodes: int) -> None:
        progress, run = self.progress, self.scenario.run
        if self.rounds and run.eval_every % self.rounds.length:
            raise ScenarioError(
                f"eval_every ({run.eval_every}) must be a multiple of episodes_per_round "
                f"({self.rounds.length}), since it is a round's global model that is evaluated"
            )
        key = "episodes_per_round" if self.rounds else "eval_every"
        at_once = self.rounds.length if self.rounds else run.eval_every
        if 0 < at_once < self.slots and not isinstance(self.rounds, TimedRounds):
            log.warning(
                "only %d of the %d simulators can train at a time, since %s is %d; raise that",
                at_once,
                self.slots,
                key,
                at_once,
            )
        self._check_turns("train", episodes)
        self._check_turns("eval", run.eval_episodes)
        self.save()
        while progress.trained < episodes and not self.callbacks.stopping:
            self.callbacks.stage("train", progress.trained, episodes)
            before = progress.trained
            parts = self._train_stretch(episodes)
            last = progress.trained >= episodes
            if last or before < self.scenario.simulator.max_absences <= progress.trained:
                self._check_decided(everyone=True)
            if last:
                self._wind_up()
            due = run.eval_every and progress.trained // run.eval_every > before // run.eval_every
            returns, evaluation = (
                self._evaluate(last) if run.eval_episodes and (due or last) else ({}, None)
            )
            if parts:
                self.recorder.round(parts, returns)
            if (
                self.rounds
                or progress.evaluated == progress.trained
                or last
                or self.callbacks.stopping
                or time.monotonic() > self._save_due
            ):
                self.save(evaluation)
        if self.callbacks.stopping:
            return
        if run.eval_episodes and progress.evaluated != progress.trained:
            self.save(self._evaluate(True)[1])
        if run.baselines and not progress.baselines_done:
            if run.eval_episodes:
                self._baselines("eval", run.eval_episodes)
                if not self.callbacks.stopping:
                    progress.baselines_done = True
                    self.save()
            else:
                log.warning("the baselines are left out, since eval_episodes in [run] is 0")

    def _check_decided(self, *, everyone: bool) -> None:
        """Or the tables would give what other nodes have done under the name of an idle policy."""
        team = {
            agent.settings.name: agent.settings.nodes
            for agent in self.agents
            if agent.settings.name in self.team_agents and agent.settings.policy != "simulator"
        }
        for row in read_rows(self.folder.path, "episodes") if team else ():
            if int(row["steps"]) and row["agent"] in team:
                del team[row["agent"]]
                if not (everyone and team):
                    return
        for name, nodes in team.items():
            raise ScenarioError(
                f"the simulator has asked for no decision of {nodes} in any episode, so "
                f"[agent.{name}] has not acted; check the nodes' names and the simulated duration"
            )

    def _wind_up(self) -> None:
        """After the last episode of training. A federation looks after its own clients."""
        for agent in self.agents:
            if "why_untrained" in agent.methods and not (self.rounds and agent.federated):
                if why := agent.host.call("why_untrained"):
                    raise ScenarioError(
                        f"{agent.who} has made no update, so it has learned nothing: {why}. "
                        "Train for more episodes, or change that option"
                    )
        if not self.scenario.run.eval_episodes and self.progress.trained >= _LEAST_TRAINED:
            with self._as_evaluated():
                self._choose_play()

    def _as_evaluated(self) -> contextlib.AbstractContextManager[None]:
        return self.rounds.global_model() if self.rounds else contextlib.nullcontext()

    def _choose_play(self) -> None:
        """Learners go on drawing their actions only if that does better than their likeliest.

        Four stations on one channel must draw, or all do the same. Most other tasks lose by it.
        """
        # Those episodes would be missing for other agents, or nobody would start them.
        if self.connected or self.scenario.simulator.kind == "external":
            return
        if not self.progress.trained:
            return
        agents = [agent for agent in self.agents if agent.set_drawing(True)]
        for agent in self.agents:
            agent.training = False
        gains, decisions = [], 0
        in_doubt = (self.scenario.run.eval_every or self.progress.trained) // _TRAINED_IF_IN_DOUBT
        for place in range(1 + self.progress.trained // _TRAINED_PER_TRIAL if agents else 0):
            drawn, likeliest = self._try(place)
            if "crashed" not in (drawn.end, likeliest.end):
                gains.append(
                    self.recorder.team_return(drawn) - self.recorder.team_return(likeliest)
                )
                decisions += sum(life.steps for life in drawn.nodes.values())
            if decisions >= _TRIAL_DECISIONS and place + 1 >= len(self.conditions("train")):
                if place >= in_doubt or _is_clear(gains):
                    break
        for agent in agents:
            agent.set_drawing(not gains or math.fsum(gains) > 0)

    def _try(self, place: int) -> list[EpisodeResult]:
        """An episode for each way. They are not recorded, and have numbers that no other has."""
        (planned,) = self._plan("trial", range(place, place + 1))
        self._trial_episodes += 2
        plan = [
            dataclasses.replace(planned, number=1 - self._trial_episodes, drawing=True),
            dataclasses.replace(planned, number=-self._trial_episodes, drawing=False),
        ]
        results = []
        for played in self._play("trial", plan):
            if self.scenario.simulator.record:  # A replay of the run needs it.
                way = "drawn" if played.planned.drawing else "likeliest"
                self.recorder.keep_trial(played, f"{place}-{way}")
            results.append(played.results[-1])
        return results

    def test(self, episodes: int) -> None:
        if not self.scenario.run.test_episodes:
            episodes = max(episodes, len(self.conditions("test")))
        self._check_turns("test", episodes)
        self.callbacks.stage("test", 0, episodes)
        self._play_without_learning("test", self._plan("test", range(episodes), 0))
        if not self.callbacks.stopping:
            self._check_decided(everyone=False)
        self._baselines("test", episodes)

    def _check_turns(self, phase: str, episodes: int) -> None:
        if episodes and (left_out := self.conditions(phase)[episodes:]):
            count, names = plural(episodes, f"{phase} episode"), listed(left_out)
            text = f"with {count}, these conditions get no turn: {names}"
            # The result would be of other conditions than those named. A stored run goes on.
            if phase != "train" and not self.progress.episodes:
                raise ScenarioError(f"{text}; raise {phase}_episodes in [run], or set {phase}_on")
            log.warning("%s", text)

    def _train_stretch(self, episodes: int) -> list[dict[str, Any]]:
        """Plays up to the next point at which a checkpoint can be made."""
        trained, run = self.progress.trained, self.scenario.run
        if self.rounds:
            count = self.rounds.length - trained % self.rounds.length
        else:
            count = 1 if self.slots == 1 else EPISODES_PER_CHECKPOINT * self.slots
            count = min(
                count, run.eval_every - trained % run.eval_every if run.eval_every else count
            )
        count = min(count, episodes - trained)
        for agent in self.agents:
            agent.training = True
        if self.rounds:
            self.rounds.begin()
        timeline_episode = (
            episodes - 1 if trained + count == episodes and not run.eval_episodes else None
        )
        plan = self._plan("train", range(trained, trained + count), timeline_episode)
        for played in self._play("train", plan):
            self.recorder.played(played, "train")
            for result in played.results if self.rounds else ():
                assert self.rounds
                self.rounds.note(result)
        if self.rounds:
            self.rounds.catch_up()
        figures = self.recorder.learned(self.agents)
        if not self.rounds:
            return []
        parts = self.rounds.end(figures)
        self.rounds.restart_failed(self._load_latest)
        self.rounds.check_training(over=self.progress.trained >= episodes)
        return parts

    def _load_latest(self, agent: Agent) -> None:
        if checkpoint := checkpoints.latest(self.folder.path):
            saving.load_agents(checkpoint, [agent])

    def _plan(
        self, phase: str, places: range, timeline_episode: int | None = None
    ) -> list[PlannedEpisode]:
        """An episode's seed and condition depend only on the run's seed and its place."""
        first = self.progress.episodes - places.start
        conditions = self.conditions("train" if phase == "trial" else phase) or [""]
        return [
            PlannedEpisode(
                first + i,
                _SEEDS[phase](self.seed, i),
                i == timeline_episode,
                conditions[i % len(conditions)],
                self.scenario.run.dataset,
            )
            for i in places
        ]

    def _play(self, phase: str, plan: Iterable[PlannedEpisode]) -> Iterator[EpisodeRecord]:
        inside: EpisodeRounds | None = (self.rounds.lives() if self.rounds else self.lives) or None
        if phase == "train" and isinstance(self.rounds, TimedRounds):
            inside = self.rounds
        runner = self.training_runner if phase == "train" else self.runner
        for played in runner.play(plan, inside):
            if self.connected:
                del played.results[:-1]
                _check_condition(played)
            yield played

    def _play_without_learning(
        self, phase: str, plan: Iterable[PlannedEpisode], each: int = 0
    ) -> list[tuple[EpisodeResult, EpisodeOutcome]]:
        """Returns the episodes that count. Of baselines, the plan has `each` in a row."""
        for agent in self.agents:
            agent.training = False
        counted = {}
        for place, played in enumerate(self._play(phase, plan)):
            if (baseline := played.planned.baseline) and not place % each:
                self.callbacks.stage(baseline, 0, each)
            outcomes = self.recorder.played(played, "baseline" if baseline else phase, baseline)
            for result, outcome in zip(played.results, outcomes, strict=True):
                if not outcome.crashed:
                    counted[result.seed, result.condition] = result, outcome
            # An evaluation is played to its end, since a checkpoint follows it.
            if self.callbacks.stopping and (baseline or phase == "test"):
                break
        return list(counted.values())

    def _evaluate(self, last: bool) -> tuple[dict[str, float], Evaluation | None]:
        """Each fixed node's mean return, and the team's result unless all episodes crashed."""
        progress, count = self.progress, self.scenario.run.eval_episodes
        self.callbacks.stage("eval", 0, count)
        with self._as_evaluated():
            self._choose_play()
            plan = self._plan("eval", range(count), 0 if last else None)
            counted = self._play_without_learning("eval", plan)
        progress.evaluated = progress.trained
        if not counted:
            return {}, None
        returns = {node: 0.0 for agent in self.agents for node in agent.assignment.fixed} | {
            "": 0.0
        }
        for result, _ in counted:
            for node in result.nodes.keys() & returns.keys():
                returns[node] += result.nodes[node].total / len(counted)
        totals = {f"{each.seed} {each.condition}": each.team_return for _, each in counted}
        mean, before = statistics.fmean(totals.values()), progress.best_episodes
        # Or a crash in a hard episode would make an evaluation the best.
        if both := [key for key in totals if key in before]:
            best = math.fsum(totals[key] - before[key] for key in both) > 0
        else:
            best = progress.best_return is None or mean > progress.best_return
        if best:
            progress.best_return, progress.best_episodes = mean, totals
        return returns, Evaluation(
            folder=self.folder.path,
            trained=progress.trained,
            team_return=mean,
            best=best,
            episodes=[outcome for _, outcome in counted],
        )

    def _baselines(self, phase: str, count: int) -> None:
        if not self.callbacks.stopping:
            self._play_without_learning(phase, self._baseline_plan(phase, count), count)

    def _baseline_plan(self, phase: str, count: int) -> Iterator[PlannedEpisode]:
        """One plan for all, so that no simulator waits for a baseline's last episode."""
        team = [agent for agent in self.agents if agent.settings.name in self.team_agents]
        others = [agent for agent in self.agents if agent not in team]
        plan, numbers = self._plan(phase, range(count)), itertools.count(self.progress.episodes)
        for label, policy, options in self._baseline_list(team):
            agents = [*others, *(self._baseline_agent(agent, policy, options) for agent in team)]
            for each in plan:
                yield dataclasses.replace(each, number=next(numbers), baseline=label, agents=agents)

    def _baseline_list(self, team: Sequence[Agent]) -> Iterator[tuple[str, str, dict[str, Any]]]:
        for policy in self.scenario.run.baselines:
            if policy != "constant":
                yield policy, policy, {}
                continue
            actions = constant_actions([space for agent in team for space in _action_spaces(agent)])
            if not actions:
                log.warning(
                    "the constant baselines are left out: they need actions that all these nodes "
                    "have, with finite bounds"
                )
            for label, action in actions.items():
                yield label, policy, {"action": action}

    def _baseline_agent(self, agent: Agent, policy: str, options: dict[str, Any]) -> Agent:
        other = Agent(
            agent.assignment.for_baseline(policy, options), self.scenario.folder, self.seed
        )
        other.find()
        other.build()
        return other

    def save(self, evaluation: Evaluation | None = None) -> None:
        """Writes a checkpoint, and then tells of the evaluation that it belongs to."""
        best = evaluation is not None and evaluation.best
        began = awake_time()
        self.folder.tables.note_in(self.progress)
        checkpoints.write(self.folder.path, self.progress, self._fill, best=best)
        self._save_due = time.monotonic() + (awake_time() - began) / _SAVING_SHARE
        if evaluation:
            self.callbacks.evaluated(evaluation)

    def _fill(self, checkpoint: Path) -> None:
        saving.save_agents(checkpoint, self.agents)
        if self.rounds:
            self.rounds.save(checkpoint)


def _action_spaces(agent: Agent) -> list[Space]:
    """Those that a constant action must lie in, if it is to take the agent's place."""
    assignment = agent.assignment
    own = [spaces.action_space for spaces in assignment.declared.values()]
    common = assignment.spaces.action_space
    return own if own and not (assignment.shared and common.shape) else [common]


def _check_condition(played: EpisodeRecord) -> None:
    wanted = played.planned.condition
    for result in played.results:
        if wanted and result.condition != wanted:
            raise ScenarioError(
                f"the served master played {result.condition or 'no condition'}, not {wanted}; "
                "give `cosim serve` and all agents the same conditions"
            )


def _is_clear(gains: Sequence[float]) -> bool:
    """Whether their mean is three standard errors from zero. Fewer than four cannot show that."""
    return (
        len(gains) > 3 and abs(math.fsum(gains)) >= 3 * statistics.stdev(gains) * len(gains) ** 0.5
    )
