"""Observations of any space as vectors of about unit size."""

from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.policies.interface import Weights
from cosimbridge.policies.normalizer import NORMALIZER, Moments
from cosimbridge.policies.parts.network import Array
from cosimbridge.wire.elements import flatten
from cosimbridge.wire.spaces import Space

# Observations may be infinite, and sums of their squares must not be.
_LARGEST = 1e100
_DEVIATIONS = 10.0


class Features:
    """Scales by a running mean and variance, which change only in `learn`."""

    def __init__(self, space: Space, *, normalize: bool) -> None:
        self._space, self._normalize = space, normalize
        self.size = int(spaces.flatdim(space))
        self.statistics: Weights = {}
        if normalize:
            self.statistics = Moments(0, np.zeros(self.size), np.ones(self.size)).arrays(NORMALIZER)

    def raw(self, observation: Any) -> Array:
        if not isinstance(self._space, spaces.Box):
            observation = flatten(self._space, observation)
        vector = np.array(observation, np.float64).ravel()
        return np.maximum(np.minimum(vector, _LARGEST), -_LARGEST)

    def scaled(self, rows: Array) -> Array:
        if not self._normalize:
            return rows
        mean, deviation = self._moments()
        rows = (rows - mean) / deviation
        clipped: Array = np.maximum(np.minimum(rows, _DEVIATIONS), -_DEVIATIONS)
        return clipped

    def _moments(self) -> tuple[Array, Array]:
        mean, variance, _ = self.statistics.values()
        return mean, np.sqrt(variance + 1e-12)

    def scaling(self) -> dict[str, Any]:
        """What `scaled` does, as the fields of a DenseNetwork."""
        if not self._normalize:
            return {}
        mean, deviation = self._moments()
        return {"mean": mean, "deviation": deviation, "clip": _DEVIATIONS}

    def learn(self, rows: Array) -> None:
        if not self._normalize:
            return
        more = Moments(len(rows), rows.mean(axis=0), rows.var(axis=0))
        self.statistics = (Moments.read(self.statistics, NORMALIZER) + more).arrays(NORMALIZER)
