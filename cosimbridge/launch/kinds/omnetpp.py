"""kind = omnetpp: exactly one run of one configuration, with the episode's seed and folder."""

import contextlib
import copy
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from cosimbridge.errors import ScenarioError
from cosimbridge.launch.kinds.base import Invocation, Kind, Launch
from cosimbridge.launch.kinds.omnetpp_options import ConfigOptions
from cosimbridge.launch.kinds.omnetpp_overrides import OmnetppCall
from cosimbridge.launch.kinds.omnetpp_runs import name_runs
from cosimbridge.launch.process import Process, start_build
from cosimbridge.scenario import Scenario
from cosimbridge.settings.kinds.omnetpp import OmnetppSettings
from cosimbridge.settings.omnetpp_ini import config_entries, read_configs
from cosimbridge.wire.dialect import Dialect

# Without SUMO_HOME, SUMO looks its schemas up on the web.
_SUMO_HOMES = ("/usr/share/sumo", "/usr/local/share/sumo", "/opt/homebrew/opt/sumo/share/sumo")
_OURS = ("seed-set", "result-dir")
_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")
_QUIET = {
    # Any error would else become SIGTRAP, and its text be lost among other output.
    "debug-on-errors": "false",
    "print-undisposed": "false",
    "cmdenv-redirect-output": "false",
    "cmdenv-autoflush": "true",
}

# The runs that models have listed, by all that they depend on.
_listed: dict[str, dict[str, int]] = {}


