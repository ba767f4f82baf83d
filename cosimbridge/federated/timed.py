"""Rounds in simulated time, as a state machine: times and endings go in, and transfers come out.

This file has what all topologies share. Whom a client sends to is for a subclass to say.
"""

import contextlib
import dataclasses
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.errors import ConnectionLost, ScenarioError
from cosimbridge.federated import stored
from cosimbridge.federated.aggregator import Aggregator
from cosimbridge.federated.base import BaseFederation, Part, noting_death
from cosimbridge.federated.compression import size_of
from cosimbridge.federated.parties import (
    Download,
    Figures,
    Receiver,
    Sender,
    Start,
    Upload,
    Version,
)
from cosimbridge.federated.strategies import Update
from cosimbridge.federated.uplink import INSTANT, Carrier, Uplink, instant
from cosimbridge.messages import Transfer
from cosimbridge.policies.weights import copied
from cosimbridge.settings.federation import FederationSettings

UPDATE, MODEL = "update", "model"


class TimedFederation(BaseFederation):
    """Between `begin_episode` and `end_episode`, call `advance` after all else of each message.

    `clients` are the fixed ones, which last, and one stand-in for each open-ended pattern.
    """

    def __init__(
        self,
        clients: Mapping[str, Any],
        make_strategy: Callable[[], Any],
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
        assert settings.period
        self._settings, self._period, self._make_strategy = settings, settings.period, make_strategy
        self._centre = Receiver(settings.server, self._server, Version(self.model, 0), "")
        self._centre.adopt(self._centre.version, new=False)
        #: What a newcomer gets: the global model as of the episode's start.
        self._first = self._centre.version
        self._living: dict[str, Sender] = {}
        #: What lasts from one episode to the next.
        self._fixed: dict[str, Sender] = {}
        self._aggregators: dict[str, Sender] = {}
        self._receivers: dict[str, Receiver] = {}
        # The receivers with an open round, in the order in which they opened it.
        self._open: dict[Receiver, None] = {}
        self._preparing: deque[tuple[float, Upload]] = deque()
        self._carrier: Carrier
        # Its own uploads and downloads, since other federations use the same network.
        self._under_way: set[Upload | Download] = set()
        self._now, self._next_round, self._over = 0.0, math.inf, True
        self._statuses: Counter[str] = Counter()
        self._changed_any: bool | None = None
        #: When `advance` next has work.
        self.wake_at = math.inf
        #: The rows of rounds.csv that have come about. The caller takes them away.
        self.rows: list[dict[str, Any]] = []
        if self._server.asynchronous and ":" in settings.strategy:
            for word in sorted(settings.given & {"deadline", "late", "staleness"}):
                self._warn_once(f"{word} has no effect, since the strategy is asynchronous")

    # What a topology says

    def _receivers_of(self, client: Sender) -> Sequence[Receiver]:
        raise NotImplementedError

    def _ask_clients(self) -> None:
        """Begins a round: `_ask`, and then `_gather` at each receiver."""
        raise NotImplementedError

    def _closed(self, receiver: Receiver) -> None:
        """Its round has been merged."""

    # What the simulator does

    def begin_episode(self, carrier: Carrier, now: float) -> None:
        self._carrier, self._now, self._over = carrier, now, False
        self._first, self._centre.has_left = self._centre.version, False
        self.wake_at = self._next_round = self._next_multiple()
        self._statuses, self._changed_any = Counter(), None

    def join(self, name: str, policy: Any) -> None:
        """Before the client's first action."""
        if name == self._centre.name and self._settings.topology != "gossip":
            raise ScenarioError(f"the server {name} is a client too; leave it out of `clients`")
        client = self._fixed.get(name)
        if client is None:
            client = Sender(name, Start(self._first), policy)
            if name in self._clients:
                self._fixed[name] = client
            if self._exchanges:
                self._restart(client, self._first)
        self._living[name] = client

    def learned(self, name: str, samples: int, figures: Mapping[str, float] | None) -> None:
        client = self._living[name]
        client.samples += samples
        if figures:
            client.figures.add(figures)

    def leave(self, name: str, now: float) -> None:
        """Of any node, after its last transition, and before its transfers have `ended`."""
        self._now = now
        self._living.pop(name, None)
        self._centre.has_left |= name == self._centre.name
        if receiver := self._receivers.get(name):
            self._lose_receiver(receiver)
        for _, upload in [each for each in self._preparing if each[1].sender.name == name]:
            self._preparing = deque(each for each in self._preparing if each[1] is not upload)
            self._settle(upload, "left")
            upload.receiver.awaited.discard(upload)
            if not upload.receiver.awaited:
                upload.receiver.closes_at = min(upload.receiver.closes_at, now)
                self.wake_at = now

    def ended(self, transfer: Transfer, now: float) -> None:
        if transfer.payload not in self._under_way:
            return
        self._under_way.remove(transfer.payload)
        assert transfer.ended is not None
        self._now = now
        # A simulator that does not wake us may have passed a deadline meanwhile.
        self._close_until(transfer.ended - INSTANT)
        if isinstance(load := transfer.payload, Download):
            self._downloaded(load, transfer)
        else:
            self._uploaded(load, transfer.status)

    def advance(self, now: float) -> None:
        if now + INSTANT < self.wake_at:
            return
        self._now = now
        self._close_until(now + INSTANT)
        while self._preparing and self._preparing[0][0] <= now + INSTANT:
            self._send(self._preparing.popleft()[1])
        if self._next_round <= now + INSTANT:
            self._next_round = self._next_multiple()
            self._ask_clients()
        times = [self._next_round, *(receiver.closes_at for receiver in self._open)]
        self.wake_at = min(*times, self._preparing[0][0] if self._preparing else math.inf)

    def end_episode(self, ended: Iterable[Transfer], now: float) -> None:
        """Merges what has arrived. `ended` are the last of its transfers."""
        self._now, self._over = now, True
        for transfer in ended:
            self.ended(transfer, now)
        while self._preparing:
            self._settle(self._preparing.popleft()[1], "unfinished")
        for receiver in [*self._receivers.values(), self._centre]:
            self._close(receiver)

    def review_episode(self, number: int) -> None:
        """After `end_episode`: frees the clients, and warns if the episode was in vain."""
        self._living.clear()
        if self._exchanges and self._statuses:
            self._warn_if_in_vain(f"episode {number}", self._statuses, self._changed_any)

    def review_model(self) -> None:
        """Before an evaluation."""
        if self._exchanges and self.rounds and not self._centre.count:
            self._warn_once(
                "the global model is evaluated before any update has reached it; see rounds.csv"
            )

    def forget(self, name: str) -> None:
        """The client has been started anew, so it will join as a newcomer."""
        self._fixed.pop(name, None)

    # A round

    def _next_multiple(self) -> float:
        return instant((math.floor((self._now + INSTANT) / self._period) + 1) * self._period)

    def _ask(self) -> None:
        """Has the sampled clients upload."""
        sampled = self._sample(list(self._living))
        preparing = {(u.sender, u.receiver) for _, u in self._preparing}
        for name, client in self._living.items():
            part, free = self._part(client), []
            receivers = self._receivers_of(client) if self._exchanges else ()
            for receiver in receivers:
                busy = self._carrier.is_busy(name, receiver.name, UPDATE)
                if not busy and (client, receiver) not in preparing:
                    free.append(receiver)
            update = None
            if name not in sampled:
                part.status = "unsampled"
            elif not free:
                part.status = "busy" if receivers else "alone" if self._exchanges else "local"
            else:
                start, figures = client.start.version.weights, client.figures.means()
                with noting_death(part):
                    update = self._collect(client.policy, part, start, figures)
            if update:
                self._changed_any = self._changed_any or bool(part.drift)
                for receiver in free:
                    self._upload(client, part, update, receiver, self._settings.compute_time)
                    part = dataclasses.replace(part, bytes_down=0)
            else:
                self._note(self.rounds, part, receivers[0].name if len(receivers) == 1 else "")
                if client.unanswered and receivers:
                    self._download(receivers[0], client)
        self.rounds += 1

    def _part(self, sender: Sender) -> Part:
        received, sender.bytes_down = sender.bytes_down, 0
        return Part(client=sender.name, status="", samples=sender.samples, bytes_down=received)

    def _upload(
        self, sender: Sender, part: Part, update: Update, receiver: Receiver, delay: float
    ) -> None:
        # The round of a client is just beginning; that of an aggregator has begun before.
        number = self.rounds - (sender.policy is None)
        upload = Upload(number, part, update, sender, sender.start, sender.samples, receiver)
        if not receiver.aggregator.asynchronous:
            receiver.awaited.add(upload)
        if delay:
            self._preparing.append((instant(self._now + delay), upload))
        else:
            self._send(upload)

    def _send(self, upload: Upload) -> None:
        if upload.receiver.has_left:
            self._settle(upload, "left")
            return
        size = upload.part.bytes_up = upload.update.size or 0
        self._under_way.add(upload)
        self._carrier.send(upload.sender.name, upload.receiver.name, size, UPDATE, upload)

    def _gather(self, receivers: Iterable[Receiver]) -> None:
        """Opens a round at each, for the uploads that have just been asked for."""
        deadline = instant(self._now + (self._settings.deadline or self._period))
        closes_at = min(deadline, self._next_multiple())
        waiting = [receiver for receiver in receivers if not receiver.aggregator.asynchronous]
        for receiver in waiting:
            self._open[receiver], receiver.closes_at = None, closes_at
            self.wake_at = min(self.wake_at, closes_at)
        for receiver in waiting:
            if not receiver.awaited:
                self._close(receiver)

    def _uploaded(self, upload: Upload, status: str) -> None:
        receiver, sender = upload.receiver, upload.sender
        if status != "delivered" or receiver.has_left:
            self._settle(upload, "left" if status == "delivered" else status)
        elif receiver.aggregator.asynchronous:
            self._merge(receiver, [upload])
            sender.unanswered = True
            self._download(receiver, sender)
        elif upload.late and self._uplink.late == "drop":
            self._settle(upload, "dropped")
        else:
            receiver.inbox.append(upload)
        if upload in receiver.awaited:
            receiver.awaited.remove(upload)
            if not receiver.awaited:
                self._close(receiver)

    def _close_until(self, time: float) -> None:
        for receiver in [each for each in self._open if each.closes_at <= time]:
            # To close one may open or close another.
            if receiver.closes_at <= time:
                self._close(receiver)

    def _close(self, receiver: Receiver) -> None:
        self._stop_waiting(receiver)
        arrived, receiver.inbox = receiver.inbox, []
        self._merge(receiver, arrived)
        if not self._over:
            self._closed(receiver)

    def _stop_waiting(self, receiver: Receiver) -> None:
        for upload in receiver.awaited:
            upload.late = True
        receiver.awaited, receiver.closes_at = set(), math.inf
        self._open.pop(receiver, None)

    def _merge(self, receiver: Receiver, arrived: Sequence[Upload]) -> None:
        # Of two updates from one start, the later holds the earlier.
        latest = {upload.start: upload for upload in sorted(arrived, key=lambda u: u.samples)}
        uploads = []
        for upload in arrived:
            counted, _ = upload.start.base(receiver.account)
            if latest[upload.start] is upload and upload.samples > counted:
                uploads.append(upload)
            else:
                upload.part.reason = "another update of this client holds all that is in it"
                self._settle(upload, "unused")
        if uploads and self._is_enough(receiver, len({upload.sender for upload in uploads})):
            updates = [self._unpack(upload) for upload in uploads]
            self._combine(receiver, updates, uploads)
            for upload, update in zip(uploads, updates, strict=True):
                upload.start.counted[receiver.account] = upload.samples, upload.update.weights
                self._settle(upload, "merged", update.staleness)
        else:
            for upload in uploads:
                self._settle(upload, "unused")

    def _is_enough(self, receiver: Receiver, count: int) -> bool:
        return receiver.aggregator.asynchronous or count >= self._min_clients

    def _unpack(self, upload: Upload) -> Update:
        receiver = upload.receiver
        return dataclasses.replace(
            receiver.unpack(upload, compressed=bool(self._compression)),
            age=self._age(upload),
            staleness=receiver.staleness(upload.start.version, self.rounds),
        )

    def _age(self, upload: Upload) -> int:
        every = self._settings.server_every if upload.sender.policy is None else 1
        return max((self.rounds - 1 - upload.round) // every, 1) if upload.late else 0

    def _combine(self, receiver: Receiver, updates: list[Update], uploads: list[Upload]) -> None:
        new = receiver.aggregator.merge(updates)
        receiver.adopt(Version(receiver.aggregator.model, self.rounds), new=new)

    def _settle(self, upload: Upload, status: str, staleness: int | None = None) -> None:
        upload.part.status = status
        upload.part.age = self._age(upload) if status in ("merged", "dropped") else 0
        self._note(upload.round, upload.part, upload.receiver.name, staleness)

    def _note(self, number: int, part: Part, receiver: str, staleness: int | None = None) -> None:
        self._statuses[part.status] += 1
        own = {"sim_time": self._now, "aggregator": receiver, "staleness": staleness}
        self.rows.append({"round": number, **vars(part), **own})

    # Models

    def _broadcast(self, receiver: Receiver, senders: Iterable[Sender]) -> None:
        """One that has started from this version keeps what it has learned since."""
        for sender in senders:
            if sender.start.version is not receiver.version:
                self._download(receiver, sender)

    def _download(self, receiver: Receiver, sender: Sender) -> None:
        ends, version = (receiver.name, sender.name), receiver.version
        possible = not (self._over or receiver.has_left) and self._is_here(sender)
        if possible and not self._carrier.is_busy(*ends, MODEL):
            self._under_way.add(download := Download(sender, version))
            self._carrier.send(*ends, size_of(version.weights), MODEL, download)

    def _is_here(self, sender: Sender) -> bool:
        known = self._aggregators if sender.policy is None else self._living
        return known.get(sender.name) is sender

    def _downloaded(self, download: Download, transfer: Transfer) -> None:
        if transfer.status == "delivered" and self._is_here(sender := download.sender):
            sender.bytes_down += transfer.size
            self._restart(sender, download.version)

    def _restart(self, sender: Sender, version: Version) -> None:
        sender.start, sender.samples, sender.figures = Start(version), 0, Figures()
        sender.unanswered = False
        if sender.policy is None:
            return
        mu = self._mu()
        with contextlib.suppress(ConnectionLost):  # Its next round tells of that.
            self._give(sender.policy, version.weights)
            if self._proximal:
                sender.policy.set_proximal(mu)
                if sender.name in self._fixed:
                    sender.anchor = copied(sender.policy.get_weights())

    def _new_receiver(self, name: str, version: Version) -> Receiver:
        aggregator = Aggregator(version.weights, self._local_strategy(), self._uplink.staleness)
        account = name if self._settings.topology == "gossip" else ""
        receiver = self._receivers[name] = Receiver(name, aggregator, version, account)
        return receiver

    def _local_strategy(self) -> Any:
        return self._make_strategy()

    def _lose_receiver(self, receiver: Receiver) -> None:
        self._stop_waiting(receiver)
        receiver.has_left = True
        for upload in receiver.inbox:
            self._settle(upload, "left")
        del self._receivers[receiver.name]
        self._first.holders.pop(receiver.name, None)

    # Checkpoints

    def _state(self, folder: Path) -> dict[str, Any]:
        receivers = [self._centre, *self._receivers.values()]
        for place, receiver in enumerate(receivers[1:]):
            receiver.aggregator.with_strategy("save", folder / f"strategy-{place}")
        return stored.describe(receivers, [*self._fixed.values(), *self._aggregators.values()])

    def _restore(self, state: dict[str, Any], folder: Path) -> None:
        centre, *receivers = stored.rebuild_receivers(state, versions := stored.versions(state))
        _, self._centre.version, self._centre.count = centre
        for place, (name, version, count) in enumerate(receivers):
            receiver = self._new_receiver(name, version)
            receiver.count = count
            receiver.aggregator.with_strategy("load", folder / f"strategy-{place}")
        for sender in stored.rebuild_senders(state, versions, self._clients):
            known = self._aggregators if sender.policy is None else self._fixed
            known[sender.name] = sender
            if sender.anchor:  # A policy does not save its own.
                weights = copied(sender.policy.get_weights())
                sender.policy.set_weights(copied(sender.anchor))
                sender.policy.set_proximal(self._mu())
                sender.policy.set_weights(weights)
