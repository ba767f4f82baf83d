"""The master's end of the ZeroMQ link."""

import contextlib
import os
import stat
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from cosimbridge import limits
from cosimbridge.links.address import is_listening
from cosimbridge.links.context import Context
from cosimbridge.links.keys import MasterKeys


@dataclass(frozen=True)
class Peer:
    """One connection. A REQ socket's envelope has one frame more than a DEALER's."""

    envelope: tuple[bytes, ...]
    fd: int = field(default=-1, compare=False)


class Listener:
    """A ROUTER socket. With `watch`, it can tell when a peer's connection has gone."""

    def __init__(
        self, context: Context, address: str, *, watch: bool = False, keys: MasterKeys | None = None
    ) -> None:
        """With `keys`, the context must have a gate."""
        self._socket = context.socket(zmq.ROUTER)
        self._monitor: zmq.Socket[bytes] | None = None
        self._open: set[int] = set()
        self._followed: Peer | None = None
        self._path = address[6:] if address.startswith("ipc://") else None
        try:
            self._socket.linger = 500  # ms, for the last reply to get out
            self._socket.maxmsgsize = limits.MESSAGE_BYTES
            self._socket.rcvhwm = 4
            self._socket.router_mandatory = True
            self._socket.tcp_keepalive = 1
            self._socket.ipv6 = address.startswith("tcp://[")
            if watch:
                events = zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED
                self._monitor = self._socket.get_monitor_socket(events)
                self._monitor.rcvhwm = 0  # A full monitor would block ZeroMQ's own thread.
            if keys:
                keys.apply(self._socket)
            self.address = bind(self._socket, address)
        except BaseException:
            self._path = None
            self.close()
            raise

    def wait(self, fds: Sequence[int], timeout: float) -> list[object]:
        """Waits for a message or for one of `fds`, and returns what is ready. Reads nothing."""
        watched: list[Any] = [self._socket, *fds]
        if self._monitor:
            watched.append(self._monitor)
        ready = zmq.zmq_poll([(item, zmq.POLLIN) for item in watched], int(timeout * 1000))
        return [item for item, _ in ready]

    def receive(self) -> tuple[Peer, bytes] | None:
        try:
            if self._monitor is None:
                *envelope, data = self._socket.recv_multipart(zmq.NOBLOCK)
                return Peer(tuple(envelope)), data
            *frames, last = self._socket.recv_multipart(zmq.NOBLOCK, copy=False)
        except zmq.Again:
            return None
        fd = last.get(zmq.SRCFD)
        return Peer(tuple(f.bytes for f in frames), fd if isinstance(fd, int) else -1), last.bytes

    def send(self, peer: Peer, data: bytes) -> bool:
        """False if the peer is gone, or does not read."""
        try:
            self._socket.send_multipart([*peer.envelope, data], zmq.NOBLOCK)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            return False
        return True

    def follow(self, peer: Peer) -> None:
        """From now on, `lost` is about this peer."""
        self.lost()
        self._followed = peer if peer.fd in self._open else None

    def lost(self) -> bool:
        while self._monitor and self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)
            fd = int(event["value"])
            if event["event"] == zmq.EVENT_ACCEPTED:
                self._open.add(fd)
            else:
                self._open.discard(fd)
                if self._followed and self._followed.fd == fd:
                    self._followed = None
        return self._monitor is not None and self._followed is None

    def close(self) -> None:
        if self._monitor:
            self._socket.disable_monitor()
            self._monitor.close(0)
            self._monitor = None
        self._socket.close()
        if self._path:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path)
            self._path = None


def bind(socket: zmq.Socket[bytes], address: str) -> str:
    """Returns the address with its port filled in. Raises OSError."""
    path = address[6:]
    if address.startswith("ipc://") and os.path.lexists(path):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise OSError(f"cannot listen at {address}: a file of that name is in the way")
        if is_listening(path):
            raise OSError(f"cannot listen at {address}: Address already in use")
    # ZeroMQ closes in the background, so the previous launch may still hold a fixed port.
    for tries_left in reversed(range(50)):
        try:
            socket.bind(address)
            break
        except zmq.ZMQError as error:
            if error.errno != zmq.EADDRINUSE or not tries_left:
                raise OSError(
                    f"cannot listen at {address}: {zmq.strerror(error.errno or 0)}"
                ) from None
            time.sleep(0.01)
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)