class OmnetppLauncher(Kind):
    """Runs one configuration of an OMNeT++ model."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        assert isinstance(scenario.simulator, OmnetppSettings)
        self.settings = scenario.simulator
        for name in scenario.parameters.keys() & _OURS:
            raise ScenarioError(f"{name} in [simulator.parameters]: each episode gets its own")
        self._run = self.settings.run

    def prepare(self, launch: Launch) -> Invocation:
        settings, parameters = self.settings, self.scenario.parameters
        options = ConfigOptions(settings.ini, self._entries(), parameters)
        overrides = _QUIET | parameters | options.seeds(launch.seed) | options.result_files()
        overrides["seed-set"] = str(launch.seed)
        several = ", ".join(dict.fromkeys(name for _, name in options.iterations()))
        if several and "run" not in self.scenario.to_dict()["simulator"]:
            options.warnings.append(
                f"the config {settings.config} has a run for each value of {several}, and only "
                "run 0 is played; in [simulator], say run = all to take them in turn, or run = 0"
            )
        if settings.lists_conditions:
            options.warnings += options.hidden_iterations()
        # With these, the model seeds SUMO even where it has no master.
        sumo = f"--**.cosimSeed={launch.seed}"
        if keys := [key for key in parameters if key.endswith(("seed", "*"))]:
            overrides = {"**.cosimSeedOverrides": f'"{" ".join(keys)}"'} | overrides
        call = self._call(overrides, "-u", settings.ui.capitalize(), "-r", str(self._run), sumo)
        made = call.invocation(launch.token, launch.result_dir)
        self.warn(launch, [*options.warnings, *made.warnings])
        results, link = _plain_path(launch.result_dir)
        # A run by hand must not write over the episode's results, so it gets no result-dir.
        return Invocation(
            [*made.words, f"--result-dir={results}"],  # OMNeT++ 5.7 would keep quotes in the path.
            self.by_hand(launch, made.by_hand),
            [*made.temporary, *link],
        )

    def _entries(self) -> list[tuple[str, str]]:
        path = self.scenario.folder / self.settings.ini
        if not path.is_file():
            raise self.missing("ini", self.settings.ini)
        return config_entries(read_configs(path), self.settings.config)

    def _call(self, overrides: dict[str, str], *arguments: str) -> OmnetppCall:
        settings, folder = self.settings, self.scenario.folder
        if settings.command:
            program = self.find_program(settings.command)
        else:
            program = guess_model(folder, dict(self._entries()) | self.scenario.parameters)
        return OmnetppCall(folder, program, settings.ini, settings.config, overrides, arguments)

    def split(self) -> dict[str, Kind]:
        if not self.settings.lists_conditions:
            return {}
        asked = repr(
            (self.scenario.folder, self.settings, self.scenario.parameters, self._entries())
        )
        if asked not in _listed:
            _listed[asked] = self._list_runs()
        parts: dict[str, Kind] = {}
        for name, number in _listed[asked].items():
            parts[name] = part = copy.copy(self)
            part._run = number
        return parts

    def _list_runs(self) -> dict[str, int]:
        """Only the model knows all options that its ini file may have, so it is built and asked."""
        settings, folder = self.settings, self.scenario.folder
        for words in self.build_commands():
            with contextlib.closing(start_build(words, folder, self.build_environment())) as build:
                build.wait()
            self.check_build(build)
        chosen = [] if settings.run == "all" else ["-r", str(settings.run)]
        call = self._call(self.scenario.parameters, "-u", "Cmdenv", "-q", "runs", *chosen)
        with tempfile.TemporaryDirectory(prefix="cosim-") as private:
            made, log = call.invocation(secrets.token_hex()), Path(private, "runs")
            process = Process(made.words, folder=folder, log=log, remove=made.temporary)
            with contextlib.closing(process):
                ended = process.wait(settings.timeout)
            runs = name_runs(log.read_text(errors="replace")) if log.exists() else {}
        about = f"run = {settings.run} in the config {settings.config}"
        if process.status or process.error or not ended:
            fate = process.fate() if ended else "did not answer in time"
            raise ScenarioError(f"asked for {about}, the model {fate}{process.last_output()}")
        if not runs:
            raise ScenarioError(f"{about} matches no run{process.last_output()}")
        return runs

    def advice(self, dialect: Dialect | None, status: int | None) -> str:
        if status is None and dialect is None:
            return "If the model was written for veins-gym, say kind = veins-gym in [simulator]."
        return ""

    def environment(self, launch: Launch) -> dict[str, str]:
        return _sumo_home() | super().environment(launch) | {"COSIM_OMNETPP": "1"}

    def build_environment(self) -> dict[str, str]:
        return _sumo_home() | super().build_environment()


def guess_model(folder: Path, lines: Mapping[str, str]) -> list[str]:
    """The command of a project that names none. `lines` are those that hold in its config."""
    if os.access(folder / "run", os.X_OK) and (folder / "run").is_file():
        return [str(folder / "run")]
    for place in (folder, folder / "build", folder / "src"):
        found = [path for path in sorted(place.glob("*")) if _is_model(path)]
        if len(found) > 1:
            names = " or ".join(path.name for path in found)
            raise ScenarioError(f"the model may be {names}; say which as command in [simulator]")
        if found:
            return [str(found[0])]
    if "load-libs" in lines and (runner := shutil.which("opp_run")):
        return [runner]
    raise ScenarioError(
        f"there is no ./run and no built model in {folder}; build it, or name it as command "
        "in [simulator], as with --set simulator.command=../src/model"
    )


def _plain_path(folder: Path) -> tuple[Path, list[str]]:
    """A path to the folder that nothing splits or expands, and what to remove afterwards."""
    odd = re.compile(r"\s|\$\{")
    if not odd.search(str(folder)):
        return folder, []
    home = tempfile.mkdtemp(
        prefix="cosim-", dir="/tmp" if odd.search(tempfile.gettempdir()) else None
    )
    (link := Path(home, "results")).symlink_to(folder)
    return link, [home]


def _is_model(path: Path) -> bool:
    if path.suffix or path.name.endswith("_dbg") or not path.is_file():
        return False
    with path.open("rb") as file:
        return os.access(path, os.X_OK) and file.read(4) in _PROGRAMS


def _sumo_home() -> dict[str, str]:
    return next(({"SUMO_HOME": home} for home in _SUMO_HOMES if os.path.isdir(home)), {})
