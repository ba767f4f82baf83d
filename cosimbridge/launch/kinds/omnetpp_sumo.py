"""The SUMO of a Veins model, as far as the model's ini lines and output tell of it."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from cosimbridge.launch.process import Process

# Without SUMO_HOME, SUMO looks its schemas up on the web.
_HOMES = ("/usr/share/sumo", "/usr/local/share/sumo", "/opt/homebrew/opt/sumo/share/sumo")
_FORKER_LINE = '"$command --remote-port $port --seed $seed --configuration-file $configFile"'
# Which one Veins says depends on the moment at which SUMO ends.
_LOST = re.compile(r"Connection to TraCI server|read past end of byte buffer")
_LOADING_SECONDS = 20


def sumo_home() -> dict[str, str]:
    return next(({"SUMO_HOME": home} for home in _HOMES if os.path.isdir(home)), {})


class Sumo:
    """`lines` hold in the config, and `home` is the folder of its ini file."""

    def __init__(self, home: Path, lines: Mapping[str, str]) -> None:
        self._home, self._lines = home, lines

    def _files(self, parameter: str) -> Iterator[tuple[str, ElementTree.Element]]:
        """The key that sets a parameter to an XML file, and the file. Its faults are Veins'."""
        key = next((key for key in self._lines if key.endswith(f".{parameter}")), "")
        if name := re.fullmatch(r'(?:xmldoc\(\s*)?"([^"]+)"\s*\)?', self._lines.get(key, "")):
            with contextlib.suppress(OSError, ElementTree.ParseError):
                yield key, ElementTree.parse(self._home / name[1]).getroot()

    def seed_overrides(self) -> dict[str, str]:
        """They make SUMO follow its manager's `seed`, in a model that has no module of ours."""
        found = {}
        for key, launch in self._files("launchConfig"):
            if seeds := launch.findall("seed"):
                launch[:] = [each for each in launch if each not in seeds]
                text = " ".join(ElementTree.tostring(launch, "unicode").split())
                found[key] = f"xml({json.dumps(text, ensure_ascii=False)})"
        for key, config in self._files("configFile"):
            if config.find(".//random") is not None:
                own = next((key for key in self._lines if key.endswith(".commandLine")), "")
                line = self._lines.get(own, _FORKER_LINE)
                if not re.search(r"--random\b(?!-)", line):
                    line = line.replace(" --remote-port", " --random false --remote-port")
                    found[own or key.removesuffix("configFile") + "commandLine"] = line
        return found

    def cause(self, output: str) -> str:
        """Why a model with this last output lost its SUMO. Veins says only that it has."""
        if not any(key.endswith(".launchConfig") for key in self._lines):
            return ""  # SUMO is the model's child, so its own words are in the output.
        if "Could not connect to TraCI server" in output:
            return (
                "Nothing listens at the port of Veins' manager. Start the daemon that starts "
                "SUMO, with `veins_launchd -vv` from Veins' folder bin, and keep it running."
            )
        if _LOST.search(output):
            return self._loading_error() or (
                "SUMO may have ended, or not have started. If so, `veins_launchd -vv` prints why."
            )
        return ""

    def _loading_error(self) -> str:
        """The daemon deletes SUMO's log, so SUMO is asked again, with the same files."""
        for _, launch in self._files("launchConfig"):
            base = next((each.get("path", "") for each in launch.findall("basedir")), "")
            files = {each.get("file", ""): each.get("type") for each in launch.findall("copy")}
            paths = {name: self._home / base / name for name in files}
            for path in paths.values():
                if not path.is_file():
                    return f"The launch file names {path}, and there is no such file."
            configs = [name for name, kind in files.items() if kind == "config"]
            if configs and (program := shutil.which("sumo")):
                return _load(program, configs[0], paths)
        return ""


def _load(program: str, config: str, files: Mapping[str, Path]) -> str:
    """What SUMO says if it cannot load them. It simulates nothing, and opens no port."""
    words = [program, "-c", config, "--remote-port", "0", "--route-steps", "0", "--no-warnings"]
    words += ["--begin", "0", "--end", "1", "--xml-validation", "never"]
    with tempfile.TemporaryDirectory(prefix="cosim-") as folder:
        for name, path in files.items():
            shutil.copy(path, Path(folder, Path(name).name))
        process = Process(words, folder=Path(folder), environment=sumo_home() | os.environ)
        with contextlib.closing(process):
            has_failed = process.wait(_LOADING_SECONDS) and process.status
    about = "SUMO fails on the files that the launch file copies for it."
    return about + process.last_output() if has_failed else ""
