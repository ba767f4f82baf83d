"""`MasterEnv`: one simulation, and the claims on its nodes."""

import copy
import math
import os
import secrets
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from cosimbridge.core.seeds import MODULUS
from cosimbridge.envs.express import ExpressEngine
from cosimbridge.envs.group import Group, Infos, Step, check_seed
from cosimbridge.envs.local import LocalSeat
from cosimbridge.envs.proxy import Proxy, one_node
from cosimbridge.envs.reader import Fallback
from cosimbridge.envs.seat import Seat, expected_nodes, find, read_pattern, select
from cosimbridge.errors import UsageError
from cosimbridge.launch.kinds import load_kind
from cosimbridge.launch.kinds.base import Kind
from cosimbridge.messages import EpisodeResult, Metric
from cosimbridge.nodes import Pattern
from cosimbridge.scenario import Scenario
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.spaces import Space

ScenarioLike = Scenario | str | os.PathLike[str]


class MasterEnv:
    """Runs a scenario's simulator, and routes its decisions to proxies and groups.

    Args:
        scenario: A scenario file, or a `Scenario`.
        seed: That of the first episode. By default `seed` in [run], or else a drawn one.
        wait_for: Fixed nodes whose agents the first episode waits for.
        fallback: `fallback(node, observation)` acts for nodes that no agent plays. By default
            the simulator's own rule does.
        agent_timeout: Seconds after which an agent that holds up the others is sent away.
        output: A folder that keeps each episode's simulator log and result files.
    """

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
        self._wait_for = None if wait_for is None else read_pattern(wait_for)
        self._own: Group | None = None
        self._finished: deque[EpisodeResult] | None = None
        self._engine = ExpressEngine(
            self._kind(),
            secrets.randbelow(MODULUS) if seed is None else seed,
            fallback=fallback,
            agent_timeout=agent_timeout,
            output=None if output is None else Path(output).absolute(),
        )
        self._engine.stream.seed_from_scenario = seed_from_scenario
        self._finalizer = weakref.finalize(self, self._engine.close)

    def _kind(self) -> Kind:
        return load_kind(self.scenario)

    def conditions(self, phase: str = "train") -> tuple[str, ...]:
        """The names in `train_on`, `eval_on` or `test_on`. Empty if the scenario has none."""
        return self._engine.conditions.names(phase)

    # What the simulator has declared. The first of these to be asked launches it.

    @property
    def nodes(self) -> list[str]:
        """The fixed nodes, sorted."""
        return self._engine.catalog().nodes

    def observation_space(self, node: str) -> Space:
        return find(self._engine.catalog(), node).observation_space

    def action_space(self, node: str) -> Space:
        return find(self._engine.catalog(), node).action_space

    @property
    def state_space(self) -> Space | None:
        return self._engine.catalog().state_space

    # The running episode, or else the latest.

    def state(self) -> Any:
        """The simulator's global state; None if it has sent none yet."""
        if self.state_space is None:
            raise UsageError("the simulator has no global state; it would call declare_state")
        episode = self._engine.router.episode
        return copy.deepcopy(episode.state) if episode else None

    @property
    def metrics(self) -> dict[str, dict[str, Metric]]:
        """The network figures, by node and then by name. The node "" is the whole network."""
        with self._engine.lock:
            episode = self._engine.router.episode
            return copy.deepcopy(episode.result.metrics) if episode else {}

    @property
    def condition(self) -> str:
        """Empty before the first episode, or if the scenario has no conditions."""
        episode = self._engine.router.episode
        return episode.result.condition if episode else ""

    @property
    def address(self) -> str | None:
        """Where a simulator of `kind = external` must connect."""
        return self._engine.reader.address

    # Claims

    def proxy(self, node: str) -> Proxy:
        self._engine.stream.serves_env = True
        return Proxy(self._seat(one_node(node)))

    def group(self, nodes: str | Sequence[str]) -> Group:
        return Group(self._seat(read_pattern(nodes)))

    def expect(self, nodes: str | Sequence[str]) -> None:
        """The next episode waits until these fixed nodes are in `reset`, or have been closed."""
        self._engine.expect(expected_nodes(self._engine.catalog(), read_pattern(nodes)))

    def _catalog(self) -> Catalog:
        return self._engine.catalog()

    def _results(self) -> list[EpisodeResult]:
        if self._finished is None:
            self._finished = deque()
            self._engine.reader.listeners.append(self._finished.append)
        return [self._finished.popleft() for _ in range(len(self._finished))]

    def _seat(self, pattern: Pattern, *, until_end: bool = False) -> Seat:
        self._prepare(pattern)
        return LocalSeat(self._engine, pattern, until_end=until_end, owner=self)

    def _needs_catalog(self, pattern: Pattern) -> bool:
        # A claim on all nodes needs no early launch, whose seed might turn out wrong.
        return pattern.text != "*" or self._wait_for is not None

    def _prepare(self, pattern: Pattern) -> None:
        """Checks a pattern that is about to be claimed, and puts `wait_for` into force."""
        if not self._needs_catalog(pattern):
            return
        catalog = self._engine.catalog()
        select(catalog, pattern)
        with self._engine.lock:
            if self._wait_for is not None:
                self._engine.expect(expected_nodes(catalog, self._wait_for))
                self._wait_for = None

    # The master's own loop, which claims every node.

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        if self._own is None:
            self._prepare(everything := Pattern("*"))
            self._own = Group(LocalSeat(self._engine, everything, until_end=True, owner=None))
        return self._own.reset(seed=seed, options=options)

    def step(self, actions: Mapping[str, Any]) -> Step:
        if self._own is None:
            raise UsageError("the master's own loop is not playing; call reset first")
        return self._own.step(actions)

    @property
    def due(self) -> list[str]:
        return self._own.due if self._own else []

    @property
    def episode_over(self) -> bool:
        return self._own.episode_over if self._own else True

    def close(self) -> None:
        """Closes all claims and sees the simulator out. Any thread may call it, at any time."""
        self._engine.close()
        if self._engine.reader.closed:
            self._finalizer.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a MasterEnv cannot be copied or pickled; pass its Scenario instead")
