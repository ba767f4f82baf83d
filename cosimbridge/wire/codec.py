"""Values to and from raw bytes, with a codec that is built once for each space."""

import operator
import reprlib
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.wire.spaces import Space

if sys.byteorder != "little":
    raise ImportError("cosimbridge needs a little-endian machine")

_INT64 = struct.Struct("<q")
# Up to this many numbers, NumPy takes longer to start than plain Python takes to finish.
_FEW = 48
_PLAIN = frozenset([float, int])

#: Called with the field and a description of a value that is out of its bounds. It may raise.
OutOfBounds = Callable[[str, str], None]


class SpaceMismatch(ValueError):
    """A value does not fit its space. The text goes on from the value's name."""


def refuse(path: str, text: str) -> None:
    """The `OutOfBounds` of actions."""
    raise SpaceMismatch(f"{path} {text}")


class Codec(ABC):
    """Turns the values of one space into bytes, and back."""

    #: The length of every value, in bytes.
    size: int

    @abstractmethod
    def encode(self, value: Any, outside: OutOfBounds | None = None) -> bytes:
        """Checks shape and type; with `outside`, also NaN and bounds."""

    @abstractmethod
    def decode(self, data: bytes, at: int, outside: OutOfBounds | None = None) -> Any:
        """A fresh value from `size` bytes; with `outside`, checked for NaN and bounds."""

    def decode_many(self, data: bytes, count: int) -> list[Any] | None:
        """Many values in one go. None if any needs a look of its own, or if that is no faster."""
        return None


def make_codec(space: Space, path: str = "", *, plain: bool = False) -> Codec:
    """With `plain`, a Discrete decodes as int, not as the np.int64 that Gymnasium uses."""
    if isinstance(space, spaces.Discrete):
        return _Discrete(space, path, int if plain else np.int64)
    if isinstance(space, spaces.Box):
        return _Array(path, space.low, space.high)
    if isinstance(space, spaces.MultiDiscrete):
        start = space.start.astype(np.int64)
        return _Array(path, start, start + space.nvec.astype(np.int64) - 1)
    if isinstance(space, spaces.MultiBinary):
        return _Array(path, np.zeros(space.shape, np.int8), np.ones(space.shape, np.int8))
    if isinstance(space, spaces.Dict):
        parts = {k: make_codec(s, f"{path}[{k!r}]", plain=plain) for k, s in space.spaces.items()}
        return _Dict(path, parts)
    if isinstance(space, spaces.Tuple):
        items = [make_codec(s, f"{path}[{i}]", plain=plain) for i, s in enumerate(space.spaces)]
        return _Tuple(path, items)
    raise ValueError(f"{space!r} has no codec")


def _show(value: Any) -> str:
    return " ".join(reprlib.repr(value).split())


class _Discrete(Codec):
    """For a Discrete."""

    size = 8

    def __init__(self, space: Any, path: str, kind: Callable[[int], Any]) -> None:
        self._path, self._kind = path, kind
        self._low, self._high = int(space.start), int(space.start) + int(space.n) - 1

    def encode(self, value: Any, outside: OutOfBounds | None = None) -> bytes:
        if type(value) is int and self._low <= value <= self._high:
            return _INT64.pack(value)
        try:
            number = operator.index(bool(value) if isinstance(value, np.bool_) else value)
            data = _INT64.pack(number)
        except (TypeError, struct.error):
            raise SpaceMismatch(
                f"{self._path} is {_show(value)}, expected an integer "
                f"from {self._low} to {self._high}"
            ) from None
        if outside and not self._low <= number <= self._high:
            outside(self._path, f"is {number}, expected {self._low} to {self._high}")
        return data

    def decode(self, data: bytes, at: int, outside: OutOfBounds | None = None) -> Any:
        (number,) = _INT64.unpack_from(data, at)
        if outside and not self._low <= number <= self._high:
            outside(self._path, f"is {number}, expected {self._low} to {self._high}")
        return self._kind(number)


def _unknown(data: bytes) -> bool:
    return False


def _quick_check(low: np.ndarray[Any, Any], high: np.ndarray[Any, Any]) -> Callable[[bytes], bool]:
    """A test of whether the bytes of a small array are all within bounds, and hold no NaN."""
    unpack = struct.Struct(f"@{low.size}{low.dtype.char}").unpack
    lows, highs = low.ravel().tolist(), high.ravel().tolist()

    def compare(data: bytes) -> bool:
        values = unpack(data)
        return all(map(operator.le, lows, values)) and all(map(operator.le, values, highs))

    if low.dtype.kind != "f" or not ((low <= 0) & (high >= 0)).all():
        return compare
    # The usual bounds, 0 to x or -x to x, are checked for all numbers at once, as one long integer.
    # Without its sign, a float's bits sort as its size does, with NaN last. So to add what its
    # bound lacks to the largest such bits carries into the sign exactly if the float is beyond it.
    bits = np.dtype(f"u{low.itemsize}")
    sign = np.full(low.shape, 1 << (8 * low.itemsize - 1), bits)
    bound = np.abs(np.where(low < 0, np.minimum(-low, high), high)).astype(low.dtype)
    signs, kept, lacking = (
        int.from_bytes(np.asarray(part, bits).tobytes(), "little")
        for part in (sign, np.where(low < 0, ~sign, sign | ~sign), ~sign - bound.view(bits))
    )

    def add(data: bytes) -> bool:
        sizes = int.from_bytes(data, "little") & kept
        return not (sizes | (sizes + lacking)) & signs or compare(data)

    return add


