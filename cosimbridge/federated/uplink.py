"""The network as a formula: what it does to an upload, or to any transfer in simulated time."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cosimbridge.errors import UsageError
from cosimbridge.federated.clock import has_come, instant
from cosimbridge.messages import Transfer

#: The metrics by which a simulator reports a node's uplink: seconds, and a probability.
DELAY, LOSS = "federation.upload_delay", "federation.upload_loss"


@dataclass(frozen=True, kw_only=True)
class Uplink:
    """`loss` is a probability, `bandwidth` is in bits a second, and `deadline` in seconds.

    An upload that takes longer than the deadline is late by one round for each further deadline
    that it needs. With `late="merge"` it then counts (1 + age)^-staleness as much, and its
    client sends no other until it has arrived.
    """

    loss: float = 0.0
    bandwidth: float | None = None
    deadline: float | None = None
    late: str = "drop"
    staleness: float = 1.0

    def __post_init__(self) -> None:
        above_zero = all(x is None or x > 0 for x in (self.bandwidth, self.deadline))
        if not (0 <= self.loss <= 1 and above_zero and self.staleness >= 0):
            raise UsageError(f"a loss is from 0 to 1, and the rest above 0, unlike in {self}")
        if self.late not in ("drop", "merge"):
            raise UsageError(f"late is drop or merge, not {self.late!r}")

    def without_effect(self, reported: Mapping[str, float]) -> str | None:
        """A warning, if a setting or a reported figure cannot bear on an upload."""
        timed = DELAY in reported or self.bandwidth
        if timed and not self.deadline:
            what = f"the metric {DELAY}" if DELAY in reported else "bandwidth"
            return f"{what} has no effect on the federation without a deadline"
        if self.deadline and not timed:
            return f"deadline has no effect on an upload with no bandwidth and no metric {DELAY}"
        return None

    def age(self, size: int, reported: Mapping[str, float], dice: float) -> int | None:
        """How many rounds late `size` bytes arrive, or None if they are lost."""
        if dice < reported.get(LOSS, self.loss):
            return None
        delay = reported.get(DELAY, self._seconds(size))
        return max(math.ceil(min(delay / self.deadline, 1e9)) - 1, 0) if self.deadline else 0

    def _seconds(self, size: int) -> float:
        return 8 * size / self.bandwidth if self.bandwidth else 0.0


class Carrier(Protocol):
    """What rounds in simulated time need of a network, be it the simulator's or a formula."""

    def send(
        self, source: str, destination: str, size: int, kind: str, payload: Any
    ) -> Transfer: ...

    def broadcast(
        self,
        source: str,
        destinations: Sequence[str],
        size: int,
        kind: str,
        loads: Sequence[Any],
        /,
    ) -> list[Transfer]: ...

    def cancel(self, transfer: Transfer) -> bool:
        """Whether this has ended it. Either way it is later among those that have ended."""

    def is_busy(self, source: str, destination: str, kind: str) -> bool: ...

    def neighbours(self, node: str) -> Sequence[str]: ...

    def facts(self, node: str) -> Mapping[str, Any]: ...


class FormulaCarrier:
    """One episode's transfers, each with the whole `bandwidth` and with the chance of `loss`."""

    def __init__(self, uplink: Uplink, rng: np.random.Generator) -> None:
        self._uplink, self._rng = uplink, rng
        #: The time of the simulator's message at hand.
        self.now = 0.0
        # By when they end, and then in the order asked, as a simulator's event queue has them.
        self._queue: list[tuple[float, int, str, Transfer]] = []
        self._numbers = itertools.count()
        self._busy: set[tuple[str, str, str]] = set()
        # They have ended, and `due` has yet to tell of them.
        self._cancelled: deque[Transfer] = deque()
        # For each of a broadcast: the bytes that those which have ended stand for.
        self._counted: dict[Transfer, list[int]] = {}

    @property
    def wake_at(self) -> float:
        return self._queue[0][0] if self._queue else math.inf

    def send(self, source: str, destination: str, size: int, kind: str, payload: Any) -> Transfer:
        transfer = Transfer(source, destination, size, kind, self.now, payload)
        seconds = self._uplink._seconds(size)
        due = instant(self.now + seconds) if seconds else self.now
        status = "lost" if self._rng.random() < self._uplink.loss else "delivered"
        heapq.heappush(self._queue, (due, next(self._numbers), status, transfer))
        self._busy.add((source, destination, kind))
        return transfer

    def broadcast(
        self, source: str, destinations: Sequence[str], size: int, kind: str, loads: Sequence[Any]
    ) -> list[Transfer]:
        """Each may miss it on its own. The one that has come furthest has the bytes for all."""
        pairs = zip(destinations, loads, strict=True)
        transfers = [self.send(source, node, size, kind, load) for node, load in pairs]
        counted = [0]
        for transfer in transfers:
            transfer.shared, self._counted[transfer] = True, counted
        return transfers

    def cancel(self, transfer: Transfer) -> bool:
        ended = self._cut("cancelled", lambda each: each is transfer)
        self._cancelled += ended
        return bool(ended)

    def is_busy(self, source: str, destination: str, kind: str) -> bool:
        return (source, destination, kind) in self._busy

    def due(self) -> Iterator[Transfer]:
        """Ends those whose time has come, one by one, and also those that are sent meanwhile."""
        while self._cancelled or has_come(self.wake_at, self.now):
            if self._cancelled:
                yield self._cancelled.popleft()
            else:
                time, _, status, transfer = heapq.heappop(self._queue)
                yield self._end(transfer, status, time, transfer.size)

    def cut(self, status: str, node: str | None = None) -> list[Transfer]:
        """Ends those of one node, or all, unless their time has come."""
        return self._cut(status, lambda each: node in (None, each.source, each.destination))

    def _cut(self, status: str, chosen: Callable[[Transfer], bool]) -> list[Transfer]:
        kept, ended = [], []
        for entry in sorted(self._queue, key=lambda entry: entry[1]):
            time, _, _, transfer = entry
            if not has_come(time, self.now) and chosen(transfer):
                ended.append(self._end(transfer, status, self.now, self._so_far(transfer, time)))
            else:
                kept.append(entry)
        self._queue = sorted(kept)
        return ended

    def _so_far(self, transfer: Transfer, due: float) -> int:
        if has_come(due, self.now):
            return transfer.size if due > transfer.sent else 0
        return round((self.now - transfer.sent) / (due - transfer.sent) * transfer.size)

    def bytes_under_way(self) -> int:
        """What has left of those that have not ended. A broadcast counts once."""
        sent: dict[int, int] = {}
        for due, _, _, transfer in self._queue:
            counted = self._counted.get(transfer)
            own = self._so_far(transfer, due) - (counted[0] if counted else 0)
            sent[id(counted or transfer)] = max(own, 0)
        return sum(sent.values())

    def _end(self, transfer: Transfer, status: str, time: float, bytes_sent: int) -> Transfer:
        if counted := self._counted.pop(transfer, None):
            bytes_sent = max(bytes_sent - counted[0], 0)
            counted[0] += bytes_sent
        transfer.bytes_sent = bytes_sent
        transfer.end(status, time)
        self._busy.remove((transfer.source, transfer.destination, transfer.kind))
        return transfer
