"""Refuses the keys of a benchmark that can take effect in none of its runs."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from cosimbridge.errors import ScenarioError
from cosimbridge.scenario import Scenario
from cosimbridge.settings.omnetpp_ini import hidden_keys, may_overlap
from cosimbridge.settings.syntax import Section
from cosimbridge.training.unused import unused_keys

_Keys = Sequence[tuple[str, Any]]
# One file serves both.
_USE = "train test"


class KeyUse:
    """A key for all runs may be idle in some, as `federation.mu` is beside fedavg."""

    def __init__(self) -> None:
        #: By method ("" for all) and key: why it has no effect, or None once it has had some.
        self._idle: dict[tuple[str, str], str | None] = {}

    def note(
        self, scenario: Scenario, as_written: Scenario, method: str, own: _Keys, shared: _Keys
    ) -> None:
        idle = {k.lower(): why for k, why in unused_keys(scenario, [*shared, *own], _USE).items()}
        keys = [("", key) for key in (*unused_keys(as_written, (), _USE), *dict(shared))]
        for owner, key in [*keys, *((method, key) for key in dict(own))]:
            if self._idle.get((owner, key), "") is not None:
                self._idle[owner, key] = idle.get(key.lower())

    def refuse_idle(self, where: object) -> None:
        for (method, _), why in self._idle.items():
            if why:
                raise ScenarioError(f"{where}{method and f', method {method}'}: {why}")


def same_key(a: str, b: str) -> bool:
    """Our own keys take any letter case, but a user's parameters and options do not."""
    free = re.search(r"\.(parameters|options)\.", a, re.IGNORECASE)
    at, b = free.end() if free else len(a), b.strip()
    return (a[:at].lower(), a[at:]) == (b[:at].lower(), b[at:])


def check_hidden_keys(
    sections: Mapping[str, Section], swept: Collection[str], given: Collection[str]
) -> Iterator[str]:
    """Methods or points must not be one run under several names. Yields warnings of the rest."""
    for name, section in sections.items():
        for word, value in section.values.items() if name != "benchmark" else ():
            idle = f"{value.origin}: {word} has no effect"
            if (name, word) == ("set", "agents"):
                raise ScenarioError(f"{idle} in [set]; see [benchmark]")
            if name != "sweep" and any(same_key(other, word) for other in swept):
                raise ScenarioError(f"{idle}, since [sweep] sets it")
            if name == "set":
                continue
            for other in (*given, *itertools.takewhile(word.__ne__, swept)):
                if same_key(other, word) and (name == "sweep" or word.lower().startswith("run.")):
                    continue
                if same_key(other, word) or any(hidden_keys({other: "", word: ""})):
                    raise ScenarioError(f"{idle}, since {other} is set for all methods")
                if may_overlap(other, word):
                    yield f"{value.origin}: {word} loses to {other} where both match"
