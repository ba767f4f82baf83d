"""The local link: a Unix socket, with each message after its length as a little-endian uint32."""

import contextlib
import itertools
import os
import select
import socket
import struct
import weakref
from collections.abc import Sequence

from cosimbridge import limits
from cosimbridge.errors import ConnectionLost, ProtocolError
from cosimbridge.links.context import Context
from cosimbridge.links.listener import Listener, Peer
from cosimbridge.links.spin import Spinner

_LENGTH = struct.Struct("<I")
_CHUNK = 1 << 16
_IN, _OUT = select.POLLIN, select.POLLOUT
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)
# Only a simulator that connects twice has more than one, and that is refused.
_CONNECTIONS = 4


class Stream:
    """One end of a connection. Nothing here blocks."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        self.socket, self.fd = connected, connected.fileno()
        poll = select.poll()
        poll.register(self.fd, _IN)
        #: Takes milliseconds to wait, or None for as long as it takes.
        self.readable = poll.poll
        self.closed = False
        self.unsent: bytes | memoryview = b""
        self._inbox = bytearray()
        #: A whole message may lie in the inbox, which no poll would tell.
        self.buffered = False

    def send(self, data: bytes) -> None:
        """While `unsent` holds a rest, call `flush` whenever the socket can be written to."""
        frame = _LENGTH.pack(len(data)) + data
        self.unsent = bytes(self.unsent) + frame if self.unsent else frame
        self.flush()

    def flush(self) -> None:
        try:
            sent = self.socket.send(self.unsent, _NO_SIGNAL)
        except BlockingIOError:
            return
        except OSError:
            sent = len(self.unsent)  # The peer is gone, as the next read tells.
        self.unsent = b"" if sent == len(self.unsent) else memoryview(self.unsent)[sent:]

    def receive_at_once(self, tries: int = 1) -> bytes | None:
        """A message that one read brings whole. Anything else is kept for `receive`."""
        while True:
            try:
                data = self.socket.recv(_CHUNK)
                break
            except BlockingIOError:
                if not (tries := tries - 1):
                    return None
            except OSError:
                data = b""
                break
        if not self._inbox and len(data) > 4 and _LENGTH.unpack_from(data)[0] == len(data) - 4:
            return data[4:]
        self._inbox += data
        self.closed, self.buffered = not data, bool(self._inbox)
        return None

    def receive(self) -> bytes | None:
        inbox = self._inbox
        if not self.buffered and (data := self.receive_at_once()) is not None:
            return data
        self.buffered = False
        if len(inbox) < 4:
            return None
        end = 4 + _LENGTH.unpack_from(inbox)[0]
        if end > 4 + limits.MESSAGE_BYTES:
            raise ProtocolError(f"a message has more than {limits.MESSAGE_BYTES:,} bytes")
        if len(inbox) < end:
            return None
        data = bytes(inbox[4:end])
        del inbox[:end]
        self.buffered = bool(inbox)
        return data


class LocalListener(Listener):
    """Offers both links to one launch. The simulator picks by where it connects."""

    def __init__(self, context: Context, address: str, path: str) -> None:
        self._door: socket.socket | None = None
        self._streams: dict[Peer, Stream] = {}
        super().__init__(context, address)
        self.local_path, self._numbers = path, itertools.count()
        #: The first local connection. From then on, ZeroMQ is only looked at in idle moments.
        self.stream: Stream | None = None
        self.first_peer = Peer(())
        self._spinner, self._poll = Spinner(), select.poll()
        self._watched: Sequence[int] | None = None
        self._awaited = False
        try:
            self._door = socket.socket(socket.AF_UNIX)
            self._door.setblocking(False)
            self._door.bind(path)
            self._door.listen(_CONNECTIONS)
        except BaseException:
            self.close()
            raise

    def wait(self, fds: Sequence[int], timeout: float) -> list[object]:
        assert self._door
        stream = self.stream
        if stream is None:
            return super().wait([*fds, self._door.fileno()], timeout)
        if fds != self._watched or stream.unsent:
            self._watch(fds)
        events = None
        if stream.buffered:
            timeout = 0
        elif self._awaited and timeout:
            self._awaited = False
            events = self._spinner.spin(self._poll.poll)
        return [fd for fd, _ in events or self._poll.poll(timeout * 1000)]

    def _watch(self, fds: Sequence[int]) -> None:
        assert self._door
        self._poll, self._watched = select.poll(), fds
        for fd in [*fds, self._door.fileno()]:
            self._poll.register(fd, _IN)
        for stream in self._streams.values():
            self._poll.register(stream.fd, _IN | _OUT if stream.unsent else _IN)
            if stream.unsent:
                self._watched = None

    def receive(self) -> tuple[Peer, bytes] | None:
        stream = self.stream
        if stream and not stream.closed and not stream.unsent:
            if (data := stream.receive()) is not None:
                return self.first_peer, data
        self._accept()
        for peer, stream in list(self._streams.items()):
            if stream.unsent:
                stream.flush()
            if not stream.closed and (data := stream.receive()) is not None:
                return peer, data
            if stream.closed:
                stream.socket.close()
                stream.unsent, self._watched = b"", None
                del self._streams[peer]
        return super().receive()

    def _accept(self) -> None:
        assert self._door
        try:
            connected = self._door.accept()[0]
        except OSError:
            return
        if len(self._streams) >= _CONNECTIONS:
            connected.close()
            return
        peer = Peer((b"", b"local %d" % next(self._numbers)))
        self._streams[peer], self._watched = Stream(connected), None
        if self.stream is None:
            self.stream, self.first_peer = self._streams[peer], peer

    def send(self, peer: Peer, data: bytes) -> bool:
        stream = self.stream if peer is self.first_peer else self._streams.get(peer)
        if stream is None:
            return super().send(peer, data)
        if stream.closed:
            return False
        stream.send(data)
        self._awaited = True
        return True

    def listen(self) -> bytes | None:
        """The first peer's next message, if a spin brings it whole."""
        stream = self.stream
        if stream is None or stream.closed or stream.unsent or stream.buffered:
            return None
        return stream.receive_at_once() if self._spinner.spin(stream.readable) else None

    def close(self) -> None:
        super().close()
        while self._streams:
            stream = self._streams.popitem()[1]
            stream.closed = True
            stream.socket.close()
        if self._door and self._door.fileno() >= 0:
            self._door.close()
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.local_path)


class LocalCaller:
    """The simulator's end. It raises OSError if no master listens at `path`."""

    def __init__(self, path: str) -> None:
        connection = socket.socket(socket.AF_UNIX)
        self.close = weakref.finalize(self, connection.close)
        try:
            connection.connect(path)
        except OSError:
            self.close()
            raise
        self._path, self._stream = path, Stream(connection)
        self._spinner = Spinner()

    def call(self, request: bytes) -> bytes:
        stream, poll = self._stream, self._stream.readable
        if not self.close.alive:
            raise ConnectionLost("the connection to the master is closed")
        stream.send(request)
        while stream.unsent:
            writable = select.poll()
            writable.register(stream.fd, _OUT)
            writable.poll()
            stream.flush()
        found = self._spinner.spin(poll)
        while not stream.closed:
            if not found and not stream.buffered:
                poll()
            if (reply := stream.receive()) is not None:
                return reply
            found = None
        raise ConnectionLost(f"the master at {self._path} is gone")
