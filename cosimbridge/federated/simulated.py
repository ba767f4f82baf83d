"""An episode for a server that sends to its clients and waits, with no agent in between."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cosimbridge.envs.handle import ClaimHandle
from cosimbridge.federated.clock import has_come
from cosimbridge.federated.episode_network import EpisodeNetwork
from cosimbridge.messages import NetworkEvents, NodeReport, StepResult, Transfer
from cosimbridge.nodes import Pattern, base_id
from cosimbridge.once import OnceWarner
from cosimbridge.settings.federation import FederationSettings
from cosimbridge.text import listed


@dataclass
class Presence:
    """A client that is in the simulation now."""

    node: str
    index: int
    #: It is the same client in each episode.
    is_fixed: bool
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass
class News:
    """What has happened while the server waited. Take the parts in this order."""

    joined: list[Presence] = field(default_factory=list)
    reports: list[NodeReport] = field(default_factory=list)
    #: Any nodes, also those that are no clients.
    left: list[str] = field(default_factory=list)
    ended: list[Transfer] = field(default_factory=list)


@dataclass
class Ledger:
    """What goes on counting from one episode to the next."""

    clients: int = 0
    #: The index of each fixed client.
    fixed: dict[str, int] = field(default_factory=dict)
    #: Of the transfers that have ended. None from the first one that the model has not counted.
    bytes: int | None = 0
    #: Of those transfers, and of all training. None while nothing has said.
    joules: float | None = None
    #: Simulated, from each episode's first message on. So a warm-up does not count.
    seconds: float = 0.0

    def spend(self, joules: float | None) -> None:
        if joules is not None:
            self.joules = (self.joules or 0.0) + joules


class SimulatedNetwork(EpisodeNetwork):
    """Time passes only in `wait`. `first` is the result of the claim's reset."""

    def __init__(
        self,
        settings: FederationSettings,
        claim: ClaimHandle,
        first: StepResult,
        seed: int,
        ledger: Ledger,
        is_fixed: Callable[[str], bool],
    ) -> None:
        super().__init__(settings, claim.network, [seed, first.seed], first.time)
        self._settings, self._claim, self._ledger = settings, claim, ledger
        self._pattern, self._is_fixed = Pattern(settings.clients or "*"), is_fixed
        self.now, self.over = first.time, False
        self._began, self._seconds_before = first.time, ledger.seconds
        self.clients: dict[str, Presence] = {}
        self.has_had_client = False
        #: Whether some node has had a neighbour. None until one was needed.
        self.has_neighbours: bool | None = None
        #: Some of the nodes that have appeared and are no clients.
        self.others: list[str] = []
        #: The cells of transfers.csv that have come about. The caller takes them away.
        self.rows: list[tuple[Any, ...]] = []
        # The simulator's message, until the clock has come to it.
        self._ahead: StepResult | None = first
        self._warn_once = OnceWarner()

    def facts(self, node: str) -> dict[str, Any]:
        return self.clients[node].facts if node in self.clients else {}

    def neighbours(self, node: str) -> Sequence[str]:
        near = super().neighbours(node)
        self.has_neighbours = self.has_neighbours or bool(near)
        return near

    def why_no_client(self) -> str:
        others = f"only {listed(self.others)}" if self.others else "no node at all"
        return f"{others} reported or decided, and clients in [federation] is {self._pattern}"

    def wait(self, until: float = math.inf) -> News:
        """Returns at the first news, at `until`, or at the episode's end."""
        news = News(ended=list(self.due()))
        if not (news.ended or self.over or has_come(until, self.now)):
            until = min(until, self.wake_at)
            if self._ahead is None:
                self.set_alarm(until)
                self._claim.submit_step({})
                self._ahead = self._claim.receive()
            self._check_times(self._ahead)
            if self._formula and not has_come(self._ahead.time, until):
                self._move_to(until)
            else:
                result, self._ahead = self._ahead, None
                news = self._take(result)
            news.ended += self.finish() if self.over else self.due()
        for transfer in news.ended:
            self._count(transfer)
        return news

    def _check_times(self, result: StepResult) -> None:
        """The formula keeps its own times, but facts and neighbours come only with a message."""
        if not self._formula or self.has_neighbours is not None:
            self.check_woken(result.time)
        for report in result.events.reports[:1] if result.events else ():
            self._check_punctual(report.time, result.time)

    def _move_to(self, time: float) -> None:
        self.now = time
        self._ledger.seconds = self._seconds_before + (time - self._began)
        self.set_time(time)

    def _take(self, result: StepResult) -> News:
        self._move_to(result.time)
        events = result.events or NetworkEvents()
        news = News(left=events.left, ended=list(events.ended))
        news.joined = [each for each in map(self._admit, events.arrived) if each]
        news.reports = [report for report in events.reports if report.node in self.clients]
        for report in news.reports:
            self.clients[report.node].facts.update(report.facts, time=report.time)
        for node in events.left:
            self.clients.pop(node, None)
            news.ended += self.leave(node)
        self.over = result.over
        return news

    def is_client(self, node: str) -> bool:
        settings = self._settings
        is_aggregator = settings.aggregators and Pattern(settings.aggregators).matches(node)
        is_server = base_id(node) == settings.server and settings.topology != "gossip"
        serves = is_server or (is_aggregator and not settings.clients)
        return self._pattern.matches(node) and not serves

    def _admit(self, node: str) -> Presence | None:
        ledger = self._ledger
        if not self.is_client(node):
            self.others = [*self.others[:7], node]
            return None
        if (index := ledger.fixed.get(node)) is None:
            index, ledger.clients = ledger.clients, ledger.clients + 1
        if is_fixed := self._is_fixed(node):
            ledger.fixed[node] = index
        self.clients[node], self.has_had_client = Presence(node, index, is_fixed), True
        return self.clients[node]

    def stop(self) -> list[Transfer]:
        """Ends the episode now, unless it is over. Returns the transfers that this has cut off."""
        if not self.over:
            self.over = True
            self._claim.away()
            self.finish()
        cut = list(self.unrecorded)
        for transfer in cut:
            self._count(transfer)
        return cut

    def _count(self, transfer: Transfer) -> None:
        if transfer not in self.unrecorded:
            return
        self.rows.append(self.record(transfer))
        self._ledger.bytes = self._with_bytes(self._ledger.bytes, transfer.bytes_sent)
        self._ledger.spend(transfer.joules)

    def _with_bytes(self, total: int | None, more: int | None) -> int | None:
        if more is None:
            self._warn_once(
                "sent",
                "the bytes are left out of the results, since the model does not say with "
                "gym.sent how much has left of a transfer that has not arrived",
            )
        return None if total is None or more is None else total + more

    def totals(self) -> tuple[int | None, float | None]:
        """The bytes and the energy so far, with those of the transfers under way."""
        spent = [self._ledger.joules, *(transfer.joules for transfer in self.unrecorded)]
        known = [joules for joules in spent if joules is not None]
        sent = self._ledger.bytes
        for count in self.bytes_under_way():
            sent = self._with_bytes(sent, count)
        return sent, math.fsum(known) if known else None
