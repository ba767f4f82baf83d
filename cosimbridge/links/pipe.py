"""Whole messages between a process and one child of its own, over a socket file."""

import contextlib
import os
import select
import socket
import tempfile
from collections.abc import Callable

from cosimbridge.links.address import MAX_SOCKET_PATH

#: Gets a call that waits for some seconds and says whether the pipe is ready. It returns when that
#: is so, or raises to give up.
Patience = Callable[[Callable[[float], bool]], None]


def private_folder() -> str:
    """A new folder whose path is short enough for a socket file."""
    fits = len(os.fsencode(tempfile.gettempdir())) + 24 <= MAX_SOCKET_PATH
    return tempfile.mkdtemp(prefix="cosim-", dir=None if fits else "/tmp")


def _for_ever(ready: Callable[[float], bool]) -> None:
    while not ready(3600):
        pass


class Pipe:
    """`send` and `receive` raise ConnectionError once the other side is gone."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected

    @classmethod
    def connect(cls, path: str) -> "Pipe":
        connected = socket.socket(socket.AF_UNIX)
        try:
            connected.connect(path)
        except OSError:
            connected.close()
            raise
        return cls(connected)

    def send(self, data: bytes, patience: Patience = _for_ever) -> None:
        rest = memoryview(len(data).to_bytes(8, "little") + data)
        while rest:
            try:
                rest = rest[self._socket.send(rest, socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                patience(lambda timeout: _ready(self._socket, timeout, select.POLLOUT))

    def receive(self, patience: Patience = _for_ever) -> bytes:
        return self._exactly(int.from_bytes(self._exactly(8, patience), "little"), patience)

    def _exactly(self, count: int, patience: Patience) -> bytes:
        parts = []
        while count:
            try:
                parts.append(self._socket.recv(min(count, 1 << 20), socket.MSG_DONTWAIT))
            except BlockingIOError:
                patience(lambda timeout: _ready(self._socket, timeout))
                continue
            if not parts[-1]:
                raise ConnectionResetError("the other side has closed")
            count -= len(parts[-1])
        return b"".join(parts)

    def hang_up(self) -> None:
        """Unlike `close`, this is safe while another thread waits on the pipe."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


class Door:
    """Where the child connects."""

    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.bind(path)
            self._socket.listen(1)
        except OSError:
            self._socket.close()
            raise

    def accept(self, timeout: float) -> Pipe | None:
        return Pipe(self._socket.accept()[0]) if _ready(self._socket, timeout) else None

    def close(self) -> None:
        self._socket.close()


def _ready(which: socket.socket, timeout: float, event: int = select.POLLIN) -> bool:
    poll = select.poll()
    poll.register(which, event)
    return bool(poll.poll(timeout * 1000))
