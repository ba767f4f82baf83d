"""kind = omnetpp: exactly one run of one configuration, with the episode's seed and folder."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from cosimbridge.errors import ScenarioError
from cosimbridge.launch.kinds.base import Kind, Launch
from cosimbridge.scenario import Scenario
from cosimbridge.settings.kinds.omnetpp import Settings

# Without SUMO_HOME, SUMO looks its schemas up on the web.
_SUMO_HOMES = ("/usr/share/sumo", "/usr/local/share/sumo", "/opt/homebrew/opt/sumo/share/sumo")
_OURS = ("seed-set", "result-dir")
_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")


class Launcher(Kind):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        assert isinstance(scenario.simulator, Settings)
        self.settings = scenario.simulator
        for name in scenario.parameters.keys() & _OURS:
            raise ScenarioError(f"{name} in [simulator.parameters]: each episode gets its own")

    def command(self, launch: Launch) -> Sequence[str]:
        settings = self.settings
        if not (self.scenario.folder / settings.ini).is_file():
            raise self.missing("ini", settings.ini)
        program = self.find_program(settings.command) if settings.command else self._guess()
        options = {
            "seed-set": str(launch.seed),
            "result-dir": str(launch.result_dir),  # OMNeT++ 5.7 would keep quotes in the path.
            # Any error would else become SIGTRAP, and its text be lost among other output.
            "debug-on-errors": "false",
            "print-undisposed": "false",
            "cmdenv-redirect-output": "false",
            "cmdenv-autoflush": "true",
        }
        return [
            *program,
            *("-u", settings.ui.capitalize(), "-f", settings.ini),
            *("-c", settings.config, "-r", str(settings.run)),
            *(f"--{key}={value}" for key, value in (options | self.scenario.parameters).items()),
        ]

    def _guess(self) -> list[str]:
        folder = self.scenario.folder
        if os.access(folder / "run", os.X_OK) and (folder / "run").is_file():
            return [str(folder / "run")]
        for place in (folder, folder / "build", folder / "src"):
            found = [path for path in sorted(place.glob("*")) if _is_model(path)]
            if len(found) > 1:
                names = " or ".join(path.name for path in found)
                raise ScenarioError(
                    f"the model may be {names}; say which as command in [simulator]"
                )
            if found:
                return [str(found[0])]
        ini = (folder / self.settings.ini).read_bytes()
        if re.search(rb"^\s*load-libs\b", ini, re.MULTILINE) and (
            runner := shutil.which("opp_run")
        ):
            return [runner]
        raise ScenarioError(
            f"there is no ./run and no built model in {folder}; build it, or name it as command "
            "in [simulator], as with --set simulator.command=../src/model"
        )

    def environment(self, launch: Launch) -> dict[str, str]:
        return _sumo_home() | super().environment(launch) | {"COSIM_OMNETPP": "1"}

    def build_environment(self) -> dict[str, str]:
        return _sumo_home() | super().build_environment()


def _is_model(path: Path) -> bool:
    if path.suffix or path.name.endswith("_dbg") or not path.is_file():
        return False
    with path.open("rb") as file:
        return os.access(path, os.X_OK) and file.read(4) in _PROGRAMS


def _sumo_home() -> dict[str, str]:
    return next(({"SUMO_HOME": home} for home in _SUMO_HOMES if os.path.isdir(home)), {})
