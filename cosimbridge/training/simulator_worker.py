"""A simulator's worker. It has a master and acting policies, and neither learns nor writes."""

import contextlib
import dataclasses
import logging
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from cosimbridge.agents.agent import Agent
from cosimbridge.agents.assignments import PolicyMap
from cosimbridge.agents.calls import Batch
from cosimbridge.agents.copies import CopyHost, Outbox, Relay, RelayHost
from cosimbridge.agents.parent import Parent
from cosimbridge.envs.backend import backend_of
from cosimbridge.envs.handle import ClaimHandle, read_pattern
from cosimbridge.envs.master import LauncherMaster, MasterEnv
from cosimbridge.errors import CosimError, CosimWarning
from cosimbridge.federated.last_models import LastModels
from cosimbridge.federated.lives import EvaluatedLives
from cosimbridge.launch.kinds import load_launcher
from cosimbridge.messages import StepResult
from cosimbridge.policies.user import UserErrors
from cosimbridge.scenario import Scenario
from cosimbridge.settings import objects
from cosimbridge.training.episode_runner import (
    EpisodeRounds,
    EpisodeRunner,
    PlannedEpisode,
    TimeSpent,
)
from cosimbridge.training.worker_calls import write_record
from cosimbridge.wire import remote_pb2
from cosimbridge.wire.remote import read_catalog, write_catalog

#: A worker hands its transitions over after so many, and gets fresh weights. With one exchange an
#: episode, two simulators learn the highway worse than one does from half as many episodes.
TRANSITIONS_PER_EXCHANGE = 128


class SimulatorWorker:
    """Takes the calls of a `WorkerPool`: `catalog` or `launch_early`, and then `play`."""

    def __init__(self, parent: Parent, master: MasterEnv | None = None) -> None:
        """A thread is given its master. A process opens its own."""
        self._parent = parent
        self._master: MasterEnv | None = master
        self._scenario = master.scenario if master else None
        self._own_catalog: bytes | None = None
        if not master:
            _forward_warnings(parent)
        self._outbox, self._relay = Outbox(), Relay(self._ask)
        self._agents: dict[int, Agent] = {}
        self._runner: EpisodeRunner | None = None

    def play(self, order: dict[str, Any], setup: dict[str, Any] | None) -> list[Any]:
        """`setup` comes with a worker's first episode."""
        if setup:
            self._prepare(**setup)
        agents = [self._agent(**facts) for facts in order["agents"]]
        planned = PlannedEpisode(**order["plan"], agents=agents)
        assert self._master
        for seed, condition in order["elsewhere"]:
            backend_of(self._master).coordinator.supervisor.skip(seed, condition)
        if self._runner is None:
            self._runner = EpisodeRunner(self._master, self._policy_map, agents)
        exchanges = _Exchanges(self._ask, self._outbox, self._agents, planned.seed or 0)
        exchanges.install(order["states"])
        self._outbox.is_open = order["learning"]
        rounds: EpisodeRounds | None = exchanges if order["learning"] else self._lives(order)
        self._runner.time_spent = time_spent = TimeSpent()
        record = self._runner.play_episode(planned, rounds)
        return [self._outbox.take(), write_record(record), dataclasses.asdict(time_spent)]

    def _ask(self, verb: str, *arguments: Any) -> Any:
        """The wait for its turn does not count against `agent_timeout`."""
        answer, seconds = self._parent.ask("answer", verb, *arguments)
        assert self._master
        with (coordinator := backend_of(self._master).coordinator).lock:
            coordinator.watchdog.count_only(seconds)
        return answer

    def catalog(self, opening: dict[str, Any]) -> bytes:
        return write_catalog(backend_of(self._open(**opening)).catalog()).SerializeToString()

    def launch_early(self, opening: dict[str, Any]) -> None:
        """While the first worker finds the catalog. What goes wrong here shows in an episode."""
        with contextlib.suppress(CosimError):
            if not self._open(**opening).conditions():  # Or it would launch the wrong one.
                self._own_catalog = self.catalog(opening)

    def _open(self, sections: Any, folder: str, seed: int, output: str, stride: int) -> MasterEnv:
        if self._master is None:
            if self._scenario is None:
                with UserErrors("bringing the policies into a simulator's worker"):
                    self._scenario = Scenario.from_dict(objects.unpack(sections), folder)
            launcher = load_launcher(self._scenario)
            # The parent builds. A build here could replace the program while another launches it.
            launcher.is_built = True
            self._master = LauncherMaster(launcher, seed=seed, output=output)
        backend_of(self._master).coordinator.supervisor.stride = stride
        return self._master

    def _prepare(self, opening: dict[str, Any], catalog: bytes, nodes: str, seed: int) -> None:
        if self._own_catalog not in (None, catalog):  # Its episode has fewer nodes than the first.
            self.close()
        master = self._open(**opening)
        self._folder, self._seed, backend = master.scenario.folder, seed, backend_of(master)
        backend.coordinator.adopt(read_catalog(remote_pb2.Catalog.FromString(catalog)))
        backend.results()
        self._policy_map = PolicyMap(
            master.scenario.agents,
            backend.catalog(),
            read_pattern(nodes) if nodes else None,
            federation=master.scenario.federation,
        )

    def _agent(self, key: int, flags: dict[str, Any], new: dict[str, Any] | None) -> Agent:
        if new:
            self._agents[key] = self._build(key, **new)
        vars(agent := self._agents[key]).update(flags)
        if isinstance(agent.host, CopyHost) and agent.drawing is not None:
            agent.set_drawing(agent.drawing)
        return agent

    def _build(self, key: int, place: int, baseline: Any, copied: bool, facts: Any) -> Agent:
        assignment = self._policy_map.assignments[place]
        if baseline:
            assignment = assignment.for_baseline(baseline, facts["options"])
        has_notes = "take_notes" in facts["methods"]
        host = (
            CopyHost(key, self._outbox, has_notes=has_notes)
            if copied
            else RelayHost(key, self._relay)
        )
        agent = Agent(assignment, self._folder, self._seed, host)
        if copied:
            agent.find()
        agent.mirror(facts)
        if copied:
            agent.build()
        return agent

    def _lives(self, order: dict[str, Any]) -> EvaluatedLives | None:
        last = {self._agents[key]: LastModels.of(each) for key, each in order["lives"].items()}
        return EvaluatedLives(last) or None

    def close(self) -> None:
        if self._master:
            self._master.close()
            self._master = None


