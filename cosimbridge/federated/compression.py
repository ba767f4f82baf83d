"""Makes an update smaller. What is compressed is its difference from the weights it began with."""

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

    def apply(self, weights: Weights, start: Weights) -> tuple[Weights, int]:
        """What the receiver makes of the weights, and the bytes that they take on their way."""
        # Whole numbers, such as counters, travel as they are.
        names = [name for name, array in start.items() if self and array.dtype.kind == "f"]
        whole = {name: array for name, array in weights.items() if name not in names}
        if not names:
            return weights, size_of(whole)
        sent = self.encode({n: np.subtract(weights[n], start[n], dtype=np.float64) for n in names})
        steps = self.decode(sent, {name: start[name] for name in names})
        received = {name: np.asarray(start[name] + steps[name]) for name in names}
        return weights | received, size_of(sent) + size_of(whole)

    def encode(self, steps: Weights) -> Weights:
        flat = np.concatenate([step.ravel() for step in steps.values()])
        if self._kind == "float16":
            return {"values": _as(np.float16, flat)}
        if self._kind == "int8":
            largest = np.array([np.abs(step).max(initial=0) for step in steps.values()])
            scales = _as(np.float32, largest / 127)
            each = np.repeat(np.where(scales, scales, 1), [step.size for step in steps.values()])
            values = np.clip(np.rint(flat / each), -127, 127).astype(np.int8)
            return {"values": values, "scales": scales}
        count = max(math.ceil(self._share * flat.size - 1e-9), 1)
        places = np.argsort(-np.abs(flat), kind="stable")[:count].astype(np.uint32)
        return {"values": _as(np.float32, flat[places]), "places": places}

    def decode(self, sent: Weights, like: Weights) -> Weights:
        sizes = [array.size for array in like.values()]
        flat = np.zeros(sum(sizes))
        flat[sent.get("places", slice(None))] = sent["values"]
        if "scales" in sent:
            flat *= np.repeat(sent["scales"], sizes)
        parts = np.split(flat, np.cumsum(sizes)[:-1])
        return {name: part.reshape(like[name].shape) for name, part in zip(like, parts)}  # noqa: B905


def _as(dtype: type[np.floating], values: np.ndarray) -> np.ndarray:
    """A number that is too large becomes the largest, and not infinity."""
    largest = float(np.finfo(dtype).max)
    return np.asarray(np.clip(values, -largest, largest), dtype)
