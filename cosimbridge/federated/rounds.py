"""Rounds over a set of policies: who trains, whose update arrives, and what comes of them."""

import contextlib
import dataclasses
import logging
import math
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cosimbridge.errors import ConnectionLost, ScenarioError, UsageError, suggest
from cosimbridge.federated.strategies import FedAvg, Strategy, Update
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
_FEDAVG = FedAvg()
_PERFECT = Uplink()


@dataclass(kw_only=True)
class Part:
    """One client's part in one round."""

    client: str
    #: merged, unsampled, local (no strategy), idle (no samples), lost, late (on its way),
    #: busy (its previous update is on its way), dropped (late), unused (too few came),
    #: died or rejected.
    status: str
    reason: str = ""
    samples: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    #: The distance of its weights from the global model that it started from, statistics aside.
    drift: float | None = None
    age: int = 0


@dataclass(frozen=True, kw_only=True)
class Round:
    """What came of one round: each client's part in it."""

    number: int
    #: One for each client, then one for each late update that has arrived.
    parts: list[Part] = field(default_factory=list)


@dataclass(frozen=True)
class _Upload:
    """An update, with the round in which it arrives and the global model that it started from."""

    due: int
    update: Update
    start: Weights


class Federation:
    """Call `begin_round`, let the clients that it names learn, then call `end_round`.

    Args:
        clients: Policies with `get_weights` and `set_weights`. The first gives the first model.
        strategy: With None, nothing is exchanged.
        fraction: The share of clients that is sampled in a round, but at least `min_clients`.
        min_clients: With fewer updates than this, a round leaves the model as it is.
        personal: Patterns of the names of weights that stay with their client.
    """

    def __init__(
        self,
        clients: Mapping[str, Any],
        strategy: Strategy | None = _FEDAVG,
        *,
        fraction: float = 1.0,
        min_clients: int = 1,
        personal: Sequence[str] = (),
        uplink: Uplink = _PERFECT,
        seed: int = 0,
    ) -> None:
        if not 1 <= min_clients <= len(clients):
            raise ScenarioError(f"min_clients is {min_clients}, with {len(clients)} clients")
        if not 0 <= fraction <= 1:
            raise ScenarioError(f"fraction is {fraction}, expected a number from 0 to 1")
        self._clients, self._strategy, self._uplink = dict(clients), strategy, uplink
        self._exchanges = strategy is not None  # A strategy that keeps a list may be falsy.
        self._count = max(math.ceil(fraction * len(clients) - 1e-9), min_clients)
        self._min_clients, self._seed = min_clients, seed
        self._proximal = False
        self._mu()
        client = next(iter(clients.values()))
        first = copied(client.get_weights())
        self._personal = personal_names(personal, first) | local_names(client)
        #: The global model.
        self.model: Weights = self._shared(first)
        #: How many rounds have ended.
        self.rounds = 0
        self._parts: dict[str, Part] | None = None
        self._under_way: list[_Upload] = []
        self._warned: Counter[str] = Counter()

    def _shared(self, weights: Mapping[str, Any]) -> Weights:
        return {name: array for name, array in weights.items() if name not in self._personal}

    def _mu(self) -> float:
        """Asked for in each round, since a strategy may adapt it."""
        mu: float = getattr(self._strategy, "mu", None) or 0.0
        for name, client in self._clients.items():
            if mu and not hasattr(client, "set_proximal"):
                raise ScenarioError(f"FedProx needs set_proximal(mu), which {name}'s policy lacks")
        self._proximal |= bool(mu)
        return mu

    def _samplers(self, purpose: str) -> np.random.Generator:
        # Made anew for each use, so that a resumed run throws the same.
        return np.random.default_rng([self._seed, self.rounds, zlib.crc32(purpose.encode())])

    def begin_round(self) -> list[str]:
        """Samples clients, gives them the global model, and returns their names."""
        if self._parts is not None:
            raise UsageError("a round is under way; call end_round first")
        sampled = set(self._samplers("").permutation(len(self._clients))[: self._count].tolist())
        mu = self._mu()
        self._parts = {}
        for i, (name, client) in enumerate(self._clients.items()):
            part = Part(client=name, status="local" if i in sampled else "unsampled")
            self._parts[name] = part
            # In the first round all get it, or some would act on a model of their own.
            if self._exchanges and (i in sampled or not self.rounds):
                with _noting_death(part):
                    self._give(client, self.model)
                    part.bytes_down = _size(self.model)
                    if self._proximal:
                        client.set_proximal(mu)
        return [name for name, part in self._parts.items() if part.status == "local"]

    def _give(self, client: Any, model: Weights) -> None:
        own = client.get_weights() if self._personal else {}
        client.set_weights(copied(model) | {name: own[name] for name in self._personal})

    def end_round(
        self,
        samples: Mapping[str, int],
        figures: Mapping[str, Mapping[str, float]] | None = None,
        metrics: Mapping[str, Mapping[str, float]] | None = None,
    ) -> Round:
        """Collects the updates and makes the next model. Each argument is by client."""
        if self._parts is None:
            raise UsageError("no round is under way; call begin_round first")
        parts = list(self._parts.values())
        arrived: list[tuple[Part, _Upload]] = []
        for part in parts:
            if part.status == "local":
                name = part.client
                part.samples = int(samples.get(name, 0))
                with _noting_death(part):
                    update = self._collect(part, (figures or {}).get(name, {}))
                    if update and self._send(part, update, (metrics or {}).get(name, {})):
                        arrived.append((part, _Upload(self.rounds, update, self.model)))
        for upload in self._under_way:
            if upload.due == self.rounds:
                update = upload.update
                late = Part(client=update.client, status="", samples=update.samples, age=update.age)
                parts.append(late)
                arrived.append((late, upload))
        self._under_way = [upload for upload in self._under_way if upload.due > self.rounds]
        enough = len({part.client for part, _ in arrived}) >= self._min_clients
        for part, _ in arrived:
            part.status = "merged" if enough else "unused"
        if enough:
            self._aggregate([upload for _, upload in arrived])
        if self._exchanges:
            self._warn_if_in_vain(parts)
        self._parts = None
        self.rounds += 1
        return Round(number=self.rounds - 1, parts=parts)

    def _warn_if_in_vain(self, parts: Sequence[Part]) -> None:
        statuses = Counter(part.status for part in parts)
        drifts = [part.drift for part in parts if part.drift is not None]
        if drifts and not any(drifts):
            why = "no client has changed its weights; a round may be too short to fill a batch"
        elif not statuses.keys() & {"merged", "late", "busy"}:
            listed = ", ".join(f"{count} {status}" for status, count in statuses.items())
            why = f"no update was merged ({listed})"
        else:
            return
        self._warned["in vain"] += 1
        if (count := self._warned["in vain"]).bit_count() == 1:  # Ever less often.
            log.warning(
                "in round %d of %s's federation, %s%s",
                self.rounds,
                next(iter(self._clients)),
                why,
                f". That makes {count} such rounds" if count > 1 else "",
            )

    def _collect(self, part: Part, figures: Mapping[str, float]) -> Update | None:
        if not self._exchanges:
            return None
        weights = self._clients[part.client].get_weights()
        if isinstance(weights, Mapping):
            weights = self._shared(weights)
        if reason := mismatch(weights, self.model):
            part.status, part.reason = "rejected", reason
            return None
        if part.samples <= 0:
            part.status = "idle"
            return None
        weights = copied(weights)
        part.drift = _distance(weights, self.model)
        return Update(client=part.client, weights=weights, samples=part.samples, figures=figures)

    def _send(self, part: Part, update: Update, reported: Mapping[str, float]) -> bool:
        """Returns whether it arrives in time."""
        if any(upload.update.client == part.client for upload in self._under_way):
            part.status = "busy"
            return False
        if (why := self._uplink.without_effect(reported)) and not self._warned[why]:
            self._warned[why] += 1
            log.warning(why)
        part.bytes_up = _size(update.weights)
        age = self._uplink.age(part.bytes_up, reported, self._samplers(part.client).random())
        if age is None:
            part.status = "lost"
        elif age:
            part.status, part.age = "late" if self._uplink.late == "merge" else "dropped", age
            if part.status == "late":
                late = dataclasses.replace(update, age=age)
                self._under_way.append(_Upload(self.rounds + age, late, self.model))
        return age == 0

    def _discounted(self, uploads: Sequence[_Upload]) -> Iterator[Update]:
        """A late update is applied to the present model, and pulled towards those in time.

        Fewer samples would not do: a strategy may ignore them, and alone in its round an update
        would still count in full. A pull towards the model would hold the others back.
        """
        in_time = [upload.update for upload in uploads if not upload.update.age]
        yield from in_time
        if len(in_time) == len(uploads):
            return
        centre = _FEDAVG.aggregate(self.model, in_time) if in_time else self.model
        for upload in uploads:
            if (update := upload.update).age:
                share = (1 + update.age) ** -self._uplink.staleness
                weights = {}
                for name, now in self.model.items():
                    step = np.subtract(update.weights[name], upload.start[name], dtype=np.float64)
                    weights[name] = share * (now + step) + (1 - share) * centre[name]
                yield dataclasses.replace(update, weights=weights)

    def _aggregate(self, uploads: Sequence[_Upload]) -> None:
        assert self._strategy is not None
        # The strategy finds the same statistics everywhere, so they add to no difference.
        statistics = normalizer.pooled(self.model, [(u.start, u.update.weights) for u in uploads])
        updates = [
            dataclasses.replace(update, weights=update.weights | copied(statistics))
            for update in self._discounted(uploads)
        ]
        with UserErrors("the federation's strategy"):
            model = self._strategy.aggregate(copied(self.model | statistics), updates)
        if isinstance(model, Mapping):
            model = {**model, **statistics}
        if reason := mismatch(model, self.model):
            raise ScenarioError(f"the federation's strategy made an unsound model: {reason}")
        self.model = {
            name: np.array(
                model[name] if old.dtype.kind == "f" else np.rint(model[name]), old.dtype
            )
            for name, old in self.model.items()
        }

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
        under_way = [(u.due, vars(u.update), u.start) for u in self._under_way]
        (folder / _STATE).write_bytes(pack({"rounds": self.rounds, "under_way": under_way}))
        self._with_strategy("save", folder)

    def load(self, folder: Path) -> None:
        state = read_packed(folder / _STATE)
        self.rounds = state["rounds"]
        if self._exchanges:
            self.model = self._shared(read_weights(folder / GLOBAL_MODEL))
        self._under_way = []
        for due, fields, *start in state["under_way"]:
            update = Update(**fields | {"weights": self._shared(fields["weights"])})
            # The first release did not store the start, so what the client had seen is unknown.
            guess = self.model | normalizer.pooled(update.weights, [])
            self._under_way.append(_Upload(due, update, start[0] if start else guess))
        self._with_strategy("load", folder)

    def _with_strategy(self, verb: str, folder: Path) -> None:
        if method := getattr(self._strategy, verb, None):
            (folder / "strategy").mkdir(exist_ok=True)
            with UserErrors("the federation's strategy"):
                method(folder / "strategy")


@contextlib.contextmanager
def _noting_death(part: Part) -> Iterator[None]:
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


def _size(weights: Weights) -> int:
    return sum(array.nbytes for array in weights.values())


def _distance(a: Weights, b: Weights) -> float:
    statistics = {name for each in normalizer.normalizers(a) for name in normalizer.names(each)}
    steps = (np.subtract(a[k], b[k], dtype=np.float64) for k in a if k not in statistics)
    return math.sqrt(sum(np.sum(step**2) for step in steps))
