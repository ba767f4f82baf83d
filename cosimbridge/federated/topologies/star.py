"""`topology = star`"""

from collections.abc import Sequence

from cosimbridge.federated.parties import Receiver, Sender
from cosimbridge.federated.strategies import Update
from cosimbridge.federated.timed import TimedFederation
from cosimbridge.federated.topology import Topology


class Star(Topology):
    """Each client sends to the server, whatever its neighbours are."""

    def __init__(self, federation: TimedFederation) -> None:
        self._federation = federation

    def receivers_of(self, client: Sender) -> Sequence[Receiver]:
        return [self._federation.server]

    def open_rounds(self) -> None:
        self._federation.gather([self._federation.server])

    def merge(self, receiver: Receiver, updates: list[Update]) -> None:
        receiver.merge(updates, self._federation.rounds)

    def closed(self, receiver: Receiver) -> None:
        self._federation.exchanges.broadcast(receiver, self._federation.living.values())
