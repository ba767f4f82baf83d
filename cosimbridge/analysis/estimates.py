"""Means with their 95% confidence intervals."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cosimbridge.text import decimals_of, number

# Student's t at 97.5%, by degrees of freedom from 1.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


@dataclass(frozen=True)
class Estimate:
    """The mean of some values, and how well they determine it."""

    mean: float
    #: Half the width of the 95% confidence interval. None for a single value, or an infinite one.
    margin: float | None
    count: int

    @classmethod
    def of(cls, values: Iterable[float]) -> "Estimate":
        values = list(values)
        if not all(map(math.isfinite, values)):
            return cls(sum(values), None, len(values))
        count, mean = len(values), statistics.fmean(values)
        if count < 2:
            return cls(mean, None, count)
        spread = math.sqrt(math.fsum((v - mean) ** 2 for v in values) / (count - 1))
        return cls(mean, _student(count - 1) * spread / math.sqrt(count), count)


def _student(freedom: int) -> float:
    if freedom <= len(_T):
        return _T[freedom - 1]
    # The Cornish-Fisher series, which from here on is right to three decimals.
    return 1.959964 + 2.372271 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3


def estimates(samples: Iterable[Mapping[str, float]]) -> dict[str, Estimate]:
    """For each name, over the samples that have it."""
    values = defaultdict(list)
    for sample in samples:
        for name, value in sample.items():
            values[name].append(value)
    return {name: Estimate.of(some) for name, some in values.items()}


def means(samples: Iterable[Mapping[str, float]]) -> dict[str, float]:
    return {name: found.mean for name, found in estimates(samples).items()}


def estimate(value: Estimate | None) -> str:
    if value is None:
        return ""
    if value.margin is None:
        return number(value.mean)
    if not 1e-4 <= abs(value.mean) < 1e9:
        return f"{number(value.mean)} ± {number(value.margin)}"
    # A margin that is rounded to nothing would claim that there is no doubt.
    decimals = max(decimals_of(value.mean), min(decimals_of(value.margin) - 2, 9))
    return f"{value.mean:,.{decimals}f} ± {value.margin:,.{decimals}f}"
