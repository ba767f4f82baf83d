"""Updates and models on their way through the network, and the rounds that wait for them."""

import bisect
import dataclasses
import math
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from cosimbridge.errors import ScenarioError
from cosimbridge.federated.base import Participation
from cosimbridge.federated.clock import WAKE_UP, has_come, instant, is_overdue, slack
from cosimbridge.federated.compression import Compression, size_of
from cosimbridge.federated.parties import Download, Receiver, Sender, Upload
from cosimbridge.federated.selection import PastRound
from cosimbridge.federated.strategies import Update
from cosimbridge.federated.topology import Topology
from cosimbridge.federated.uplink import Carrier
from cosimbridge.messages import Transfer
from cosimbridge.policies.arrays import distance, without
from cosimbridge.settings.federation import FederationSettings

UPDATE, MODEL = "update", "model"


class Exchanges:
    """Follows each upload until it has its row of rounds.csv, and sees that nothing counts twice.

    `downloaded` hears of each model that has ended, and `merged` of each client's new samples.
    A transfer has `scale` times the bytes of what it carries.
    """

    def __init__(
        self,
        settings: FederationSettings,
        topology: Topology,
        statistics: Collection[str],
        *,
        scale: float,
        rounds: Callable[[], int],
        downloaded: Callable[[Download, Transfer], None],
        merged: Callable[[int], None],
    ) -> None:
        self._settings, self._topology, self._statistics = settings, topology, statistics
        self._rounds, self._downloaded, self._merged = rounds, downloaded, merged
        self._compression, self._scale = Compression(settings.compress), scale
        self.carrier: Carrier
        #: The time of the simulator's message at hand.
        self.now = 0.0
        #: Between episodes, nothing is sent.
        self.over = True
        #: The receivers with an open round, in the order in which they opened it.
        self.open: dict[Receiver, None] = {}
        #: The rows of rounds.csv that have come about. The caller takes them away.
        self.rows: list[dict[str, Any]] = []
        #: Of this episode's rows.
        self.statuses: Counter[str] = Counter()
        #: The episode has ended in the middle of a round, which is not to be merged.
        self.is_cut_off = False
        self._preparing: deque[tuple[float, Upload]] = deque()
        # Its own uploads and downloads, since other federations use the same network.
        self._under_way: dict[Upload | Download, None] = {}

    def begin_episode(self, carrier: Carrier, now: float) -> None:
        self.carrier, self.now, self.over, self.statuses = carrier, now, False, Counter()
        self.is_cut_off = False

    @property
    def wake_at(self) -> float:
        ready = self._preparing[0][0] if self._preparing else math.inf
        return min([ready, *(receiver.closes_at for receiver in self.open)])

    def advance(self) -> None:
        self._close_until(self.now + slack(self.now))
        while self._preparing and has_come(self._preparing[0][0], self.now):
            self._send(self._preparing.popleft()[1])

    def ended(self, transfer: Transfer) -> None:
        if (load := transfer.payload) not in self._under_way:
            return
        del self._under_way[load]
        assert transfer.ended is not None
        # A simulator that does not wake us may have passed a deadline meanwhile.
        self._close_until(transfer.ended - slack(transfer.ended))
        if isinstance(load, Download):
            self._downloaded(load, transfer)
        else:
            self._uploaded(load, transfer.status)

    def give_up(self, status: str, sender: str | None = None) -> None:
        """Ends the updates of one sender, or of all, that have not left yet."""
        waiting, self._preparing = self._preparing, deque()
        for ready, upload in waiting:
            if sender not in (None, upload.sender.name):
                self._preparing.append((ready, upload))
                continue
            self._settle(upload, status)
            receiver = upload.receiver
            if upload in receiver.awaited:
                del receiver.awaited[upload]
                if not receiver.awaited:
                    receiver.closes_at = min(receiver.closes_at, self.now)

    def lose(self, receiver: Receiver) -> None:
        """It has left, with all that it had not merged."""
        receiver.has_left = True
        arrived, receiver.inbox, receiver.awaited = receiver.inbox, [], {}
        for upload in arrived:
            self._settle(upload, "left")
        if receiver in self.open:
            receiver.closes_at = min(receiver.closes_at, self.now)

    # Updates

    def preparing(self) -> set[tuple[Sender, Receiver]]:
        return {(upload.sender, upload.receiver) for _, upload in self._preparing}

    def unsettled(self, receiver: Receiver) -> Iterator[Upload]:
        """Those that are on their way to it, or wait there for their merge."""
        yield from (u for u in self._under_way if isinstance(u, Upload) and u.receiver is receiver)
        yield from receiver.inbox

    def upload(self, upload: Upload, delay: float = 0.0) -> None:
        if not upload.receiver.aggregator.asynchronous:
            upload.receiver.awaited[upload] = None
        if delay:
            entry = instant(self.now + delay), upload
            bisect.insort(self._preparing, entry, key=lambda each: each[0])
        else:
            self._send(upload)

    def _send(self, upload: Upload) -> None:
        receiver = upload.receiver
        if receiver.has_left:
            receiver.awaited.pop(upload, None)
            self._settle(upload, "left")
            return
        size = upload.part.bytes_up = self._scaled(upload.update.size or 0)
        self._under_way[upload] = None
        upload.transfer = self.carrier.send(upload.sender.name, receiver.name, size, UPDATE, upload)

    def _scaled(self, size: int) -> int:
        return max(round(size * self._scale), 1)

    def _uploaded(self, upload: Upload, status: str) -> None:
        receiver, sender = upload.receiver, upload.sender
        upload.transfer = None  # They refer to each other, and hold a model.
        if status == "delivered" and upload.part.started is not None:
            upload.part.duration = instant(self.now - upload.part.started)
        elif self._settings.own_time:
            upload.part.reason = "while its update was on its way"
        if status != "delivered" or receiver.has_left:
            self._settle(upload, "left" if status == "delivered" else status)
        elif receiver.aggregator.asynchronous:
            self._merge(receiver, [upload])
            sender.unanswered = sender.start.version is not receiver.version
            self.broadcast(receiver, [sender])
        elif upload.late and self._settings.late == "drop":
            self._settle(upload, "dropped")
        else:
            receiver.inbox.append(upload)
        if upload in receiver.awaited:
            del receiver.awaited[upload]
            if not receiver.awaited and receiver in self.open:
                self.close(receiver)

    # Rounds

    def gather(self, receivers: Iterable[Receiver], closes_at: float) -> None:
        """Opens a round at each, for the uploads that have just been asked for."""
        waiting = [receiver for receiver in receivers if not receiver.aggregator.asynchronous]
        for receiver in waiting:
            self.open[receiver], receiver.closes_at = None, closes_at
        for receiver in waiting:
            if not receiver.awaited:
                self.close(receiver)

    def _close_until(self, time: float) -> None:
        for receiver in [each for each in self.open if each.closes_at <= time]:
            # To close one may open or close another.
            if receiver.closes_at <= time:
                self._check_departures(receiver)
                self.close(receiver)

    def _check_departures(self, receiver: Receiver) -> None:
        """At its deadline. A round may wait for the model's next message, but must lose nothing."""
        for upload in receiver.awaited:
            left = upload.transfer.sent if upload.transfer else receiver.closes_at
            if is_overdue(upload.due, left):
                raise ScenarioError(
                    f"the update of {upload.sender.name} misses its round, since the model sent no "
                    f"message at {upload.due:g} s, when it was to leave. {WAKE_UP}"
                )

    def close(self, receiver: Receiver) -> None:
        """Ends its round, and merges what has arrived."""
        receiver.closes_at = math.inf
        self.open.pop(receiver, None)
        self.stop_waiting(receiver)
        arrived, receiver.inbox = receiver.inbox, []
        if self.is_cut_off:
            for upload in arrived:
                upload.part.reason = "the episode has ended before its round"
                self._settle(upload, "unused")
        else:
            self._merge(receiver, arrived)
        if not self.over:
            self._topology.closed(receiver)

    def stop_waiting(self, receiver: Receiver) -> None:
        """The uploads that have not arrived there are late from now on."""
        missing, receiver.awaited = receiver.awaited, {}
        for upload in missing:
            upload.late = True
            in_vain = self._settings.late == "drop" and not self.over
            if in_vain and upload.transfer and self.carrier.cancel(upload.transfer):
                del self._under_way[upload]
                self._uploaded(upload, "dropped")

    def _merge(self, receiver: Receiver, arrived: Sequence[Upload]) -> None:
        # Of two updates from one start, the later holds the earlier.
        latest = {upload.start: upload for upload in sorted(arrived, key=lambda u: u.samples)}
        uploads = []
        for upload in arrived:
            counted, base = upload.start.base(receiver.account)
            if latest[upload.start] is not upload or upload.samples <= counted:
                upload.part.reason = "another update of this client holds all that is in it"
                self._settle(upload, "unused")
            elif upload.empty or (counted and not self._differs(upload.update, base)):
                self._settle(upload, "empty")
            else:
                uploads.append(upload)
        if not uploads or len({upload.sender for upload in uploads}) < receiver.least:
            for upload in uploads:
                self._settle(upload, "unused")
            return
        updates = [self._count(upload) for upload in uploads]
        self._topology.merge(receiver, updates)
        for upload, update in zip(uploads, updates, strict=True):
            self._settle(upload, "merged", update.staleness)

    def _differs(self, update: Update, base: dict[str, Any]) -> bool:
        return bool(distance(without(update.weights, self._statistics) or update.weights, base))

    def _count(self, upload: Upload) -> Update:
        """The update with only what it brings anew, which from now on has been counted."""
        receiver, start, update = upload.receiver, upload.start, upload.update
        counted, base = start.base(receiver.account)
        weights = update.weights
        if upload.exact is not weights and receiver.name not in start.version.holders:
            own = without(receiver.aggregator.model, self._statistics)
            trained = without(upload.exact, self._statistics)
            weights = weights | self._compression.apply_without_start(trained, update.start, own)
            base = base | own
        if upload.sender.policy is not None:
            most = max((samples for samples, _ in start.counted.values()), default=0)
            self._merged(max(upload.samples - most, 0))
        start.counted[receiver.account] = upload.samples, update.weights
        # An earlier update may have been merged since this one was asked for.
        asked, upload.part.samples = upload.part.samples, upload.samples - counted
        return dataclasses.replace(
            update,
            weights=weights,
            start=base,
            samples=max(round(update.samples * upload.part.samples / asked), 1),
            age=self._age(upload),
            staleness=receiver.staleness(start.version, self._rounds()),
        )

    def _age(self, upload: Upload) -> int:
        every = self._settings.server_every if upload.sender.policy is None else 1
        return max((self._rounds() - 1 - upload.round) // every, 1) if upload.late else 0

    def _settle(self, upload: Upload, status: str, staleness: int | None = None) -> None:
        upload.part.status = status
        upload.part.age = self._age(upload) if status in ("merged", "dropped") else 0
        self.note(upload.round, upload.part, upload.receiver.name, staleness)
        update = upload.update if upload.part.duration is not None else None
        upload.sender.history.append(PastRound.of(upload.round, upload.part, update))

    def note(
        self, number: int, part: Participation, receiver: str, staleness: int | None = None
    ) -> None:
        self.statuses[part.status] += 1
        own = {"sim_time": self.now, "aggregator": receiver, "staleness": staleness}
        self.rows.append({"round": number, **vars(part), **own})

    # Models

    def broadcast(self, receiver: Receiver, senders: Iterable[Sender]) -> None:
        """One that has started from this version keeps what it has learned since."""
        behind = [each for each in senders if each.start.version is not receiver.version]
        if self._settings.own_time:  # A client gets a model only when it is chosen.
            behind = [each for each in behind if each.policy is None]
        self.download_all(receiver, behind)

    def download(self, receiver: Receiver, sender: Sender) -> bool:
        """Returns whether it has sent the receiver's model."""
        return bool(self.download_all(receiver, [sender]))

    def download_all(self, receiver: Receiver, senders: Iterable[Sender]) -> list[Transfer]:
        """Sends its model to those to which none is on its way."""
        if self.over or receiver.has_left:
            return []
        source, carrier = receiver.name, self.carrier
        loads = [
            Download(each, receiver.version)
            for each in senders
            if not (each.has_left or carrier.is_busy(source, each.name, MODEL))
        ]
        self._under_way |= dict.fromkeys(loads)
        size = self._scaled(size_of(receiver.version.weights))
        if self._settings.broadcast and len(loads) > 1 and loads[0].sender.policy is not None:
            return carrier.broadcast(source, [d.sender.name for d in loads], size, MODEL, loads)
        return [carrier.send(source, load.sender.name, size, MODEL, load) for load in loads]

    def updates_aggregators(self) -> bool:
        """Whether the server's model is on its way to one."""
        return any(isinstance(d, Download) and d.sender.policy is None for d in self._under_way)
