"""What a federation does with its clients, whether its rounds are between episodes or in them."""

import contextlib
import dataclasses
import logging
import math
import numbers
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cosimbridge.errors import ConnectionLost, ScenarioError, suggest
from cosimbridge.federated.aggregator import STRATEGY, Aggregator, split_statistics
from cosimbridge.federated.compression import Compression, size_of
from cosimbridge.federated.strategies import Update
from cosimbridge.federated.uplink import Uplink
from cosimbridge.nodes import Pattern
from cosimbridge.policies import normalizer
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.packing import pack, read_packed
from cosimbridge.policies.user import UserErrors
from cosimbridge.policies.weights import copied, mismatch, read_weights, write_weights

log = logging.getLogger("cosimbridge")

GLOBAL_MODEL = "global.npz"
_STATE = "federation.bin"


@dataclass(kw_only=True)
class Part:
    """One client's part in one round."""

    client: str
    #: merged, unsampled, local (no strategy), idle (no samples), lost, late (on its way),
    #: busy (its previous update is on its way), dropped (late), unused (too few came),
    #: died or rejected. In simulated time also alone (no neighbour), left or unfinished.
    status: str
    reason: str = ""
    samples: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    #: The distance of its weights from the global model that it started from, statistics aside.
    drift: float | None = None
    age: int = 0


