"""A holder of a model that merges updates into it: the server, an RSU, or a client in gossip."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cosimbridge.errors import ScenarioError
from cosimbridge.federated.strategies import FedAvg, Update
from cosimbridge.policies import normalizer
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.user import UserErrors
from cosimbridge.policies.weights import copied, mismatch

STRATEGY = "the federation's strategy"


class Aggregator:
    """Merges with a strategy, and pools the normalizers' statistics apart from it.

    It never writes into a model or an update, so others may keep those.
    """

    def __init__(self, model: Weights, strategy: Any, staleness: float) -> None:
        self.model, self.strategy, self._staleness = model, strategy, staleness
        self.asynchronous = bool(getattr(strategy, "asynchronous", False))

    def merge(self, updates: Sequence[Update]) -> bool:
        """Returns False if an asynchronous strategy has left the weights as they were."""
        # The strategy finds the same statistics everywhere, so they add to no difference.
        statistics = normalizer.pooled(self.model, [(u.start, u.weights) for u in updates])
        given = [
            dataclasses.replace(
                update,
                weights=copied(update.weights | statistics),
                start=copied(update.start | statistics),
            )
            for update in (updates if self.asynchronous else self._discounted(updates))
        ]
        with UserErrors(STRATEGY):
            model = self.strategy.aggregate(copied(self.model | statistics), given)
        if model is None and self.asynchronous:
            self.model = self.model | statistics
            return False
        if isinstance(model, Mapping):
            model = {**model, **statistics}
        if reason := mismatch(model, self.model):
            raise ScenarioError(f"{STRATEGY} made an unsound model: {reason}")
        self.model = typed_as(self.model, model)
        return True

    def _discounted(self, updates: Sequence[Update]) -> Iterator[Update]:
        """A late or stale update is applied to the present model, and pulled towards the others.

        Fewer samples would not do: a strategy may ignore them, and alone in its round an update
        would still count in full. A pull towards the model would hold the others back.
        """
        fresh = [update for update in updates if not (update.age or update.staleness)]
        yield from fresh
        if len(fresh) == len(updates):
            return
        centre = FedAvg().aggregate(self.model, fresh) if fresh else self.model
        for update in updates:
            if lag := max(update.age, update.staleness):
                share = (1 + lag) ** -self._staleness
                weights = {}
                for name, now in self.model.items():
                    step = np.subtract(update.weights[name], update.start[name], dtype=np.float64)
                    weights[name] = share * (now + step) + (1 - share) * centre[name]
                yield dataclasses.replace(update, weights=weights)

    def with_strategy(self, verb: str, folder: Path) -> None:
        """Has the strategy `save` or `load` itself, if it can."""
        if method := getattr(self.strategy, verb, None):
            folder.mkdir(exist_ok=True)
            with UserErrors(STRATEGY):
                method(folder)


def typed_as(like: Weights, weights: Weights) -> Weights:
    return {
        name: np.array(
            weights[name] if old.dtype.kind == "f" else np.rint(weights[name]), old.dtype
        )
        for name, old in like.items()
    }


def split_statistics(weights: Weights) -> tuple[Weights, Weights]:
    """What is learned, and the normalizers' statistics."""
    names = {name for each in normalizer.normalizers(weights) for name in normalizer.names(each)}
    learned = {name: array for name, array in weights.items() if name not in names}
    return learned, {name: array for name, array in weights.items() if name in names}
