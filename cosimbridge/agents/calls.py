"""What passes between the runner and a policy's process."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from cosimbridge import errors
from cosimbridge.errors import CosimError
from cosimbridge.policies.interface import Decision, Transition
from cosimbridge.policies.user import UserCodeError

#: Raise it when the calls change, since the process may run another install of cosimbridge.
VERSION = 6
#: All that a message's length can say, since weights may be large.
MOST_BYTES = 2**32 - 1

_DECISION = [field.name for field in fields(Decision)]
_TRANSITION = [field.name for field in fields(Transition)]


def write_exchange(
    transitions: Sequence[Transition], decisions: Sequence[Decision], explore: bool
) -> list[Any]:
    return [
        [[getattr(transition, name) for name in _TRANSITION] for transition in transitions],
        [[getattr(decision, name) for name in _DECISION] for decision in decisions],
        explore,
    ]


def read_exchange(transitions: list[Any], decisions: list[Any], explore: bool) -> list[Any]:
    return [
        [Transition(**dict(zip(_TRANSITION, row, strict=True))) for row in transitions],
        [Decision(**dict(zip(_DECISION, row, strict=True))) for row in decisions],
        explore,
    ]


def write_error(error: CosimError | OSError) -> list[Any]:
    if isinstance(error, OSError):
        return ["OSError", error.errno, error.strerror, error.filename and str(error.filename)]
    return [type(error).__name__, str(error), getattr(error, "trace", "")]


def read_error(kind: str, *parts: Any) -> Exception:
    if kind == "OSError":
        return OSError(*parts)
    if kind == "UserCodeError":
        return UserCodeError(*parts)
    error: Exception = getattr(errors, kind, CosimError)(parts[0])
    return error
