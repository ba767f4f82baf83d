"""Heartbeats between a served master and its agents.

ZeroMQ's own thread sends and answers them, so they go on while Python thinks or holds the GIL,
and stop when the process is frozen or cut off.
"""

import os

import zmq

from cosimbridge.errors import UsageError

_VARIABLE = "COSIM_HEARTBEAT_TIMEOUT"


def heartbeat_timeout() -> float:
    """Seconds within which a silent peer is given up."""
    text = os.environ.get(_VARIABLE, "10")
    try:
        if 0.1 <= float(text) <= 86400:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"{_VARIABLE} is in seconds from 0.1 to 86400, not {text!r}")


def send_heartbeats(socket: zmq.Socket[bytes]) -> None:
    milliseconds = int(heartbeat_timeout() * 1000)
    # The wait for an answer begins with the next beat, so the two add up to the timeout.
    socket.heartbeat_ivl = milliseconds // 10
    socket.heartbeat_timeout = milliseconds - milliseconds // 10
    # When its queue is full ZeroMQ stops reading, beats included, and a beat that is due on a
    # connection that broke meanwhile aborts the process.
    socket.rcvhwm = 0
