"""The master's side of veins-gym's wire format."""

import math
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError

from cosimbridge.errors import ProtocolError, ScenarioError
from cosimbridge.messages import Report, Verb
from cosimbridge.nodes import Pattern
from cosimbridge.settings.kinds.veins_gym import VeinsGymSettings
from cosimbridge.wire import simulator_pb2
from cosimbridge.wire import veins_gym_pb2 as pb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.codec import SpaceMismatch, make_codec, refuse
from cosimbridge.wire.dialect import Greeting, Terms, WarnOnce
from cosimbridge.wire.spaces import Space, write_space
from cosimbridge.wire.veins_gym.ids import IdPlace
from cosimbridge.wire.veins_gym.source import read_source
from cosimbridge.wire.veins_gym.values import (
    describe,
    nearest_to_zero,
    read_numbers,
    read_value,
    write_value,
)

#: The name of the only node, and of numbered ones, unless the scenario has `nodes`.
NODE = "node"
# An id with more values than this is a serial number rather than one of a fixed set of nodes.
_FIXED_IDS = 1024


def _space(name: str, source: str) -> Space:
    try:
        return read_source(source)
    except ValueError as error:
        shown = source if len(source) <= 300 else f"{source[:300]}..."
        raise ProtocolError(f"the simulator's {name} {shown!r} is refused: {error}") from None


def _place(word: str, path: str | None, space: Space) -> tuple[IdPlace | None, Space]:
    """Where the id is, and the space as agents see it."""
    if path is None:
        return None, space
    try:
        place = IdPlace(space, path.split("."))
        if place.rest is None:
            raise ValueError(f"without the id, nothing is left of {space}")
    except ValueError as error:
        raise ScenarioError(f"{word} = {path} in [simulator]: {error}") from None
    return place, place.rest


class _Layout:
    """What follows from the simulator's spaces and the scenario's keys."""

    def __init__(self, init: pb.Init, settings: VeinsGymSettings) -> None:
        self.sent = _space("observation_space", init.observation_space_code)
        self.sent_codec = make_codec(self.sent, "observation")
        self._expected = _space("action_space", init.action_space_code)
        self.id, observation = _place("node_id", settings.node_id, self.sent)
        self._action_id, action = _place("action_node_id", settings.action_node_id, self._expected)
        self.action_codec = make_codec(action, "action")
        self.nodes = Pattern(settings.nodes or self._all_nodes())
        self.declaration = simulator_pb2.Declaration(
            nodes=self.nodes.text,
            observation_space=write_space(observation),
            action_space=write_space(action),
        )
        terms = [*self.nodes.names, *self.nodes.wildcards]
        # By what is in the brackets: an id, or * for all others.
        self._names = {term.partition("[")[2][:-1]: term.partition("[")[0] for term in terms}
        self.default = settings.default_action
        if self.default is None:
            self.default = nearest_to_zero(action)
        try:
            self.default = self.action_codec.decode(
                self.action_codec.encode(self.default, refuse), 0
            )
        except SpaceMismatch as error:
            raise ScenarioError(f"default_action in [simulator] is no {action}: {error}") from None

    def _all_nodes(self) -> str:
        if self.id is None:
            return NODE
        ids = self.id.ids
        if ids is None or ids.stop - ids.start > _FIXED_IDS:
            return f"{NODE}[*]"
        return ", ".join(f"{NODE}[{number}]" for number in ids)

    def identify(self, observation: Any) -> tuple[str, int]:
        if self.id is None:
            return self.nodes.text, 0
        value = self.id.read(observation)
        if not float(value).is_integer():
            raise SpaceMismatch(
                f"node id is {value}, expected a whole number (node_id in [simulator])"
            )
        number = int(value)
        name = self._names.get(str(number)) or self._names.get("*")
        if name is None:
            raise SpaceMismatch(f"node id is {number}, which is none of {self.nodes.text[:200]}")
        return f"{name}[{number}]", number

    def reply(self, action: Any, number: int) -> bytes:
        reply = pb.Reply()
        whole = self._action_id.insert(action, number) if self._action_id else action
        write_value(reply.action, self._expected, whole)
        return reply.SerializeToString()


