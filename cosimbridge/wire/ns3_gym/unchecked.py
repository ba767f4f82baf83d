"""ns3-gym's wire format with no regard to spaces, for the scripts that were written for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError
from gymnasium.spaces import Discrete

from cosimbridge.errors import ProtocolError
from cosimbridge.messages import Report, Verb
from cosimbridge.wire import ns3_gym_pb2 as pb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.dialect import Greeting, Terms
from cosimbridge.wire.foreign.layout import NODE
from cosimbridge.wire.ns3_gym.actions import ActionWriter
from cosimbridge.wire.ns3_gym.dialect import QUIT, WELCOME
from cosimbridge.wire.ns3_gym.values import as_sent, rough_space
from cosimbridge.wire.simulator_pb2 import Declaration
from cosimbridge.wire.spaces import write_space

_NODES = [NODE]


class Opened:
    """What one launch has declared. A space that it has not is None."""

    def __init__(self, opening: pb.Opening, *, doubles: bool) -> None:
        self.observation_space = rough_space(opening.observations)
        self.action_space = rough_space(opening.actions)
        self.writer = ActionWriter(opening.actions, doubles=doubles)
        opening.DiscardUnknownFields()
        self.opening = opening


@dataclass(slots=True)
class State:
    """One step, as the simulation has sent it."""

    opened: Opened
    observation: Any
    reward: float
    last: bool
    text: str


class UncheckedDialect:
    """One node, whose observations are `State`s and whose actions are whole replies.

    So it serves only a master in this process, and a claim that writes those itself.
    """

    def __init__(self, *, doubles: bool) -> None:
        self.catalog, self._doubles = Catalog(), doubles
        self.situations = 0

    def greeting(self, data: bytes) -> Greeting:
        try:
            self._opened = Opened(pb.Opening.FromString(data), doubles=self._doubles)
        except (DecodeError, ValueError, RecursionError) as error:
            raise ProtocolError(f"the simulator's spaces cannot be read: {error}") from None
        return Greeting(None, actions_only=True)

    def welcome(self, terms: Terms) -> bytes:
        unused = write_space(Discrete(1))
        self.catalog.declare(Declaration(nodes=NODE, observation_space=unused, action_space=unused))
        self.catalog.closed = True
        return WELCOME

    def read(self, data: bytes) -> Report:
        try:
            sent = pb.Situation.FromString(data)
            text = sent.text.decode(errors="replace")
            state = State(self._opened, as_sent(sent.observation), sent.reward, sent.last, text)
        except (DecodeError, UnicodeDecodeError, RecursionError):
            text = f"the simulator sent {len(data)} bytes that are no message of ns3-gym"
            raise ProtocolError(text) from None
        self.situations += 1
        # A script also gets a first step that is the last, which is an episode with no decision.
        ends = state.last and self.situations > 1
        return Report(Verb.END if ends else Verb.DECIDE, 0.0, _NODES, [state])

    def go_on(self, actions: Sequence[bytes | None]) -> bytes:
        return QUIT if not actions or actions[0] is None else actions[0]

    def stop(self) -> bytes:
        return QUIT

    def refusal(self, reason: str) -> bytes:
        return QUIT
