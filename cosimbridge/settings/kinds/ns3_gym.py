"""[simulator] with kind = ns3-gym."""

import re
from dataclasses import dataclass

from cosimbridge import limits
from cosimbridge.errors import ScenarioError
from cosimbridge.nodes import Pattern
from cosimbridge.settings import values
from cosimbridge.settings.kinds.foreign import ForeignSettings
from cosimbridge.settings.syntax import Section
from cosimbridge.settings.values import key


def _ports(value: str) -> tuple[int, ...]:
    ports: list[int] = []
    for part in values.text(value).split(","):
        match = re.fullmatch(r"\s*(\d{1,5})(?:\.\.(\d{1,5}))?\s*", part, re.ASCII)
        if not match or not 0 < int(match[1]) <= int(match[2] or match[1]) <= 65535:
            raise ValueError("expected ports from 1 to 65535, as 5555, 5556 or 5555..5558")
        ports += range(int(match[1]), int(match[2] or match[1]) + 1)
        _limit(len(ports))
    if len(set(ports)) < len(ports):
        raise ValueError("a port is listed twice")
    return tuple(ports)


def _limit(count: int) -> int:
    if count > limits.PORTS:
        raise ValueError(f"a simulation has at most {limits.PORTS} ports")
    return count


@dataclass(frozen=True, kw_only=True)
class Ns3GymSettings(ForeignSettings):
    """[simulator], for a simulation that was written for ns3-gym."""

    ports: tuple[int, ...] = key(_ports, ())
    port_count: int = key(lambda value: _limit(values.integer(1)(value)), 1)
    action_as: str = key(values.choice("float", "double"), "float")

    @property
    def port_offsets(self) -> tuple[int, ...]:
        """How far each port lies above the first."""
        return tuple(port - self.ports[0] for port in self.ports) or tuple(range(self.port_count))

    @property
    def runs_alone(self) -> bool:
        return bool(self.ports)

    def check(self, section: Section) -> None:
        refuse = section.refusal
        if self.launch and not self.command:
            raise ScenarioError(
                f"{section.origin}: kind = ns3-gym needs the key command, such as ./ns3 run NAME, "
                "or launch = no"
            )
        for other in ("port_count", "address") if self.ports else ():
            if other in section.values:
                raise refuse(other, "it does not go with ports, which says where to listen")
        if self.standby and (self.ports or self.address or not self.launch):
            raise refuse("standby", "a standby needs a launch and ports of its own")
        if self.node_id and len(self.port_offsets) > 1:
            raise refuse("node_id", "with several ports, each port is one node")
        super().check(section)

    def _check_names(self, section: Section, nodes: Pattern) -> None:
        if (count := len(self.port_offsets)) == 1:
            super()._check_names(section, nodes)
        elif nodes.wildcards or len(nodes.names) != count:
            raise section.refusal("nodes", f"expected {count} names, one for each port")
