"""Options of an OMNeT++ config that would defeat an episode's own seed or folder."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from cosimbridge.settings.omnetpp_ini import may_overlap

_RESULT_FILES = ("output-scalar-file", "output-vector-file", "eventlog-file", "snapshot-file")
_DIFFERS_BY_EPISODE = re.compile(r"\$\{(seedset|datetimef?|processid|runid)\}")
_VARIABLE = re.compile(r"\$\{\s*(?:(\w+)\s*=(?!=))?([^}]*)\}")
_MOST_RNGS = 10_000


class ConfigOptions:
    """A config's lines under a scenario's parameters. `warnings` grows as they are looked at."""

    def __init__(
        self, ini: str, entries: Sequence[tuple[str, str]], parameters: Mapping[str, str]
    ) -> None:
        self._ini, self._parameters = ini, parameters
        self._entries = [*parameters.items(), *entries]
        self._options = [entry for entry in self._entries if "." not in entry[0]]
        self.warnings: list[str] = []

    def _find(self, option: str, default: str = "") -> tuple[str, str]:
        """The key and the value of the line that sets an option."""
        return next((e for e in self._options if fnmatchcase(option, e[0])), ("", default))

    def seeds(self, seed: int) -> dict[str, str]:
        """Overrides that free the random generators, if the ini file pins them all."""
        is_lcg = "LCG32" in self._find("rng-class")[1]
        written = self._find("num-rngs", "1")[1]
        count = min(int(written), _MOST_RNGS) if written.isdecimal() else 1
        pins = {}
        for number in range(count):
            key, value = self._find(option := f"seed-{number}-{'lcg32' if is_lcg else 'mt'}")
            if key and not _DIFFERS_BY_EPISODE.search(value):
                pins[option] = key
        keys = ", ".join(dict.fromkeys(pins.values()))
        in_ini = [key for key in dict.fromkeys(pins.values()) if key not in self._parameters]
        if pins and len(pins) == count and len(in_ini) == len(set(pins.values())):
            self.warnings.append(
                f"{keys} in {self._ini} would give every episode the same random numbers, so the "
                "episode's seed is used instead; remove the line, or to keep its effect, move it "
                "to [simulator.parameters]"
            )
            # As OMNeT++ derives them from the seed set. An LCG's seed must not be 0.
            seeds = (seed * count + number for number in range(count))
            limited = (1 + each % (2**31 - 2) if is_lcg else each % 2**32 for each in seeds)
            return dict(zip(pins, map(str, limited), strict=True))
        if pins and len(pins) == count:
            self.warnings.append(f"with {keys}, every episode gets the same random numbers")
        elif in_ini:
            self.warnings.append(
                f"with {', '.join(in_ini)} in {self._ini}, {len(pins)} of {count} random "
                "generators give the same numbers in every episode; remove the line, or if you "
                "mean that, move it to [simulator.parameters]"
            )
        elif is_lcg and not self._find("seed-0-lcg32")[0]:
            self.warnings.append(
                "rng-class = cLCG32 has only 256 seeds, so episodes repeat, and a test may meet "
                "those of training; remove that line"
            )
        return {}

    def result_files(self) -> dict[str, str]:
        """Overrides that move a file which all episodes would share into the episode's folder."""
        moved = {}
        for option in _RESULT_FILES:
            value = self._find(option)[1].strip('"')
            inside = value.startswith("${resultdir}/") and ".." not in value
            appends = self._find(f"{option}-append")[1] == "true"
            if not value or inside or appends or _DIFFERS_BY_EPISODE.search(value):
                continue
            name = re.sub(r"\$\{\s*(\w+)\s*=[^}]*\}", r"${\1}", value).rpartition("/")[2]
            moved[option] = "${resultdir}/" + re.sub(r"\s", "_", name)
            if option in self._parameters:
                self.warnings.append(
                    f"all episodes would write over {option} = {value}, so each has its {name} "
                    "in its own folder"
                )
        return moved

    def iterations(self) -> Iterator[tuple[int, str]]:
        """The variables that have several values: their line's place, and their name or its key."""
        for at, (key, value) in enumerate(self._entries):
            for name, values in _VARIABLE.findall(value):
                flat = re.sub(r'"(?:\\.|[^"\\])*"', "", values)
                while (shorter := re.sub(r"\([^()]*\)|\[[^][]*\]", "", flat)) != flat:
                    flat = shorter
                if "," in flat or ".." in flat:
                    yield at, name or key

    def hidden_iterations(self) -> Iterator[str]:
        """Warnings of lines that beat a line with several values."""
        for at, name in self.iterations():
            key = self._entries[at][0]
            for place, (other, value) in enumerate(self._entries[:at]):
                # Within the ini file, an exception above a wildcard is the usual way to write.
                ours = place < len(self._parameters)
                hides = may_overlap(other, key) if ours else other == key
                if hides and f"{{{name}}}" not in value:
                    yield (
                        f"{other} = {value} in {'[simulator.parameters]' if ours else self._ini} "
                        f"beats {key}, so where both match, the values of {name} that name the "
                        "conditions are not played; remove that line"
                    )

    def launch_files_with_seed(self, folder: Path) -> Iterator[str]:
        """The files for Veins' launchd that have a seed of their own."""
        value = next((v for key, v in self._entries if key.endswith(".launchConfig")), "")
        for name in re.findall(r'xmldoc\(\s*"([^"]+)"', value):
            path = folder / name
            if path.is_file() and b"<seed" in re.sub(rb"(?s)<!--.*?-->", b"", path.read_bytes()):
                yield name
