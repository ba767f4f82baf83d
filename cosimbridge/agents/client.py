"""A run's policy as the client of a federation, wherever it runs."""

import functools
from typing import Any

from cosimbridge.agents.agent import PolicyUnit


class FederationClient:
    """An agent, or one life of it, as a federation sees it: with just its policy's methods."""

    def __init__(self, unit: PolicyUnit, life: str | None = None) -> None:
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
