"""The options that the built-in learners share, and their checks."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from cosimbridge.errors import ScenarioError, suggest

log = logging.getLogger("cosimbridge")


def option(default: Any, least: float = 0, most: float = math.inf) -> Any:
    """A number, or a list of whole ones, in these bounds. The default gives its type."""
    return dataclasses.field(default=default, metadata={"bounds": (least, most)})


def one_of(*words: str) -> Any:
    return dataclasses.field(default=words[0], metadata={"words": words})


@dataclass(frozen=True)
class Options:
    """docs/policies.md explains each."""

    hidden: tuple[int, ...] = option((32,), 1, 4096)
    learning_rate: float = option(0.003)
    anneal_steps: int = option(0)
    gamma: float = option(0.9, 0, 1)
    discount_by: str = one_of("step", "elapsed")
    n_step: int = option(1, 1)
    credit_window: int = option(64)
    memory: str = one_of("on-policy", "replay")
    batch_size: int = option(64, 1)
    capacity: int = option(20_000, 1)
    train_every: int = option(8, 1)
    normalize: bool = True

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        fields = {field.name: field for field in dataclasses.fields(cls)}
        for name in given.keys() - fields.keys():
            raise ScenarioError(f"there is no option {name}; {suggest(name, fields)}")
        options = cls(**{name: _check(fields[name], value) for name, value in given.items()})
        if options.memory != "replay":
            for name in sorted(given.keys() & {"capacity", "train_every"}):
                log.warning("the option %s has no effect without memory = replay", name)
        return options


def _check(field: dataclasses.Field[Any], value: Any) -> Any:
    word = str(value).lower()
    if words := field.metadata.get("words"):
        if word in words:
            return word
        expected = " or ".join(words)
    elif isinstance(field.default, bool):
        if word in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            return word in ("true", "yes", "on", "1")
        expected = "yes or no"
    else:
        least, most = field.metadata["bounds"]
        many, whole = isinstance(field.default, tuple), not isinstance(field.default, float)
        parts = value if many and isinstance(value, list | tuple) else [value]
        numbers = all(isinstance(x, int | float) and not isinstance(x, bool) for x in parts)
        if numbers and all(least <= x <= most and x < math.inf for x in parts):
            if not whole:
                return float(value)
            if all(x == int(x) for x in parts):
                return tuple(map(int, parts)) if many else int(value)
        expected = "a list of whole numbers" if many else "a whole number" if whole else "a number"
        expected += f" from {least:g} to {most:g}" if most < math.inf else f" of at least {least:g}"
    raise ScenarioError(f"the option {field.name} is {value!r}, expected {expected}")
