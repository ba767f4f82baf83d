"""The course of a run whose clients train on data: its episodes, checkpoints and baselines."""

import contextlib
import dataclasses
import itertools
import logging
import math
from pathlib import Path

from cosimbridge.core.seeds import episode_seed
from cosimbridge.envs.backend import backend_of
from cosimbridge.envs.master import MasterEnv
from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.federated.flower_processes import find_app
from cosimbridge.federated.flower_server import FlowerServer
from cosimbridge.federated.simulated import Ledger, SimulatedNetwork
from cosimbridge.federated.task_results import TaskResults
from cosimbridge.federated.task_server import RoundServer, TaskServer
from cosimbridge.federated.task_workers import TaskWorkers
from cosimbridge.federated.tasks import find_task
from cosimbridge.launch.conditions import condition_names
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.packing import pack, read_packed
from cosimbridge.policies.weights import GLOBAL_MODEL, write_weights
from cosimbridge.scenario import Scenario
from cosimbridge.settings.federation import FederationSettings
from cosimbridge.settings.run import TASK_BASELINES
from cosimbridge.store import checkpoints
from cosimbridge.store.folder import RunFolder
from cosimbridge.store.progress import Progress
from cosimbridge.text import listed
from cosimbridge.training.callbacks import Callbacks
from cosimbridge.training.episode_runner import PlannedEpisode
from cosimbridge.training.input_check import InputCheck
from cosimbridge.training.job import Job
from cosimbridge.training.recorder import Recorder

log = logging.getLogger("cosimbridge")

# In a checkpoint: the server's folder, and in it the totals so far.
_FEDERATION, _TOTALS = "federation", "totals.bin"


def check_task(scenario: Scenario) -> None:
    """Before a simulator is built, or a folder is made."""
    settings = scenario.federation
    for name in scenario.run.baselines:
        if name in TASK_BASELINES and not scenario.is_supervised:
            raise ScenarioError(f"the baseline {name} needs a task in [federation]")
        if name not in TASK_BASELINES and scenario.is_supervised:
            raise ScenarioError(f"a task has the baselines perfect and alone, but not {name}")
    if settings and settings.is_supervised:
        for agent in scenario.agents:
            raise ScenarioError(
                f"with a task, nodes follow the model's own rules; leave [agent.{agent.name}] out"
            )
    if settings and settings.flower:
        if "alone" in scenario.run.baselines:
            raise ScenarioError("a Flower app has the baseline perfect, but cannot train alone")
        if not ((app := find_app(settings, scenario.folder)) / "pyproject.toml").is_file():
            raise ScenarioError(f"flower in [federation]: there is no pyproject.toml in {app}")
    if settings and settings.task:
        find_task(settings.task, settings.task_options, scenario.folder)


def check_flags(job: Job) -> None:
    flags = {"--test": job.test, "--connect": job.connect, "--nodes": job.nodes}
    for flag in filter(flags.get, flags) if job.scenario.is_supervised else ():
        raise UsageError(f"{flag} is for agents, and a run with a task has none")