class BaseFederation:
    """Samples clients, gives them a model, takes their updates, and keeps the global model."""

    def __init__(
        self,
        clients: Mapping[str, Any],
        strategy: Any,
        *,
        fraction: float,
        min_clients: int,
        personal: Sequence[str],
        uplink: Uplink,
        seed: int,
        compress: str,
    ) -> None:
        if not 0 <= fraction <= 1:
            raise ScenarioError(f"fraction is {fraction}, expected a number from 0 to 1")
        self._clients, self._strategy, self._uplink = dict(clients), strategy, uplink
        self._exchanges = strategy is not None  # A strategy that keeps a list may be falsy.
        self._fraction, self._min_clients, self._seed = fraction, min_clients, seed
        self._compression = Compression(compress)
        self._proximal = False
        self._mu()
        client = next(iter(clients.values()))
        first = copied(client.get_weights())
        self._personal = personal_names(personal, first) | local_names(client)
        self._server = Aggregator(self._shared(first), strategy, uplink.staleness)
        #: How many rounds there have been.
        self.rounds = 0
        self._warned: Counter[str] = Counter()
        if fraction < 1 and hasattr(strategy, "choose_clients"):
            log.warning("fraction has no effect, since the strategy has choose_clients")

    @property
    def model(self) -> Weights:
        """The global model."""
        return self._server.model

    @model.setter
    def model(self, model: Weights) -> None:
        self._server.model = model

    def _shared(self, weights: Mapping[str, Any]) -> Weights:
        return {name: array for name, array in weights.items() if name not in self._personal}

    def _mu(self) -> float:
        """Asked for each time, since a strategy may adapt it."""
        mu: float = getattr(self._strategy, "mu", None) or 0.0
        if mu and not self._proximal:
            for name, client in self._clients.items():
                if not hasattr(client, "set_proximal"):
                    text = f"FedProx needs set_proximal(mu), which {name}'s policy lacks"
                    raise ScenarioError(text)
            self._proximal = True
        return mu

    def _samplers(self, purpose: str) -> np.random.Generator:
        # Made anew for each use, so that a resumed run throws the same.
        return np.random.default_rng([self._seed, self.rounds, zlib.crc32(purpose.encode())])

    def _sample(self, names: list[str]) -> set[str]:
        rng = self._samplers("")
        if not hasattr(self._strategy, "choose_clients"):
            count = max(math.ceil(self._fraction * len(names) - 1e-9), self._min_clients)
            return {names[place] for place in rng.permutation(len(names))[:count]}
        with UserErrors(STRATEGY):
            chosen = self._strategy.choose_clients(list(names), rng) if names else []
            if isinstance(chosen, str) or not isinstance(chosen, Iterable):
                raise ScenarioError(f"choose_clients returned {chosen!r}; expected a list of names")
            chosen = set(chosen)
        for name in sorted(map(str, chosen.difference(names))):
            hint = suggest(name, names)
            raise ScenarioError(f"choose_clients chose {name}, which is no client now; {hint}")
        return chosen

    def _give(self, client: Any, model: Weights) -> None:
        own = client.get_weights() if self._personal else {}
        client.set_weights(copied(model) | {name: own[name] for name in self._personal})

    def _read(self, client: Any, part: Part) -> Weights | None:
        """A client's shared weights. If they are unsound, its part says why."""
        weights = client.get_weights()
        if isinstance(weights, Mapping):
            weights = self._shared(weights)
        if reason := mismatch(weights, self.model):
            part.status, part.reason = "rejected", reason
            return None
        return copied(weights)

    def _collect(
        self, client: Any, part: Part, start: Weights, figures: Mapping[str, float]
    ) -> Update | None:
        """A client's update, as its receiver will see it. If there is none, its part says why."""
        if (weights := self._read(client, part)) is None:
            return None
        if part.samples <= 0:
            part.status = "idle"
            return None
        part.drift = distance(weights, start)
        update = Update(
            client=part.client, weights=weights, samples=part.samples, figures=figures, start=start
        )
        if hasattr(self._strategy, "change_update"):
            update = self._changed(update)
        return self._compressed(update)

    def _changed(self, update: Update) -> Update:
        """The strategy does not see the statistics, which would be most of a norm."""
        (learned, statistics), (start, _) = map(split_statistics, (update.weights, update.start))
        given = dataclasses.replace(update, weights=learned, start=copied(start))
        with UserErrors(STRATEGY):
            changed = self._strategy.change_update(given, self._samplers(f"+{update.client}"))
        if not isinstance(changed, Update):
            raise ScenarioError(
                f"change_update returned a {type(changed).__name__}; expected an Update, as from "
                "dataclasses.replace(update, weights=...)"
            )
        if reason := mismatch(changed.weights, start):
            raise ScenarioError(f"change_update made an unsound update: {reason}")
        for name, count in {"size": changed.size, "samples": changed.samples}.items():
            if count is not None and not (isinstance(count, numbers.Integral) and count > 0):
                raise ScenarioError(f"change_update gave {name} = {count!r}; expected 1 or more")
        if changed.size and self._compression:
            raise ScenarioError("change_update gives a size of its own, so leave compress out")
        return dataclasses.replace(
            update,
            weights=update.weights | copied(changed.weights),
            samples=int(changed.samples),
            figures=changed.figures,
            size=changed.size and int(changed.size) + size_of(statistics),
        )

    def _compressed(self, update: Update) -> Update:
        """With its size. The statistics travel whole, since they are pooled exactly."""
        if update.size:
            return update
        (learned, statistics), (start, _) = map(split_statistics, (update.weights, update.start))
        learned, size = self._compression.apply(learned, start)
        weights = update.weights | learned
        return dataclasses.replace(update, weights=weights, size=size + size_of(statistics))

    def _warn_if_in_vain(self, when: str, statuses: Counter[str], changed: bool | None) -> None:
        """`changed` says whether any update differed from its start, and is None without any."""
        what = when.split()[0]
        if changed is False:
            why = (
                "no client has changed its weights; a round may be too short to fill a batch, "
                "or the steps may still wait for late rewards (credit_window)"
            )
        elif not statuses.keys() & {"merged", "late"} and (what != "round" or not statuses["busy"]):
            listed = ", ".join(f"{count} {status}" for status, count in statuses.items())
            why = f"no update was merged ({listed})"
        else:
            return
        self._warned["in vain"] += 1
        if (count := self._warned["in vain"]).bit_count() == 1:  # Ever less often.
            log.warning(
                "in %s of %s's federation, %s%s",
                when,
                next(iter(self._clients)),
                why,
                f". That makes {count} such {what}s" if count > 1 else "",
            )

    def _warn_once(self, text: str) -> None:
        if not self._warned[text]:
            self._warned[text] += 1
            log.warning("%s", text)

    def install(self, client: str) -> None:
        """Gives one client the global model, as after it has been started anew."""
        if self._exchanges:
            self._give(self._clients[client], self.model)

    @contextlib.contextmanager
    def global_model(self) -> Iterator[None]:
        """Meanwhile, every client acts on the global model and its own personal layers."""
        kept: dict[str, Weights] = {}
        try:
            self._lend(kept)
            yield
        finally:
            self._take_back(kept)

    def _lend(self, kept: dict[str, Weights]) -> None:
        """Gives all clients the global model, and puts their own weights into `kept`."""
        for name, client in self._clients.items() if self._exchanges else ():
            with contextlib.suppress(ConnectionLost):
                kept[name] = copied(client.get_weights())
                self._give(client, self.model)

    def _take_back(self, kept: dict[str, Weights]) -> None:
        for name, weights in kept.items():
            with contextlib.suppress(ConnectionLost):
                self._clients[name].set_weights(weights)

    def save(self, folder: Path) -> None:
        """Between rounds. The clients save themselves."""
        if self._exchanges:
            write_weights(folder / GLOBAL_MODEL, self.model)
        (folder / _STATE).write_bytes(pack({"rounds": self.rounds} | self._state(folder)))
        self._server.with_strategy("save", folder / "strategy")

    def load(self, folder: Path) -> None:
        state = read_packed(folder / _STATE)
        self.rounds = state["rounds"]
        if self._exchanges:
            self.model = self._shared(read_weights(folder / GLOBAL_MODEL))
        self._server.with_strategy("load", folder / "strategy")
        self._restore(state, folder)

    def _state(self, folder: Path) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, state: dict[str, Any], folder: Path) -> None:
        raise NotImplementedError


@contextlib.contextmanager
def noting_death(part: Part) -> Iterator[None]:
    try:
        yield
    except ConnectionLost as error:
        part.status, part.reason = "died", str(error)


def personal_names(patterns: Sequence[str], weights: Weights) -> set[str]:
    names: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = set(filter(Pattern(pattern).matches, weights))
        if not found:
            raise ScenarioError(
                f"personal = {pattern} names no weight; {suggest(pattern, weights)}"
            )
        names |= found
    for each in normalizer.normalizers(weights):  # A mean is of no use without its count.
        if not names.isdisjoint(whole := normalizer.names(each)):
            names.update(whole)
    return names


def local_names(policy: Any) -> set[str]:
    return set(policy.local_weights()) if hasattr(policy, "local_weights") else set()


def distance(a: Weights, b: Weights) -> float:
    steps = (np.subtract(a[k], b[k], dtype=np.float64) for k in split_statistics(a)[0])
    return math.sqrt(sum(np.sum(step**2) for step in steps))
