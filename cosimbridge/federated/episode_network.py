"""One episode's network for a federation: the simulator's, or the formula in its place."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cosimbridge.envs.network import NetworkAccess
from cosimbridge.errors import ScenarioError
from cosimbridge.federated.clock import WAKE_UP, is_overdue
from cosimbridge.federated.uplink import FormulaCarrier, Uplink
from cosimbridge.messages import Transfer
from cosimbridge.settings.federation import FederationSettings


class EpisodeNetwork:
    """A `Carrier`. The methods that yield or return ended transfers have to be called in turn."""

    def __init__(
        self, settings: FederationSettings, access: NetworkAccess, seeds: Sequence[int], now: float
    ) -> None:
        self._access, self._formula, self._alarm = access, None, math.nan
        if settings.network == "formula":
            uplink = Uplink(loss=settings.loss, bandwidth=settings.bandwidth)
            self._formula = FormulaCarrier(uplink, np.random.default_rng(seeds))
        elif not access.has_handler:
            raise ScenarioError(
                "[federation] uses network = simulator, but the model carries no transfers: it "
                "must call on_transfer (onTransfer in C++) before its first decision or report. "
                "network = formula needs nothing of the model"
            )
        self._carrier = self._formula or access
        self.set_time(now)
        #: The transfers that have been sent, and have no row yet.
        self.unrecorded: dict[Transfer, None] = {}
        # For each transfer of a broadcast, all of it. None once the model has shared any packets.
        self._broadcasts: dict[Transfer, list[Transfer]] | None = {}

    def send(self, source: str, destination: str, size: int, kind: str, payload: Any) -> Transfer:
        transfer = self._carrier.send(source, destination, size, kind, payload)
        self.unrecorded[transfer] = None
        return transfer

    def broadcast(
        self, source: str, destinations: Sequence[str], size: int, kind: str, loads: Sequence[Any]
    ) -> list[Transfer]:
        transfers = self._carrier.broadcast(source, destinations, size, kind, loads)
        self.unrecorded |= dict.fromkeys(transfers)
        if self._broadcasts is not None:
            self._broadcasts |= dict.fromkeys(transfers, transfers)
        return transfers

    def cancel(self, transfer: Transfer) -> bool:
        return self._carrier.cancel(transfer)

    def is_busy(self, source: str, destination: str, kind: str) -> bool:
        return self._carrier.is_busy(source, destination, kind)

    def neighbours(self, node: str) -> Sequence[str]:
        return self._access.neighbours(node)

    def facts(self, node: str) -> Mapping[str, Any]:
        return self._access.facts(node)

    def set_time(self, now: float) -> None:
        if self._formula:
            self._formula.now = now

    @property
    def wake_at(self) -> float:
        """When the formula's next transfer ends."""
        return self._formula.wake_at if self._formula else math.inf

    @property
    def has_alarm(self) -> bool:
        return not math.isnan(self._alarm)

    def set_alarm(self, time: float) -> None:
        if time != self._alarm:
            self._access.wake_at(time if time < math.inf else None)
            self._alarm = time

    def check_woken(self, now: float) -> None:
        """For rounds that take their own time. `now` is that of the simulator's message."""
        self._check_punctual(self._alarm, now)

    def _check_punctual(self, due: float, now: float) -> None:
        if is_overdue(due, now):
            raise ScenarioError(
                f"the model's message was due at {due:g} s and came at {now:g} s, so the rounds "
                f"would take too long. {WAKE_UP}"
            )

    def due(self) -> Iterator[Transfer]:
        """The formula's transfers whose time has come."""
        return self._formula.due() if self._formula else iter(())

    def leave(self, node: str) -> list[Transfer]:
        """The formula's transfers that end with this node."""
        return self._formula.cut("left", node) if self._formula else []

    def finish(self) -> list[Transfer]:
        """The formula's last transfers."""
        return [*self._formula.due(), *self._formula.cut("unfinished")] if self._formula else []

    def bytes_under_way(self) -> Iterator[int | None]:
        """What has left of the transfers that have no row yet. None if the model does not say."""
        if self._formula:
            yield self._formula.bytes_under_way()
        for each in self.unrecorded:
            if each.bytes_sent is not None or each.status:
                yield each.bytes_sent
            elif not (self._formula or each.shared or each.sent == self._access.time):
                yield None

    def record(self, transfer: Transfer) -> tuple[Any, ...]:
        """Its cells in transfers.csv, after the episode's."""
        self.unrecorded.pop(transfer, None)
        if self._broadcasts and (together := self._broadcasts.pop(transfer, None)):
            self._check_shared(together)
        return *transfer.row(), transfer.joules

    def _check_shared(self, broadcast: Sequence[Transfer]) -> None:
        statuses = [transfer.status for transfer in broadcast]
        if any(transfer.shared for transfer in broadcast):
            self._broadcasts = None
        elif all(statuses) and statuses.count("delivered") > 1:
            raise ScenarioError(
                "broadcast in [federation] has no effect, since the model sends each client its "
                "own copy; leave it out. A model that can send once for all calls gym.shared for "
                "each transfer of a broadcast"
            )
