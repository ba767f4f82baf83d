"""The simulator's end of the ZeroMQ link."""

import time
import weakref

import zmq
from zmq.utils.monitor import recv_monitor_message

from cosimbridge.errors import ConnectionLost


class Caller:
    """Sends a request and waits for its reply, for as long as the master is there."""

    def __init__(self, address: str, connect_timeout: float | None) -> None:
        self._address, self._connect_timeout = address, connect_timeout
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = context.socket(zmq.DEALER)
        # Collecting an open context can hang the process.
        self.close = weakref.finalize(self, context.destroy, 0)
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
        self._socket.connect(address)

    def call(self, request: bytes) -> bytes:
        if not self._gone:
            self._socket.send(request)
        started = time.monotonic()
        while not self._gone:
            ready = dict(self._poller.poll(None if self._connected else 100))
            if self._socket in ready:
                self._connected = True
                return self._socket.recv()
            if self._monitor in ready:
                event = recv_monitor_message(self._monitor)["event"]
                self._gone = event == zmq.EVENT_DISCONNECTED
                self._connected = True
                # Its last reply may be just behind the news of its going.
                if self._gone and self._socket.poll(50):
                    return self._socket.recv()
            limit = self._connect_timeout
            if not self._connected and limit is not None and time.monotonic() - started > limit:
                raise ConnectionLost(f"no master answered at {self._address} within {limit:g} s")
        raise ConnectionLost(f"the master at {self._address} is gone")
