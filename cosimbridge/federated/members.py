"""What federation needs of a run's policies, wherever those run."""

import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from cosimbridge.errors import ConnectionLost
from cosimbridge.federated.parties import Figures
from cosimbridge.policies.interface import Decision, Transition
from cosimbridge.settings.agent import AgentSettings
from cosimbridge.store.checkpoints import agent_folder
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
    training: bool
    sampled: bool
    trained: bool
    per_life: bool
    may_fail: bool
    lost: ConnectionLost | None
    samples: int
    figures: Figures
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

    def take_figures(self) -> dict[str, float]: ...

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
        return functools.partial(self._call, verb)

    def _call(self, verb: str, *arguments: Any) -> Any:
        result = self._unit.handle.call(*self._route, verb, *arguments)
        if verb == "catch_up" and result:
            self._unit.figures.add(result)
        return result


def federation_folder(checkpoint: Path, agent: str) -> Path:
    return agent_folder(checkpoint, agent) / "+federation"


def warn_of_borrowing(unit: Member, donor: str) -> None:
    log.warning("%s has not been trained, so it gets the personal layers of %s", unit.name, donor)
