"""Carries a job out: opens its folder, masters and policies, and closes them whatever happens."""

import contextlib
import dataclasses
import functools
import logging
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.agents import saving
from cosimbridge.agents.agent import Agent
from cosimbridge.agents.assignments import PolicyMap
from cosimbridge.core.seeds import MODULUS, episode_seed, testing_seed
from cosimbridge.envs.handle import read_pattern, select
from cosimbridge.envs.master import MasterEnv
from cosimbridge.errors import ScenarioError, UsageError, with_hint
from cosimbridge.federated.lives import EvaluatedLives
from cosimbridge.federated.run_rounds import Rounds, RoundsBetweenEpisodes
from cosimbridge.federated.timed_rounds import TimedRounds
from cosimbridge.launch.conditions import condition_names
from cosimbridge.policies.loading import check_rule, load_policy
from cosimbridge.remote.server import serve
from cosimbridge.scenario import Scenario
from cosimbridge.store import checkpoints
from cosimbridge.store.folder import RunFolder
from cosimbridge.store.progress import Progress
from cosimbridge.training.callbacks import Callbacks
from cosimbridge.training.datasets import DatasetWriter, check_minari, check_transitions
from cosimbridge.training.episode_runner import EpisodeRunner, TimeSpent
from cosimbridge.training.input_check import InputCheck
from cosimbridge.training.job import TRAINING_EPISODES, Job, MasterAddress
from cosimbridge.training.own_loop import OwnLoopAgents
from cosimbridge.training.recorder import Recorder
from cosimbridge.training.resume import check_same, rewind
from cosimbridge.training.simulators import Simulators, check_simulators
from cosimbridge.training.stored import (
    check_learned,
    order_keys_as_trained,
    run_to_test,
    source_facts,
)
from cosimbridge.training.supervised import SupervisedRun, check_flags, check_task
from cosimbridge.training.trainer import Trainer

log = logging.getLogger("cosimbridge")

_TEST_EPISODES = 10


def check_policies(scenario: Scenario) -> None:
    """A misspelt name shows before a simulator is built, or a folder is made."""
    for agent in scenario.agents:
        if agent.policy != "remote" and not agent.in_process:
            load_policy(agent.policy, scenario.folder)
    for name in scenario.run.baselines:
        if ":" in name:
            check_rule(name, scenario.folder)
    check_task(scenario)


@with_hint()
def run(job: Job, callbacks: Sequence[Any] = ()) -> bool:
    """Returns whether a callback has stopped it."""
    check_policies(job.scenario)
    check_flags(job)
    check_simulators(job)
    if job.scenario.run.dataset:
        check_minari()
    if job.source:
        source = checkpoints.find(job.source, best=job.test)
        if job.out.resolve() in source.resolve().parents:
            raise UsageError(f"{job.out} holds the checkpoint to start from; name another --out")
        job = dataclasses.replace(job, source=source)
    folder = RunFolder(job.out, resume=job.recover, overwrite=job.overwrite)
    with contextlib.closing(folder), _keeping_warnings(folder):
        work = _RunSetup(job, folder, callbacks)
        try:
            with contextlib.ExitStack() as stack:
                work.execute(stack)
                work.inputs.check_data()
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt)
            why = None if stopped else str(error) or type(error).__name__
            with contextlib.suppress(OSError):
                work.inputs.drop_outputs()
                folder.end("interrupted" if stopped else "failed", why)
            raise
        work.inputs.drop_outputs()
        folder.end("stopped" if work.callbacks.stopping else "finished")
    return work.callbacks.stopping


