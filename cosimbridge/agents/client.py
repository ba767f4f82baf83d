"""A run's policy as the client of a federation, wherever it runs."""

import functools
from typing import Any

from cosimbridge.agents.agent import Agent


class FederationClient:
    """An agent, or one life of it, as a federation sees it: with just its policy's methods."""

    def __init__(self, agent: Agent, life: str | None = None) -> None:
        self._agent, self._route = agent, ("call_life", life) if life else ()

    def __getattr__(self, verb: str) -> Any:
        if verb not in self._agent.methods:
            raise AttributeError(verb)
        return functools.partial(self._call, verb)

    def _call(self, verb: str, *arguments: Any) -> Any:
        result = self._agent.host.call(*self._route, verb, *arguments)
        if verb == "catch_up" and result:
            self._agent.figures.add(result)
        return result