class _Exchanges:
    """In one episode of training: hands the transitions over, and takes fresh weights."""

    def __init__(
        self, ask: Callable[..., Any], outbox: Outbox, agents: Mapping[int, Agent], seed: int
    ) -> None:
        self._ask, self._outbox, self._agents = ask, outbox, agents
        self._seed, self._count = seed, 0

    def install(self, states: Mapping[int, Any]) -> None:
        """A copy's noise depends on no earlier episode, so a resumed run gets the same."""
        self._count += 1
        for key, state in states.items():
            agent = self._agents[key]
            agent.host.call("set_acting_state", state, agent.seed_for("", self._seed, self._count))

    def start(self, claim: ClaimHandle, first: StepResult, skipped: int) -> None:
        pass

    def before(self, batches: Mapping[Agent, Batch]) -> None:
        pass

    def after(self, result: StepResult, batches: Mapping[Agent, Batch]) -> None:
        if self._outbox.count >= TRANSITIONS_PER_EXCHANGE and not result.over:
            self.install(self._ask("learn", self._outbox.take()))


class _LogForwarder(logging.Handler):
    """Only the parent shows the log, and keeps its warnings."""

    def __init__(self, parent: Parent) -> None:
        super().__init__()
        self._parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        self._parent.tell("log", record.levelno, record.getMessage())


def _forward_warnings(parent: Parent) -> None:
    log = logging.getLogger("cosimbridge")
    log.addHandler(_LogForwarder(parent))
    log.setLevel(logging.INFO)
    log.propagate, show = False, warnings.showwarning

    def forward(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if issubclass(category, CosimWarning):
            parent.tell("warn", str(message))
        else:
            show(message, category, *place)

    warnings.simplefilter("always", CosimWarning)
    warnings.showwarning = forward  # type: ignore[assignment]
