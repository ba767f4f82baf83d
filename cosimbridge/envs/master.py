"""`MasterEnv`: one simulation, and the claims on its nodes."""

import copy
import math
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.core.seeds import MODULUS
from cosimbridge.envs.backend import Master
from cosimbridge.envs.coordinator import Coordinator, Fallback
from cosimbridge.envs.group import Group, Infos, Step, check_seed
from cosimbridge.envs.handle import read_pattern
from cosimbridge.envs.local import LocalBackend
from cosimbridge.envs.network import NetworkAccess
from cosimbridge.envs.proxy import Proxy
from cosimbridge.errors import UsageError, with_hint
from cosimbridge.launch.kinds import load_launcher
from cosimbridge.launch.kinds.base import Launcher
from cosimbridge.launch.pending import PendingSimulators
from cosimbridge.messages import NetworkEvents
from cosimbridge.metrics import Metric
from cosimbridge.nodes import Pattern
from cosimbridge.scenario import Scenario

ScenarioLike = Scenario | str | os.PathLike[str]


class MasterEnv(Master):
    """Runs a scenario's simulator, and routes its decisions to proxies and groups.

    Args:
        scenario: A scenario file, or a `Scenario`.
        seed: The first episode's seed. By default `seed` in `[run]`, or else a random one.
        wait_for: Fixed nodes whose agents the first episode waits for.
        fallback: `fallback(node, observation)` acts for nodes that no agent plays. By default
            the simulator's own rule does.
        agent_timeout: Seconds after which an agent that makes the others wait loses its nodes.
        output: A folder that keeps each episode's simulator log and result files.
    """

    _backend: LocalBackend
    # Where several masters wait for simulators at one address.
    _shared: PendingSimulators | None = None

    @with_hint()
    def __init__(
        self,
        scenario: ScenarioLike,
        seed: int | None = None,
        *,
        wait_for: str | Sequence[str] | None = None,
        fallback: Fallback | None = None,
        agent_timeout: float | None = None,
        output: str | os.PathLike[str] | None = None,
    ) -> None:
        self.scenario = scenario if isinstance(scenario, Scenario) else Scenario.load(scenario)
        seed_from_scenario = seed is None and self.scenario.run.seed is not None
        seed = check_seed(self.scenario.run.seed if seed is None else seed)
        agent_timeout = self.scenario.run.agent_timeout if agent_timeout is None else agent_timeout
        if agent_timeout is not None and not 0 < agent_timeout < math.inf:
            raise UsageError(f"agent_timeout is in seconds above zero, not {agent_timeout!r}")
        expected = None if wait_for is None else read_pattern(wait_for)
        self._own: Group | None = None
        self._coordinator = Coordinator(
            self._load_launcher(),
            secrets.randbelow(MODULUS) if seed is None else seed,
            fallback=fallback,
            agent_timeout=agent_timeout,
            output=None if output is None else Path(output).absolute(),
            shared=self._shared,
        )
        self._coordinator.seed_use.seed_from_scenario = seed_from_scenario
        self._backend = LocalBackend(self._coordinator, expected)

    def _load_launcher(self) -> Launcher:
        return load_launcher(self.scenario)

    def conditions(self, phase: str = "train") -> tuple[str, ...]:
        """The names in `train_on`, `eval_on` or `test_on`. Empty if the scenario has none."""
        return self._coordinator.conditions.names(phase)

    # The running episode, or else the latest.

    def state(self) -> Any:
        """The simulator's global state; None if it has sent none yet."""
        if self.state_space is None:
            raise UsageError("the simulator has no global state; for one, call declare_state")
        episode = self._coordinator.router.episode
        return copy.deepcopy(episode.state) if episode else None

    @property
    def metrics(self) -> dict[str, dict[str, Metric]]:
        """The network figures, by node and then by name. The node "" is the whole network."""
        with self._coordinator.lock:
            self._coordinator.router.catch_up()
            episode = self._coordinator.router.episode
            return copy.deepcopy(episode.result.metrics) if episode else {}

    @property
    def condition(self) -> str:
        """Empty before the first episode, or if the scenario has no conditions."""
        episode = self._coordinator.router.episode
        return episode.result.condition if episode else ""

    @property
    def address(self) -> str | None:
        """Where a simulator of `kind = external` must connect."""
        return self._coordinator.supervisor.address

    def proxy(self, node: str) -> Proxy:
        """Claims one fixed node, as a Gymnasium env."""
        self._coordinator.seed_use.serves_env = True
        return super().proxy(node)

    def listen(self) -> Group:
        """A group that holds no node. It uses the `network`, and hears of every node's reports.

        Its `reset` returns at the first report or decision. No node is ever due.
        """
        return Group(self._backend.listen())

    # The master's own loop, which claims every node.

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        """Claims all nodes, and starts an episode, as `Group.reset` does."""
        if self._own is None:
            self._own = Group(self._backend.claim(Pattern("*")))
        return self._own.reset(seed=seed, options=options)

    def step(self, actions: Mapping[str, Any]) -> Step:
        """Takes an action for each node in `due`, as `Group.step` does."""
        if self._own is None:
            raise UsageError("the master's own loop is not playing; call reset first")
        return self._own.step(actions)

    @property
    def due(self) -> list[str]:
        """The nodes that need an action in the next `step`."""
        return self._own.due if self._own else []

    @property
    def episode_over(self) -> bool:
        """True after the last `step` of an episode, and before the first `reset`."""
        return self._own.episode_over if self._own else True

    @property
    def network(self) -> NetworkAccess:
        """As `Group.network`, for the master's own loop."""
        if self._own is None:
            raise UsageError("the master's own loop is not playing; call reset first")
        return self._own.network

    @property
    def events(self) -> NetworkEvents:
        """As `Group.events`, for the master's own loop."""
        return self._own.events if self._own else NetworkEvents()


class LauncherMaster(MasterEnv):
    """A master with a launcher that its caller has made. `settings` are those of `MasterEnv`."""

    def __init__(
        self, launcher: Launcher, *, shared: PendingSimulators | None = None, **settings: Any
    ) -> None:
        self._launcher, self._shared = launcher, shared
        super().__init__(launcher.scenario, **settings)

    def _load_launcher(self) -> Launcher:
        return self._launcher
