"""The master's side of ns3-gym's wire format."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from cosimbridge import limits
from cosimbridge.errors import ProtocolError, UsageError
from cosimbridge.messages import Report, Verb
from cosimbridge.nodes import Pattern
from cosimbridge.settings.kinds.ns3_gym import Ns3GymSettings
from cosimbridge.wire import ns3_gym_pb2 as pb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.codec import SpaceMismatch
from cosimbridge.wire.dialect import START_OVER, Greeting, Terms, WarnOnce
from cosimbridge.wire.foreign.layout import NODE, NodeLayout
from cosimbridge.wire.ns3_gym.actions import ActionWriter
from cosimbridge.wire.ns3_gym.values import declared_space, is_empty, read_part
from cosimbridge.wire.spaces import Space

WELCOME = pb.Welcome(accepted=True).SerializeToString()
QUIT = pb.Order(quit=True).SerializeToString()
_UNREADABLE = (DecodeError, UnicodeDecodeError)


def _opening(data: bytes) -> pb.Opening:
    try:
        opening = pb.Opening.FromString(data)
    except _UNREADABLE:
        opening = pb.Opening()
    for name in ("observations", "actions"):
        if not getattr(opening, name).form:
            raise ProtocolError(
                f"the simulator's first message ({len(data)} bytes) has no space for its {name}, "
                "as that of an ns3-gym simulation must"
            )
    opening.DiscardUnknownFields()
    return opening


def find_openings(
    settings: Ns3GymSettings, messages: Iterable[bytes]
) -> dict[int, pb.Opening] | None:
    """The first of a recording's messages at each of several ports. None if one has none."""
    count, found = len(settings.port_offsets), {}
    for data in messages if count > 1 else ():
        if data and data[0] < count and data[0] not in found:
            found[data[0]] = _opening(data[1:])
            if len(found) == count:
                return found
    return None


class Port:
    """One connection of a simulator, which has spaces and an end of its own."""

    def __init__(self, opening: pb.Opening, layout: NodeLayout, *, doubles: bool) -> None:
        self.opening, self.layout = opening, layout
        self.writer = ActionWriter(opening.actions, doubles=doubles)
        self.opened = self.over = False


class PortCatalog(Catalog):
    """The nodes of an ns3-gym simulation, and the ports that they came from, by place."""

    def __init__(self, settings: Ns3GymSettings) -> None:
        super().__init__()
        self.settings = settings
        self.ports: dict[int, Port] = {}


