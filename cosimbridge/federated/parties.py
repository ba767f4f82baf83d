"""What rounds in simulated time know of each sender, each receiver, and each model between them."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cosimbridge.federated.aggregator import Aggregator, split_statistics
from cosimbridge.federated.base import Part
from cosimbridge.federated.strategies import Update
from cosimbridge.policies.interface import Weights


class Figures:
    """The means of the figures that `observe` has returned."""

    def __init__(self) -> None:
        #: Each figure's sum and count.
        self.sums: dict[str, list[float]] = {}

    def add(self, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            entry = self.sums.setdefault(name, [0.0, 0])
            entry[0] += value
            entry[1] += 1

    def means(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.sums.items()}


@dataclass(eq=False)
class Version:
    """A model as it was at one time. It is freed once nobody has started from it."""

    weights: Weights
    #: How many rounds had begun when it was made.
    round: int
    #: The receivers that have held it, each with its count of versions then.
    holders: dict[str, int] = field(default_factory=dict)


@dataclass(eq=False)
class Start:
    """The version that a sender has last been given.

    Until it gets another, each of its updates holds the earlier ones too. So `counted` has the
    samples and weights of the last one that was merged, by the `account` of the receiver.
    """

    version: Version
    counted: dict[str, tuple[int, Weights]] = field(default_factory=dict)

    def base(self, account: str) -> tuple[int, Weights]:
        return self.counted.get(account, (0, self.version.weights))


@dataclass(eq=False)
class Sender:
    """A client, or else an aggregator as the server sees it, which has no policy."""

    name: str
    start: Start
    policy: Any = None
    #: Since its start.
    samples: int = 0
    figures: Figures = field(default_factory=Figures)
    #: Since its previous round.
    bytes_down: int = 0
    #: An asynchronous strategy has merged its update, and the answer has not reached it.
    unanswered: bool = False
    #: All its weights as of its start, if there is a proximal term.
    anchor: Weights | None = None


@dataclass(eq=False)
class Upload:
    """An update, from the round that asks for it until its fate is known."""

    round: int
    part: Part
    update: Update
    sender: Sender
    start: Start
    #: The sender's own count. A strategy may have changed that of the update.
    samples: int
    receiver: "Receiver"
    late: bool = False


@dataclass(eq=False)
class Download:
    """A model on its way to a sender."""

    sender: Sender
    version: Version


class Receiver:
    """An aggregator in the network: its versions, and the round that it has open."""

    def __init__(self, name: str, aggregator: Aggregator, version: Version, account: str) -> None:
        self.name, self.aggregator, self.version = name, aggregator, version
        #: Receivers whose models flow into one have one account, so that nothing counts twice.
        self.account = account
        self.count = 0
        #: The uploads that its open round waits for, and when it stops waiting.
        self.awaited: set[Upload] = set()
        self.closes_at = math.inf
        #: What has arrived and is not merged yet.
        self.inbox: list[Upload] = []
        self.has_left = False

    def adopt(self, version: Version, *, new: bool = True) -> None:
        self.count += new
        self.version, self.aggregator.model = version, version.weights
        version.holders[self.name] = self.count

    def staleness(self, version: Version, rounds: int) -> int:
        """For a version of another receiver, such as after a handover, the rounds since then."""
        if self.name in version.holders:
            return max(self.count - version.holders[self.name], 0)
        return max(rounds - version.round - 1, 0)

    def unpack(self, upload: Upload, *, compressed: bool) -> Update:
        """The update, with the weights from which it brings anything new as its start."""
        update, (_, start) = upload.update, upload.start.base(self.account)
        if not compressed or self.name in upload.start.version.holders:
            return dataclasses.replace(update, start=start)
        # Only a difference has come, from a version that it has never had.
        own, _ = split_statistics(self.aggregator.model)
        moved = {
            name: now + np.subtract(update.weights[name], start[name], dtype=np.float64)
            for name, now in own.items()
        }
        return dataclasses.replace(update, weights=update.weights | moved, start=start | own)
