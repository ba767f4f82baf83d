"""Running statistics that travel with a learner's weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cosimbridge.policies.interface import Weights
from cosimbridge.policies.normalizer import NORMALIZER, Moments


class Statistics:
    """The moments of some rows. New ones wait for `flush`, since many cost as much as one."""

    def __init__(self, prefix: str, size: int) -> None:
        self._name = prefix + NORMALIZER
        self.moments = Moments(0, np.zeros(size), np.ones(size))
        self.pending: list[ArrayLike] = []

    def flush(self) -> None:
        if self.pending:
            rows = np.array(self.pending, np.float64)
            mean = np.add.reduce(rows) / len(rows)
            self.moments += Moments(len(rows), mean, np.add.reduce((rows - mean) ** 2) / len(rows))
            self.pending = []

    def get_weights(self) -> Weights:
        return self.moments.arrays(self._name)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        read = Moments.read(weights, self._name)
        self.moments = Moments(read.count, read.mean.copy(), read.variance.copy())
