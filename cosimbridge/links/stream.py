"""Messages over a Unix socket, each after its length as a little-endian uint32.

This is the local link to a simulator, and the link to a policy's process.
"""

import contextlib
import os
import select
import socket
import struct
from collections.abc import Callable, Mapping
from time import perf_counter

from cosimbridge import limits
from cosimbridge.errors import ProtocolError

LENGTH = struct.Struct("<I")
_CHUNK = 1 << 16
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)

_SPIN_SECONDS = 400e-6
# A failure outweighs this many successes, so at most a fifth of all spins are in vain.
_PENALTY, _MOST_CREDIT = 4, 32
# The waits that then go without. They double for as long as spinning goes on failing: beside a
# busy process, each try in vain costs a whole time slice.
_LEAST_REST, _MOST_REST = 64, 4096
# A yield of so many seconds has let another process run. After so many such spins in a row, the
# core is shared, and the next waits go without: sleeping hands it over at less cost.
_LONG_YIELD, _SHARED_SPINS, _SHARED_REST = 20e-6, 8, 32

#: What a wait is for: file descriptors, each with its events of `select.poll`. None means that
#: something is at hand already.
Watched = dict[int, int] | None
#: Gets a call that waits for some seconds and says whether the socket is ready. It returns when
#: that is so, or raises to give up.
Patience = Callable[[Callable[[float], bool]], None]


class Spinner:
    """Waits for a moment without sleeping, since waking a process costs more than a step.

    With a slow peer, or on a core that it shares, it only tries now and then.
    """

    def __init__(self) -> None:
        self._credit, self._rest, self._shared_spins = _MOST_CREDIT, _LEAST_REST, 0
        self._resting = -1 if os.environ.get("COSIM_SPIN") == "0" else 0

    def spin(self, poll: Callable[[int], object]) -> bool:
        """Whether `poll(0)` has found something. If not, the caller has to sleep."""
        if self._resting:
            self._resting -= 1
            return False
        now = perf_counter()
        end, gave_way = now + _SPIN_SECONDS, False
        while not poll(0):
            # The peer may well be waiting for this very core.
            os.sched_yield()
            before, now = now, perf_counter()
            gave_way = gave_way or now - before > _LONG_YIELD
            if now > end:
                self._credit -= _PENALTY
                if self._credit < 0:
                    self._credit, self._resting = _PENALTY, self._rest
                    self._rest = min(2 * self._rest, _MOST_REST)
                return False
        self._shared_spins = self._shared_spins + 1 if gave_way else 0
        if self._shared_spins >= _SHARED_SPINS:
            self._resting = _SHARED_REST
        if self._credit < _MOST_CREDIT:
            self._credit += 1
        else:
            self._rest = _LEAST_REST
        return True


def wait_for(watched: Mapping[int, int], timeout: float) -> list[tuple[int, int]]:
    """Sleeps for up to `timeout` seconds, and returns what is ready."""
    poll = select.poll()
    for fd, events in watched.items():
        poll.register(fd, events)
    return poll.poll(timeout * 1000)


def _for_ever(ready: Callable[[float], bool]) -> None:
    while not ready(3600):
        pass


class Stream:
    """One end of a connection. Only `send_all` and `next_message` block."""

    def __init__(self, connected: socket.socket, limit: int = limits.MESSAGE_BYTES) -> None:
        connected.setblocking(False)
        self._socket, self._limit, self.fd = connected, limit, connected.fileno()
        poll = select.poll()
        poll.register(self.fd, select.POLLIN)
        self._readable, self._spinner = poll.poll, Spinner()
        #: The other side is gone, or this one has closed.
        self.closed = False
        # What the socket has yet to take. `receive` sends it on.
        self._unsent: bytes | memoryview = b""
        self._inbox = bytearray()
        # A whole message may lie in the inbox, which no poll would tell.
        self._buffered = False

    @classmethod
    def connect(cls, path: str, limit: int = limits.MESSAGE_BYTES) -> "Stream":
        """Raises OSError if nobody listens there."""
        connected = socket.socket(socket.AF_UNIX)
        try:
            connected.connect(path)
        except OSError:
            connected.close()
            raise
        return cls(connected, limit)

    def send(self, data: bytes) -> bool:
        """False if the other side is known to be gone."""
        frame = LENGTH.pack(len(data)) + data
        self._write(bytes(self._unsent) + frame if self._unsent else frame)
        return not self.closed

    def _write(self, data: bytes | memoryview) -> None:
        try:
            sent = self._socket.send(data, _NO_SIGNAL)
        except BlockingIOError:
            sent = 0
        except OSError:
            sent = len(data)  # The other side is gone, as the next read tells.
        self._unsent = b"" if sent == len(data) else memoryview(data)[sent:]

    def spin(self) -> bool:
        """Whether a message begins to arrive within a moment."""
        return not (self.closed or self._unsent) and self._spinner.spin(self._readable)

    def watched(self) -> Watched:
        if self._buffered:
            return None
        writable = select.POLLOUT if self._unsent else 0
        return {} if self.closed else {self.fd: select.POLLIN | writable}

    def receive(self) -> bytes | None:
        """The next message, if all of it has come."""
        if self._unsent:
            self._write(self._unsent)
        inbox = self._inbox
        while not inbox or (data := self._cut_message()) is None:
            try:
                data = self._socket.recv(_CHUNK)
            except BlockingIOError:
                return None
            except OSError:
                data = b""
            if not inbox and len(data) > 4 and LENGTH.unpack_from(data)[0] == len(data) - 4:
                return data[4:]
            if not data:
                self.closed, self._unsent = True, b""
                return None
            inbox += data
        return data

    def _cut_message(self) -> bytes | None:
        inbox, self._buffered = self._inbox, False
        end = 4 + (LENGTH.unpack_from(inbox)[0] if len(inbox) >= 4 else 0)
        if end > 4 + self._limit:
            raise ProtocolError(f"a message has more than {self._limit:,} bytes")
        if len(inbox) < end:
            return None
        data = bytes(inbox[4:end])
        del inbox[:end]
        self._buffered = bool(inbox)
        return data

    def send_all(self, data: bytes, patience: Patience = _for_ever) -> None:
        """If the other side is gone, `next_message` tells."""
        self.send(data)
        while self._unsent:
            patience(lambda timeout: bool(wait_for({self.fd: select.POLLOUT}, timeout)))
            self._write(self._unsent)

    def next_message(self, patience: Patience = _for_ever) -> bytes:
        """Raises ConnectionError once the other side is gone."""
        while (data := self.receive()) is None:
            if self.closed:
                raise ConnectionResetError("the other side has closed")
            patience(lambda timeout: bool(self._readable(timeout * 1000)))
        return data

    def hang_up(self) -> None:
        """Unlike `close`, this is safe while another thread waits on the stream."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.closed = True
        self._socket.close()


class StreamServer:
    """A socket file at which streams are accepted."""

    def __init__(self, path: str, limit: int = limits.MESSAGE_BYTES) -> None:
        self.path, self._limit, self._socket = path, limit, socket.socket(socket.AF_UNIX)
        self.fd = self._socket.fileno()
        try:
            self._socket.bind(path)
            self._socket.listen(4)
        except OSError:
            self._socket.close()
            raise

    def accept(self, timeout: float = 0) -> Stream | None:
        ready = wait_for({self.fd: select.POLLIN}, timeout)
        return Stream(self._socket.accept()[0], self._limit) if ready else None

    def close(self) -> None:
        self._socket.close()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path)
