"""One listener for several masters, each of which talks to one simulator at a time."""

import select
import threading
import time
from collections import deque
from collections.abc import Sequence

from cosimbridge import limits
from cosimbridge.links.listener import Listener, Peer
from cosimbridge.links.wake import WakePipe

# How often connections are looked at, in seconds.
_TICK = 0.05
# How long `close` waits for simulators that have just ended an episode to greet again or go.
_GRACE = 1.0


class Switchboard:
    """Until `close`, only its own thread touches the listener, which must have `watch` set.

    A first message waits here until a line asks for one. None is dealt out ahead of time, so
    none can lie with a master that is idle. Past the limit, a newcomer is sent `refusal`.
    """

    def __init__(self, listener: Listener, refusal: bytes | None) -> None:
        self.address = listener.address
        self._listener, self._refusal = listener, refusal
        # The lock guards all below, and the lines' fields too.
        self._lock = threading.Lock()
        self._lines: list[Line] = []
        self._talking: dict[Peer, Line] = {}
        self._waiting: dict[Peer, bytes] = {}
        #: By file descriptor. A new peer on a known one shows that the previous peer has gone.
        self._connected: dict[int, Peer] = {}
        self._outbox: deque[tuple[Peer, bytes]] = deque()
        self._closing_at: float | None = None
        self._pipe = WakePipe()
        self._thread = threading.Thread(target=self._run, name="cosim-switchboard", daemon=True)
        self._thread.start()

    def close(self) -> list[tuple[Peer, bytes]]:
        """Call it once all lines are closed. Returns the first messages that nobody took."""
        self._closing_at = time.monotonic() + _GRACE
        self._pipe.wake()
        self._thread.join()
        self._pipe.close()
        return list(self._waiting.items())

    def _run(self) -> None:
        checked = time.monotonic()
        while not self._finished():
            if self._pipe.fd in self._listener.wait([self._pipe.fd], _TICK):
                self._pipe.clear()
            while self._outbox:
                self._listener.send(*self._outbox.popleft())
            if message := self._listener.receive():
                self._route(*message)
            if time.monotonic() - checked > _TICK:
                self._check_connections()
                checked = time.monotonic()
            elif not message:
                self._listener.lost()  # Unread news of connections would end each wait at once.

    def _finished(self) -> bool:
        if self._closing_at is None or self._outbox:
            return False
        all_wait = all(peer in self._waiting for peer in self._connected.values())
        return all_wait or time.monotonic() > self._closing_at

    def _route(self, peer: Peer, data: bytes) -> None:
        with self._lock:
            self._connected[peer.fd] = peer
            if line := self._talking.get(peer):
                # A second is enough for the master to see that the simulator does not wait.
                if len(line._inbox) < 2:
                    line._inbox.append(data)
                line._pipe.wake()
            elif len(self._waiting) < limits.WAITING_SIMULATORS:
                self._queue(peer, data)
            elif self._refusal:
                self._listener.send(peer, self._refusal)

    def _queue(self, peer: Peer, data: bytes) -> None:
        self._waiting[peer] = data
        for line in self._lines:
            if line._peer is None:
                line._pipe.wake()

    def _check_connections(self) -> None:
        self._listener.lost()
        with self._lock:
            for peer in list(self._connected.values()):
                self._listener.follow(peer)
                if self._listener.lost():
                    del self._connected[peer.fd]
            for peer in [peer for peer in self._waiting if self._is_gone(peer)]:
                del self._waiting[peer]

    def _is_gone(self, peer: Peer) -> bool:
        return self._connected.get(peer.fd) != peer


class Line:
    """What one master has in place of a `Listener`."""

    def __init__(self, board: Switchboard) -> None:
        self.address = board.address
        self._board = board
        self._peer: Peer | None = None
        self._inbox: deque[bytes] = deque()
        self._pipe = WakePipe()
        with board._lock:
            board._lines.append(self)

    @property
    def others_talk(self) -> bool:
        """Whether simulators are at work on other lines."""
        return len(self._board._talking) > (self._peer is not None)

    def wait(self, fds: Sequence[int], timeout: float) -> list[object]:
        self._pipe.clear()
        poll = select.poll()
        for fd in [self._pipe.fd, *fds]:
            poll.register(fd, select.POLLIN)
        pending = self._inbox if self._peer else self._board._waiting
        return [fd for fd, _ in poll.poll(0 if pending else timeout * 1000)]

    def receive(self) -> tuple[Peer, bytes] | None:
        """Its simulator's message. If it has none, that of the one that has waited longest."""
        waiting = self._board._waiting
        with self._board._lock:
            if self._peer:
                return (self._peer, self._inbox.popleft()) if self._inbox else None
            peer = next(iter(waiting), None)
            return (peer, waiting.pop(peer)) if peer else None

    def send(self, peer: Peer, data: bytes) -> bool:
        self._board._outbox.append((peer, data))
        self._board._pipe.wake()
        return not self._board._is_gone(peer)

    def follow(self, peer: Peer) -> None:
        """Until `release`, this peer's messages come here, and no others."""
        self.release()
        with self._board._lock:
            self._peer, self._board._talking[peer] = peer, self

    def lost(self) -> bool:
        return self._peer is None or self._board._is_gone(self._peer)

    def release(self) -> None:
        """The episode is over. If its simulator greets again, any line may take it."""
        with self._board._lock:
            peer, self._peer = self._peer, None
            if peer:
                del self._board._talking[peer]
                while self._inbox:
                    self._board._queue(peer, self._inbox.popleft())

    def close(self) -> None:
        self.release()
        with self._board._lock:
            if self in self._board._lines:
                self._board._lines.remove(self)
                self._pipe.close()
