"""What a simulator in Python keeps of one episode's transfers."""

from collections import deque
from collections.abc import Callable, Iterable

from cosimbridge.messages import TransferOrder
from cosimbridge.wire import simulator_pb2 as pb
from cosimbridge.wire.network import check_neighbours

TransferHandler = Callable[[TransferOrder], object]


class TransferQueue:
    """The transfers that await the handler, and the neighbours that await the next message."""

    def __init__(self, *, granted: bool = False) -> None:
        #: The master knows transfers.
        self.granted = granted
        self.waiting: deque[TransferOrder] = deque()
        self.wake_at: float | None = None
        self.neighbours: dict[str, list[str]] = {}
        #: The handler is running.
        self.handling = False
        # The master must hear when one of these leaves, even if it has never decided.
        self._named: set[str] = set()

    def set_neighbours(self, node: str, others: Iterable[str]) -> None:
        if isinstance(others, str) or not isinstance(others, Iterable):
            raise ValueError(f"the neighbours of {node} are {others!r}, expected a list of ids")
        checked = check_neighbours(node, list(others))
        if self.granted:
            self.neighbours[node] = checked
            self._named.update(checked, [node])

    def write_neighbours(self, request: pb.Request) -> None:
        for node, others in self.neighbours.items():
            request.network.neighbours.add(node=node, others=others)
        self.neighbours.clear()

    def write_ending(self, transfer: TransferOrder, status: str, request: pb.Request) -> None:
        if not isinstance(transfer, TransferOrder) or not self.granted:
            raise ValueError(f"`{status}` takes a transfer that the handler got, not {transfer!r}")
        getattr(request.network, status).append(transfer.id)

    def read(self, network: pb.Reply.Network) -> None:
        self.wake_at = network.wake_at if network.HasField("wake_at") else None
        for t in network.transfers[:]:
            self.waiting.append(TransferOrder(t.id, t.source, t.destination, t.size, t.kind))
            self._named.update((t.source, t.destination))

    def forget(self, node: str) -> bool:
        """The node leaves. Returns whether the master may know it from here."""
        if node not in self._named:
            return False
        self._named.remove(node)
        self.waiting = deque(t for t in self.waiting if node not in (t.source, t.destination))
        return True

    def close(self) -> None:
        """The episode is stopped or over."""
        self.waiting.clear()
        self.wake_at = None

    def hand_to(self, handler: TransferHandler | None) -> None:
        """Within the handler it does nothing: the call beneath goes on with the queue."""
        if self.handling or handler is None:
            return
        self.handling = True
        try:
            while self.waiting:
                handler(self.waiting.popleft())
        finally:
            self.handling = False
