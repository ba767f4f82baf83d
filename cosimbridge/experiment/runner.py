"""Carries a job out: opens its folder, masters and policies, and closes them whatever happens."""

import contextlib
import dataclasses
import functools
import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.core.seeds import MODULUS, episode_seed, testing_seed
from cosimbridge.envs.backend import Master, backend_of
from cosimbridge.envs.handle import read_pattern, select
from cosimbridge.envs.master import MasterEnv
from cosimbridge.envs.pool import open_masters, share_catalog
from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.experiment import checkpoints, inputs
from cosimbridge.experiment.checkpoints import Progress
from cosimbridge.experiment.folder import RunFolder, latest_run
from cosimbridge.experiment.job import Connection, Job, Watcher
from cosimbridge.experiment.outsiders import Outsiders
from cosimbridge.experiment.player import Effort, Player
from cosimbridge.experiment.recorder import Recorder
from cosimbridge.experiment.resume import check_same
from cosimbridge.experiment.roster import Roster
from cosimbridge.experiment.rounds import Rounds
from cosimbridge.experiment.text import listed, plural
from cosimbridge.experiment.trainer import Trainer
from cosimbridge.experiment.units import Unit
from cosimbridge.launch.conditions import condition_names
from cosimbridge.launch.process import Process
from cosimbridge.links.address import private_folder
from cosimbridge.policies.loading import load_policy
from cosimbridge.remote.client import RemoteMaster
from cosimbridge.remote.server import serve
from cosimbridge.scenario import Scenario

log = logging.getLogger("cosimbridge")

_TRAINING_EPISODES = _TEST_EPISODES = 10


def check_policies(scenario: Scenario) -> None:
    """A misspelt name shows before a simulator is built, or a folder is made."""
    for agent in scenario.agents:
        if agent.policy != "remote" and not agent.in_process:
            load_policy(agent.policy, scenario.folder)


def run(job: Job, watcher: Watcher | None = None) -> None:
    check_policies(job.scenario)
    if job.source:
        source = checkpoints.find(job.source, best=job.test)
        if job.out.resolve() in source.resolve().parents:
            raise UsageError(f"{job.source} lies in {job.out}; write the new run elsewhere")
        job = dataclasses.replace(job, source=source)
    folder = RunFolder(job.out, resume=job.recover, overwrite=job.overwrite)
    with contextlib.closing(folder), _keeping_warnings(folder):
        work = _Run(job, folder, watcher or Watcher())
        try:
            with contextlib.ExitStack() as stack:
                work.carry_out(stack)
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt)
            with contextlib.suppress(OSError):
                folder.record["files"] = inputs.without_outputs(folder.record, job.scenario)
                folder.end("interrupted" if stopped else "failed", None if stopped else str(error))
            raise
        folder.record["files"] = inputs.without_outputs(folder.record, job.scenario)
        folder.end("finished")


