"""Brings overrides to OMNeT++, so that they mean what they would mean in its ini file.

Its command line sorts them, cannot define ${name = value}, and is split at spaces by many ./run
scripts. Overrides that this would harm go into a generated ini file. That file must lie in the
scenario's folder, since OMNeT++ looks for a file that a line names beside the line's own.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cosimbridge.errors import ScenarioError
from cosimbridge.launch.kinds.base import Invocation
from cosimbridge.settings.omnetpp_ini import DEFINES_VARIABLE, read_configs, rivals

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
        lines, others, config = self._generate(in_file)
        data = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
        try:
            path.write_bytes(data)
        except OSError as error:
            return self._without_file(error)
        if copy_to:
            (copy_to / COPY_NAME).write_bytes(data)
        name = path.name if re.search(r"\s", str(path)) else str(path)
        write = f"printf '%s\\n' {shlex.join(lines)} > {_BY_HAND}"
        by_hand = shlex.join(self._words([_BY_HAND, *others], config, in_file))
        words = self._words([name, *others], config, in_file)
        return Invocation(words, f"{write} && {by_hand}", [str(path)])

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
        # The command line beats any file, so lines whose order may matter stay together.
        patterns = [key for key in self.overrides if "." in key]
        if harmed.intersection(patterns) or self._swapped():
            harmed.update(patterns)
        if not harmed and not re.search(r"\s", self.ini or ""):
            return None
        return {key: value for key, value in self.overrides.items() if key in harmed}

    def _swapped(self) -> list[tuple[str, str]]:
        """The pairs of keys that the command line would take in the wrong order."""
        return [(a, b) for a, b in rivals(self.overrides) if a > b]

    def _generate(self, entries: Mapping[str, str]) -> tuple[list[str], list[str], str]:
        """The file's lines, the ini files to be read after it, and the config to run."""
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
            return [*text, f"include {ini}"], [], config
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

    def _without_file(self, error: OSError) -> Invocation:
        """In a folder that is only for reading, spaces and the order have to take their chance."""
        why = (
            f"only from an ini file, and none can be made in {self.folder} ({error.strerror}); "
            "allow writing there, or move the lines to the model's ini file"
        )
        if keys := [key for key, value in self.overrides.items() if DEFINES_VARIABLE.search(value)]:
            raise ScenarioError(f"OMNeT++ can take {' and '.join(keys)} as written {why}")
        said = [f"{b} beats {a}: OMNeT++ takes their order {why}" for a, b in self._swapped()]
        words = self._words([self.ini] if self.ini else [], self.config, {})
        return Invocation(words, shlex.join(words), warnings=said)
