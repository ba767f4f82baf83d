"""The master's side of veins-gym's wire format."""

import math
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from cosimbridge.errors import ProtocolError, ScenarioError, UsageError
from cosimbridge.messages import Report, Verb
from cosimbridge.settings.kinds.veins_gym import VeinsGymSettings
from cosimbridge.wire import veins_gym_pb2 as pb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.codec import SpaceMismatch
from cosimbridge.wire.dialect import Greeting, Terms, WarnOnce
from cosimbridge.wire.foreign.layout import NodeLayout
from cosimbridge.wire.spaces import Space
from cosimbridge.wire.veins_gym.source import read_source
from cosimbridge.wire.veins_gym.values import (
    check_flat,
    describe,
    read_numbers,
    read_value,
    write_flat,
    write_value,
)


def _space(name: str, source: str) -> Space:
    try:
        return read_source(source)
    except ValueError as error:
        shown = source if len(source) <= 300 else f"{source[:300]}..."
        raise ProtocolError(f"the simulator's {name} {shown!r} is refused: {error}") from None


class VeinsGymDialect:
    """Reads the requests of a veins-gym simulator, and writes its replies."""

    def __init__(self, settings: VeinsGymSettings, warn: WarnOnce) -> None:
        self.catalog = Catalog()
        self._settings, self._warn = settings, warn
        self._request = pb.Request()
        self._init = pb.Init()
        self.steps = 0
        self._seen: set[str] = set()
        self._stopped = self._ended = False

    def greeting(self, data: bytes) -> Greeting:
        if (payload := self._parse(data)) != "init":
            raise ProtocolError(f"the simulator's first message must be init, not {payload}")
        self._init = self._request.init
        return Greeting(None, actions_only=True)

    def welcome(self, terms: Terms) -> bytes:
        settings, init = self._settings, self._init
        observations = _space("observation_space", init.observation_space_code)
        actions = _space("action_space", init.action_space_code)
        try:
            if settings.action_as:
                check_flat(actions, settings.action_as)
        except ValueError as error:
            text = f"action_as = {settings.action_as} in [simulator]: {error}"
            raise ScenarioError(text) from None
        self._layout = NodeLayout(observations, actions, settings, settings.nodes, self._warn)
        self.catalog.declare(self._layout.declaration)
        self.catalog.closed = True
        if terms.options != "{}":
            raise UsageError("the options of reset cannot reach a veins-gym simulator")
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
        layout = self._layout
        sent = read_value(step.observation, layout.observations, "observation")
        node = layout.identify(sent)
        self.steps += 1
        if self._ended and not self._stopped:
            self._warn(
                "after shutdown",
                f"the simulator asked for an action of {node} after its shutdown, which ends the "
                "episode for all nodes; such requests get the default action",
            )
        if self._ended or self._stopped:
            return Report(Verb.ALIVE)
        report = Report(Verb.DECIDE, nodes=[node], observations=[layout.observe(sent)])
        if (paid := layout.rewarded) and (reward := self._reward(step.reward, paid)) is not None:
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
        reply, action = pb.Reply(), layout.action(actions)
        if self._settings.action_as:
            write_flat(reply.action, layout.actions, action, self._settings.action_as)
        else:
            write_value(reply.action, layout.actions, action)
        return reply.SerializeToString()

    def stop(self) -> None:
        self._stopped = True

    def refusal(self, reason: str) -> bytes | None:
        # Any reply to a step would pass for an action. That to a goodbye is not looked at.
        return b"" if self._request.HasField("shutdown") else None
