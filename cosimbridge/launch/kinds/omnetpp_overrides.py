"""Brings overrides to OMNeT++, so that they mean what they would mean in its ini file.

Its command line sorts them, cannot define ${name = value}, and is split at spaces by many ./run
scripts. Overrides that this would harm go into a generated ini file. That file lies in the
scenario's folder, since OMNeT++ looks for a file that a line names beside the line's own. Where
it cannot, it lies in a temporary folder, and its lines name files by their whole paths.
"""

import functools
import json
import os
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cosimbridge.errors import ScenarioError
from cosimbridge.launch.kinds.base import Invocation
from cosimbridge.settings.omnetpp_ini import DEFINES_VARIABLE, is_option, read_configs, rivals

#: In an episode's folder, the copy of its generated file.
COPY_NAME = "overrides.ini"

# Options that OMNeT++ takes only in [General], and whose values may have spaces.
_GLOBAL = (
    "debugger-attach-command",
    "image-path",
    "load-libs",
    "ned-package-exclusions",
    "ned-path",
)
# The functions that take a file's name, and that name if it is a plain text.
_NAMES_FILE = re.compile(
    r'\b(xmldoc|read(?:File|XML|JSON|CSV)|resolveFile|absFilePath|baseDir)\(\s*("(?=[^"]*"))?'
)
_BY_HAND = "cosim-episode.ini"
_SCRIPT_BYTES = 1 << 16


@dataclass(frozen=True)
class OmnetppCall:
    """One start of an OMNeT++ model."""

    folder: Path
    program: Sequence[str]
    #: None leaves the choice to the program, which takes omnetpp.ini by default.
    ini: str | None
    config: str
    #: The first that matches wins, and all beat the ini file.
    overrides: Mapping[str, str]
    #: Such as -r and its value.
    arguments: Sequence[str] = ()
    #: "" writes -cGeneral as one word, as veins-gym does.
    gap: str = " "

    def invocation(self, token: str, copy_to: Path | None = None) -> Invocation:
        """Writes the generated file, if one is needed."""
        in_file = self._for_file()
        if in_file is None:
            words = self._words([self.ini] if self.ini else [], self.config, {})
            return Invocation(words, shlex.join(words))
        path = self.folder / f".cosim-{token[:16]}.ini"
        try:
            path.write_bytes(b"")
            lines, others, config = self._generate(in_file)
            name = path.name if re.search(r"\s", str(path)) else str(path)
            by_hand = _BY_HAND
        except OSError as error:
            in_file = self._with_whole_paths(in_file, error)
            lines, others, config = self._generate(in_file, self.folder)
            handle, name = tempfile.mkstemp(".ini", "cosim-")
            os.close(handle)
            path, by_hand = Path(name), name
        data = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
        path.write_bytes(data)
        if copy_to:
            (copy_to / COPY_NAME).write_bytes(data)
        write = f"printf '%s\\n' {shlex.join(lines)} > {shlex.quote(by_hand)}"
        again = shlex.join(self._words([by_hand, *others], config, in_file))
        words = self._words([name, *others], config, in_file)
        return Invocation(words, f"{write} && {again}", [str(path)])

    def _words(self, files: Sequence[str], config: str, in_file: Mapping[str, str]) -> list[str]:
        return [
            *self.program,
            *(word for file in files for word in ("-f", file)),
            *(["-c", config] if self.gap else [f"-c{config}"]),
            *self.arguments,
            *(f"--{key}={value}" for key, value in self.overrides.items() if key not in in_file),
        ]

    def _for_file(self) -> dict[str, str] | None:
        """None if the command line will do."""
        if not (self.ini or (self.folder / "omnetpp.ini").is_file() or ".ini" in self._script()):
            return None
        harmed = {
            key
            for key, value in self.overrides.items()
            if re.search(r"\s", value) or DEFINES_VARIABLE.search(value) or key == "extends"
        }
        # It also takes an option only by its plain name.
        harmed.update(key for key in self.overrides if is_option(key) and re.search("[*?{]", key))
        # The command line beats any file, so lines whose order may matter stay together.
        patterns = [key for key in self.overrides if not is_option(key)]
        if harmed.intersection(patterns) or self._swapped():
            harmed.update(patterns)
        if not harmed and not re.search(r"\s", self.ini or ""):
            return None
        return {key: value for key, value in self.overrides.items() if key in harmed}

    def _swapped(self) -> list[tuple[str, str]]:
        """The pairs of keys that the command line would take in the wrong order."""
        return [(a, b) for a, b in rivals(self.overrides) if a > b]

    def _generate(
        self, entries: Mapping[str, str], base: Path = Path()
    ) -> tuple[list[str], list[str], str]:
        """The file's lines, the ini files to be read after it, and the config to run.

        `base` leads from the file to the scenario's folder.
        """
        script = self._script()
        ini = self.ini or (None if ".ini" in script else "omnetpp.ini")
        # OMNeT++ 5 knows no values that go on in indented lines.
        lines = {key: " ".join([key, "=", *value.splitlines()]) for key, value in entries.items()}
        general = [lines.pop(key) for key in _GLOBAL if key in lines]
        config, head = self.config, []
        # Sections of one name are joined, with the lines of the first file first. That keeps the
        # config's name, which results carry. If this file may not be the first, it extends.
        reads_first = re.search(r"\s-f\s*\S*\.ini|\s-f.*\$\{?[*@]", script)
        if not ini or reads_first or config not in {"General", *read_configs(self.folder / ini)}:
            head = [] if config == "General" else [f"extends = {config}"]
            config = f"{config}-cosim"
        if config == "General":
            text = ["[General]", *general, *lines.values()]
        else:
            text = [f"[Config {config}]", *head, *lines.values(), "[General]", *general]
        if ini and re.search(r"\s", ini):
            return [*text, f"include {base / ini}"], [], config
        return text, [ini] if ini else [], config

    def _script(self) -> str:
        """The program's words, and the text of those that are scripts, without comments."""
        text = " ".join(self.program)
        for path in (self.folder / word for word in self.program if len(word) < 255):
            if path.suffix != ".ini" and path.is_file():
                with path.open("rb") as file:
                    if b"\0" not in (data := file.read(_SCRIPT_BYTES)):
                        text += "\n" + re.sub(r"(?m)(^|\s)#.*", "", data.decode(errors="replace"))
        return text

    def _with_whole_paths(self, entries: Mapping[str, str], error: OSError) -> dict[str, str]:
        """The lines for a file that lies elsewhere. Lists of folders stay on the command line."""
        start = json.dumps(f"{self.folder}/", ensure_ascii=False)[:-1]

        def whole(key: str, call: re.Match[str]) -> str:
            if not call[2]:
                raise ScenarioError(
                    f"{key} works out a file's name, which OMNeT++ does right only from an ini "
                    f"file in {self.folder}, and none can be made there ({error.strerror}); allow "
                    "writing there, or move the line to the model's ini file"
                )
            return call[0] if call.string.startswith("/", call.end()) else f"{call[1]}({start}"

        return {
            key: _NAMES_FILE.sub(functools.partial(whole, key), value)
            for key, value in entries.items()
            if key not in _GLOBAL
        }
