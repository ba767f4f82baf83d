"""The options that the built-in learners share."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from cosimbridge.policies.option_rules import Rule, check_options

log = logging.getLogger("cosimbridge")


def option(default: Any, least: float = 0, most: float = math.inf) -> Any:
    """A number, or a list of whole ones, in these bounds. The default gives its type."""
    return dataclasses.field(default=default, metadata={"least": least, "most": most})


def one_of(*words: str) -> Any:
    return dataclasses.field(default=words[0], metadata={"words": words})


@dataclass(frozen=True)
class Options:
    """The options of both built-in learners. docs/policies.md explains each."""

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
        options = cls(**check_options(given, {n: _rule(field) for n, field in fields.items()}))
        if options.memory != "replay":
            for name in sorted(given.keys() & {"capacity", "train_every"}):
                log.warning("the option %s has no effect without memory = replay", name)
        return options


def _rule(field: dataclasses.Field[Any]) -> Rule:
    return Rule(type(field.default), **field.metadata)
