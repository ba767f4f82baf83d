"""The keys of [simulator] that the kinds of other bridges share."""

import re
from dataclasses import dataclass
from typing import Any

from cosimbridge.nodes import Pattern
from cosimbridge.settings import values
from cosimbridge.settings.simulator import SimulatorSettings
from cosimbridge.settings.syntax import Section
from cosimbridge.settings.values import key

_NUMBERED = re.compile(r"[^\[\]*]+\[(\*|0|-?[1-9]\d*)\]", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class ForeignSettings(SimulatorSettings):
    """[simulator], for a simulation that was written for another bridge."""

    launch: bool = key(values.flag, True)
    nodes: str | None = key(values.pattern, None)
    node_id: str | None = key(values.text, None)
    action_node_id: str | None = key(values.text, None)
    reward_for: str = key(values.choice("asking", "previous"), "asking")
    default_action: Any = key(values.option, None)  # noqa: RUF009

    def waiting_at(self, address: str) -> str:
        return f"waiting for a simulator at port {address.rpartition(':')[2]}; start it now"

    def check(self, section: Section) -> None:
        refuse = section.refusal
        if self.address and not self.address.startswith("tcp://"):
            raise refuse("address", f"kind = {self.kind} needs one like tcp://127.0.0.1:5555")
        if self.action_node_id and not self.node_id:
            raise refuse("action_node_id", "it needs node_id, the id's place in the observation")
        if self.nodes is None:
            return
        pattern = Pattern(self.nodes)
        terms = [*pattern.names, *pattern.wildcards]
        if "!" in self.nodes:
            raise refuse("nodes", "nodes cannot be left out here")
        if not self.node_id:
            self._check_names(section, pattern)
        elif not all(map(_NUMBERED.fullmatch, terms)):
            raise refuse("nodes", "expected names with ids in brackets, as rsu[0..3] or car[*]")
        elif len({term.partition("[")[2] for term in terms}) < len(terms):
            raise refuse("nodes", "it gives one id two names")

    def _check_names(self, section: Section, nodes: Pattern) -> None:
        """Of nodes that no id tells apart."""
        if nodes.wildcards or len(nodes.names) > 1:
            raise section.refusal("nodes", "several nodes need node_id, to tell them apart")
