"""Rounds in simulated time, as a state machine: times and endings go in, and transfers come out.

This file has the clients' side. `Exchanges` has what is on its way, and a `Topology` says where to.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.errors import ConnectionLost, ScenarioError
from cosimbridge.federated import stored
from cosimbridge.federated.aggregator import Aggregator, store_strategy
from cosimbridge.federated.base import BaseFederation, Participation, noting_death
from cosimbridge.federated.clock import has_come, instant, next_multiple
from cosimbridge.federated.compression import size_of
from cosimbridge.federated.exchanges import UPDATE, Exchanges
from cosimbridge.federated.last_models import KEPT, LastModels
from cosimbridge.federated.newcomers import Newcomers
from cosimbridge.federated.parties import (
    SERVER_ACCOUNT,
    BaseVersion,
    Download,
    Receiver,
    Sender,
    Upload,
    Version,
)
from cosimbridge.federated.selection import Ranking, Situation
from cosimbridge.federated.strategies import Update
from cosimbridge.federated.topology import Topology
from cosimbridge.federated.uplink import Carrier, Uplink
from cosimbridge.messages import Transfer
from cosimbridge.policies.arrays import only
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.weights import copied, mismatch
from cosimbridge.settings.federation import FederationSettings


class TimedFederation(BaseFederation):
    """Between `begin_episode` and `end_episode`, call `advance` after all else of each message.

    `clients` are the fixed ones, which last, and one stand-in for each open-ended pattern.
    """

    def __init__(
        self,
        clients: Mapping[str, Any],
        make_strategy: Callable[[], Any],
        make_topology: Callable[["TimedFederation"], Topology],
        settings: FederationSettings,
        seed: int,
    ) -> None:
        super().__init__(
            clients,
            make_strategy(),
            fraction=settings.fraction,
            min_clients=settings.min_clients,
            personal=settings.personal,
            uplink=Uplink(late=settings.late, staleness=settings.staleness),
            seed=seed,
            compress=settings.compress,
        )
        self.settings, self.make_strategy = settings, make_strategy
        self._period = settings.period or math.inf
        self._ranking = settings.selection and Ranking(settings.selection)
        self.server = Receiver(settings.server, self._server, SERVER_ACCOUNT, settings.min_clients)
        self.server.adopt(self.server.version, new=False)
        #: The global model as of the episode's start, which any node may begin with.
        self.first = self.server.version
        self.living: dict[str, Sender] = {}
        #: What lasts from one episode to the next.
        self.fixed: dict[str, Sender] = {}
        self.aggregators: dict[str, Sender] = {}
        self.receivers: dict[str, Receiver] = {}
        self.last_models = LastModels(alone=not self._has_strategy)
        #: What the topology has to say of the episode that has just ended, for learning.csv.
        self.figures: dict[str, float] = {}
        self.topology = make_topology(self)
        self.exchanges = Exchanges(
            settings,
            self.topology,
            self.statistics,
            scale=(settings.model_size or 0) / max(size_of(self._layout), 1) or 1.0,
            rounds=lambda: self.rounds,
            downloaded=self._downloaded,
            merged=self._count_steps,
        )
        self._newcomers = Newcomers(self.exchanges, self.topology, self._period)
        # When the latest round should have begun, and when the next one should.
        self._due = self._next_round = math.inf
        self._changed_any: bool | None = None
        #: When `advance` next has work.
        self.wake_at = math.inf

    # What the simulator does

    def begin_episode(self, carrier: Carrier, now: float) -> None:
        self.exchanges.begin_episode(carrier, now)
        self.first, self.server.has_left, self._changed_any = self.server.version, False, None
        self.wake_at = self._next_round = self._first_round(now)
        self.topology.begin_episode()

    def _first_round(self, now: float) -> float:
        return next_multiple(self._period, now)

    def join(self, name: str, policy: Any, pattern: str | None = None) -> None:
        """Before the client's first action. One that comes and goes has a `pattern`."""
        if name == self.server.name and self.topology.has_server:
            raise ScenarioError(f"the server {name} is a client too; leave it out of `clients`")
        client = self.fixed.get(name)
        if client is None:
            client = Sender(name, BaseVersion(self.first), policy, pattern)
            if not pattern:
                self.fixed[name] = client
            if self._has_strategy:
                self._welcome(client)
        self.living[name], client.has_left = client, False

    def _welcome(self, client: Sender) -> None:
        version = self.first
        if not self.topology.has_server:
            if last := self._draw(client.pattern or "", client.name):
                version = Version(self._shared(last), self.rounds)
        elif not self.settings.own_time:
            self._newcomers.add(client)
            self.wake_at = -math.inf
        self.restart(client, version)

    def _draw(self, pattern: str, node: str) -> Weights | None:
        return self.last_models.draw(pattern, node, self._seed, self.rounds)

    def learned(self, name: str, samples: int, figures: Mapping[str, float] | None) -> None:
        client = self.living[name]
        client.samples, client.has_learned = client.samples + samples, True
        if figures:
            client.figures.add(figures)
        if self._newcomers.has_moved(client):
            self.wake_at = -math.inf

    def leave(self, name: str, now: float) -> None:
        """Of any node, after its last transition, and before its transfers have `ended`."""
        self.exchanges.now = now
        if client := self.living.get(name):
            self._keep_last(client)
        self._remove(name)
        if name == self.server.name:
            self.exchanges.lose(self.server)
        self.exchanges.give_up("left", name)
        self._set_alarm()

    def _remove(self, name: str) -> None:
        for sender in filter(None, (self.living.pop(name, None), self.aggregators.pop(name, None))):
            sender.has_left = True
            if self._newcomers.waiting.pop(sender, None):
                self.fixed.pop(name, None)  # So it is new again in the next episode.
        if receiver := self.receivers.pop(name, None):
            self.exchanges.lose(receiver)
            self.first.holders.pop(name, None)

    def ended(self, transfer: Transfer, now: float) -> None:
        self.exchanges.now = now
        self.exchanges.ended(transfer)
        self._set_alarm()

    def advance(self, now: float) -> None:
        if not has_come(self.wake_at, now):
            return
        self.exchanges.now = now
        self.exchanges.advance()
        round_due = has_come(self._next_round, now)
        self._newcomers.advance(everyone=round_due)
        if round_due:
            self._due, self._next_round = self._next_round, next_multiple(self._period, now)
            self._begin_round()
        self._set_alarm()

    def _set_alarm(self) -> None:
        self.wake_at = min(self._next_round, self.exchanges.wake_at, self._newcomers.wake_at)

    def end_episode(self, ended: Iterable[Transfer], now: float) -> None:
        """Merges what has arrived, and frees the clients. `ended` are the last of its transfers."""
        self.exchanges.now, self.exchanges.over = now, True
        self._merge_last(ended)
        passing = [client for client in self.living.values() if client.pattern]
        for place in self._samplers("last").permutation(len(passing))[:KEPT]:
            self._keep_last(passing[place])
        for client in [*passing, *self._newcomers.waiting]:
            self._remove(client.name)
        self.last_models.end_episode()
        self.living.clear()
        # In the next episode, the names of those that have gone are those of others.
        for start in (client.start for client in self.fixed.values()):
            lasting = {SERVER_ACCOUNT, *self.fixed}
            start.counted = {k: v for k, v in start.counted.items() if k in lasting}
        self.topology.end_episode()

    def _merge_last(self, ended: Iterable[Transfer]) -> None:
        exchanges = self.exchanges
        for transfer in ended:
            exchanges.ended(transfer)
        exchanges.give_up("unfinished")
        for receiver in dict.fromkeys([*self.receivers.values(), *exchanges.open, self.server]):
            exchanges.close(receiver)

    def review_episode(self, number: int) -> None:
        """After `end_episode`: warns if the episode was in vain."""
        if self._ranking:
            self._ranking.check()
        if self._has_strategy and (statuses := self.exchanges.statuses):
            self._warn_if_nothing_merged(f"episode {number}", statuses, self._changed_any)

    def review_model(self) -> None:
        """Before an evaluation."""
        if (
            self._has_strategy
            and self.topology.has_server
            and self.rounds
            and not self.server.count
        ):
            self.warn_once(
                "the global model is evaluated before any update has reached it; see rounds.csv"
            )

    def forget(self, name: str) -> None:
        """The client has been started anew, so it will join as a newcomer."""
        if self.fixed.pop(name, None):
            self.receivers.pop(name, None)

    # A round

    def _begin_round(self) -> None:
        """Has the sampled clients upload."""
        names, now = [name for name in self.living if self._is_in_reach(name)], self.exchanges.now
        sampled = set(self._sample(names, self._situation(names, self._share_of(len(names)))))
        preparing = self.exchanges.preparing()
        is_busy = self.exchanges.carrier.is_busy
        for name, client in self.living.items():
            part = client.next_part(self._counted(client), now)
            receivers = self.topology.receivers_of(client) if self._has_strategy else ()
            free = [
                receiver
                for receiver in receivers
                if not is_busy(name, receiver.name, UPDATE) and (client, receiver) not in preparing
            ]
            client.turns += name in sampled
            if name not in sampled:
                part.status = "unsampled" if self._is_in_reach(name) else "unreachable"
            elif not free:
                part.status = "busy" if receivers else "alone" if self._has_strategy else "local"
            elif client in self._newcomers.waiting:
                part.status = "waiting"
            elif update := self.collect(client, part):
                delay = self.settings.compute_time.of(self._seed, name)
                self._upload(client, self.rounds, part, update, free, delay)
                continue
            self.exchanges.note(self.rounds, part, receivers[0].name if len(receivers) == 1 else "")
            if client.unanswered and receivers:
                self.exchanges.download(receivers[0], client)
        self.rounds += 1
        if self._has_strategy:
            self.topology.open_rounds()

    def _share_of(self, clients: int) -> int:
        return self.settings.clients_per_round or super()._share_of(clients)

    def _is_in_reach(self, name: str) -> bool:
        """Of the server, as far as the model says."""
        needs_server = self._has_strategy and self.topology.has_server
        return not needs_server or bool(self.exchanges.carrier.facts(name).get("in_reach", True))

    def _situation(self, names: Sequence[str], count: int) -> Situation:
        clients, facts = [self.living[name] for name in names], self.exchanges.carrier.facts
        return Situation(
            round=self.rounds,
            count=count,
            time=self.exchanges.now,
            deadline=self.settings.deadline,
            facts={name: facts(name) for name in names},
            history={client.name: client.history for client in clients},
            turns={client.name: client.turns for client in clients},
        )

    def _rank(self, names: list[str], situation: Situation) -> list[str]:
        return self._ranking.sorted(names, situation) if self._ranking else names

    def _counted(self, client: Sender) -> int:
        return client.start.base(SERVER_ACCOUNT)[0] if self.topology.has_server else 0

    def collect(
        self, client: Sender, part: Participation, *, for_itself: bool = False
    ) -> Update | None:
        """Its update, not yet compressed. If there is none, its part says why."""
        start, update = client.start.version.weights, None
        with noting_death(part):
            if part.samples > 0:
                client.figures.add(self._catch_up(client.policy))
            update = self._collect(client.policy, part, start, client.figures.means())
        if update is None:
            return None
        client.unlearned = 0 if part.drift else part.samples
        if not for_itself:
            self._changed_any = self._changed_any or bool(part.drift)
            return self._changed(update, "+")
        # What a client merges into its model leaves it with its next update.
        return self._changed(update, "=") if self.private else update

    def _upload(
        self,
        client: Sender,
        number: int,
        part: Participation,
        update: Update,
        receivers: Sequence[Receiver],
        delay: float = 0.0,
    ) -> list[Upload]:
        sent, uploads = self._compressed(update), []
        for receiver in receivers:
            own = client, client.start, client.samples, receiver, not part.drift
            uploads.append(Upload(number, part, sent, update.weights, *own, self._due + delay))
            part = dataclasses.replace(part, bytes_down=0, joules=None)
            self.exchanges.upload(uploads[-1], delay)
        return uploads

    def take_rows(self) -> list[dict[str, Any]]:
        """Those of rounds.csv that are complete."""
        rows, self.exchanges.rows = self.exchanges.rows, []
        return rows

    def gather(self, receivers: Iterable[Receiver]) -> None:
        """Opens a round at each, until the deadline."""
        deadline = instant(self.exchanges.now + (self.settings.deadline or self._period))
        closes_at = min(deadline, next_multiple(self._period, self.exchanges.now))
        self.exchanges.gather(receivers, closes_at)

    # Models

    def new_aggregator(self, model: Weights, strategy: Any) -> Aggregator:
        return Aggregator(model, strategy, self.settings.staleness, self.statistics)

    def _downloaded(self, download: Download, transfer: Transfer) -> None:
        sender, delivered = download.sender, transfer.status == "delivered"
        if sender.has_left:
            return
        sender.bytes_down += transfer.size if delivered else 0
        if sender.policy is None:
            self.topology.model_ended(download, delivered=delivered)
            return
        self._newcomers.ended(sender, delivered=delivered)
        if delivered:
            self.restart(sender, download.version)

    def restart(self, client: Sender, version: Version) -> None:
        """Gives a client a model to go on from."""
        client.restart(version, client.unlearned)
        with contextlib.suppress(ConnectionLost):  # Its next round tells of that.
            self._start(client.policy, version.weights)
            if self._proximal and not client.pattern:
                client.anchor = copied(client.policy.get_weights())

    def held_by(self, client: Sender) -> Weights | None:
        """Its weights, with its personal ones, unless they are unsound."""
        with contextlib.suppress(ConnectionLost):
            weights = client.policy.get_weights()
            if not mismatch(weights, self._layout):
                return copied(only(weights, self._layout.keys() - self._local))
        return None

    def _keep_last(self, client: Sender) -> None:
        """Of a client that leaves for good, what no global model has."""
        is_whole = not (self._has_strategy and self.topology.has_server)
        if not client.pattern or not (is_whole or (self.has_personal and client.has_learned)):
            return
        if not (weights := self.held_by(client)):
            return
        if not is_whole:
            weights = only(weights, self._personal)
        elif self._has_strategy and not client.has_heard:
            # Or else learning would build up over the episodes with no network at all.
            weights |= client.start.version.weights
        elif self.private:
            part = Participation(client=client.name, status="", samples=client.samples)
            own = self.collect(client, part, for_itself=True)
            weights |= own.weights if own else client.start.version.weights
        self.last_models.add(client.pattern, weights)

    def install(self, client: str) -> None:
        """A pattern's stand-in, which a checkpoint holds, also gets one life's last model."""
        super().install(client)
        if last := self._draw(client, ""):
            policy = self._clients[client]
            policy.set_weights(policy.get_weights() | copied(last))

    def _install_global_model(self, kept: dict[str, Weights]) -> None:
        if self.topology.has_server:
            super()._install_global_model(kept)

    # Checkpoints

    def _state(self, folder: Path) -> dict[str, Any]:
        receivers = [self.server, *self.receivers.values()]
        for place, receiver in enumerate(receivers[1:]):
            store_strategy(receiver.aggregator.strategy, "save", folder / f"strategy-{place}")
        state = stored.describe(receivers, [*self.fixed.values(), *self.aggregators.values()])
        state["chooser"] = "strategy" if self.strategy is self._server.strategy else "chooser"
        if self.strategy is not self._server.strategy:
            store_strategy(self.strategy, "save", folder / state["chooser"])
        self.last_models.save(folder)
        return state

    def _restore(self, state: dict[str, Any], folder: Path) -> None:
        versions = stored.versions(state, self._shared)
        server, *receivers = stored.rebuild_receivers(state, versions)
        _, self.server.version, self.server.count = server
        for place, (name, version, count) in enumerate(receivers):
            receiver = self.topology.add_receiver(name, version)
            receiver.version, receiver.count = version, count
            store_strategy(receiver.aggregator.strategy, "load", folder / f"strategy-{place}")
        if self.strategy is not self._server.strategy:
            store_strategy(self.strategy, "load", folder / state["chooser"])
        self.last_models = LastModels.load(folder) or self.last_models
        for sender in stored.rebuild_senders(state, versions, self._clients):
            known = self.aggregators if sender.policy is None else self.fixed
            known[sender.name] = sender
            if sender.anchor:  # A policy does not save its own.
                weights = copied(sender.policy.get_weights())
                sender.policy.set_weights(copied(sender.anchor))
                sender.policy.set_proximal(self._mu())
                sender.policy.set_weights(weights)
