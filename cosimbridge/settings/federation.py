"""[federation] and [federation.options]"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cosimbridge.errors import ScenarioError
from cosimbridge.nodes import Pattern, check_id
from cosimbridge.settings import values
from cosimbridge.settings.syntax import Section
from cosimbridge.settings.values import key

_ASYNCHRONOUS = ("fedasync", "fedbuff")
_WITH_OPTIONS = ("fedadam", *_ASYNCHRONOUS)
_STRATEGIES = ("none", "fedavg", "fedprox", "median", *_WITH_OPTIONS)
_OF_TOPOLOGY = ("topology", "server", "aggregators", "server_every")
_OF_EXCHANGES = ("personal", "loss", "bandwidth", "deadline", "late", "staleness", "compress")
# Seconds. Times are compared to a nanosecond.
_SHORTEST = 1e-6


def _strategy(value: str) -> str:
    name = values.code(value)
    return name if ":" in name else values.choice(*_STRATEGIES)(name)


def _delay(value: str) -> float:
    if re.fullmatch(r"0+(\.0*)?\s*(ms|s)?", values.text(value).lower()):
        return 0.0
    return values.duration(value) or 0.0


def _node(value: str) -> str:
    check_id(node := values.text(value))
    if Pattern(node).names != {node}:
        raise ValueError("expected the id of one node, not a pattern")
    return node


def compression(value: str) -> str:
    """none, float16, int8, or topk: and the share of the numbers that is sent."""
    kind, colon, share = (part.strip() for part in values.text(value).lower().partition(":"))
    values.choice("none", "float16", "int8", "topk")(kind)
    if kind != "topk" and not colon:
        return kind
    if kind != "topk" or not share or not values.number(0, 1)(share):
        raise ValueError("only topk takes a share, which is above 0, as in topk:0.1")
    return f"topk:{values.text(share)}"


@dataclass(frozen=True, kw_only=True)
class FederationSettings:
    """The keys of [federation]."""

    strategy: str = key(_strategy, "fedavg")
    episodes_per_round: int = key(values.integer(1), 1)
    fraction: float = key(values.number(0, 1), 1.0)
    min_clients: int = key(values.integer(1), 1)
    personal: tuple[str, ...] = key(values.names, ())
    mu: float = key(values.number(0), 0.1)
    loss: float = key(values.number(0, 1), 0.0)
    bandwidth: float | None = key(values.bit_rate, None)
    deadline: float | None = key(values.duration, None)
    late: str = key(values.choice("drop", "merge"), "drop")
    staleness: float = key(values.number(0), 1.0)
    compress: str = key(compression, "none")
    clients: str | None = key(values.pattern, None)
    period: float | None = key(values.duration, None)
    network: str = key(values.choice("formula", "simulator"), "formula")
    topology: str = key(values.choice("star", "hierarchy", "gossip"), "star")
    server: str = key(_node, "cloud")
    aggregators: str | None = key(values.pattern, None)
    server_every: int = key(values.integer(1), 1)
    compute_time: float = key(_delay, 0.0)
    options: dict[str, Any] = field(default_factory=dict)
    #: The keys that the scenario has set.
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def without_effect(self) -> list[str]:
        """A warning for each key that the other keys make pointless."""
        needs = self._needs_in_time() if self.period else self._needs_between_episodes()
        if self.strategy != "fedprox":
            needs["mu"] = "without strategy = fedprox"
        if self.strategy == "none":
            pointless = (*_OF_EXCHANGES, *_OF_TOPOLOGY, "network", "compute_time")
            needs |= dict.fromkeys(pointless, "without a strategy")
        return [
            f"{word} in [federation] has no effect {needs[word]}"
            for word in sorted(self.given & needs.keys())
        ]

    def _needs_between_episodes(self) -> dict[str, str]:
        needs = dict.fromkeys([*_OF_TOPOLOGY, "compute_time"], "without a period")
        if self.late != "merge":
            needs["staleness"] = "without late = merge"
        if not self.deadline:
            needs |= dict.fromkeys(["late", "staleness", "bandwidth"], "without a deadline")
        return needs

    def _needs_in_time(self) -> dict[str, str]:
        needs: dict[str, str] = {}
        if self.topology != "hierarchy":
            needs |= dict.fromkeys(["aggregators", "server_every"], "without topology = hierarchy")
        if self.topology == "gossip":
            needs["server"] = "with topology = gossip"
            if self.late != "merge":
                needs["staleness"] = "in gossip without late = merge"
        if self.deadline and self.period and self.deadline >= self.period:
            needs["deadline"] = "unless it is shorter than the period"
        if self.network == "formula" and not self.bandwidth and not self.compute_time:
            needs |= dict.fromkeys(["deadline", "late"], "while an upload takes no time")
        if self.strategy in _ASYNCHRONOUS:
            unused = ["deadline", "late", *(["min_clients"] if self.fraction == 1 else [])]
            needs |= dict.fromkeys(unused, f"with {self.strategy}, which waits for no update")
        return needs

    def conflicts(self) -> Iterator[tuple[str, str]]:
        """Each key that the other keys rule out, and why."""
        needs_period = {
            "network": self.network == "simulator",
            "topology": self.topology != "star",
            "strategy": self.strategy in _ASYNCHRONOUS,
        }
        if not self.period:
            for word in filter(needs_period.get, needs_period):
                yield word, f"{word} = {getattr(self, word)} needs a period, such as period = 5s"
            return
        if "episodes_per_round" in self.given:
            yield "episodes_per_round", "with a period, rounds are inside episodes; leave one out"
        for word in ("loss", "bandwidth"):
            if self.network == "simulator" and getattr(self, word):
                yield word, f"with network = simulator, the model decides the {word}; leave it out"
        if self.topology == "hierarchy" and not self.aggregators:
            yield "topology", "a hierarchy needs aggregators, such as aggregators = rsu[*]"
        if self.topology == "gossip" and self.strategy in _WITH_OPTIONS:
            yield "strategy", f"{self.strategy} needs a server, and gossip has none"
        for word in ("period", "deadline", "compute_time"):
            if 0 < (getattr(self, word) or 0) < _SHORTEST:
                yield word, "expected at least a microsecond"
        waits = self.late == "drop" and self.strategy not in _ASYNCHRONOUS
        if waits and self.compute_time >= min(self.deadline or self.period, self.period):
            yield "compute_time", "no update would be ready before its round is over"


def read_federation(section: Section, options: Section | None) -> FederationSettings:
    given = values.read_options(options)
    settings = values.read_section(
        FederationSettings, "federation", section, options=given, given=frozenset(section.values)
    )
    for word, why in settings.conflicts():
        raise ScenarioError(f"{section.values[word].origin}: {word} in [federation]: {why}")
    if options and given and ":" not in settings.strategy:
        if settings.strategy not in _WITH_OPTIONS:
            raise ScenarioError(
                f"{options.origin}: {settings.strategy} takes no options; "
                "its keys go in [federation]"
            )
        if "staleness" in given:
            raise ScenarioError(f"{options.origin}: staleness goes in [federation]")
    return settings
