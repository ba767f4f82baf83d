"""What a federation in simulated time asks of its topology."""

from collections.abc import Sequence

from cosimbridge.federated.parties import Download, Receiver, Sender, Version
from cosimbridge.federated.strategies import Update


class Topology:
    """Who sends to whom. The federation holds one, and calls only these hooks, in this order.

    A topology acts through the federation's public methods and its `exchanges`.
    """

    #: Without one, no model is global: newcomers are sent none, and each client is judged alone.
    has_server = True

    def begin_episode(self) -> None:
        pass

    def add_receiver(self, name: str, version: Version) -> Receiver:
        """Makes one that is not the server, when it first appears or a checkpoint is loaded."""
        raise NotImplementedError

    def receivers_of(self, client: Sender) -> Sequence[Receiver]:
        """Where its update would go now. With a server, its models come from the first."""
        raise NotImplementedError

    def open_rounds(self) -> None:
        """The clients have been asked for updates. Has each receiver `gather` its own."""
        raise NotImplementedError

    def merge(self, receiver: Receiver, updates: list[Update]) -> None:
        """Gives the receiver its next version. No sample is in two of its calls."""
        raise NotImplementedError

    def closed(self, receiver: Receiver) -> None:
        """Its round is over, with a merge or without, or it has left."""

    def model_ended(self, download: Download, *, delivered: bool) -> None:
        """Of a model for a sender that is no client."""

    def end_episode(self) -> None:
        """After the last merge."""