@dataclasses.dataclass(kw_only=True)
class SupervisedRun:
    """`source` is another run's checkpoint to start from, and `checkpoint` is this run's own."""

    scenario: Scenario
    seed: int
    folder: RunFolder
    progress: Progress
    master: MasterEnv
    callbacks: Callbacks
    inputs: InputCheck
    source: Path | None
    checkpoint: Path | None

    def train(self) -> None:
        progress, run, settings = self.progress, self.scenario.run, self.scenario.federation
        assert settings
        # A Flower app says itself when it has had enough.
        episodes = run.episodes if run.episodes is not None else math.inf if settings.flower else 1
        self._conditions = condition_names(self.scenario, "train") or [""]
        if len(self._conditions) > episodes > 0 and not progress.episodes:
            raise ScenarioError(
                f"these conditions get no turn: {listed(self._conditions[int(episodes) :])}; raise "
                "episodes in [run], or set train_on"
            )
        with contextlib.ExitStack() as self._stack:
            self._workers: TaskWorkers | None = None
            self._claim = backend_of(self.master).listen()
            backend_of(self.master).results()
            server, results = self._open(settings, self.checkpoint)
            self.folder.start()
            self._recorder = Recorder(
                self.folder, None, progress, self.callbacks, output=self.folder.running, unheld=""
            )
            self._save(server, results)
            if settings.flower and episodes and not progress.trained:
                # First, since they are the same app, which would save its model over the run's.
                self._play_baselines(settings, episodes)
            while progress.trained < episodes and not (server.finished or self.callbacks.stopping):
                self.callbacks.stage("train", progress.trained, _total(episodes))
                self._play(settings, server, results, progress.trained, "")
                progress.baselines_done &= bool(settings.flower)
                if progress.trained == episodes and not (results.has_rounds or results.reached):
                    raise ScenarioError(
                        "there has been no round: too few clients were in reach at a time, or "
                        "the period is longer than an episode"
                    )
                if server.can_resume or progress.trained == episodes:
                    self._save(server, results)
            if settings.flower and progress.trained == episodes > 0 and not server.finished:
                log.warning("the Flower app has not come to its end; leave episodes in [run] out")
            if run.baselines and progress.trained and not progress.baselines_done:
                self._play_baselines(settings, episodes)
                if progress.baselines_done:
                    self._save(server, results)

    def _open(
        self, settings: FederationSettings, checkpoint: Path | None = None
    ) -> tuple[RoundServer, TaskResults]:
        results = TaskResults(settings, self.folder.tables, self.callbacks)
        server = (self._open_flower if settings.flower else self._open_task)(settings, results)
        if checkpoint:
            server.load(checkpoint / _FEDERATION)
            ledger, results.reached, results.has_rounds = read_packed(
                checkpoint / _FEDERATION / _TOTALS
            )
            results.ledger = Ledger(**ledger)
        return server, results

    def _open_task(self, settings: FederationSettings, results: TaskResults) -> RoundServer:
        home = self.scenario.folder
        if settings.processes > 1 and not self._workers:
            self._workers = TaskWorkers(settings, home, self.seed)
            self._stack.callback(self._workers.close)
        source = self.source and self.source / _FEDERATION
        if source and not source.is_dir():
            raise UsageError(f"{self.source} is not from a run with a task")
        return TaskServer(settings, home, self.seed, results, fitter=self._workers, source=source)

    def _open_flower(self, settings: FederationSettings, results: TaskResults) -> RoundServer:
        if self.source:
            raise UsageError("a Flower app makes its own first model, and takes none from a run")
        fixed_nodes = backend_of(self.master).fixed_nodes
        server = FlowerServer(settings, self.scenario.folder, self.seed, results, fixed_nodes)
        self._stack.callback(server.close)
        return server

    def _play_baselines(self, settings: FederationSettings, episodes: float) -> None:
        for name in self.scenario.run.baselines:
            self._play_baseline(name, _as_baseline(settings, name), episodes)
            self.progress.baselines_done = not self.callbacks.stopping

    def _play_baseline(self, name: str, settings: FederationSettings, episodes: float) -> None:
        server, results = self._open(settings)
        for place in itertools.count():
            if place == episodes or server.finished or self.callbacks.stopping:
                break
            self.callbacks.stage(name, place, _total(episodes))
            self._play(settings, server, results, place, name)

    def _play(
        self,
        settings: FederationSettings,
        server: RoundServer,
        results: TaskResults,
        place: int,
        baseline: str,
    ) -> None:
        condition = self._conditions[place % len(self._conditions)]
        number, seed = self.progress.episodes, episode_seed(self.seed, place)
        self._claim.submit_reset(seed, PlannedEpisode(number, seed, condition=condition).options)
        first = self._claim.receive()
        is_fixed = backend_of(self.master).is_fixed
        network = SimulatedNetwork(
            settings, self._claim, first, self.seed, results.ledger, is_fixed
        )
        trained = self.progress.trained + (not baseline)
        results.begin_episode(network, number, trained, is_baseline=bool(baseline))
        try:
            server.play(network)
            is_whole = network.over
            network.stop()
        except BaseException:
            if not baseline and results.has_rounds:
                self._keep_model(server.model)
            raise
        finally:
            results.write()
        (result,) = backend_of(self.master).results()
        if is_whole and result.end != "crashed":
            _check_clients(settings, network, number)
        if settings.flower and server.finished:
            self.inputs.drop_outputs()  # An app saves its model as it ends.
        result.nodes.clear()  # Those that decide follow the model's rule, so they have no result.
        self._recorder.episode(result, "baseline" if baseline else "train", baseline)

    def _keep_model(self, model: Weights | None) -> None:
        """No checkpoint is made inside an episode, and that may be all of the training."""
        if model:
            with contextlib.suppress(OSError):  # The run's own error says more.
                write_weights(path := self.folder.running / GLOBAL_MODEL, model)
                log.info("the model so far is in %s", path)

    def _save(self, server: RoundServer, results: TaskResults) -> None:
        def fill(checkpoint: Path) -> None:
            (folder := checkpoint / _FEDERATION).mkdir()
            server.save(folder)
            totals = vars(results.ledger), results.reached, results.has_rounds
            (folder / _TOTALS).write_bytes(pack(totals))

        self.folder.tables.note_in(self.progress)
        checkpoints.write(self.folder.path, self.progress, fill, best=False)


def _check_clients(settings: FederationSettings, network: SimulatedNetwork, episode: int) -> None:
    if not network.has_had_client:
        why = network.why_no_client()
        raise ScenarioError(f"there was no client in all of episode {episode}: {why}")
    if network.has_neighbours is False:
        raise ScenarioError(
            f"no client had a neighbour in all of episode {episode}, and topology = "
            f"{settings.topology} sends only to those; the model names them with gym.neighbours"
        )


def _total(episodes: float) -> int | None:
    return int(episodes) if episodes < math.inf else None


def _as_baseline(settings: FederationSettings, name: str) -> FederationSettings:
    perfect = dataclasses.replace(settings, network="formula", loss=0.0, bandwidth=None)
    if name == "perfect":
        return perfect
    return dataclasses.replace(perfect, strategy="none", selection=None, personal=())