class VeinsGymDialect:
    """Reads the requests of a veins-gym simulator, and writes its replies."""

    def __init__(self, settings: VeinsGymSettings, warn: WarnOnce) -> None:
        self.catalog = Catalog()
        self._settings, self._warn = settings, warn
        self._request = pb.Request()
        self._init = pb.Init()
        #: The node that asked last, and its id.
        self._node: str | None = None
        self._number = 0
        self._seen: set[str] = set()
        self._stopped = self._ended = False

    def greeting(self, data: bytes) -> Greeting:
        if (payload := self._parse(data)) != "init":
            raise ProtocolError(f"the simulator's first message must be init, not {payload}")
        self._init = self._request.init
        return Greeting(None, actions_only=True)

    def welcome(self, terms: Terms) -> bytes:
        self._layout = _Layout(self._init, self._settings)
        self.catalog.declare(self._layout.declaration)
        self.catalog.closed = True
        if terms.options != "{}":
            self._warn("options", "the options of reset do not reach a veins-gym simulator")
        return b""

    def _parse(self, data: bytes) -> str:
        try:
            self._request = pb.Request.FromString(data)
        except (DecodeError, UnicodeDecodeError):
            self._request = pb.Request()
        payload = self._request.WhichOneof("payload")
        if payload is None:
            raise ProtocolError(
                f"the simulator sent {len(data)} bytes that are no veins-gym request"
            )
        return str(payload)

    def read(self, data: bytes) -> Report:
        payload = self._parse(data)
        if payload == "shutdown":
            self._ended = True
            truncated = self._stopped or self._settings.shutdown == "truncated"
            return Report(Verb.END, truncated=truncated)
        if payload == "init":
            if self._request.init != self._init:
                raise ProtocolError("the simulator sent a second init, with other spaces")
            return Report(Verb.ALIVE)
        try:
            return self._step(self._request.step)
        except SpaceMismatch as error:
            raise ProtocolError(f"the simulator's {error}") from None

    def _step(self, step: pb.Step) -> Report:
        layout, previous = self._layout, self._node
        # The id is read before the cast to its dtype, which could round it.
        sent = read_value(step.observation, layout.sent, "observation")
        node, self._number = layout.identify(sent)
        self._node = node
        if self._ended and not self._stopped:
            self._warn(
                "after shutdown",
                f"the simulator asked for an action of {node} after its shutdown, which ends the "
                "episode for all nodes; such requests get the default action",
            )
        if self._ended or self._stopped:
            return Report(Verb.ALIVE)

        def outside(path: str, text: str) -> None:
            self._warn(
                f"bounds {path.rstrip('[0123456789, ]')}",
                f"the simulator's {path} of {node} {text}; such values are passed on as they are",
            )

        try:
            observation = layout.sent_codec.decode(layout.sent_codec.encode(sent), 0, outside)
        except SpaceMismatch as error:
            raise SpaceMismatch(f"{error} (for {node})") from None
        if layout.id:
            observation = layout.id.remove(observation)
        report = Report(Verb.DECIDE, nodes=[node], observations=[observation])
        # Before any action, the reward means nothing.
        if previous is not None:
            paid = node if self._settings.reward_for == "asking" else previous
            if (reward := self._reward(step.reward, paid)) is not None:
                report.rewards = [paid], [reward], [-1]
        self._seen.add(node)
        return report

    def _reward(self, message: pb.Space, node: str) -> float | None:
        numbers = read_numbers(message) or []
        if len(numbers) == 1 and math.isfinite(numbers[0]):
            return float(numbers[0])
        if node in self._seen:
            raise SpaceMismatch(
                f"reward of {node} is {describe(message)}, expected one finite number"
            )
        return None

    def go_on(self, actions: Sequence[bytes | None]) -> bytes:
        layout = self._layout
        if self._request.HasField("init"):
            return b""
        if actions and actions[0] is not None:
            return layout.reply(layout.action_codec.decode(actions[0], 0), self._number)
        if actions and self._settings.default_action is None:
            self._warn(
                "own rule",
                f"no agent acts for {self._node}, and a veins-gym simulator cannot be told to use "
                f"its own rule, so it gets the action {layout.default}; choose one with "
                "default_action in [simulator]",
            )
        return layout.reply(layout.default, self._number)

    def stop(self) -> None:
        self._stopped = True

    def refusal(self, reason: str) -> bytes | None:
        # Any reply to a step would pass for an action. That to a goodbye is not looked at.
        return b"" if self._request.HasField("shutdown") else None
