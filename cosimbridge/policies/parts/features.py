"""Observations of any space as vectors of about unit size."""

from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.policies.normalizer import Moments
from cosimbridge.policies.parts.network import Array
from cosimbridge.policies.parts.statistics import Statistics
from cosimbridge.wire.elements import flatten
from cosimbridge.wire.spaces import Space

# Observations may be infinite, and sums of their squares must not be.
_LARGEST = 1e100
# Training has samples at this limit, so a state far beyond, such as a jam, is like one that it
# knows. With a wide limit the network would have to guess there, and might keep the jam going.
_DEVIATIONS = 3.0
# A spread below this share of the mean is the rounding of the statistics themselves.
_ROUNDING = 1e-13
# As a deviation, it turns any input into next to zero.
_IGNORED = 1e200
# The statistics take in this many observations at a time.
_CHUNK = 32


class Features:
    """Scales by a running mean and variance, which change only in `learn`.

    Without a `least_variance`, no unit is special, and an input that has never varied is ignored:
    nothing can have been learned about it.
    """

    def __init__(
        self,
        space: Space,
        *,
        normalize: bool,
        least_variance: float = 0.0,
        limit: float = _DEVIATIONS,
        prefix: str = "",
    ) -> None:
        self._space, self._least_variance, self._limit = space, least_variance, limit
        self.size = int(spaces.flatdim(space))
        #: One, or none if it does not scale.
        self.statistics = [Statistics(prefix, self.size)] if normalize else []
        self._scaled_by: Moments | None = None

    def raw(self, observation: Any) -> Array:
        if not isinstance(self._space, spaces.Box):
            observation = flatten(self._space, observation)
        vector = np.array(observation, np.float64).ravel()
        return np.maximum(np.minimum(vector, _LARGEST), -_LARGEST)

    def scaled(self, rows: Array) -> Array:
        if not self.statistics:
            return rows
        mean, deviation = self._moments()
        rows = (rows - mean) / deviation
        clipped: Array = np.maximum(np.minimum(rows, self._limit), -self._limit)
        return clipped

    def _moments(self) -> tuple[Array, Array]:
        moments = self.statistics[0].moments
        if moments is not self._scaled_by:
            self._scaled_by = moments
            self._deviation = np.sqrt(moments.variance + self._least_variance)
            if not self._least_variance:
                varies = (self._deviation > _ROUNDING * np.abs(moments.mean)) & (moments.count > 0)
                self._deviation[~varies] = _IGNORED
        return moments.mean, self._deviation

    def scaling(self) -> dict[str, Any]:
        """What `scaled` does, as the fields of a DenseNetwork."""
        if not self.statistics:
            return {}
        mean, deviation = self._moments()
        return {"mean": mean, "deviation": deviation, "clip": self._limit}

    def learn(self, row: Array, steps: int) -> None:
        """`steps` counts the rows so far."""
        for statistics in self.statistics:
            statistics.pending.append(row)
            # At first every one counts, or an early update would see all features at their limits.
            if len(statistics.pending) >= _CHUNK or steps <= _CHUNK:
                statistics.flush()