class Ns3GymDialect:
    """Reads the messages of an ns3-gym simulation, and writes its replies.

    A simulation opens its second port only after it has an action on its first, which is too late
    to declare a node. So with `known`, which outlives an episode, the first launch only gathers
    the openings of all ports there, and then starts over. Without it, all are as the first.
    """

    def __init__(
        self, settings: Ns3GymSettings, warn: WarnOnce, known: dict[int, pb.Opening] | None = None
    ) -> None:
        self.catalog = PortCatalog(settings)
        self._settings, self._warn, self._known = settings, warn, known
        self._count = count = len(settings.port_offsets)
        self._names: Sequence[str | None] = [settings.nodes]
        if count > 1:
            self._names = Pattern(settings.nodes or f"{NODE}[0..{count - 1}]").listed
        self._scouting = count > 1 and known is not None and len(known) < count
        self._ports = self.catalog.ports
        #: The place of the latest message's port, and its reply unless that is an action.
        self._at = 0
        self._reply: bytes | None = None
        self._ended = False
        self._time = 0.0
        self.situations = 0

    def _untag(self, data: bytes) -> bytes:
        if self._count == 1:
            return data
        if not data or data[0] >= self._count:
            raise ProtocolError("the simulator sent a message that names none of its ports")
        self._at = data[0]
        return data[1:]

    def greeting(self, data: bytes) -> Greeting:
        self._first = _opening(self._untag(data))
        return Greeting(None, actions_only=True)

    def welcome(self, terms: Terms) -> bytes:
        if terms.options != "{}":
            raise UsageError("the options of reset cannot reach an ns3-gym simulation")
        if not self._scouting:
            known = self._known or {}
            for at in range(self._count):
                port = self._ports[at] = self._make_port(at, known.get(at, self._first))
                self.catalog.declare(port.layout.declaration)
            self.catalog.closed = True
        self._open(self._first)
        return WELCOME

    def _make_port(self, at: int, opening: pb.Opening) -> Port:
        pair = self._space("observation", opening.observations), self.action_space(opening.actions)
        layout = NodeLayout(*pair, self._settings, self._names[at], self._warn)
        return Port(opening, layout, doubles=self._settings.action_as == "double")

    def action_space(self, declared: pb.Part) -> Space:
        return self._space("action", declared)

    def _space(self, name: str, declared: pb.Part) -> Space:
        text = (
            f"a Box in the simulator's {name} space has the bounds 0 and 0, and is taken as "
            "unbounded; ns3-gym sends that where the C++ gives a bound for each element"
        )
        try:
            return declared_space(declared, lambda: self._warn(text, text))
        except (ValueError, *_UNREADABLE) as error:
            raise ProtocolError(f"the simulator's {name} space is refused: {error}") from None

    def _open(self, opening: pb.Opening) -> None:
        at = self._at
        if self._scouting:
            self._ports[at] = self._make_port(at, opening)
        elif opening != self._ports[at].opening:
            then, now = self._ports[at].layout, self._make_port(at, opening).layout
            why = "they must be the same in each episode"
            if self._known is None:
                why = "with launch = no, all ports must have the same spaces"
            raise ProtocolError(
                f"the simulator's {self._names[at]} has the observations {now.observations} and "
                f"actions {now.actions}, expected {then.observations} and {then.actions}; {why}"
            )
        self._ports[at].opened, self._reply = True, WELCOME

    def read(self, data: bytes) -> Report:
        data = self._untag(data)
        port = self._ports.get(self._at)
        if not (port and port.opened):
            self._open(_opening(data))
            whole = self._scouting and len(self._ports) == self._count
            return self._start_over() if whole else Report(Verb.ALIVE, self._time)
        self.situations += 1
        try:
            situation = pb.Situation.FromString(data)
            if not self._time <= situation.time < math.inf:
                raise SpaceMismatch(f"time went from {self._time} to {situation.time}")
            report = self._take(port, situation)
        except _UNREADABLE:
            text = f"the simulator sent {len(data)} bytes that are no message of ns3-gym"
            raise ProtocolError(text) from None
        except SpaceMismatch as error:
            raise ProtocolError(f"the simulator's {error}") from None
        if not self._scouting:
            report.time = self._time = situation.time
        return report

    def _start_over(self) -> Report:
        assert self._known is not None
        for at in range(self._count):
            self._known[at] = self._ports[at].opening if at in self._ports else self._first
        if silent := [str(name) for at, name in enumerate(self._names) if at not in self._ports]:
            self._warn(
                "silent ports",
                f"in its first {self.situations:,} steps the simulator has not opened the port of "
                f"{', '.join(silent)}; check ports or port_count in [simulator]",
            )
        return START_OVER

    def _take(self, port: Port, situation: pb.Situation) -> Report:
        self._reply = QUIT if self._ended else None
        if self._scouting:
            port.over = port.over or situation.last
            too_long = self.situations >= limits.STEPS_TO_OPEN_PORTS
            return self._start_over() if too_long or self._is_end(situation) else Report(Verb.ALIVE)
        if self._ended:
            return Report(Verb.ALIVE)
        report = Report(Verb.ALIVE)
        if not port.over:
            port.over = situation.last
            report = self._transition(port.layout, situation)
        if situation.last:
            report.truncated = not situation.game_over
            if self._is_end(situation):
                report.verb, self._ended, self._reply = Verb.END, True, QUIT
        return report

    def _is_end(self, situation: pb.Situation) -> bool:
        """After one port's game over, another may still open. After the simulation's end, none."""
        opened = [port for port in self._ports.values() if port.opened]
        more = situation.game_over and len(opened) < self._count
        return situation.last and not more and all(port.over for port in opened)

    def _transition(self, layout: NodeLayout, situation: pb.Situation) -> Report:
        observation: Any = None
        node = paid = layout.node
        try:
            sent = read_part(situation.observation, layout.observations, "observation", self._warn)
        except SpaceMismatch as error:
            if not situation.last:
                raise SpaceMismatch(f"{error} (for {self._names[self._at] or NODE})") from None
            # The end comes between two steps, when many models have gathered nothing.
            if not is_empty(situation.observation):
                self._warn("last", f"the simulator's last {error}; the previous one is repeated")
        else:
            node, paid = layout.identify(sent), layout.rewarded
            observation = layout.observe(sent)
        report = Report(Verb.LEAVE if situation.last else Verb.DECIDE)
        if node:
            report.nodes, report.observations = [node], [observation]
            if situation.text:
                text = situation.text.decode(errors="replace")
                report.details = {0: {"simulator": {"text": text}}}
        if paid:
            if not math.isfinite(reward := situation.reward):
                raise SpaceMismatch(f"reward of {paid} is {reward}, expected a finite number")
            report.rewards = [paid], [reward], [-1]
        return report

    def go_on(self, actions: Sequence[bytes | None]) -> bytes:
        if self._reply:
            return self._reply
        port = self._ports[self._at]
        return port.writer.order(port.layout.action(actions))

    def stop(self) -> bytes:
        return QUIT

    def refusal(self, reason: str) -> bytes:
        return QUIT
