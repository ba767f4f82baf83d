"""The connecting end of a ZeroMQ link, for agents and for simulators alike.

Nothing here blocks. What has to wait is a generator that yields a file descriptor, to be resumed
once that is readable or `TICK` has passed. So one piece of code serves threads and event loops.
"""

import logging
import os
import select
import threading
import time
import weakref
from collections.abc import Generator
from typing import TypeVar

import zmq
from zmq.utils.monitor import recv_monitor_message

from cosimbridge import limits
from cosimbridge.errors import ConnectionLost, UsageError
from cosimbridge.links.heartbeat import heartbeat_timeout, send_heartbeats
from cosimbridge.links.keys import ClientKey
from cosimbridge.links.stream import Spinner

log = logging.getLogger("cosimbridge")

T = TypeVar("T")
#: None, in place of a file descriptor, asks for a `PAUSE`.
Steps = Generator[int | None, None, T]

# In seconds. The tick matters only when another thread has taken the signal that a waiter was due.
TICK, PAUSE = 0.2, 0.01
_RETRY, _FIRST_LOG = 0.1, 2.0

_IN, _OUT, _NOW, _EVENTS = int(zmq.POLLIN), int(zmq.POLLOUT), int(zmq.NOBLOCK), zmq.EVENTS
_REFUSALS = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
_FAILURES = _REFUSALS | zmq.EVENT_CLOSED | zmq.EVENT_DISCONNECTED

# By process id, since a context does not survive a fork. They last as long as the process.
_contexts: dict[int, zmq.Context[zmq.Socket[bytes]]] = {}
_contexts_lock = threading.Lock()


def _new_socket(kind: int) -> zmq.Socket[bytes]:
    with _contexts_lock:
        if os.getpid() not in _contexts:
            _contexts[os.getpid()] = zmq.Context()
            _contexts[os.getpid()].max_sockets = 8 * limits.CONNECTIONS
        try:
            socket = _contexts[os.getpid()].socket(kind)
        except zmq.ZMQError as error:
            raise UsageError(
                f"no more connections can be opened: {error}; raise `ulimit -n`, or use a group"
            ) from None
    socket.linger = 0
    return socket


def run(steps: Steps[T], spinner: Spinner | None = None) -> T:
    """Carries the steps out in this thread."""
    try:
        while True:
            fd = next(steps)
            if fd is None:
                time.sleep(PAUSE)
            else:
                poll = select.poll()
                poll.register(fd, select.POLLIN)
                if not (spinner and spinner.spin(poll.poll)):
                    poll.poll(TICK * 1000)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    finally:
        steps.close()


def _refusal(address: str, key: ClientKey | None, event: int) -> ConnectionLost:
    """Why a handshake has failed, as far as its client can tell."""
    if key is None:
        why = "if it uses keys, name yours with --key, key= or COSIM_KEY"
    elif event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
        why = f"it does not admit the key {key.path}"
    else:
        why = f"either it uses no keys, or {key.path} was made for another master"
    return ConnectionLost(f"the master at {address} hung up in the handshake; {why}")


def open_client(
    address: str, key: ClientKey | None, patience: float | None, *, heartbeats: bool = True
) -> "Steps[ZmqClient]":
    """Tries for `patience` seconds to find a master listening. With 0, it tries once."""
    started, unexplained, logged = time.monotonic(), 0, False
    while True:
        client = ZmqClient(address)
        try:
            failure = yield from client.connect(key, heartbeats)
        except BaseException:
            client.close()
            raise
        if failure is None:
            return client
        client.close()
        # A master that starts or stops at this moment also hangs up with no reason.
        unexplained += failure == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
        if failure & _REFUSALS:
            if failure != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL or unexplained == 3:
                raise _refusal(address, key, failure)
        now = time.monotonic()
        if patience is not None and now - started >= patience:
            within = f" within {patience:g} s" if patience else ""
            raise ConnectionLost(f"no master answered at {address}{within}")
        if now - started > _FIRST_LOG and not logged:
            logged = True
            log.warning("waiting for a master at %s", address)
        while time.monotonic() < now + _RETRY:
            yield None


class ZmqClient:
    """One connection to a master, which is never made again. One thread at a time uses it."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._socket = _new_socket(zmq.DEALER)
        self._pid = os.getpid()
        self.close = weakref.finalize(self, self._socket.close)
        self.fd = self._socket.fileno()

    def connect(self, key: ClientKey | None, heartbeats: bool) -> Steps[int | None]:
        """Returns None, or the monitor's event that tells why not."""
        socket = self._socket
        socket.ipv6 = self.address.startswith("tcp://[")
        socket.maxmsgsize = limits.ANSWER_BYTES
        # With these, the socket can be written to exactly while its connection stands.
        socket.immediate, socket.reconnect_ivl, socket.sndhwm = True, -1, 0
        if heartbeats:
            send_heartbeats(socket)
        else:
            # A master's host that vanishes closes nothing, so TCP has to ask: about 25 s in all.
            socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 10
            socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 5, 3
        if key:
            key.apply(socket)
        name = f"inproc://{os.urandom(8).hex()}"
        with _new_socket(zmq.PAIR) as monitor:
            try:
                socket.monitor(
                    name, _FAILURES | zmq.EVENT_CONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED
                )
                monitor.connect(name)
                socket.connect(self.address)
                return (yield from self._await_handshake(monitor))
            except zmq.ZMQError as error:
                raise UsageError(f"cannot connect to {self.address}: {error}") from None
            finally:
                socket.disable_monitor()

    def _await_handshake(self, monitor: zmq.Socket[bytes]) -> Steps[int | None]:
        # A name that does not resolve, and a host that does not answer, give no event.
        deadline, fd = time.monotonic() + heartbeat_timeout(), monitor.fileno()
        while not self._socket.poll(0, _OUT):
            if monitor.poll(0):
                event = int(recv_monitor_message(monitor)["event"])
                if event & _FAILURES:
                    return event
                deadline = time.monotonic() + limits.GREETING_SECONDS
                if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                    fd = self.fd
            elif time.monotonic() > deadline:
                return int(zmq.EVENT_CLOSED)
            else:
                yield fd
        return None

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._pid

    def send(self, data: bytes) -> None:
        """If the connection is gone, `receive` tells."""
        try:
            self._socket.send(data, _NOW)
        except zmq.Again:
            return

    def call(self, request: bytes) -> bytes:
        """Sends, and waits in this thread for the reply."""

        def reply() -> Steps[bytes]:
            while (data := self.receive()) is None:
                yield self.fd
            return data

        self.send(request)
        return run(reply())

    def receive(self) -> bytes | None:
        """After None, wait on `fd`."""
        events: int = self._socket.get(_EVENTS)  # type: ignore[assignment]
        if events & _IN:
            return self._socket.recv(_NOW)
        if events & _OUT:
            return None
        raise ConnectionLost(
            f"the connection to the master at {self.address} is lost: it has ended, or one side "
            "missed the other's heartbeats; if it still runs, connect again"
        )
