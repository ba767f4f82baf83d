"""A served master's end of the link to its agents: one ROUTER, which knows its connections."""

import contextlib
import itertools
import os
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass

import zmq
from zmq.utils.monitor import recv_monitor_message

from cosimbridge import limits
from cosimbridge.links.context import end_context, new_context
from cosimbridge.links.gate import DOMAIN, Gate
from cosimbridge.links.heartbeat import keep_beating
from cosimbridge.links.keys import Holder, MasterKeys
from cosimbridge.links.listener import bind

_IN, _NOW, _MORE = int(zmq.POLLIN), int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)
# How long a last answer gets to leave before its connection is cut, in seconds.
_GRACE = 0.25
_LAST_EVENTS = 100


@dataclass(eq=False)
class Connection:
    fd: int
    #: Its place among all accepts and handshakes.
    serial: int
    #: It is cut at this time. None once it has been admitted.
    deadline: float | None
    route: bytes = b""
    holder: Holder | None = None
    host: str = ""
    #: Nothing more of it is read.
    dismissed: bool = False


class Hub:
    """One thread at a time uses it. A message that has several frames is handed on as None."""

    def __init__(
        self,
        address: str,
        keys: MasterKeys | None,
        on_message: Callable[[Connection, bytes | None], None],
        on_loss: Callable[[Connection], None],
    ) -> None:
        self._on_message, self._on_loss = on_message, on_loss
        self._serials = itertools.count()
        self._open: dict[int, Connection] = {}
        # Those with a deadline, oldest first.
        self._timed: dict[Connection, None] = {}
        self._holders = {holder.name: holder for holder in keys.holders.values()} if keys else {}
        self._context = new_context()
        try:
            self._gate = Gate(self._context, keys, "agent")
            self._socket = router = self._context.socket(zmq.ROUTER)
            router.maxmsgsize, router.sndhwm = limits.MESSAGE_BYTES, limits.UNREAD_ANSWERS
            router.router_mandatory = True
            router.backlog = limits.CONNECTIONS
            router.ipv6 = address.startswith("tcp://[")
            router.zap_domain = DOMAIN
            keep_beating(router)
            if keys:
                keys.apply(router)
            router.monitor("inproc://monitor", zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
            self._monitor = self._context.socket(zmq.PAIR)
            self._monitor.rcvhwm = 0  # A full monitor would block ZeroMQ's own thread.
            self._monitor.connect("inproc://monitor")
            self.address = bind(router, address)
        except BaseException:
            end_context(self._context, 0)
            raise
        sockets = (self._monitor, self._gate.socket, router)
        self._watched = [(item, _IN) for item in sockets]
        #: Wait on these only after `turn` has returned False, and nothing was sent since.
        self.fds: list[int] = [item.fileno() for item in sockets]

    def turn(self) -> bool:
        """Takes in what has come, but at most one message. Returns whether anything had."""
        if self._timed:
            now = time.monotonic()
            for late in [c for c in self._timed if c.deadline and c.deadline < now]:
                self.cut(late)
        ready = zmq.zmq_poll(self._watched, 0)
        for item, _ in ready:
            if item is self._socket:
                self._receive()
            elif item is self._monitor:
                self._follow()
            else:
                self._gate.answer(self._name)
        return bool(ready)

    def _follow(self) -> None:
        while self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)
            fd = int(event["value"])
            if gone := self._open.pop(fd, None):
                self._timed.pop(gone, None)
                gone.dismissed = True
                self._on_loss(gone)
            if event["event"] == zmq.EVENT_ACCEPTED:
                deadline = time.monotonic() + limits.GREETING_SECONDS
                self._open[fd] = Connection(fd, next(self._serials), deadline)
                self._timed[self._open[fd]] = None
        while len(self._timed) > limits.CONNECTIONS:
            self.cut(next(iter(self._timed)))

    def _name(self, holder: Holder | None, host: str) -> str:
        # A message names only its fd, which a later connection may have by the time it is read.
        # So it is stamped with a serial that comes after its own accept, and before the next's.
        self._follow()
        return f"{next(self._serials)} {holder.name if holder else ''} {host}"

    def _receive(self) -> None:
        route = self._socket.recv(_NOW)
        frame = last = self._socket.recv(_NOW, copy=False)
        while last.more:
            last = self._socket.recv(_NOW, copy=False)
        connection = self._open.get(frame.get(zmq.SRCFD))  # type: ignore[arg-type,unused-ignore]
        serial, name, host = str(frame.get("User-Id")).split(" ", 2)  # type: ignore[arg-type,unused-ignore]
        if connection is None or connection.serial > int(serial):
            return
        if connection.dismissed:
            self.cut(connection)
            return
        if not connection.route:
            connection.route, connection.host = route, host
            connection.holder = self._holders[name] if self._holders else None
        self._on_message(connection, frame.bytes if last is frame else None)

    def admit(self, connection: Connection) -> None:
        connection.deadline = None
        self._timed.pop(connection, None)

    def send(self, connection: Connection, data: bytes) -> bool:
        """False if the peer is gone, or does not read."""
        if connection.dismissed:
            return False
        try:
            self._socket.send(connection.route, _MORE)
            self._socket.send(data, _NOW)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            return False
        return True

    def dismiss(self, connection: Connection) -> None:
        """Reads no more of it, and cuts it once its last answer has had time to leave."""
        if not connection.dismissed:
            connection.dismissed, connection.deadline = True, time.monotonic() + _GRACE
            self._timed[connection] = None

    def cut(self, connection: Connection) -> None:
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
            if not self._monitor.poll(10):
                break
            self._monitor.recv_multipart()
        self._socket.disable_monitor()
        end_context(self._context)
        if self.address.startswith("ipc://"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.address[6:])
