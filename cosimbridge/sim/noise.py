"""The random numbers of a trained policy that draws its actions. policy.proto defines them."""

import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_GOLDEN = 0x9E3779B97F4A7C15
_WORD = 2**64 - 1


def _mix(x: Any) -> Any:
    """SplitMix64's finaliser, for a Python int or an array of uint64."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9 & _WORD
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB & _WORD
    return x ^ (x >> 31)


def noise_key(seed: int, node: str, decision: int, time: float) -> int:
    """`node` is the simulator's own id, and `decision` counts from 0 in each life."""
    key, (bits,) = 0, struct.unpack("Q", struct.pack("d", time))
    for part in (seed, zlib.crc32(node.encode()), decision, bits):
        key = _mix(key + int(part) + _GOLDEN & _WORD)
    return key


class Noise:
    """In place of NumPy's generator, with a row for each key. Each call takes the next outputs.

    The numbers follow from the decision alone, so a test, `load_policy` and a policy file all take
    the same actions, and an evaluation leaves a learner's own random numbers as they are.
    """

    def __init__(self, keys: Sequence[int]) -> None:
        self._keys, self._taken = np.array(keys, np.uint64)[:, None], 0

    def _uniform(self, places: NDArray[Any]) -> NDArray[Any]:
        words = _mix(self._keys + places.astype(np.uint64) * np.uint64(_GOLDEN))
        uniform: NDArray[Any] = ((words >> 12) + 0.5) / 2**52
        return uniform

    def _next(self, count: int) -> NDArray[Any]:
        self._taken += count
        return 2 * np.arange(self._taken - count, self._taken) + 1

    def gumbel(self, *, size: tuple[int, ...]) -> NDArray[Any]:
        gumbel: NDArray[Any] = -np.log(-np.log(self._uniform(self._next(size[1]))))
        return gumbel

    def standard_normal(self, size: tuple[int, ...]) -> NDArray[Any]:
        places = self._next(size[1])
        radius = np.sqrt(-2 * np.log(self._uniform(places)))
        normal: NDArray[Any] = radius * np.cos(2 * np.pi * self._uniform(places + 1))
        return normal
