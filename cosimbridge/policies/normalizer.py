"""The running statistics of observations. They travel with the weights, but are pooled."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cosimbridge.policies.interface import Weights

NORMALIZER = "normalizer"
# `rate` is the weight of the next sample, 1 / (count + 1).
_PARTS = ("mean", "variance", "rate")


@dataclass(frozen=True)
class Moments:
    """The count, mean and variance of some samples. Adding two gives those of all their samples."""

    count: int
    mean: NDArray[Any]
    variance: NDArray[Any]

    @classmethod
    def read(cls, weights: Mapping[str, Any], normalizer: str) -> Self:
        """What no samples can have led to, as after a strategy's noise, counts as no samples."""
        mean, variance, rate = (np.asarray(weights[n], np.float64) for n in names(normalizer))
        count = round(1 / float(rate) - 1) if 1e-18 < rate <= 1 and (variance >= 0).all() else 0
        # One sample has no variance. The first release stored its starting values with this rate.
        return cls(0 if count == 1 and variance.any() else count, mean, variance)

    def arrays(self, normalizer: str) -> Weights:
        values = self.mean, self.variance, np.array(1 / (self.count + 1))
        return dict(zip(names(normalizer), values, strict=True))

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.count and other.count):
            return other if other.count else self
        count = self.count + other.count
        share, shift = other.count / count, other.mean - self.mean
        within = self.variance + share * (other.variance - self.variance)
        return Moments(count, self.mean + share * shift, within + share * (1 - share) * shift**2)

    def since(self, earlier: "Moments") -> "Moments":
        """Those of the samples that have been added to `earlier`."""
        count = self.count - earlier.count
        if count <= 0 or not earlier.count:
            return Moments(max(count, 0), self.mean, self.variance)
        share = count / self.count
        shift = (self.mean - earlier.mean) / share
        within = earlier.variance + (self.variance - earlier.variance) / share
        return Moments(count, earlier.mean + shift, np.maximum(within - (1 - share) * shift**2, 0))


def names(normalizer: str) -> list[str]:
    return [f"{normalizer}.{part}" for part in _PARTS]


def normalizers(weights: Mapping[str, Any]) -> list[str]:
    """A policy that holds other policies may put a word of its own in front of each."""
    found = [name.removesuffix(".rate") for name in weights if name.endswith(f"{NORMALIZER}.rate")]
    return [
        each
        for each in found
        if all(name in weights for name in names(each)) and not np.ndim(weights[f"{each}.rate"])
    ]


def pooled(model: Weights, changes: Iterable[tuple[Weights, Weights]]) -> Weights:
    """The model's statistics, with what each client has seen from its (start, end) weights."""
    totals = {each: Moments.read(model, each) for each in normalizers(model)}
    for start, end in changes:
        for each in totals:
            totals[each] += Moments.read(end, each).since(Moments.read(start, each))
    return {
        name: np.array(array, model[name].dtype)
        for each, total in totals.items()
        for name, array in total.arrays(each).items()
    }
