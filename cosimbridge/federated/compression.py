"""Makes an update smaller. What is compressed is its difference from the weights it began with.

Every number is rounded towards what the receiver has, so no update goes further than its client.
"""

import math

import numpy as np

from cosimbridge.errors import UsageError
from cosimbridge.policies.interface import Weights
from cosimbridge.settings.federation import compression


def size_of(arrays: Weights) -> int:
    return sum(array.nbytes for array in arrays.values())


class Compression:
    """Encodes differences as the arrays that would be sent, and decodes those."""

    def __init__(self, text: str) -> None:
        try:
            self._kind, _, share = compression(text).partition(":")
        except ValueError as error:
            raise UsageError(f"compress is {text!r}: {error}") from None
        self._share = float(share or 1)

    def __bool__(self) -> bool:
        return self._kind != "none"

    def _steps(self, weights: Weights, start: Weights) -> Weights:
        """Whole numbers, such as counters, travel as they are."""
        return {
            name: np.subtract(array, start[name], dtype=np.float64)
            for name, array in weights.items()
            if self and start[name].dtype.kind == "f"
        }

    def apply(self, weights: Weights, start: Weights) -> tuple[Weights, int]:
        """What the receiver makes of the weights, and the bytes that they take on their way."""
        steps = self._steps(weights, start)
        whole = size_of({name: array for name, array in weights.items() if name not in steps})
        if not steps:
            return weights, whole
        sent = self.encode(steps)
        received = {n: np.asarray(start[n] + step) for n, step in self.decode(sent, steps).items()}
        return weights | received, size_of(sent) + whole

    def apply_without_start(self, weights: Weights, start: Weights, own: Weights) -> Weights:
        """The same for a receiver that has never had `start`, and holds `own`.

        A difference would be of no use to it. So the weights themselves travel, in as many bytes.
        Of all numbers that would have been sent alike, it takes the nearest to its own.
        """
        if not (steps := self._steps(weights, start)):
            return weights
        values = {name: np.asarray(weights[name], np.float64) for name in steps}
        flat, result = _flat(values), _flat({name: own[name] for name in steps})
        places = self._largest(_flat(steps)) if self._kind == "topk" else slice(None)
        if self._kind == "int8":
            _, each = _scales(values)
            low = np.clip(np.floor(flat / np.where(each, each, 1)), -128, 127) * each
            ends = low, low + each
        else:
            near = _towards_zero(np.float16 if self._kind == "float16" else np.float32, flat)
            with np.errstate(over="ignore"):
                far = np.nextafter(near, np.copysign(np.inf, flat).astype(near.dtype))
            ends = np.minimum(near, far), np.maximum(near, far)
        result[places] = np.clip(result, *ends)[places]
        return weights | _shaped(result, steps)

    def _largest(self, flat: np.ndarray) -> np.ndarray:
        count = max(math.ceil(self._share * flat.size - 1e-9), 1)
        return np.argsort(-np.abs(flat), kind="stable")[:count].astype(np.uint32)

    def encode(self, steps: Weights) -> Weights:
        flat = _flat(steps)
        if self._kind == "float16":
            return {"values": _towards_zero(np.float16, flat)}
        if self._kind == "int8":
            scales, each = _scales(steps)
            values = np.clip(flat / np.where(each, each, 1), -127, 127).astype(np.int8)
            return {"values": values, "scales": scales}
        places = self._largest(flat)
        return {"values": _towards_zero(np.float32, flat[places]), "places": places}

    def decode(self, sent: Weights, like: Weights) -> Weights:
        sizes = [array.size for array in like.values()]
        flat = np.zeros(sum(sizes))
        flat[sent.get("places", slice(None))] = sent["values"]
        if "scales" in sent:
            flat *= np.repeat(sent["scales"], sizes)
        return _shaped(flat, like)


def _flat(arrays: Weights) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays.values()], dtype=np.float64)


def _shaped(flat: np.ndarray, like: Weights) -> Weights:
    parts = np.split(flat, np.cumsum([array.size for array in like.values()])[:-1])
    return {name: part.reshape(like[name].shape) for name, part in zip(like, parts, strict=True)}


def _scales(arrays: Weights) -> tuple[np.ndarray, np.ndarray]:
    """What one step of int8 stands for: in each array, and for each number."""
    largest = np.array([np.abs(array).max(initial=0) for array in arrays.values()])
    scales = _towards_zero(np.float32, largest / 127)
    return scales, np.repeat(scales.astype(np.float64), [a.size for a in arrays.values()])


def _towards_zero(dtype: type[np.floating], values: np.ndarray) -> np.ndarray:
    """A number that is too large becomes the largest, and not infinity."""
    largest = float(np.finfo(dtype).max)
    nearest = np.asarray(np.clip(values, -largest, largest), dtype)
    return np.where(np.abs(nearest) > np.abs(values), np.nextafter(nearest, dtype(0)), nearest)
