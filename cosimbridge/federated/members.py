"""What federation needs of a run's policies, wherever those run."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from cosimbridge.errors import ConnectionLost
from cosimbridge.policies.interface import Decision, Transition
from cosimbridge.settings.agent import AgentSettings
from cosimbridge.wire.catalog import Spaces

log = logging.getLogger("cosimbridge")


class _Nodes(Protocol):
    """The nodes for which a policy acts."""

    @property
    def fixed(self) -> Sequence[str]: ...
    @property
    def open_ended(self) -> Sequence[str]: ...
    @property
    def shared(self) -> bool: ...


class _Handle(Protocol):
    """The way to a policy, inline or in a process."""

    def call(self, verb: str, *arguments: Any) -> Any: ...


class Member(Protocol):
    """One policy of a run. `PolicyUnit` is one, and explains the fields."""

    name: str
    who: str
    agent: AgentSettings
    spaces: Spaces
    methods: frozenset[str]
    federated: bool
    sampled: bool
    trained: bool
    per_life: bool
    may_fail: bool
    lost: ConnectionLost | None
    samples: int
    latest_figures: Mapping[str, Mapping[str, float]]

    @property
    def assignment(self) -> _Nodes: ...
    @property
    def handle(self) -> _Handle: ...
    @property
    def learns(self) -> bool: ...
    @property
    def has_weights(self) -> bool: ...

    def add_life(self, node: str, episode_seed: int) -> None: ...

    def restart(self) -> None: ...


class Exchange(Protocol):
    """What one policy gets in one call."""

    transitions: list[Transition]
    decisions: list[Decision]


class FederationClient:
    """A member, or one life of it, as a federation sees it: with just its policy's methods."""

    def __init__(self, unit: Member, life: str | None = None) -> None:
        self._unit, self._route = unit, ("call_life", life) if life else ()

    def __getattr__(self, verb: str) -> Any:
        if verb not in self._unit.methods:
            raise AttributeError(verb)
        return lambda *arguments: self._unit.handle.call(*self._route, verb, *arguments)


def warn_of_borrowing(unit: Member, donor: str) -> None:
    log.warning("%s has not been trained, so it gets the personal layers of %s", unit.name, donor)
