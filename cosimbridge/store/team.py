"""The team: the nodes whose returns are summed."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from cosimbridge.nodes import Pattern
from cosimbridge.settings import values


class Team:
    """A run's own team, from its run.json: `[run] team`, or else the nodes of its judged agents."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        sections, judged = record["scenario"], record.get("team", ())
        agents = {
            name.removeprefix("agent."): keys
            for name, keys in sections.items()
            if name.startswith("agent.") and name.count(".") == 1
        } or {"all": {"nodes": "*", "policy": "simulator"}}
        self._agents = [(_pattern(keys["nodes"]), name in judged) for name, keys in agents.items()]
        self._only = _pattern(record["nodes"]) if record.get("nodes") else None
        given = sections.get("run", {}).get("team")
        self.given = _pattern(given) if given else None
        #: Where runs are compared, only the teams of the highest rank count.
        self.rank = 2 if given else int(record.get("learns", False))

    def matches(self, node: str) -> bool:
        if self.given:
            return self.given.matches(node)
        if self._only and not self._only.matches(node):
            return False
        return next((judged for nodes, judged in self._agents if nodes.matches(node)), False)


class CommonTeam:
    """One team for several runs: each node that is in the team of one of them."""

    def __init__(self, records: Sequence[Mapping[str, Any]]) -> None:
        teams = [Team(record) for record in records]
        rank = max(team.rank for team in teams)
        own = [team for team in teams if team.rank == rank]
        #: The different values of `[run] team` among the runs.
        self.given = list(dict.fromkeys(team.given.text for team in own if team.given))
        self.matches = functools.cache(lambda node: any(team.matches(node) for team in own))


def _pattern(text: str) -> Pattern:
    return Pattern(values.text(text))
