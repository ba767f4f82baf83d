"""Every error that cosimbridge raises on purpose."""

import contextlib
import difflib
import errno
from collections.abc import Iterable, Iterator
from typing import TypeVar

E = TypeVar("E", bound=BaseException)


class CosimError(Exception):
    """The base of all errors of cosimbridge."""


class ScenarioError(CosimError):
    """The scenario is wrong, or does not fit the simulator."""


class SimulatorError(CosimError):
    """The simulator could not start, has died, or has gone silent."""


class ProtocolError(CosimError):
    """The other side sent something that the protocol or the declared spaces rule out."""


class InvalidAction(CosimError):
    """An agent's action does not fit. It reached no simulator, so the step can be retried."""


class UsageError(CosimError):
    """A call came at a moment when it cannot work."""


class AgentTimeout(CosimError):
    """The agent made the others wait for longer than `agent_timeout`, and has lost its nodes."""


class ConnectionLost(CosimError):
    """The master is gone."""


class CosimWarning(RuntimeWarning):
    """Something is probably wrong, but the run can go on."""


#: What to do about too many open files.
MORE_FILES = (
    "raise the limit, as with `ulimit -n 8192`, or use fewer simulators, processes or connections"
)


def add_hint(error: E) -> E:
    """If the system or ZeroMQ has run out of file descriptors, its error then names the cure."""
    text = getattr(error, "strerror", None)
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE) and text:
        if MORE_FILES not in text:
            error.strerror = f"{text} ({MORE_FILES})"  # type: ignore[attr-defined]
    return error


@contextlib.contextmanager
def with_hint() -> Iterator[None]:
    """Applies `add_hint` to whatever is raised in it. It also decorates a function."""
    try:
        yield
    except Exception as error:
        add_hint(error)
        raise


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known ones, or else a few."""
    names = list(known)
    near = difflib.get_close_matches(name, names[:2000], n=3, cutoff=0.6)
    if near:
        return f"did you mean {' or '.join(near)}?"
    if not names:
        return "there are none"
    return f"known: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}"
