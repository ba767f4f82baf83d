"""A holder of a model that merges updates into it: the server, an RSU, or a client in gossip."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.errors import ScenarioError
from cosimbridge.federated.strategies import FedAsync, FedAvg, Update
from cosimbridge.policies import normalizer
from cosimbridge.policies.arrays import moved, only, typed_as, without
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.user import UserErrors
from cosimbridge.policies.weights import copied, mismatch

STRATEGY = "the federation's strategy"


class Aggregator:
    """Merges the trained weights with a strategy, and the `statistics` apart from it.

    It never writes into a model or an update, so others may keep those.
    """

    def __init__(
        self, model: Weights, strategy: Any, staleness: float, statistics: Collection[str]
    ) -> None:
        self.model, self.strategy = model, strategy
        self._staleness, self._statistics = staleness, statistics
        self.asynchronous = bool(getattr(strategy, "asynchronous", False))

    def merge(self, updates: Sequence[Update]) -> bool:
        """Returns False if an asynchronous strategy has left the weights as they were."""
        pooled = normalizer.pooled(self.model, [(u.start, u.weights) for u in updates])
        updates = updates if self.asynchronous else self._discounted(updates)
        # The strategy finds the same statistics everywhere, so they add to no difference.
        statistics = pooled | self._averaged(updates, set(self._statistics) - pooled.keys())
        given = [
            dataclasses.replace(
                update,
                weights=typed_as(self.model, update.weights | statistics),
                start=typed_as(self.model, update.start | statistics),
            )
            for update in updates
        ]
        with UserErrors(STRATEGY):
            model = self.strategy.aggregate(copied(self.model | statistics), given)
        if waits := model is None and self.asynchronous:
            model = self.model
        self.model = _sound(
            {**model, **statistics} if isinstance(model, Mapping) else model, self.model
        )
        return not waits

    def _averaged(self, updates: Sequence[Update], names: set[str]) -> Weights:
        """Statistics that come with no count of their own, such as BatchNorm's."""
        if not (own := only(self.model, names)):
            return {}
        plain = FedAsync(staleness=self._staleness) if self.asynchronous else FedAvg()
        merge = getattr(self.strategy, "aggregate_statistics", plain.aggregate)
        given = [
            dataclasses.replace(u, weights=typed_as(own, u.weights), start=typed_as(own, u.start))
            for u in updates
        ]
        with UserErrors(STRATEGY):
            merged = merge(copied(own), given)
        return _sound(merged, own)

    def _discounted(self, updates: Sequence[Update]) -> list[Update]:
        """A late or stale update is applied to the present model, and pulled towards the others.

        Fewer samples would not do: a strategy may ignore them, and alone in its round an update
        would still count in full. A pull towards the model would hold the others back.
        """
        result = [update for update in updates if not (update.age or update.staleness)]
        if len(result) == len(updates):
            return result
        centre = FedAvg().aggregate(self.model, result) if result else self.model
        trained = without(self.model, self._statistics)
        for update in updates:
            if lag := max(update.age, update.staleness):
                share = (1 + lag) ** -self._staleness
                own = update.weights | moved(trained, update.start, update.weights, centre)
                weights = {name: share * own[name] + (1 - share) * centre[name] for name in own}
                result.append(dataclasses.replace(update, weights=weights))
        return result

    def on_top_of(self, other: Weights, since: Weights) -> Weights:
        """Another's model, with what has been merged here since this one was `since`."""
        trained = moved(without(other, self._statistics), since, self.model)
        pooled = normalizer.pooled(other, [(since, self.model)])
        return typed_as(self.model, self.model | trained | pooled)


def _sound(model: Any, like: Weights) -> Weights:
    # A number that is finite in 8 bytes may not be so in the model's own dtype.
    if reason := mismatch(model, like) or mismatch(model := typed_as(like, model), like):
        raise ScenarioError(f"{STRATEGY} made an unsound model: {reason}")
    return dict(model)


def store_strategy(strategy: Any, verb: str, folder: Path) -> None:
    """Has the strategy `save` or `load` itself, if it can."""
    if method := getattr(strategy, verb, None):
        folder.mkdir(exist_ok=True)
        with UserErrors(STRATEGY):
            method(folder)
