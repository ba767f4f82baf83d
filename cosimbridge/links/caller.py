"""The simulator's end of the ZeroMQ link."""

import contextlib
import os
import time
import weakref

import zmq
from zmq.utils.monitor import recv_monitor_message

from cosimbridge.errors import ConnectionLost
from cosimbridge.links.address import check_address
from cosimbridge.links.context import end_context, new_context
from cosimbridge.links.keys import ClientKey, key_to_connect
from cosimbridge.links.local import LocalCaller


def call_master(address: str, connect_timeout: float | None) -> "Caller | LocalCaller":
    """Takes the local link where the launch offers it and it can be reached."""
    if address == os.environ.get("COSIM_ADDRESS") and os.environ.get("COSIM_LOCAL_ADDRESS"):
        with contextlib.suppress(OSError):
            return LocalCaller(os.environ["COSIM_LOCAL_ADDRESS"])
    address = check_address(address)
    return Caller(address, connect_timeout, key_to_connect(address, None, False))


class Caller:
    """Sends a request and waits for its reply, for as long as the master is there."""

    def __init__(self, address: str, connect_timeout: float | None, key: ClientKey | None) -> None:
        self._address, self._connect_timeout, self._key = address, connect_timeout, key
        context = new_context()
        self._socket = context.socket(zmq.DEALER)
        # Collecting an open context can hang the process.
        self.close = weakref.finalize(self, end_context, context, 0)
        self._socket.ipv6 = address.startswith("tcp://[")
        self._socket.reconnect_ivl = 20
        # A master's host that vanishes closes nothing, so TCP has to ask: about 25 s in all.
        self._socket.tcp_keepalive = 1
        self._socket.tcp_keepalive_idle = 10
        self._socket.tcp_keepalive_intvl = 5
        self._socket.tcp_keepalive_cnt = 3
        # ZeroMQ reconnects for ever; only a monitor tells that the master has gone.
        events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        self._monitor = self._socket.get_monitor_socket(events)
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        self._connected = self._gone = False
        if key:
            key.apply(self._socket)
        self._socket.connect(address)

    def call(self, request: bytes) -> bytes:
        try:
            if not self._gone:
                self._socket.send(request, zmq.NOBLOCK)
        except zmq.Again:
            self._gone = True  # With one request at a time, no queue is ever full.
        started = time.monotonic()
        while not self._gone:
            ready = dict(self._poller.poll(None if self._connected else 100))
            if self._socket in ready:
                self._connected = True
                return self._socket.recv()
            if self._monitor in ready:
                event = recv_monitor_message(self._monitor)["event"]
                self._gone = event == zmq.EVENT_DISCONNECTED
                self._connected = self._connected or not self._gone
                # Its last reply may be just behind the news of its going.
                if self._gone and self._socket.poll(50):
                    return self._socket.recv()
            limit = self._connect_timeout
            if not self._connected and limit is not None and time.monotonic() - started > limit:
                raise ConnectionLost(f"no master answered at {self._address} within {limit:g} s")
        if self._connected:
            raise ConnectionLost(f"the master at {self._address} is gone")
        why = "if it has keys, name yours in COSIM_KEY"
        why = "it does not take the keys in COSIM_KEY" if self._key else why
        raise ConnectionLost(f"the master at {self._address} hung up in the handshake; {why}")
