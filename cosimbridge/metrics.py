"""Sums up the samples of a network figure, in bounded memory."""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

#: A distribution holds at most so many points. When it is full, it merges them into about `_KEPT`.
_FULL, _KEPT = 2048, 512


class Distribution:
    """Values with weights.

    Neighbours are merged as in a t-digest, least near both ends. Unlike the libraries for that, it
    is exact for few samples, and for any number of few distinct values, such as a queue's lengths.
    """

    __slots__ = ("values", "weights")

    def __init__(self, values: Iterable[float] = (), weights: Iterable[float] = ()) -> None:
        self.values, self.weights = array("d", values), array("d", weights)

    def add(self, value: float, weight: float) -> None:
        """The weight must be above 0."""
        self.values.append(value)
        self.weights.append(weight)
        if len(self.values) > _FULL:
            self._shrink()

    def extend(self, values: Iterable[float], weights: Iterable[float]) -> None:
        self.values.extend(values)
        self.weights.extend(weights)
        if len(self.values) > _FULL:
            self._shrink()

    def steps(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The distinct values in ascending order, and the weight of each."""
        values, places = np.unique(np.array(self.values), return_inverse=True)
        return values, np.bincount(places, np.array(self.weights)).astype(np.float64)

    def quantiles(self, shares: Sequence[float]) -> list[float]:
        """For each share, the least value that has so much of the weight at or below it."""
        if len(self.values) < 2:
            return [self.values[0] if self.values else math.nan] * len(shares)
        values = np.array(self.values)
        order = values.argsort()
        below = np.array(self.weights)[order].cumsum()
        # A share that falls on a step must not be rounded past it.
        places = below.searchsorted(np.multiply(shares, below[-1] * (1 - 1e-12)))
        return list(values[order[places]].tolist())

    def _shrink(self) -> None:
        values, weights = self.steps()
        if len(values) > _KEPT:
            ranks = np.minimum((weights.cumsum() - weights / 2) / weights.sum(), 1)
            bins = np.floor(np.arcsin(2 * ranks - 1) * (_KEPT / math.pi))
            endless = np.isinf(values)
            begins = np.append(True, (np.diff(bins) != 0) | endless[1:] | endless[:-1])
            groups = begins.cumsum() - 1
            totals = np.bincount(groups, weights).astype(np.float64)
            means = np.bincount(groups, values * (weights / totals[groups]))
            values, weights = means.astype(np.float64), totals
        self.values, self.weights = array("d", values.tobytes()), array("d", weights.tobytes())


@dataclass(slots=True)
class Metric:
    """The samples of one network figure in one episode."""

    count: int = 0
    #: Of each value times its weight.
    sum: float = 0.0
    min: float = math.inf
    max: float = -math.inf
    last: float = math.nan
    #: Of all samples. It equals `count`, unless the simulator gave weights.
    weight: float = 0.0
    distribution: Distribution = field(default_factory=Distribution, repr=False, compare=False)

    @property
    def mean(self) -> float:
        """By the samples' weights."""
        return self.sum / self.weight if self.weight else math.nan

    def percentile(self, percent: float) -> float:
        """The least value that `percent` of the samples, by weight, do not exceed."""
        if not 0 <= percent <= 100:
            raise ValueError(f"a percentile is from 0 to 100, not {percent}")
        return self.distribution.quantiles([percent / 100])[0]

    def add(self, value: float, weight: float = 1.0) -> None:
        self.count += 1
        self.last = value
        if value < self.min:
            self.min = value
        if value > self.max:
            self.max = value
        if weight:
            self.sum += value * weight
            self.weight += weight
            self.distribution.add(value, weight)


def fairness(shares: Sequence[float]) -> float:
    """Jain's index: 1 if all are equal, and 1/n if one of n has all. NaN where it means nothing."""
    if len(shares) < 2 or not all(0 <= share < math.inf for share in shares):
        return math.nan
    if not (most := max(shares)):
        return 1.0
    scaled = [share / most for share in shares]
    return math.fsum(scaled) ** 2 / (len(scaled) * math.fsum(x * x for x in scaled))
