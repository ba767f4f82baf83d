"""An ns3-gym simulation as a Gymnasium env."""

import contextlib
import functools
import logging
import math
import os
import shlex
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.adapters._drop_in import DropInEnv
from cosimbridge.envs.master import MasterEnv
from cosimbridge.errors import CosimWarning, ScenarioError
from cosimbridge.launch.kinds.ns3_gym import Ns3GymLauncher
from cosimbridge.scenario import Scenario
from cosimbridge.settings.omnetpp_ini import without_dashes
from cosimbridge.wire.codec import Codec, SpaceMismatch, make_codec
from cosimbridge.wire.dialect import Dialect, WarnOnce
from cosimbridge.wire.foreign.layout import NODE
from cosimbridge.wire.ns3_gym.dialect import Ns3GymDialect
from cosimbridge.wire.ns3_gym.values import widest_space
from cosimbridge.wire.ns3_gym_pb2 import Part
from cosimbridge.wire.spaces import Space

log = logging.getLogger("cosimbridge")


class _LenientLauncher(Ns3GymLauncher):
    """Launches a simulation that gets actions beyond their bounds too, as under ns3-gym."""

    declared_actions: Space

    def dialect(self, warn: WarnOnce) -> Dialect:
        return _LenientDialect(self, warn)


class _LenientDialect(Ns3GymDialect):
    """ns3-gym's dialect, which takes any action that its messages can carry."""

    def __init__(self, launcher: _LenientLauncher, warn: WarnOnce) -> None:
        super().__init__(launcher.settings, warn)
        self._launcher = launcher

    def action_space(self, declared: Part) -> Space:
        self._launcher.declared_actions = super().action_space(declared)
        return widest_space(declared)


def _find_ns3(folder: Path) -> tuple[Path, list[str]]:
    """ns-3's folder, and the command that runs the program which is named as `folder` is."""
    for home in (folder, *folder.parents):
        for script, run in (("ns3", "run"), ("waf", "--run")):
            if (home / script).is_file() and os.access(home / script, os.X_OK):
                return home, [f"./{script}", run, folder.name]
    raise ScenarioError(
        f"there is no ns3 or waf script in {folder} or above it; start in the simulation's folder, "
        'or name the program, as in Ns3Env(command="path/to/ns3 run NAME")'
    )


class Ns3Env(DropInEnv[_LenientLauncher]):
    """An ns3-gym simulation as a Gymnasium env. Asking for a space launches it.

    Args:
        stepTime: It has no effect, as in ns3-gym.
        port: By default a free one, or 5555 if `startSim` is False.
        startSim: False waits at `port` for a simulator that is started by hand.
        simSeed: That of the next episode, from which the later ones follow. 0 draws one.
        simArgs: More options for the program, such as {"--simTime": 20}.
        debug: Whether to show the simulator's output.
        command: What to run. By default `./ns3 run` with the name of the current folder.
        timeout: Seconds that the simulator may be silent: 60, or `math.inf` if started by hand.
        on_crash: "truncate" makes a crash the end of the episode, not an error.
        action_as: "double" if the C++ casts an action to a container of doubles.
    """

    def __init__(
        self,
        stepTime: float = 0,
        port: int = 0,
        startSim: bool = True,
        simSeed: int = 0,
        simArgs: Mapping[str, Any] | None = None,
        debug: bool = False,
        *,
        command: str | Sequence[str] | None = None,
        timeout: float | None = None,
        on_crash: str = "raise",
        action_as: str = "float",
    ) -> None:
        if stepTime:
            text = "stepTime has no effect, as in ns3-gym; give the program's own option in simArgs"
            warnings.warn(text, CosimWarning, stacklevel=2)
        self.stepTime, self.port, self.startSim, self.debug = stepTime, port, startSim, debug
        #: Changes to these two hold from the next `reset` on.
        self.simSeed, self.simArgs = simSeed, {} if simArgs is None else simArgs
        self._folder = Path.cwd()
        if timeout is None:
            timeout = 60 if startSim else math.inf
        self._keys: dict[str, Any] = {
            "kind": "ns3-gym",
            "launch": bool(startSim),
            "echo": bool(debug),
            "timeout": None if timeout >= 1e9 else timeout,
            "on_crash": on_crash,
            "action_as": action_as,
        }
        if startSim and command is None:
            self._folder, command = _find_ns3(self._folder)
        if startSim and command is not None:
            self._keys["command"] = command if isinstance(command, str) else shlex.join(command)
        self._used_seed = 0
        self._warned = self._is_awaited = False
        super().__init__(self._make_launcher())

    def _make_launcher(self) -> _LenientLauncher:
        given = without_dashes({str(key): str(value) for key, value in self.simArgs.items()})
        # On ns3-gym's command line, these two beat the arguments.
        port = given.pop("openGymPort", None) or self.port
        self._asked_seed = int(given.pop("simSeed", self.simSeed))
        keys = self._keys | ({"address": f"tcp://127.0.0.1:{port}"} if int(port) else {})
        sections: dict[str, Any] = {"simulator": keys, "simulator.parameters": given}
        return _LenientLauncher(Scenario.from_dict(sections, self._folder))

    def _first_seed(self) -> int | None:
        return self._asked_seed or None

    def _read_spaces(self, master: MasterEnv) -> tuple[Space, Space]:
        if master.episode_over:
            self._say_waiting()
        return master.observation_space(NODE), self._launcher.declared_actions

    def _say_waiting(self) -> None:
        if not self.startSim and not self._is_awaited:
            self._is_awaited = True
            log.warning("%s", self._launcher.settings.waiting_at(f":{self.bound_port}"))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        launcher = self._make_launcher()
        if self.startSim and launcher.scenario != self._launcher.scenario:
            self.close()
            self._launcher = launcher
        if seed is None and self._asked_seed != self._used_seed:
            seed = self._asked_seed or None
        self._used_seed = self._asked_seed
        if self._start is None:
            self._say_waiting()
        self._is_awaited = False
        # Scripts for ns3-gym often reset twice, and only the first launches.
        return self._reset(seed, options, again=seed is not None and self.startSim)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._warned and self._is_playing:
            with contextlib.suppress(SpaceMismatch):  # The master refuses it, and says why.
                self._action_codec.encode(action, self._warn_of_bounds)
        return super().step(action)

    @functools.cached_property
    def _action_codec(self) -> Codec:
        return make_codec(self.action_space, "action")

    def _warn_of_bounds(self, path: str, text: str) -> None:
        if not self._warned:
            self._warned = True
            text = f"{path} {text}; such actions are passed on as they are, as in ns3-gym"
            warnings.warn(text, CosimWarning, stacklevel=2)

    def get_random_action(self) -> Any:
        return self.action_space.sample()

    def render(self, mode: str = "human") -> None:
        """There is nothing to show."""