class _WarningKeeper(logging.Handler):
    """Copies the log's warnings into run.json, where the summary and the report find them."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(logging.WARNING)
        self._folder = folder

    def emit(self, record: logging.LogRecord) -> None:
        # A wait that has ended says nothing about the results.
        if not (text := record.getMessage()).startswith("waiting for "):
            self._folder.warn([text])


@contextlib.contextmanager
def _keeping_warnings(folder: RunFolder) -> Iterator[None]:
    log.addHandler(keeper := _WarningKeeper(folder))
    try:
        yield
    finally:
        log.removeHandler(keeper)


class _RunSetup:
    """Opens a job's masters and policies, and hands them to the loop that fits."""

    def __init__(self, job: Job, folder: RunFolder, callbacks: Sequence[Any]) -> None:
        self.job, self.scenario, self.folder = job, job.scenario, folder
        self.inputs = InputCheck(job.scenario, folder)
        self.callbacks = Callbacks([self.inputs, *callbacks], job.out)
        record, seed = folder.record, job.scenario.run.seed
        self.source, self.checkpoint = job.source, None
        if record:
            check_same(job, folder)
            seed, self.checkpoint = record["seed"], checkpoints.latest(folder.path)
            if record["source"] and not self.checkpoint:
                self.source = checkpoints.source_of(folder.path, record)
        self.seed = secrets.randbelow(MODULUS) if seed is None else seed
        self.progress = (
            checkpoints.read_progress(self.checkpoint) if self.checkpoint else Progress()
        )
        if record:
            facts = rewind(job, folder, self.progress)
        else:
            facts = source_facts(folder, self.source, job) | {"other_teams": job.other_teams}
        if self.scenario.run.dataset:
            check_transitions(folder.path, self.progress.episodes)
        mode = "test" if job.test else "train"
        folder.begin(
            self.scenario,
            files=record.get("files", {}) if self.progress.episodes else {},
            mode=mode,
            seed=self.seed,
            nodes=job.nodes,
            labels=job.labels or record.get("labels"),
            **facts,
        )

    def execute(self, stack: contextlib.ExitStack) -> None:
        job, scenario = self.job, self.scenario
        # The policies are closed after the masters, so that no simulator waits for them.
        policies = stack.enter_context(contextlib.ExitStack())
        # The launch that tells the spaces then also serves the first episode.
        first = (
            testing_seed(self.seed, 0)
            if job.test
            else episode_seed(self.seed, self.progress.trained)
        )
        self.simulators = Simulators(job, self.folder, first, stack)
        if scenario.is_supervised:
            self._with_task()
            return
        catalog = self.simulators.catalog()
        only = read_pattern(job.nodes) if job.nodes else None
        if only:
            select(catalog, only)
        if scenario.run.team:
            try:
                catalog.select(read_pattern(scenario.run.team))
            except ValueError as error:
                raise ScenarioError(f"team in [run]: {error}") from None
        self.policy_map = PolicyMap(scenario.agents, catalog, only, federation=scenario.federation)
        agents = []
        for assignment in self.policy_map.assignments:
            if assignment.agent.policy != "remote":
                agents.append(Agent(assignment, scenario.folder, self.seed))
                policies.callback(agents[-1].close)
        for agent in agents:
            agent.find()
        classes = [agent for agent in agents if agent.is_class]
        for agent in classes:
            agent.build()
        everyone, played = self.policy_map.assignments, {agent.assignment for agent in classes}
        outside = [each for each in everyone if each not in played]
        learners = [*outside, *(agent.assignment for agent in classes if agent.learns)]
        active = [each for each in everyone if each.agent.policy != "simulator"]
        self.team_agents = list(dict.fromkeys(a.agent.name for a in learners or active or everyone))
        self.folder.update(team=self.team_agents, learns=bool(learners))
        self.inputs.note_checksums()
        # Without a named scenario, --recover-from has at least given that.
        if job.source and job.as_written and not any(agent.can_save for agent in classes):
            raise UsageError("no policy here can load a checkpoint; leave --recover-from out")
        if outside and not (job.connect and len(agents) == len(classes)):
            self._with_own_loops(stack, agents)
        elif classes:
            self._with_classes(classes)
        else:
            raise ScenarioError("all agents have policy = remote, so --connect has nothing to run")

    def _with_task(self) -> None:
        master = self.simulators.master
        assert isinstance(master, MasterEnv)
        self.folder.update(team=[], learns=True, supervised=True)
        self.inputs.note_checksums()
        SupervisedRun(
            scenario=self.scenario,
            seed=self.seed,
            folder=self.folder,
            progress=self.progress,
            master=master,
            callbacks=self.callbacks,
            inputs=self.inputs,
            source=self.source,
            checkpoint=self.checkpoint,
        ).train()

    def _recorder(self, time_spent: TimeSpent) -> Recorder:
        self.folder.start()
        self.callbacks.started(time_spent)
        return Recorder(
            self.folder,
            self.policy_map,
            self.progress,
            self.callbacks,
            output=self.simulators.output,
            unheld="" if self.job.connect and self.job.nodes else "simulator",
        )

    def _with_classes(self, agents: Sequence[Agent]) -> None:
        job, scenario, settings = self.job, self.scenario, self.scenario.run
        learning = any(agent.learns for agent in agents)
        if job.test and learning and not self.source:
            self.source = checkpoints.find(run_to_test(scenario, job.as_written), best=True)
            self.folder.update(**source_facts(self.folder, self.source, job))
        if stored := self.checkpoint or self.source:
            order_keys_as_trained(stored, agents, scenario)
        if self.checkpoint and self.progress.trained:
            saving.load_agents(self.checkpoint, agents)
        elif source := self.checkpoint or self.source:
            saved = [agent for agent in agents if agent.can_save or not self.checkpoint]
            saving.load_agents(source, saved, prefer_global=not self.checkpoint)
            if job.test:
                check_learned(source, agents)
            if not self.checkpoint:
                log.info("the policies start from %s", _short(source))
        rounds = self._rounds(agents)
        if rounds and self.checkpoint:
            rounds.load(self.checkpoint)
        elif rounds:
            rounds.check_keys()
        tested = self.source if job.test else None
        training_runner, runner = self.simulators.runners(self.policy_map, agents, self.seed)
        recorder = self._recorder(runner.time_spent)
        if settings.dataset:
            recorder.datasets = DatasetWriter(self.folder.path, self.policy_map, self.team_agents)
        trainer = Trainer(
            scenario=scenario,
            seed=self.seed,
            folder=self.folder,
            progress=self.progress,
            agents=agents,
            team_agents=self.team_agents,
            conditions=functools.cache(functools.partial(condition_names, scenario)),
            runner=runner,
            training_runner=training_runner,
            slots=self.simulators.count,
            connected=job.connect is not None,
            recorder=recorder,
            rounds=rounds,
            lives=EvaluatedLives.of_checkpoint(tested, agents) if tested else None,
            callbacks=self.callbacks,
        )
        if job.test:
            trainer.test(settings.test_episodes or settings.eval_episodes or _TEST_EPISODES)
        elif settings.episodes is not None:
            trainer.train(settings.episodes)
        else:
            trainer.train(TRAINING_EPISODES if learning else 1)
        if recorder.datasets:
            recorder.datasets.finish(self.progress.episodes)

    def _rounds(self, agents: Sequence[Agent]) -> Rounds[Any] | None:
        settings, home = self.scenario.federation, self.scenario.folder
        if not settings or self.job.test:
            return None
        if settings.clients:
            try:
                self.policy_map.catalog.select(read_pattern(settings.clients))
            except ValueError as error:
                raise ScenarioError(f"clients in [federation]: {error}") from None
        if settings.in_time:
            tables, progress = self.folder.tables, self.progress
            return TimedRounds(settings, agents, home, self.seed, tables, progress, self.callbacks)
        return RoundsBetweenEpisodes(settings, agents, home, self.seed)

    def _with_own_loops(self, stack: contextlib.ExitStack, agents: Sequence[Agent]) -> None:
        job, scenario, master = self.job, self.scenario, self.simulators.master
        functions = [agent for agent in agents if not agent.is_class]
        classes = [
            agent for agent in agents if agent.is_class and agent.settings.policy != "simulator"
        ]
        remote = (
            []
            if job.connect
            else [p for p in self.policy_map.assignments if p.agent.policy == "remote"]
        )
        self._check_own_loops(functions[0].who if functions else "policy = remote")
        assert master
        if self.source:
            order_keys_as_trained(self.source, classes, scenario)
            saving.load_agents(self.source, classes, prefer_global=True)
        served, episodes = job.connect, scenario.run.episodes
        if isinstance(master, MasterEnv) and any(agent.settings.in_process for agent in functions):
            served = MasterAddress(address=stack.enter_context(serve(master)).address)
        if episodes is None and not functions:
            episodes = TRAINING_EPISODES
        runner = EpisodeRunner(master, self.policy_map, classes) if classes else None
        own_loop = OwnLoopAgents(master, functions, episodes, alone=not classes and not remote)
        own_loop.join(served)
        if isinstance(master, MasterEnv) and remote:
            if fixed := [node for assignment in remote for node in assignment.fixed]:
                master.expect(fixed)
            keys = scenario.run.keys and scenario.folder / scenario.run.keys
            server = stack.enter_context(serve(master, scenario.run.serve, keys=keys))
            nodes = ", ".join(dict.fromkeys(assignment.agent.nodes for assignment in remote))
            log.info("the agents of %s can connect to %s", nodes, server.address)
        recorder = self._recorder(runner.time_spent if runner else TimeSpent())
        self.callbacks.stage("train", 0, episodes)
        own_loop.run(runner, classes, recorder, self.progress, self.callbacks)
        if any(agent.can_save for agent in classes):
            self.folder.tables.note_in(self.progress)
            path = self.folder.path
            checkpoints.write(
                path, self.progress, lambda to: saving.save_agents(to, classes), best=False
            )

    def _check_own_loops(self, who: str) -> None:
        job, settings = self.job, self.scenario.run
        refused = {
            "--test": job.test,
            "--recover": job.recover,
            "[federation]": self.scenario.federation,
            "dataset in [run]": settings.dataset,
            "several simulators": self.simulators.count > 1,
        }
        for what in filter(refused.get, refused):
            raise ScenarioError(f"{who} owns its loop, so {what} cannot work; write it as a class")
        if settings.eval_episodes or settings.baselines:
            log.warning("there is no evaluation and no baseline, since %s owns its loop", who)


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