class _WarningKeeper(logging.Handler):
    """Copies the log's warnings into run.json, where a benchmark finds them."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(logging.WARNING)
        self._folder = folder

    def emit(self, record: logging.LogRecord) -> None:
        self._folder.warn([record.getMessage()])


@contextlib.contextmanager
def _keeping_warnings(folder: RunFolder) -> Iterator[None]:
    log.addHandler(keeper := _WarningKeeper(folder))
    try:
        yield
    finally:
        log.removeHandler(keeper)


class _Run:
    def __init__(self, job: Job, folder: RunFolder, watcher: Watcher) -> None:
        self.job, self.scenario, self.folder, self.watcher = job, job.scenario, folder, watcher
        record, seed = folder.record, job.scenario.run.seed
        self.source, self.checkpoint = job.source, None
        if record:
            check_same(job, folder)
            seed, self.checkpoint = record["seed"], checkpoints.latest(folder.path)
            if record["source"] and not self.checkpoint:
                self.source = checkpoints.find(folder.path / record["source"], best=job.test)
        self.seed = secrets.randbelow(MODULUS) if seed is None else seed
        self.progress = (
            checkpoints.read_progress(self.checkpoint) if self.checkpoint else Progress()
        )
        if record:
            folder.rewind(self.progress.episodes, self.progress.tables)
            self._warn_on_resuming(record)
        origin = record["source"] if record else folder.relative(self.source)
        mode = "test" if job.test else "train"
        folder.begin(
            self.scenario,
            files=record.get("files", {}) if self.progress.episodes else {},
            mode=mode,
            seed=self.seed,
            source=origin,
            nodes=job.nodes,
            labels=job.labels or record.get("labels"),
        )

    def _warn_on_resuming(self, record: Mapping[str, Any]) -> None:
        job, trained = self.job, self.progress.trained
        if self.progress.episodes and (names := inputs.changed(record, job.scenario)):
            log.warning("%s changed after %s", listed(names), plural(trained, "training episode"))
        stored = record["source"] and (self.folder.path / record["source"]).resolve()
        if job.source and job.source.resolve() != stored:
            log.warning("--recover-from has no effect, since %s holds a run that goes on", job.out)
        if (wanted := job.scenario.run.episodes) is not None and wanted < trained:
            log.warning("%d episodes have no effect, since %d are trained already", wanted, trained)
            self.scenario = job.scenario._with({"run.episodes": trained})

    def carry_out(self, stack: contextlib.ExitStack) -> None:
        job, scenario = self.job, self.scenario
        # The policies are closed after the masters, so that no simulator waits for them.
        policies = stack.enter_context(contextlib.ExitStack())
        hosts = self._open_hosts(stack)
        catalog, only = (
            backend_of(hosts[0]).catalog(),
            read_pattern(job.nodes) if job.nodes else None,
        )
        if only:
            select(catalog, only)
        if scenario.run.team:
            try:
                catalog.select(read_pattern(scenario.run.team))
            except ValueError as error:
                raise ScenarioError(f"team in [run]: {error}") from None
        if len(hosts) > 1:
            share_catalog([host for host in hosts if isinstance(host, MasterEnv)])
        for host in hosts:
            backend_of(host).results()
        self.roster = Roster(scenario.agents, catalog, only)
        units = []
        for post in self.roster.posts:
            if post.agent.policy != "remote":
                units.append(Unit(post, scenario.folder, self.seed))
                policies.callback(units[-1].close)
        for unit in units:
            unit.find()
        classes = [unit for unit in units if unit.is_class]
        for unit in classes:
            unit.build()
        outside = [post for post in self.roster.posts if post not in [u.post for u in classes]]
        learners = [*outside, *(unit.post for unit in classes if unit.learns)]
        active = [post for post in self.roster.posts if post.agent.policy != "simulator"]
        self.judged = list(
            dict.fromkeys(p.agent.name for p in learners or active or self.roster.posts)
        )
        # Only now has the build made the model's program.
        files = inputs.checksums(scenario) | self.folder.record["files"]
        self.folder.update(team=self.judged, files=files)
        if job.source and not any(unit.can_save for unit in classes) and not job.labels:
            log.warning("no policy here can load a checkpoint, so --recover-from gives none")
        if outside and not (job.connect and len(units) == len(classes)):
            self._with_outsiders(stack, hosts, units)
        elif classes:
            self._with_classes(stack, hosts, classes)
        else:
            raise ScenarioError("all agents have policy = remote, so --connect has nothing to run")

    def _open_hosts(self, stack: contextlib.ExitStack) -> Sequence[Master]:
        job, simulator = self.job, self.scenario.simulator
        if to := job.connect:
            if self.scenario.run.simulators > 1:
                raise ScenarioError("--connect reaches one simulator, so simulators must be 1")
            self.lanes = []
            return [stack.enter_context(RemoteMaster(to.address, key=to.key, insecure=to.insecure))]
        count = max(self.scenario.run.simulators, getattr(simulator, "max_concurrent", 1))
        running = self.folder.running
        self.lanes = [running / str(i) for i in range(count)] if count > 1 else [running]
        # The launch that tells the spaces then also serves the first episode.
        first = (
            testing_seed(self.seed, 0)
            if job.test
            else episode_seed(self.seed, self.progress.trained)
        )
        masters = stack.enter_context(
            open_masters(self.scenario, count, seed=first, output=running)
        )
        stack.callback(self._keep_warnings, masters)
        if masters[0].address:
            log.info("waiting for a simulator; start it with COSIM_ADDRESS=%s", masters[0].address)
        return masters

    def _keep_warnings(self, masters: Sequence[MasterEnv]) -> None:
        for master in masters:
            self.folder.warn(backend_of(master).warnings)

    def _recorder(self, hosts: Sequence[Master], effort: Effort) -> Recorder:
        masters = [host for host in hosts if isinstance(host, MasterEnv)]
        before = sum(backend_of(master).waited for master in masters)

        def simulator_seconds() -> float | None:
            waited = sum(backend_of(master).waited for master in masters) - before
            return waited / len(masters) if masters else None

        self.watcher.started(effort, simulator_seconds)
        return Recorder(
            self.folder,
            self.roster,
            self.progress,
            self.watcher,
            lanes=self.lanes,
            unheld="" if self.job.connect and self.job.nodes else "simulator",
        )

    def _with_classes(
        self, stack: contextlib.ExitStack, hosts: Sequence[Master], units: Sequence[Unit]
    ) -> None:
        job, scenario, settings = self.job, self.scenario, self.scenario.run
        learning = any(unit.learns for unit in units)
        if job.test and learning and not self.source:
            self.source = checkpoints.find(latest_run(scenario.name), best=True)
            self.folder.update(source=self.folder.relative(self.source))
        if self.checkpoint and self.progress.trained:
            checkpoints.load_units(self.checkpoint, units)
        elif source := self.checkpoint or self.source:
            saved = [unit for unit in units if unit.can_save or not self.checkpoint]
            checkpoints.load_units(source, saved, prefer_global=not self.checkpoint)
            if not self.checkpoint:
                log.info("the policies start from %s", _short(source))
        rounds = None
        if scenario.federation and not job.test:
            rounds = Rounds(scenario.federation, units, scenario.folder, self.seed)
            if self.checkpoint:
                rounds.load(self.checkpoint)
        eager = settings.batching == "eager" or scenario.simulator.kind == "external"
        player = Player(hosts, self.roster, units, eager=eager)
        trainer = Trainer(
            scenario=scenario,
            seed=self.seed,
            folder=self.folder,
            progress=self.progress,
            units=units,
            judged=self.judged,
            conditions=functools.cache(functools.partial(condition_names, scenario)),
            player=player,
            lanes=len(hosts),
            guest=job.connect is not None,
            recorder=self._recorder(hosts, player.effort),
            rounds=rounds,
            watcher=self.watcher,
        )
        if job.test:
            trainer.test(settings.test_episodes or settings.eval_episodes or _TEST_EPISODES)
        elif settings.episodes is not None:
            trainer.train(settings.episodes)
        else:
            trainer.train(_TRAINING_EPISODES if learning else 1)

    def _with_outsiders(
        self, stack: contextlib.ExitStack, hosts: Sequence[Master], units: Sequence[Unit]
    ) -> None:
        job, scenario, host = self.job, self.scenario, hosts[0]
        functions = [unit for unit in units if not unit.is_class]
        classes = [unit for unit in units if unit.is_class and unit.agent.policy != "simulator"]
        remote = [] if job.connect else [p for p in self.roster.posts if p.agent.policy == "remote"]
        self._check_outsiders(functions[0].who if functions else "policy = remote", len(hosts))
        if self.source:
            checkpoints.load_units(self.source, classes, prefer_global=True)
        served, episodes = job.connect, scenario.run.episodes
        if isinstance(host, MasterEnv) and any(unit.agent.in_process for unit in functions):
            served = Connection(address=stack.enter_context(serve(host, _private(stack))).address)
        if episodes is None and not functions:
            episodes = _TRAINING_EPISODES
        player = Player([host], self.roster, classes, eager=False) if classes else None
        outsiders = Outsiders(host, functions, episodes, alone=not classes and not remote)
        outsiders.join(served)
        if isinstance(host, MasterEnv) and remote:
            if fixed := [node for post in remote for node in post.fixed]:
                host.expect(fixed)
            keys = scenario.run.keys and scenario.folder / scenario.run.keys
            server = stack.enter_context(serve(host, scenario.run.serve, keys=keys))
            nodes = ", ".join(dict.fromkeys(post.agent.nodes for post in remote))
            log.info("the agents of %s can connect to %s", nodes, server.address)
        recorder = self._recorder(hosts, player.effort if player else Effort())
        self.watcher.stage("train", 0, episodes)
        outsiders.run(player, classes, recorder, self.progress)
        if any(unit.can_save for unit in classes):
            self.progress.tables = self.folder.tables.sizes()
            path = self.folder.path
            checkpoints.write(
                path, self.progress, lambda to: checkpoints.save_units(to, classes), best=False
            )

    def _check_outsiders(self, who: str, lanes: int) -> None:
        job, settings = self.job, self.scenario.run
        refused = {
            "--test": job.test,
            "--recover": job.recover,
            "[federation]": self.scenario.federation,
            "several simulators": lanes > 1,
        }
        for what in filter(refused.get, refused):
            raise ScenarioError(f"{who} owns its loop, so {what} cannot work; write it as a class")
        if settings.eval_episodes or settings.baselines:
            log.warning("there is no evaluation and no baseline, since %s owns its loop", who)


def _private(stack: contextlib.ExitStack) -> str:
    """An address that only this user's processes can reach."""
    folder = private_folder()
    stack.callback(Process(remove=[folder]).close)
    return f"ipc://{folder}/agents"


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
