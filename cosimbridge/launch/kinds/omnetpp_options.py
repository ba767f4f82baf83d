"""Lines of an OMNeT++ config that would defeat an episode's own seed, length or folder."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence

from cosimbridge.core.seeds import MODULUS
from cosimbridge.errors import ScenarioError
from cosimbridge.settings.omnetpp_ini import (
    DEFINES_VARIABLE,
    hidden_keys,
    is_option,
    key_matches,
    may_overlap,
)

_RESULT_FILES = ("output-scalar-file", "output-vector-file", "eventlog-file", "snapshot-file")
_DIFFERS_BY_EPISODE = re.compile(r"\$\{(seedset|datetimef?|processid|runid)\}")
_VARIABLE = re.compile(r"\$\{\s*(?:(\w+)\s*=(?!=))?([^}]*)\}")
#: What users take seeds from, since it differs between the runs that they start themselves.
_COUNTER = re.compile(r"\$\{\s*(?:repetition|runnumber|processid)\s*\}")
_REPETITION = re.compile(r"\$\{[^}]*\b(?:repetition|runnumber)\b[^}]*\}")
# Not such as numSeeders or seedNodes.
_SEED_KEY = re.compile(r"\.[^.]*seed_?(value|set|number|offset|base)?\d*$", re.IGNORECASE)
_MOST_RNGS = 10_000
#: How many generators are looked at if num-rngs is an expression.
_GUESSED_RNGS = 100
_LCG_SEEDS = 256


class ConfigOptions:
    """A config's lines under a scenario's parameters. `warnings` grows as they are looked at."""

    def __init__(
        self, ini: str, entries: Sequence[tuple[str, str]], parameters: Mapping[str, str]
    ) -> None:
        self._ini, self._parameters = ini, parameters
        self._entries = [*parameters.items(), *entries]
        self._options = [entry for entry in self._entries if is_option(entry[0])]
        #: Only the first line of each key.
        self.lines: dict[str, str] = {}
        for key, value in self._entries:
            self.lines.setdefault(key, value)
        self.warnings: list[str] = []

    def _find(self, option: str, default: str = "") -> tuple[str, str]:
        """The key and the value of the line that sets an option."""
        return next((e for e in self._options if key_matches(e[0], option)), ("", default))

    def seeds(self, seed: int) -> dict[str, str]:
        """Overrides that bind all of the model's randomness to the episode's seed."""
        return self._seed_parameters() | self._generators(seed)

    def _generators(self, seed: int) -> dict[str, str]:
        """Only [simulator.parameters] can pin one."""
        is_lcg = "LCG32" in self._find("rng-class")[1]
        written = self._find("num-rngs", "1")[1]
        count = min(int(written), _MOST_RNGS) if written.isdecimal() else _GUESSED_RNGS
        freed, pinned, overruled = {}, [], []
        for number in range(count):
            key, value = self._find(option := f"seed-{number}-{'lcg32' if is_lcg else 'mt'}")
            place = seed * count + number  # As OMNeT++ derives it from the seed set.
            is_fixed = bool(key) and not (_REPETITION.search(value) or _COUNTER.search(value))
            if "${seedset}" in value or not (key or (is_lcg and place >= _LCG_SEEDS)):
                continue
            if is_fixed and key in self._parameters:
                pinned.append(key)
                continue
            overruled += [key] * is_fixed
            # An LCG's seed must not be 0, and neighbouring ones begin with similar numbers.
            mixed = 1 + zlib.crc32(str(place).encode()) % (2**31 - 2)
            freed[option] = str(mixed if is_lcg else place % 2**32)
        if overruled:
            self.warnings.append(
                f"{', '.join(dict.fromkeys(overruled))} in {self._ini} would give every episode "
                "the same random numbers, so the episode's seed is used instead; remove the line, "
                "or to keep its effect, move it to [simulator.parameters]"
            )
        if len(pinned) == count:
            keys = ", ".join(dict.fromkeys(pinned))
            self.warnings.append(f"with {keys}, every episode gets the same random numbers")
        return freed

    def _seed_parameters(self) -> dict[str, str]:
        """A line such as `**.seed = ${repetition}` gets the seed set in place of its counter.

        An override beats the whole ini file, so the lines that beat that one come along.
        """
        taken: dict[str, str] = {}
        for key, value in reversed(self.lines.items()):
            if _SEED_KEY.search(key) and _COUNTER.search(value):
                value = _COUNTER.sub("${seedset}", value)
                if re.fullmatch(r"(\$\{\w+\}|[\d\s()+*])+", value) and value != "${seedset}":
                    value = f"({value})%{MODULUS}".replace(" ", "")  # It must fit into an int.
            elif not any(may_overlap(key, below) for below in taken):
                continue
            if key not in self._parameters:
                value = _without_definitions(value)
                if DEFINES_VARIABLE.search(value):
                    raise ScenarioError(
                        f"{key} in {self._ini} cannot be bound to the episode's seed, since its "
                        "variable has no name; give it one, as in ${n = 1, 2}"
                    )
            taken[key] = value
        return dict(reversed(taken.items()))

    def run_for(self, run: int, seed: int) -> int:
        """Where repetitions differ in more than their seeds, as by a trace file for each, the
        episode's seed picks one of those that `run` is the first of."""
        lines, repeat = self.lines | self._seed_parameters(), self._find("repeat", "1")[1]
        keys = [
            key
            for key, value in lines.items()
            if (not is_option(key) or key.endswith(("-limit", "-period")))
            and _REPETITION.search(value)
        ]
        if not keys or repeat == "1":
            return run
        order = self._find("constraint")[1] + self._find("iteration-nesting-order")[1]
        if not repeat.isdecimal() or not int(repeat) or "repetition" in order:
            raise ScenarioError(
                f"{keys[0]} differs between repetitions, and their run numbers are not known; "
                "make repeat a plain number, and leave $repetition out of constraint and "
                "iteration-nesting-order. Or say run = all in [simulator]"
            )
        return run if run % int(repeat) else run + seed % int(repeat)

    def clock_limits(self, *, always: bool = False) -> dict[str, str]:
        """Overrides that lift the ini file's limits on the wall clock, if the run has another."""
        if not (always or self._find("sim-time-limit")[1]):
            return {}
        keys = {name: self._find(name)[0] for name in ("cpu-time-limit", "real-time-limit")}
        return {name: "-1s" for name, key in keys.items() if key and key not in self._parameters}

    def result_files(self) -> dict[str, str]:
        """Overrides that move a file which all episodes would share into the episode's folder."""
        moved = {}
        for option in _RESULT_FILES:
            value = self._find(option)[1].strip('"')
            inside = value.startswith("${resultdir}/") and ".." not in value
            appends = self._find(f"{option}-append")[1] == "true"
            if not value or inside or appends or _DIFFERS_BY_EPISODE.search(value):
                continue
            name = _without_definitions(value).rpartition("/")[2]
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
                if ("," in flat or ".." in flat) and not re.search(r"!\s*repetition\b", flat):
                    yield at, name or key

    def hidden_iterations(self) -> Iterator[str]:
        """Warnings of lines that beat a line with several values for some of its modules.

        If one does so for all of them, the conditions would differ only in name.
        """
        for at, name in self.iterations():
            key = self._entries[at][0]
            is_shared = any(f"{{{name}}}" in value for value in self.lines.values())
            for place, (other, value) in enumerate(self._entries[:at]):
                # Within the ini file, an exception above a wildcard is the usual way to write.
                ours = place < len(self._parameters)
                hides = may_overlap(other, key) if ours else other == key
                if not hides or f"{{{name}}}" in value:
                    continue
                text = (
                    f"{other} = {value} in {'[simulator.parameters]' if ours else self._ini} "
                    f"beats {key}, so where both match, the values of {name} that name the "
                    "conditions are not played; remove that line"
                )
                if not is_shared and (other == key or any(hidden_keys({other: "", key: ""}))):
                    raise ScenarioError(text)
                yield text


def _without_definitions(value: str) -> str:
    """With ${load} for ${load = 1, 2}, which only one line may say."""
    return re.sub(r"\$\{\s*(\w+)\s*=[^}]*\}", r"${\1}", value)
