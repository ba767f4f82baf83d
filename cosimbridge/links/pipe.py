"""Whole messages between a process and one child of its own, over a socket file."""

import select
import socket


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

    def send(self, data: bytes) -> None:
        self._socket.sendall(len(data).to_bytes(8, "little") + data)

    def wait(self, timeout: float) -> bool:
        """Whether `receive` has something to read."""
        return _readable(self._socket, timeout)

    def receive(self) -> bytes:
        return self._exactly(int.from_bytes(self._exactly(8), "little"))

    def _exactly(self, count: int) -> bytes:
        parts = []
        while count:
            parts.append(self._socket.recv(min(count, 1 << 20)))
            if not parts[-1]:
                raise ConnectionResetError("the other side has closed")
            count -= len(parts[-1])
        return b"".join(parts)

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
        return Pipe(self._socket.accept()[0]) if _readable(self._socket, timeout) else None

    def close(self) -> None:
        self._socket.close()


def _readable(which: socket.socket, timeout: float) -> bool:
    poll = select.poll()
    poll.register(which, select.POLLIN)
    return bool(poll.poll(timeout * 1000))
