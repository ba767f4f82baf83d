"""What rounds in simulated time know of each sender, each receiver, and each model between them."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from cosimbridge.agents.figures import Figures
from cosimbridge.federated.aggregator import Aggregator
from cosimbridge.federated.base import Participation
from cosimbridge.federated.selection import HISTORY, PastRound
from cosimbridge.federated.strategies import Update
from cosimbridge.messages import Transfer
from cosimbridge.policies.interface import Weights

#: The account of all receivers whose models flow into the server's.
SERVER_ACCOUNT = ""


@dataclass(eq=False)
class Version:
    """A model as it was at one time. It is freed once nobody has started from it."""

    weights: Weights
    #: How many rounds had begun when it was made.
    round: int
    #: The receivers that have held it, each with its count of versions then.
    holders: dict[str, int] = field(default_factory=dict)


@dataclass(eq=False)
class BaseVersion:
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
    start: BaseVersion
    policy: Any = None
    #: The open-ended pattern of a client that comes and goes.
    pattern: str | None = None
    #: Since its start.
    samples: int = 0
    #: Of those, the ones that its last update had not learned from. They outlast its start.
    unlearned: int = 0
    figures: Figures = field(default_factory=Figures)
    #: Since its previous round.
    bytes_down: int = 0
    #: An asynchronous strategy has merged its update, and the answer has not reached it.
    unanswered: bool = False
    #: All its weights as of its start, if there is a proximal term.
    anchor: Weights | None = None
    has_learned: bool = False
    #: Under gossip, a neighbour's update has reached it.
    has_heard: bool = False
    has_left: bool = False
    #: The latest rounds that it was chosen for, and how many there have been.
    history: deque[PastRound] = field(default_factory=lambda: deque(maxlen=HISTORY))
    turns: int = 0

    def restart(self, version: Version, samples: int) -> None:
        self.start, self.samples, self.figures = BaseVersion(version), samples, Figures()
        self.unlearned, self.unanswered = 0, False

    def next_part(self, counted: int, now: float) -> Participation:
        """For its next row of rounds.csv. `counted` of its samples have been merged before."""
        received, self.bytes_down = self.bytes_down, 0
        return Participation(
            client=self.name,
            status="",
            samples=self.samples - counted,
            bytes_down=received,
            started=now,
        )


@dataclass(eq=False)
class Upload:
    """An update, from the round that asks for it until its fate is known."""

    round: int
    part: Participation
    #: As a receiver that has its start will decode it.
    update: Update
    #: Its weights before any compression.
    exact: Weights
    sender: Sender
    start: BaseVersion
    #: The sender's own count since its start. The part's and the update's are of the new ones.
    samples: int
    receiver: "Receiver"
    #: It holds no learning.
    empty: bool
    #: When it should leave, in a round with a period.
    due: float = math.inf
    late: bool = False
    transfer: Transfer | None = None


@dataclass(eq=False)
class Download:
    """A model on its way to a sender."""

    sender: Sender
    version: Version


class Receiver:
    """An aggregator in the network: its versions, and the round that it has open."""

    def __init__(self, name: str, aggregator: Aggregator, account: str, least: int) -> None:
        self.name, self.aggregator, self.version = name, aggregator, Version(aggregator.model, 0)
        #: Receivers whose models flow into one have one account, so that nothing counts twice.
        self.account = account
        #: With updates of fewer senders, a round leaves its model as it is.
        self.least = 1 if aggregator.asynchronous else least
        self.count = 0
        #: The uploads that its open round waits for, in order, and when it stops waiting.
        self.awaited: dict[Upload, None] = {}
        self.closes_at = math.inf
        #: What has arrived and is not merged yet.
        self.inbox: list[Upload] = []
        #: It expects a newer model, so as to send its clients only that one.
        self.holds_back = False
        self.has_left = False

    def adopt(self, version: Version, *, new: bool = True) -> None:
        self.count += new
        self.version, self.aggregator.model = version, version.weights
        version.holders[self.name] = self.count

    def merge(self, updates: list[Update], rounds: int) -> None:
        new = self.aggregator.merge(updates)
        self.adopt(Version(self.aggregator.model, rounds), new=new)

    def staleness(self, version: Version, rounds: int) -> int:
        """For a version of another receiver, such as after a handover, the rounds since then."""
        if self.name in version.holders:
            return max(self.count - version.holders[self.name], 0)
        return max(rounds - version.round - 1, 0)
