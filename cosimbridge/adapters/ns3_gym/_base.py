"""What both envs for an ns3-gym simulation share: ns3-gym's arguments, as a scenario."""

import logging
import math
import os
import re
import shlex
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from cosimbridge.adapters._drop_in import DropInEnv
from cosimbridge.errors import CosimWarning, ScenarioError
from cosimbridge.launch.kinds.ns3_gym import Ns3GymLauncher
from cosimbridge.scenario import Scenario
from cosimbridge.settings.omnetpp_ini import without_dashes

log = logging.getLogger("cosimbridge")

Launcher = TypeVar("Launcher", bound=Ns3GymLauncher)


def _program_in(folder: Path, home: Path) -> str:
    """Under waf it is named as its folder. In scratch/, `./ns3` names it as the file with main."""
    if folder.is_relative_to(home / "scratch") and not (folder / "CMakeLists.txt").exists():
        for source in sorted(folder.glob("*.cc")):
            if re.search(rb"\bmain\s*\(", source.read_bytes()):
                return source.relative_to(home).with_suffix("").as_posix()
    return folder.name


def _find_ns3(folder: Path) -> tuple[Path, list[str]]:
    """ns-3's folder, and the command that runs the program in `folder`."""
    for home in (folder, *folder.parents):
        for script, run in (("ns3", "run"), ("waf", "--run")):
            if (home / script).is_file() and os.access(home / script, os.X_OK):
                program = _program_in(folder, home) if script == "ns3" else folder.name
                return home, [f"./{script}", run, program]
    raise ScenarioError(
        f"there is no ns3 or waf script in {folder} or above it; start in the simulation's folder, "
        'or name the program, as in Ns3Env(command="path/to/ns3 run NAME")'
    )


class Ns3GymEnv(DropInEnv[Launcher]):
    """It takes the arguments that `Ns3Env` describes."""

    _launcher_type: type[Launcher]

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
        self._is_awaited = False
        super().__init__(self._make_launcher())

    def _make_launcher(self) -> Launcher:
        given = without_dashes({str(key): str(value) for key, value in self.simArgs.items()})
        # On ns3-gym's command line, these two beat the arguments.
        port = given.pop("openGymPort", None) or self.port
        self._asked_seed = int(given.pop("simSeed", self.simSeed))
        keys = self._keys | ({"address": f"tcp://127.0.0.1:{port}"} if int(port) else {})
        sections: dict[str, Any] = {"simulator": keys, "simulator.parameters": given}
        return self._launcher_type(Scenario.from_dict(sections, self._folder))

    def _follow_arguments(self) -> None:
        """Takes in any change to `simSeed` and `simArgs`."""
        launcher = self._make_launcher()
        if self.startSim and launcher.scenario != self._launcher.scenario:
            self.close()
            self._launcher = launcher

    def _say_waiting(self) -> None:
        if not self.startSim and not self._is_awaited:
            self._is_awaited = True
            log.warning("%s", self._launcher.settings.waiting_at(f":{self.bound_port}"))

    def render(self, mode: str = "human") -> None:
        """There is nothing to show."""
