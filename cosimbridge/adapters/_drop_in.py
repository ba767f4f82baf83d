"""What the envs that stand in for those of other bridges share."""

import contextlib
import copy
import functools
import weakref
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import gymnasium

from cosimbridge.core.seeds import MODULUS
from cosimbridge.envs.group import check_seed
from cosimbridge.envs.master import LauncherMaster, MasterEnv
from cosimbridge.errors import ScenarioError, SimulatorError, UsageError
from cosimbridge.launch.kinds.base import Launcher
from cosimbridge.links.address import port_of
from cosimbridge.wire.foreign.layout import NODE
from cosimbridge.wire.spaces import Space

LauncherType = TypeVar("LauncherType", bound=Launcher)

# The keys of [simulator] that these envs have as arguments. Their users have no scenario file.
_ARGUMENTS = ("timeout", "command", "on_crash", "action_as = double")
# By fixed port, the env that has used it last.
_holders: "weakref.WeakValueDictionary[int, DropInEnv[Any]]" = weakref.WeakValueDictionary()


class DropInEnv(gymnasium.Env[Any, Any], Generic[LauncherType]):
    """One node as an env that may be reset after `close`, and shares a fixed port in turns."""

    def __init__(self, launcher: LauncherType) -> None:
        self._launcher = launcher
        self._master: MasterEnv | None = None
        #: What `reset` returned, until the first step.
        self._start: tuple[Any, dict[str, Any]] | None = None
        self._was_reset = self._was_closed = False
        if not self._rival():
            self._open()

    @property
    def _fixed_port(self) -> int:
        """0 if any will do."""
        launcher = self._launcher
        try:
            return port_of(launcher.scenario.simulator.address or launcher.default_address or "")
        except ValueError:
            return 0  # The master says what is wrong with it.

    @property
    def _is_playing(self) -> bool:
        return self._master is not None and not self._master.episode_over

    def _rival(self) -> "DropInEnv[Any] | None":
        """Another env that listens at this one's port."""
        other = _holders.get(self._fixed_port)
        if other is None or other is self or other._master is None:
            return None
        # Between two of its launches, an env does not listen.
        idle = other._launcher.launches and other._was_reset and not other._is_playing
        return None if idle else other

    def _open(self) -> MasterEnv:
        if other := self._rival():
            if other._is_playing:
                raise ScenarioError(
                    f"another env is in mid-episode at port {self._fixed_port}; close it first, "
                    "or leave the argument port out, so that each env gets a free one"
                )
            alike = (
                type(other) is type(self) and other._launcher.scenario == self._launcher.scenario
            )
            if alike and not self._launcher.launches:
                # A simulator that was started by hand may be there already, and greets only once.
                self._launcher, self._master, other._master = other._launcher, other._master, None
            other.close()
        if self._master is None:
            self._master = LauncherMaster(self._launcher, seed=self._first_seed())
        if self._fixed_port:
            _holders[self._fixed_port] = self
        return self._master

    def _first_seed(self) -> int | None:
        """If it is known, the launch that tells the spaces serves the first episode too."""
        return None

    @contextlib.contextmanager
    def _using(self) -> Iterator[MasterEnv]:
        try:
            yield self._master if self._master and self._is_playing else self._open()
        except (SimulatorError, ScenarioError) as error:
            text = str(error)
            for key in _ARGUMENTS:
                text = text.replace(f"{key} in [simulator]", f"{type(self).__name__}'s {key}")
            error.args = (text,)
            raise

    def _read_spaces(self, master: MasterEnv) -> tuple[Space, Space]:
        return master.observation_space(NODE), master.action_space(NODE)

    @functools.cached_property
    def _spaces(self) -> tuple[Space, Space]:
        other = self._rival()
        if other and other._launcher.scenario == self._launcher.scenario:
            if other._is_playing or "_spaces" in vars(other):
                return other._spaces
        with self._using() as master:
            return self._read_spaces(master)

    @functools.cached_property
    def observation_space(self) -> Space:  # type: ignore[override]
        return copy.deepcopy(self._spaces[0])

    @functools.cached_property
    def action_space(self) -> Space:  # type: ignore[override]
        return copy.deepcopy(self._spaces[1])

    @property
    def bound_port(self) -> int | None:
        """Where a simulator that is started by hand must connect."""
        if self._launcher.launches:
            return None
        address = self._master.address if self._master else None
        return port_of(address) if address else self._fixed_port or None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        # A simulator that was started by hand cannot be started again, nor is there any need to.
        return self._reset(seed, options, again=self._launcher.launches)

    def _reset(
        self, seed: int | None, options: dict[str, Any] | None, *, again: bool
    ) -> tuple[Any, dict[str, Any]]:
        """Without `again`, an episode that has had no step is kept."""
        super().reset(seed=check_seed(seed))
        if self._start is None or again:
            if seed is None and self._was_closed:
                seed = int(self.np_random.integers(MODULUS))
            self._start = None
            with self._using() as master:
                observations, infos = master.reset(seed=seed, options=options)
            self._start = observations[NODE], infos[NODE]
            self._was_reset, self._was_closed = True, False
        return copy.deepcopy(self._start)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._is_playing:
            raise UsageError("no episode is running; call reset first")
        self._start = None
        with self._using() as master:
            observations, rewards, terminations, truncations, infos = master.step({NODE: action})
        return observations[NODE], rewards[NODE], terminations[NODE], truncations[NODE], infos[NODE]

    def close(self) -> None:
        if self._master:
            self._master.close()
        self._master = self._start = None
        self._was_reset, self._was_closed = False, True
