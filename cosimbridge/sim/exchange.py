"""A simulator's exchange of requests and replies, with its master or with a policy file."""

import contextlib
import os
import sys
from collections.abc import Mapping
from time import monotonic
from types import TracebackType
from typing import Any, NoReturn

from google.protobuf.message import DecodeError

from cosimbridge import limits
from cosimbridge._version import __version__
from cosimbridge.errors import CosimError, ProtocolError, UsageError
from cosimbridge.links.master_link import MasterLink
from cosimbridge.sim.file_player import FilePlayer
from cosimbridge.sim.requests import Details, RequestBuilder, read_actions
from cosimbridge.sim.transfers import Handlers, TransferQueue
from cosimbridge.wire import simulator_pb2 as pb
from cosimbridge.wire.native import CAPABILITIES, RESTART, VERSION, WEIGHTS

# This many rewards and metrics are sent on their own, so that no message outgrows the limit.
_BACKLOG = 20_000
# With so many of them, or after so many seconds without a message, a decision is sent even if no
# agent holds its nodes. So the master sees that the model is alive, and can stop it.
_UNASKED_BACKLOG, _UNASKED_SECONDS = 1000, 0.05


class EpisodeStopped(Exception):
    """No agent plays any more. The `with` block swallows this, and ends the episode in order."""


class Exchange:
    """Where the episode stands, and when its next request goes out.

    Change that request within `with exchange:`. There, a ValueError breaks the protocol.
    """

    def __init__(self) -> None:
        self.link: MasterLink | None = None
        #: Only with no master: a policy file, and the seed that it draws from.
        self.player: FilePlayer | None = None
        self.player_seed = 0
        self.welcome = pb.Welcome()
        self.next, self.transfers, self.handlers = RequestBuilder(), TransferQueue(), Handlers()
        self.stopped = self.ended = self.may_restart = False
        self._answered_at = 0.0

    def __enter__(self) -> RequestBuilder:
        if self.ended:
            raise UsageError("the episode has ended, so the simulator can send nothing more")
        return self.next

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, ValueError):
            self._break(str(error))

    @property
    def is_open(self) -> bool:
        return not (self.ended or self.stopped)

    @property
    def wake_at(self) -> float | None:
        if self.ended:
            return None
        return self.transfers.wake_at if self.transfers.reported_at is None else self.next.time

    def greet(self) -> bool:
        """Returns whether an episode follows."""
        hello = pb.Hello(
            version=VERSION,
            token=os.environ.get("COSIM_TOKEN", ""),
            capabilities=CAPABILITIES,
            client=f"cosimbridge-python {__version__}",
        )
        sys.stdout.flush()  # The episode's log must be whole before the next begins.
        reply = self._call(pb.Request(verb=pb.VERB_HELLO, hello=hello).SerializeToString(), 0)
        granted = reply.welcome.capabilities
        self.may_restart = RESTART in granted
        if reply.outcome != pb.OUTCOME_WELCOME:
            return False
        self.welcome = reply.welcome
        self.next = RequestBuilder(takes_weights=WEIGHTS in granted)
        self.transfers = TransferQueue(granted)
        self.transfers.announce(self.handlers, self.next.request)
        self.stopped = self.ended = False
        return True

    def decide(
        self, observations: Mapping[str, Any], time: float | None, details: Details | None = None
    ) -> list[Any]:
        if self.stopped:
            raise EpisodeStopped
        if self.transfers.handling:
            raise UsageError("the handler of transfers cannot decide; do that after it returns")
        with self as builder:
            builder.set_time(time)
            if builder.unheld.issuperset(observations) and not self._is_message_due():
                if builder.leave_unasked(observations, details):
                    return [None] * len(observations)
            asked = builder.ask(observations, details)
        reply = self.send(pb.VERB_DECIDE)
        if self.stopped:
            raise EpisodeStopped
        if reply is None:
            return [None] * len(asked)
        if reply.unheld:
            # A handler of transfers may have made one of them leave meanwhile.
            builder.unheld.update(builder.alive.intersection(observations))
        try:
            return read_actions(asked, reply)
        except ValueError as error:
            raise ProtocolError(str(error)) from None

    def _is_message_due(self) -> bool:
        return (
            self.next.backlog >= _UNASKED_BACKLOG
            or ((alarm := self.wake_at) is not None and alarm <= self.next.time)
            or monotonic() - self._answered_at >= _UNASKED_SECONDS
        )

    def send_backlog(self) -> None:
        if self.next.backlog >= _BACKLOG:
            self.send(pb.VERB_ALIVE)

    def send(self, verb: Any) -> pb.Reply | None:
        request, transfers = self.next.take(verb), self.transfers
        if self.link is None:
            try:
                return self.player.answer(request, self.player_seed) if self.player else None
            except ValueError as error:
                self._break(str(error))
        if transfers.neighbours:
            transfers.write_neighbours(request)
        transfers.reported_at = None
        data = request.SerializeToString()
        if len(data) > limits.MESSAGE_BYTES:
            self._break(f"a message has more than {limits.MESSAGE_BYTES:,} bytes")
        reply = self._call(data, request.number)
        self._answered_at = monotonic()
        if reply.outcome == pb.OUTCOME_STOP:
            self.stopped = True
            transfers.close()
        elif reply.HasField("network"):
            transfers.read(reply.network)
            transfers.hand_to(self.handlers)
        return reply

    def _call(self, request: bytes, number: int) -> pb.Reply:
        assert self.link
        try:
            try:
                reply = pb.Reply.FromString(self.link.call(request))
            except DecodeError:
                raise ProtocolError("the master's answer is not a cosimbridge reply") from None
            if reply.outcome == pb.OUTCOME_REFUSED:
                raise ProtocolError(f"the master refused: {reply.reason}")
            if reply.number != number:
                raise ProtocolError(
                    f"the master answered request {reply.number}, expected {number}"
                )
        except BaseException:
            # A reply may be outstanding, so nothing more can be said in order.
            self.ended, self.may_restart = True, False
            raise
        return reply

    def _break(self, text: str) -> NoReturn:
        """The master hears of it first, so a model that catches the error cannot hide it."""
        self.fail(text, protocol=True)
        raise ProtocolError(text) from None

    def fail(self, text: str, *, protocol: bool) -> None:
        self.ended, self.may_restart = True, False
        if self.link:
            text = text[:4000].encode(errors="replace").decode()
            failure = pb.Failure(text=text, protocol=protocol)
            with contextlib.suppress(CosimError):
                self._call(pb.Request(verb=pb.VERB_FAILURE, failure=failure).SerializeToString(), 0)