class _Array(Codec):
    """For a Box, a MultiDiscrete or a MultiBinary."""

    def __init__(self, path: str, low: np.ndarray[Any, Any], high: np.ndarray[Any, Any]) -> None:
        self._path, self._low, self._high = path, low, high
        self._dtype, self._shape = low.dtype, low.shape
        self.size = low.nbytes
        self._takes_lists: struct.Struct | None = None
        if low.ndim == 1 and low.dtype.char in "fd":
            self._takes_lists = struct.Struct(f"<{low.size}{low.dtype.char}")
        self._is_inside = _quick_check(low, high) if 0 < low.size <= _FEW else _unknown

    def encode(self, value: Any, outside: OutOfBounds | None = None) -> bytes:
        if type(value) is list and self._takes_lists:
            try:
                if _PLAIN.issuperset(map(type, value)):
                    data = self._takes_lists.pack(*value)
                    if not outside or self._is_inside(data):
                        return data
            except (struct.error, OverflowError):
                pass  # NumPy explains what is wrong.
        try:
            array = np.asarray(value)
        except (TypeError, ValueError, RuntimeError):
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise SpaceMismatch(
                f"{self._path} is {_show(value)}, expected numbers of shape {self._shape}"
            )
        if array.shape != self._shape:
            raise SpaceMismatch(f"{self._path} has shape {array.shape}, expected {self._shape}")
        if array.dtype != self._dtype:
            array = self._convert(array)
        data = array.tobytes()
        if outside and not self._is_inside(data):
            self._check(array, outside)
        return data

    def decode(self, data: bytes, at: int, outside: OutOfBounds | None = None) -> Any:
        data = data[at : at + self.size]
        array = np.ndarray(self._shape, self._dtype, bytearray(data))
        if outside and not self._is_inside(data):
            self._check(array, outside)
        return array

    def decode_many(self, data: bytes, count: int) -> list[Any] | None:
        rows = np.ndarray((count, *self._shape), self._dtype, bytearray(data))
        inside = self._shape and ((rows >= self._low) & (rows <= self._high)).all()
        return list(rows) if inside else None

    def _convert(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """Rounding to a shorter float is fine. Losing a fraction, or overflowing, is not."""
        if self._takes_lists and array.size <= _FEW:
            try:
                return np.frombuffer(self._takes_lists.pack(*array.tolist()), self._dtype)
            except OverflowError:
                pass  # What follows explains it.
        with np.errstate(all="ignore"):
            result = array.astype(self._dtype)
        kept = np.isinf(result) == np.isinf(array) if self._dtype.kind == "f" else result == array
        if not kept.all():
            where, index = self._first(~kept)
            raise SpaceMismatch(f"{where} is {array[index]}, which {self._dtype} cannot hold")
        return result

    def _check(self, array: np.ndarray[Any, Any], outside: OutOfBounds) -> None:
        inside = (array >= self._low) & (array <= self._high)
        if inside.all():
            return
        if self._dtype.kind == "f" and np.isnan(array).any():
            raise SpaceMismatch(f"{self._first(np.isnan(array))[0]} is NaN, expected a number")
        where, i = self._first(~inside)
        outside(where, f"is {array[i]!s}, expected {self._low[i]!s} to {self._high[i]!s}")

    def _first(self, wrong: Any) -> tuple[str, tuple[int, ...]]:
        index = tuple(int(i) for i in np.unravel_index(np.argmax(wrong), self._shape))
        return self._path + (str(list(index)) if index else ""), index


class _Dict(Codec):
    """For a Dict."""

    def __init__(self, path: str, parts: dict[str, Codec]) -> None:
        self._path, self._parts = path, parts
        self.size = sum(part.size for part in parts.values())

    def encode(self, value: Any, outside: OutOfBounds | None = None) -> bytes:
        if not isinstance(value, Mapping) or value.keys() != self._parts.keys():
            got = f"has the keys {list(value)}" if isinstance(value, Mapping) else "is not a dict"
            raise SpaceMismatch(f"{self._path} {got}, expected a dict with {list(self._parts)}")
        return b"".join(part.encode(value[key], outside) for key, part in self._parts.items())

    def decode(self, data: bytes, at: int, outside: OutOfBounds | None = None) -> Any:
        value = {}
        for key, part in self._parts.items():
            value[key] = part.decode(data, at, outside)
            at += part.size
        return value


class _Tuple(Codec):
    """For a Tuple."""

    def __init__(self, path: str, parts: Sequence[Codec]) -> None:
        self._path, self._parts = path, parts
        self.size = sum(part.size for part in parts)

    def encode(self, value: Any, outside: OutOfBounds | None = None) -> bytes:
        listed = isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim)
        if not listed or len(value) != len(self._parts):
            raise SpaceMismatch(
                f"{self._path} is {_show(value)}, expected a tuple of {len(self._parts)}"
            )
        return b"".join(p.encode(v, outside) for p, v in zip(self._parts, value, strict=True))

    def decode(self, data: bytes, at: int, outside: OutOfBounds | None = None) -> Any:
        values = []
        for part in self._parts:
            values.append(part.decode(data, at, outside))
            at += part.size
        return tuple(values)
