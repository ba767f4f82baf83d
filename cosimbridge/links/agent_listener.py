"""A served master's end of the link to its agents: one ROUTER, which knows its connections."""

import contextlib
import itertools
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass

import zmq

from cosimbridge import limits
from cosimbridge.clock import awake_time
from cosimbridge.links.authenticator import DOMAIN, Authenticator
from cosimbridge.links.heartbeat import Pulse, heartbeat_timeout, send_heartbeats
from cosimbridge.links.keys import Holder, MasterKeys
from cosimbridge.links.server import Context, ZmqServer, end_context

# How long a last answer gets to leave before its connection is cut, in seconds.
_GRACE = 0.25
# How often deadlines and pulses are looked at, in seconds.
_CHECKS = 0.04
_LAST_EVENTS = 100


@dataclass(eq=False)
class AgentConnection:
    """One agent's connection, as the listener knows it."""

    fd: int
    #: Its place among all accepts and handshakes.
    serial: int
    #: It is cut at this time. None once it has been admitted.
    deadline: float | None
    pulse: Pulse
    envelope: tuple[bytes, ...] = ()
    holder: Holder | None = None
    host: str = ""
    #: It comes from an account that is not let in.
    is_stranger: bool = False
    #: Nothing more of it is read.
    dismissed: bool = False


class AgentListener:
    """Where agents connect. It serves one thread. A message of several frames counts as None."""

    def __init__(
        self,
        address: str,
        keys: MasterKeys | None,
        owner_only: bool,
        on_message: Callable[[AgentConnection, bytes | None], None],
        on_loss: Callable[[AgentConnection], None],
    ) -> None:
        self._on_message, self._on_loss = on_message, on_loss
        self._serials = itertools.count()
        self._timeout, self._checked = heartbeat_timeout(), awake_time()
        self._open: dict[int, AgentConnection] = {}
        # Those with a deadline, oldest first.
        self._timed: dict[AgentConnection, None] = {}
        self._holders = {holder.name: holder for holder in keys.holders.values()} if keys else {}
        self._context: Context = zmq.Context()
        try:
            self._authenticator = Authenticator(self._context, keys, "agent")
            self._server = server = ZmqServer(self._context, keys, owner_only)
            server.socket.sndhwm, server.socket.backlog = limits.UNREAD_ANSWERS, limits.CONNECTIONS
            server.socket.zap_domain = DOMAIN
            send_heartbeats(server.socket)
            server.bind(address)
        except BaseException:
            end_context(self._context, 0)
            raise
        self.address = server.address
        sockets = (server.monitor, self._authenticator.socket, server.socket)
        self._watched = [(item, int(zmq.POLLIN)) for item in sockets]
        #: Wait on these only after `turn` has returned False, and nothing was sent since.
        self.fds: list[int] = [item.fileno() for item in sockets]

    def turn(self) -> bool:
        """Takes in what has come, but at most one message. Returns whether anything had."""
        if (now := awake_time()) - self._checked > _CHECKS:
            self._checked = now
            self._cut_silent(now)
        ready = zmq.zmq_poll(self._watched, 0)
        for item, _ in ready:
            if item is self._server.socket:
                self._receive()
            elif item is self._server.monitor:
                self._follow()
            else:
                self._authenticator.answer(self._name)
        return bool(ready)

    def _cut_silent(self, now: float) -> None:
        self._follow()
        for each in list(self._open.values()):
            if each.deadline is None:
                if not each.dismissed and each.pulse.has_stopped(now):
                    self.cut(each)
            elif each.deadline < now and each in self._timed:
                self.cut(each)

    def _follow(self) -> None:
        for fd, accepted in self._server.changes():
            if gone := self._open.pop(fd, None):
                self._timed.pop(gone, None)
                gone.dismissed = True
                self._on_loss(gone)
            if accepted:
                deadline = awake_time() + limits.GREETING_SECONDS
                pulse = Pulse(fd, self._timeout)
                self._open[fd] = AgentConnection(fd, next(self._serials), deadline, pulse)
                self._timed[self._open[fd]] = None
        while len(self._timed) > limits.CONNECTIONS:
            self.cut(next(iter(self._timed)))

    def _name(self, holder: Holder | None, host: str) -> str:
        # A message names only its fd, which a later connection may have by the time it is read.
        # So it is stamped with a serial that comes after its own accept, and before the next's.
        self._follow()
        return f"{next(self._serials)} {holder.name if holder else ''} {host}"

    def _receive(self) -> None:
        if not (message := self._server.receive()):
            return
        envelope, frame = message
        connection = self._open.get(frame.get(zmq.SRCFD))  # type: ignore[arg-type,unused-ignore]
        serial, name, host = str(frame.get("User-Id")).split(" ", 2)  # type: ignore[arg-type,unused-ignore]
        if connection is None or connection.serial > int(serial):
            return
        if connection.dismissed:
            self.cut(connection)
            return
        if not connection.envelope:
            connection.envelope, connection.host = envelope[:1], host
            connection.is_stranger = not self._server.admits(connection.fd)
            connection.holder = self._holders[name] if self._holders else None
        self._on_message(connection, frame.bytes if len(envelope) == 1 else None)

    def admit(self, connection: AgentConnection) -> None:
        connection.deadline = None
        self._timed.pop(connection, None)

    def send(self, connection: AgentConnection, data: bytes) -> bool:
        """False if the peer is gone, or does not read."""
        return not connection.dismissed and self._server.send(connection.envelope, data)

    def dismiss(self, connection: AgentConnection) -> None:
        """Reads no more of it, and cuts it once its last answer has had time to leave."""
        if not connection.dismissed:
            connection.dismissed, connection.deadline = True, awake_time() + _GRACE
            self._timed[connection] = None

    def cut(self, connection: AgentConnection) -> None:
        """A ROUTER cannot hang up on one peer, so this shuts the socket beneath it."""
        connection.dismissed = True
        self._timed.pop(connection, None)
        with contextlib.suppress(OSError):
            copy = os.dup(connection.fd)
            try:
                # ZeroMQ reports an end before it closes the fd. With no report, this is the one.
                self._follow()
                if self._open.get(connection.fd) is connection:
                    with socket.socket(fileno=os.dup(copy)) as beneath:
                        beneath.shutdown(socket.SHUT_RDWR)
            finally:
                os.close(copy)

    def close(self) -> None:
        # Agents that are just hanging up get a moment for it; see `end_context`.
        for _ in range(_LAST_EVENTS):
            if not self._server.monitor.poll(10):
                break
            self._server.monitor.recv_multipart()
        self._server.close()
        end_context(self._context)
