"""Sends each new client the present model, as soon as it is in reach."""

import math
from dataclasses import dataclass

from cosimbridge.federated.clock import has_come, instant
from cosimbridge.federated.exchanges import Exchanges
from cosimbridge.federated.parties import Sender
from cosimbridge.federated.topology import Topology

# The first pause between two tries, as a share of the longest. Each is twice the one before.
_FIRST_PAUSE = 1 / 16


@dataclass
class _Tries:
    """When a newcomer's next one is due, and whom it could reach at the last."""

    pause: float
    due: float = -math.inf
    neighbours: frozenset[str] = frozenset()
    under_way: bool = False


class Newcomers:
    """The clients that wait for their first model.

    Only a try shows whether a server is in reach. So one that has failed is repeated when the
    client has a new neighbour, and else after a pause that grows to `longest`.
    """

    def __init__(self, exchanges: Exchanges, topology: Topology, longest: float) -> None:
        self._exchanges, self._topology, self._longest = exchanges, topology, longest
        self.waiting: dict[Sender, _Tries] = {}

    @property
    def wake_at(self) -> float:
        return min((tries.due for tries in self.waiting.values()), default=math.inf)

    def add(self, client: Sender) -> None:
        self.waiting[client] = _Tries(self._longest * _FIRST_PAUSE)

    def has_moved(self, client: Sender) -> bool:
        """Whether a try has become due, since it has a new neighbour."""
        tries = self.waiting.get(client)
        if tries is None or tries.under_way:
            return False
        if tries.neighbours.issuperset(self._exchanges.carrier.neighbours(client.name)):
            return False
        tries.due = -math.inf
        return True

    def ended(self, client: Sender, *, delivered: bool) -> None:
        """Of any model that was on its way to a client."""
        if delivered:
            self.waiting.pop(client, None)
        elif (tries := self.waiting.get(client)) and tries.under_way:
            tries.under_way = False
            self._postpone(tries)

    def advance(self, *, everyone: bool = False) -> None:
        for client, tries in list(self.waiting.items()):
            if not tries.under_way and (everyone or has_come(tries.due, self._exchanges.now)):
                self._try(client, tries)

    def _try(self, client: Sender, tries: _Tries) -> None:
        tries.neighbours = frozenset(self._exchanges.carrier.neighbours(client.name))
        source = next(iter(self._topology.receivers_of(client)), None)
        if source is None or source.holds_back:
            self._postpone(tries)
        elif client.start.version is source.version:  # What it began with is the present model.
            del self.waiting[client]
        elif self._exchanges.download(source, client):
            tries.under_way, tries.due = True, math.inf
        else:
            self._postpone(tries)

    def _postpone(self, tries: _Tries) -> None:
        tries.due = instant(self._exchanges.now + tries.pause)
        tries.pause = min(2 * tries.pause, self._longest)
