"""How the clients' updates become the next global model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cosimbridge.policies.interface import Weights


@dataclass(frozen=True, kw_only=True)
class Update:
    """All that leaves a client."""

    client: str
    #: Without its personal layers. A late update has been applied to the present model, and
    #: pulled towards the mean of those that came in time.
    weights: Weights
    #: The transitions that it has learned from in its round.
    samples: int
    figures: Mapping[str, float] = field(default_factory=dict)
    #: How many rounds late it is.
    age: int = 0


class Strategy(Protocol):
    """It may also have `mu`, for a proximal term, and `save(folder)` and `load(folder)`."""

    def aggregate(self, model: Weights, updates: Sequence[Update]) -> Weights:
        """The next global model. There is at least one update, and all are sound."""


class FedAvg:
    """The mean of the updates, weighted by their samples."""

    def aggregate(self, model: Weights, updates: Sequence[Update]) -> Weights:
        total = sum(update.samples for update in updates)
        return {
            name: sum(
                (np.asarray(u.weights[name], np.float64) * (u.samples / total) for u in updates),
                np.zeros(()),
            )
            for name in model
        }


class FedProx(FedAvg):
    """FedAvg, with each client's loss raised by mu/2 |w - global model|^2."""

    def __init__(self, mu: float = 0.1) -> None:
        self.mu = mu
