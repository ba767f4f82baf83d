"""Who sends its update to whom, and where the models go from there."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cosimbridge.errors import ScenarioError
from cosimbridge.federated.aggregator import typed_as
from cosimbridge.federated.base import Part, distance, noting_death
from cosimbridge.federated.parties import Download, Receiver, Sender, Start, Upload, Version
from cosimbridge.federated.strategies import FedAdam, FedAvg, Update
from cosimbridge.federated.timed import MODEL, UPDATE, TimedFederation
from cosimbridge.federated.uplink import Carrier
from cosimbridge.messages import Transfer
from cosimbridge.nodes import Pattern
from cosimbridge.policies import normalizer
from cosimbridge.policies.interface import Weights
from cosimbridge.settings.federation import FederationSettings


class Star(TimedFederation):
    """Each client sends to the server, whatever its neighbours are."""

    def _receivers_of(self, client: Sender) -> Sequence[Receiver]:
        return [self._centre]

    def _ask_clients(self) -> None:
        self._ask()
        self._gather([self._centre] if self._exchanges else [])

    def _closed(self, receiver: Receiver) -> None:
        self._broadcast(receiver, self._living.values())


class Hierarchy(TimedFederation):
    """Clients send to an aggregator in reach, and the aggregators now and then to the server."""

    def __init__(
        self,
        clients: Mapping[str, Any],
        make_strategy: Callable[[], Any],
        settings: FederationSettings,
        seed: int,
    ) -> None:
        super().__init__(clients, make_strategy, settings, seed)
        self._pattern = Pattern(settings.aggregators or "*")
        # The aggregators that this episode has shown, since another episode may have others.
        self._present: dict[str, Receiver] = {}
        # Those that wait for the server's model, so as to send their clients only that one.
        self._held: set[Receiver] = set()
        self._server_due = False
        self._passed_on: list[bool] = []

    def begin_episode(self, carrier: Carrier, now: float) -> None:
        super().begin_episode(carrier, now)
        self._present, self._held, self._server_due, self._passed_on = {}, set(), False, []

    def review_episode(self, number: int) -> None:
        super().review_episode(number)
        if self._passed_on and not any(self._passed_on):
            self._warn_once(
                f"there was an episode in which the server {self._centre.name} merged none of "
                "its aggregators' updates, so the global model stayed as it was; see rounds.csv"
            )

    def _local_strategy(self) -> Any:
        # Adam's steps have a size of their own, so it is of use only once, at the top.
        return FedAvg() if type(self._strategy) is FedAdam else self._make_strategy()

    def _receivers_of(self, client: Sender) -> Sequence[Receiver]:
        found = []
        for name in self._carrier.neighbours(client.name):
            if name in self._present:
                found.append(self._present[name])
            elif name != self._centre.name and self._pattern.matches(name):
                found.append(self._meet(name))
        return [receiver for receiver in found if receiver.name != client.name][:1]

    def _meet(self, name: str) -> Receiver:
        if name not in self._receivers:
            self._new_receiver(name, self._first).adopt(self._first, new=False)
            self._aggregators[name] = Sender(name, Start(self._first))
        return self._present.setdefault(name, self._receivers[name])

    def _lose_receiver(self, receiver: Receiver) -> None:
        super()._lose_receiver(receiver)
        del self._aggregators[receiver.name]
        self._present.pop(receiver.name, None)
        self._held.discard(receiver)

    def advance(self, now: float) -> None:
        self._now = now
        self._ask_aggregators()  # The last one that it waited for may have left.
        super().advance(now)

    def _ask_clients(self) -> None:
        self._held.clear()
        self._ask()
        self._server_due = self._exchanges and not self.rounds % self._settings.server_every
        self._gather(list(self._present.values()))
        self._ask_aggregators()

    def _combine(self, receiver: Receiver, updates: list[Update], uploads: list[Upload]) -> None:
        if receiver is not self._centre:
            new = (upload.samples - upload.start.base("")[0] for upload in uploads)
            self._aggregators[receiver.name].samples += sum(new)
        super()._combine(receiver, updates, uploads)

    def _is_enough(self, receiver: Receiver, count: int) -> bool:
        return receiver is self._centre or super()._is_enough(receiver, count)

    def _settle(self, upload: Upload, status: str, staleness: int | None = None) -> None:
        super()._settle(upload, status, staleness)
        if upload.receiver is self._centre and status != "unfinished":
            self._passed_on.append(status == "merged")

    def _closed(self, receiver: Receiver) -> None:
        if receiver is self._centre:
            self._broadcast(receiver, [self._aggregators[name] for name in self._present])
            for name, aggregator in list(self._present.items()):
                if not self._carrier.is_busy(receiver.name, name, MODEL):
                    self._release(aggregator)
            return
        self._held.add(receiver)
        if self._server_due:
            self._ask_aggregators()
        else:
            self._release(receiver)

    def _release(self, receiver: Receiver) -> None:
        if receiver in self._held and not self._over:
            self._held.remove(receiver)
            own = [each for each in self._living.values() if receiver in self._receivers_of(each)]
            self._broadcast(receiver, own)

    def _ask_aggregators(self) -> None:
        """Once all of them have merged their round."""
        centre = self._centre
        if not self._server_due or any(receiver is not centre for receiver in self._open):
            return
        self._server_due = False
        if centre in self._open:
            self._close(centre)
        for name, receiver in self._present.items():
            sender, model = self._aggregators[name], receiver.version.weights
            part, start = self._part(sender), sender.start.version.weights
            busy = self._carrier.is_busy(name, centre.name, UPDATE)
            if busy or not sender.samples:
                part.status = "busy" if busy else "idle"
                self._note(self.rounds - 1, part, centre.name)
                if sender.unanswered:
                    self._download(centre, sender)
                continue
            part.drift = distance(model, start)
            update = Update(client=name, weights=model, samples=sender.samples, start=start)
            self._upload(sender, part, self._compressed(update), centre, 0.0)
        self._gather([centre])

    def _downloaded(self, download: Download, transfer: Transfer) -> None:
        super()._downloaded(download, transfer)
        if download.sender.policy is None and self._is_here(download.sender):
            receiver = self._receivers[download.sender.name]
            if transfer.status == "delivered":
                receiver.adopt(download.version)
                if not receiver.aggregator.asynchronous:
                    self._held.add(receiver)
            self._release(receiver)


class Gossip(TimedFederation):
    """Each client sends to its neighbours, and merges what they send with its own model."""

    def begin_episode(self, carrier: Carrier, now: float) -> None:
        if self._server.asynchronous:
            raise ScenarioError("an asynchronous strategy needs a server, and gossip has none")
        super().begin_episode(carrier, now)
        # For the mean of the clients' last models.
        self._total: Weights = {name: np.zeros(()) for name in self.model}
        self._count = 0

    def join(self, name: str, policy: Any) -> None:
        super().join(name, policy)
        if self._exchanges and name not in self._receivers:
            version = self._living[name].start.version
            self._new_receiver(name, version).adopt(version, new=False)

    def leave(self, name: str, now: float) -> None:
        if client := self._living.get(name):
            self._count_in(client)
        super().leave(name, now)

    def end_episode(self, ended: Iterable[Transfer], now: float) -> None:
        super().end_episode(ended, now)
        for name, client in self._living.items():
            self._count_in(client)
            if name not in self._fixed and name in self._receivers:
                self._lose_receiver(self._receivers[name])
        # In the next episode, their names are those of other vehicles.
        for start in (client.start for client in self._fixed.values()):
            lasting = {"", *self._fixed}
            start.counted = {k: v for k, v in start.counted.items() if k in lasting}
        if self._count:
            mean = {name: total / self._count for name, total in self._total.items()}
            model = typed_as(self.model, mean | normalizer.pooled(self.model, []))
            self._centre.adopt(Version(model, self.rounds))

    def forget(self, name: str) -> None:
        super().forget(name)
        self._receivers.pop(name, None)

    def _own_update(self, client: Sender) -> Update | None:
        """Its model as it is now. The global statistics take in what it has seen."""
        part, weights = Part(client=client.name, status=""), None
        with noting_death(part):
            weights = self._read(client.policy, part)
        if weights is None:
            return None
        seen = normalizer.pooled(self.model, [(client.start.base("")[1], weights)])
        self.model, client.start.counted[""] = self.model | seen, (client.samples, weights)
        return Update(
            client=client.name,
            weights=weights,
            samples=client.samples,
            figures=client.figures.means(),
            start=client.start.version.weights,
        )

    def _count_in(self, client: Sender) -> None:
        if self._exchanges and (own := self._own_update(client)):
            self._total = {name: total + own.weights[name] for name, total in self._total.items()}
            self._count += 1

    def _receivers_of(self, client: Sender) -> Sequence[Receiver]:
        names = dict.fromkeys(self._carrier.neighbours(client.name))
        return [self._receivers[n] for n in names if n in self._living and n != client.name]

    def _ask_clients(self) -> None:
        self._ask()
        self._gather([each for each in self._receivers.values() if each.awaited or each.inbox])

    def _is_enough(self, receiver: Receiver, count: int) -> bool:
        return super()._is_enough(receiver, count + 1)

    def _combine(self, receiver: Receiver, updates: list[Update], uploads: list[Upload]) -> None:
        client = self._living[receiver.name]
        own = self._own_update(client)
        # No model is ahead of another here, so only one that is late counts less.
        others = [dataclasses.replace(update, staleness=0) for update in updates]
        super()._combine(receiver, [own, *others] if own and own.samples else others, uploads)
        self._restart(client, receiver.version)


TOPOLOGIES = {"star": Star, "hierarchy": Hierarchy, "gossip": Gossip}
