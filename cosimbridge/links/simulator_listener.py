"""The master's end of its links to simulators: ZeroMQ, and for a launched one the local link."""

import select
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence

import zmq

from cosimbridge.links.address import port_of
from cosimbridge.links.keys import MasterKeys
from cosimbridge.links.server import Context, ZmqServer
from cosimbridge.links.stream import Stream, StreamServer, Watched

# Only a simulator that connects twice has more than one, and that is refused.
_STREAMS = 4
# A second unread message is enough for the master to see that a simulator does not wait.
_UNREAD = 2


class ZmqPeer:
    """A simulator on ZeroMQ, with the methods that a `Stream` has."""

    def __init__(self, listener: "SimulatorListener", envelope: tuple[bytes, ...], fd: int) -> None:
        self._listener, self._envelope = listener, envelope
        # A later connection may get the same file descriptor, but not the same mark.
        self._fd, self._mark = fd, listener._open.get(fd, listener)
        self.buffered: deque[bytes] = deque()
        #: It comes from an account that is not let in.
        self.is_stranger = False

    @property
    def closed(self) -> bool:
        with self._listener._lock:
            self._listener._follow_connections()
            return self._listener._open.get(self._fd) is not self._mark

    def send(self, data: bytes) -> bool:
        with self._listener._lock:
            sent = self._listener._server.send(self._envelope, data)
        self._listener.wake_others()  # A send may take the signal of a message that has come.
        return sent

    def spin(self) -> bool:
        return False  # ZeroMQ's own thread needs the core.

    def watched(self) -> Watched:
        return None if self.buffered else self._listener.watched()

    def receive(self) -> bytes | None:
        if not self.buffered:
            self._listener._read()
        return self.pop() if self.buffered else None

    def pop(self) -> bytes:
        return self.buffered.popleft()


class _PortsPeer(ZmqPeer):
    """A simulator with a connection at each of several ports, which it uses one at a time.

    Each message gets a byte in front, with its port's place. A reply goes where the last came from.
    """

    def __init__(self, listener: "SimulatorListener", envelope: tuple[bytes, ...], fd: int) -> None:
        super().__init__(listener, envelope, fd)
        #: By place.
        self.envelopes: dict[int, tuple[bytes, ...]] = {}

    def pop(self) -> bytes:
        data = self.buffered.popleft()
        self._envelope = self.envelopes[data[0]]
        return data


Peer = Stream | ZmqPeer


class SimulatorListener:
    """Where simulators connect. With `path`, it offers the local link too.

    A peer's messages come from `receive` until a session takes it, and then from the peer itself.
    `offsets` are those of a simulator's ports from the port of `address`, starting with 0.
    Several masters may share one that has no local link, each from its own thread.
    """

    def __init__(
        self,
        context: Context,
        address: str,
        keys: MasterKeys | None,
        path: str | None = None,
        offsets: Sequence[int] = (0,),
        owner_only: bool = False,
    ) -> None:
        self._lock = threading.RLock()
        self._server = ZmqServer(context, keys, owner_only)
        self._local: StreamServer | None = None
        self._streams: list[Stream] = []
        self._open: dict[int, object] = {}
        self._offsets = offsets
        self._peers = weakref.WeakValueDictionary[tuple[bytes, ...], ZmqPeer]()
        # Those that have an unread message and that no session has, oldest first.
        self._callers: dict[ZmqPeer, None] = {}
        self.taken: set[Peer] = set()
        self._wakers: list[Callable[[], None]] = []
        try:
            self._server.socket.rcvhwm, self._server.socket.tcp_keepalive = 4, 1
            self._server.bind(address, offsets[1:])
            self._local = StreamServer(path) if path else None
        except BaseException:
            self.close()
            raise
        self.address, self.local_path = self._server.address, path or ""

    @property
    def connections(self) -> int:
        with self._lock:
            self._follow_connections()
            return len(self._open)

    def add_waker(self, wake: Callable[[], None]) -> None:
        """For a master that shares it: what ends its wait when another has read for it."""
        with self._lock:
            self._wakers.append(wake)

    def remove_waker(self, wake: Callable[[], None]) -> None:
        with self._lock:
            self._wakers.remove(wake)

    def wake_others(self) -> None:
        if self._wakers:
            with self._lock:
                for wake in self._wakers:
                    wake()

    def watched(self) -> Watched:
        with self._lock:
            if self._callers or self._server.ready():
                return None
        fds = [*self._server.fds, self._local.fd] if self._local else self._server.fds
        events = dict.fromkeys(fds, select.POLLIN)
        for stream in self._streams:
            if (own := stream.watched()) is None:
                return None
            events |= own
        return events

    def receive(self) -> tuple[Peer, bytes] | None:
        """A message from a peer that no session has."""
        if self._local and (stream := self._local.accept()):
            for gone in [old for old in self._streams if old.closed]:
                self._streams.remove(gone)
                gone.close()
            self._streams.append(stream)
            if len(self._streams) > _STREAMS:
                self._streams.pop().close()
        for stream in self._streams:
            if stream not in self.taken and (data := stream.receive()) is not None:
                return stream, data
        with self._lock:
            self._follow_connections()
            if not self._callers:
                self._read()
            if peer := next(iter(self._callers), None):
                if len(peer.buffered) == 1:
                    del self._callers[peer]
                return peer, peer.pop()
        return None

    def take(self, peer: Peer) -> None:
        with self._lock:
            self.taken.add(peer)
            if isinstance(peer, ZmqPeer):
                self._callers.pop(peer, None)

    def release(self, peer: Peer) -> None:
        with self._lock:
            self.taken.discard(peer)
            if isinstance(peer, ZmqPeer) and peer.buffered:
                self._callers[peer] = None
                self.wake_others()

    def _read(self) -> None:
        with self._lock:
            if not (message := self._server.receive()):
                return
            envelope, frame = message
            if (peer := self._peers.get(envelope)) is None:
                self._follow_connections()
                if (peer := self._meet(envelope, frame.get(zmq.SRCFD))) is None:  # type: ignore[arg-type,unused-ignore]
                    return
                self._peers[envelope] = peer
            data = frame.bytes
            if isinstance(peer, _PortsPeer):
                data = bytes(at for at, own in peer.envelopes.items() if own == envelope) + data
            if len(peer.buffered) < _UNREAD:
                peer.buffered.append(data)
            if peer not in self.taken:
                self._callers[peer] = None
            self.wake_others()

    def _meet(self, envelope: tuple[bytes, ...], fd: int) -> ZmqPeer | None:
        """Whom a new connection belongs to. None if it is gone, and that cannot be told."""
        if not self._server.admits(fd):
            stranger = ZmqPeer(self, envelope, fd)
            stranger.is_stranger = True
            return stranger if fd in self._open else None
        if len(self._offsets) == 1:
            return ZmqPeer(self, envelope, fd)
        if (port := self._server.ports.get(fd)) is None:
            return None
        place = self._offsets.index(port - port_of(self.address))
        # Only a simulator that has had a reply can go on to its next port.
        playing = (p for p in self.taken if isinstance(p, _PortsPeer) and not p.closed)
        peer = next((p for p in playing if place not in p.envelopes), None)
        peer = peer or _PortsPeer(self, envelope, fd)
        peer.envelopes[place] = envelope
        return peer

    def _follow_connections(self) -> None:
        for fd, accepted in self._server.changes():
            if accepted:
                self._open[fd] = object()
            else:
                self._open.pop(fd, None)

    def close(self) -> None:
        self._server.close()
        while self._streams:
            self._streams.pop().close()
        if local := self._local:
            self._local = None
            local.close()
