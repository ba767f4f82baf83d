"""[federation] and [federation.options]"""

from dataclasses import dataclass, field
from typing import Any

from cosimbridge.errors import ScenarioError
from cosimbridge.settings import values
from cosimbridge.settings.syntax import Section
from cosimbridge.settings.values import key

_OF_EXCHANGES = ("personal", "loss", "bandwidth", "deadline", "late", "staleness")


def _strategy(value: str) -> str:
    name = values.code(value)
    return name if ":" in name else values.choice("none", "fedavg", "fedprox")(name)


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
    options: dict[str, Any] = field(default_factory=dict)
    #: The keys that the scenario has set.
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def without_effect(self) -> list[str]:
        """A warning for each key that the other keys make pointless."""
        needs = {}
        if self.strategy != "fedprox":
            needs["mu"] = "strategy = fedprox"
        if self.late != "merge":
            needs["staleness"] = "late = merge"
        if not self.deadline:
            needs |= dict.fromkeys(["late", "staleness"], "a deadline")
        if self.strategy == "none":
            needs |= dict.fromkeys(_OF_EXCHANGES, "a strategy")
        return [
            f"{word} in [federation] has no effect without {needs[word]}"
            for word in sorted(self.given & needs.keys())
        ]


def read_federation(section: Section, options: Section | None) -> FederationSettings:
    given = values.read_options(options)
    settings = values.read_section(
        FederationSettings, "federation", section, options=given, given=frozenset(section.values)
    )
    if options and given and ":" not in settings.strategy:
        raise ScenarioError(
            f"{options.origin}: only a strategy of your own takes options; "
            f"the keys of {settings.strategy} go in [federation]"
        )
    return settings
