"""Spaces and observations from ns3-gym's messages."""

import contextlib
import math
import reprlib
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge import limits
from cosimbridge.wire import ns3_gym_pb2 as pb
from cosimbridge.wire import simulator_pb2 as ours
from cosimbridge.wire.codec import SpaceMismatch
from cosimbridge.wire.dialect import WarnOnce
from cosimbridge.wire.spaces import Space, dtype_number, read_shape, read_space

_DTYPES: dict[int, str] = {
    pb.NUMBERS_INT32: "int32",
    pb.NUMBERS_UINT32: "uint32",
    pb.NUMBERS_FLOAT64: "float64",
}
_LISTS = {numbers: f"{dtype}s" for numbers, dtype in _DTYPES.items()}
_INT32 = 2**31

#: From a declared Box to a row of lows and a row of highs, in the dtype that it is to have.
_BoxRule = Callable[[pb.Bounds], np.ndarray[Any, Any]]


def dtype_of(numbers: int) -> str:
    return _DTYPES.get(numbers, "float32")


def _widest(box: pb.Bounds) -> np.ndarray[Any, Any]:
    dtype = dtype_of(box.numbers)
    if "float" in dtype:
        return np.array([[-math.inf], [math.inf]], dtype)
    return np.array([[np.iinfo(dtype).min], [np.iinfo(dtype).max]], dtype)


def _declared(box: pb.Bounds) -> np.ndarray[Any, Any]:
    widest, given = _widest(box), np.array([[box.lowest], [box.highest]])
    if box.each_lowest or box.each_highest:
        if len(box.each_lowest) != len(box.each_highest):
            raise ValueError("a Box has not as many low bounds as high ones")
        given = np.array([box.each_lowest[:], box.each_highest[:]])
    if np.isnan(given).any():
        raise ValueError("a bound of a Box is NaN")
    bounds = np.clip(given, *widest) if given.any() else widest
    if widest.dtype.kind == "f":
        return bounds.astype(widest.dtype)
    # Signed, or the difference of two queue lengths would wrap around in an agent's hands.
    return np.array([np.ceil(bounds[0]), np.floor(bounds[1])], np.int64)


def declared_space(part: pb.Part, no_bounds: Callable[[], None] = lambda: None) -> Space:
    """As agents see it. `no_bounds` hears of a Box whose bounds were lost. Raises ValueError."""

    def rule(box: pb.Bounds) -> np.ndarray[Any, Any]:
        if box.lowest == box.highest == 0 and not box.each_lowest:
            no_bounds()
        return _declared(box)

    return read_space(_translate(part, rule, 0, count(1)))


def widest_space(part: pb.Part) -> Space:
    """All that the messages of a declared space can carry, in their own dtypes."""
    return read_space(_translate(part, _widest, 0, count(1)))


def _translate(part: pb.Part, rule: _BoxRule, depth: int, parts: Iterator[int]) -> ours.Space:
    space, content = ours.Space(), part.packed.content
    if depth > limits.SPACE_DEPTH or next(parts) > limits.SPACE_PARTS:
        return space  # `read_space` counts alike, and names the limit.
    if part.form == pb.FORM_DISCRETE:
        space.discrete.n = pb.Count.FromString(content).number
        if rule is _widest:
            space.discrete.n, space.discrete.start = 2 * _INT32, -_INT32
    elif part.form == pb.FORM_BOX:
        bounds = rule(box := pb.Bounds.FromString(content))
        space.box.dtype = dtype_number(bounds.dtype)
        space.box.shape.extend(box.dimensions)
        space.box.low, space.box.high = bounds[0].tobytes(), bounds[1].tobytes()
    elif part.form in (pb.FORM_TUPLE, pb.FORM_DICT):
        inner = pb.Parts.FromString(content).parts[: limits.SPACE_PARTS]
        translated = [_translate(each, rule, depth + 1, parts) for each in inner]
        if part.form == pb.FORM_DICT:
            space.dict.keys.extend(each.key for each in inner)
        (space.dict if part.form == pb.FORM_DICT else space.tuple).spaces.extend(translated)
    return space


def _numbers(part: pb.Part) -> list[Any] | None:
    if part.form == pb.FORM_DISCRETE:
        return [pb.Count.FromString(part.packed.content).number]
    if part.form == pb.FORM_BOX:
        array = pb.Array.FromString(part.packed.content)
        return list(getattr(array, _LISTS.get(array.numbers, "float32s"))[:])
    return None


def _parts(part: pb.Part) -> list[pb.Part]:
    nested = part.form in (pb.FORM_TUPLE, pb.FORM_DICT)
    return pb.Parts.FromString(part.packed.content).parts[:] if nested else []


def is_empty(part: pb.Part) -> bool:
    return not _numbers(part) and not _parts(part)


def _mismatch(part: pb.Part, path: str, expected: str) -> SpaceMismatch:
    found = "missing"
    if (numbers := _numbers(part)) is not None:
        found = f"{reprlib.repr(numbers)} ({len(numbers)} number{'s' * (len(numbers) != 1)})"
    elif part.form == pb.FORM_DICT:
        found = f"a dict with {reprlib.repr([each.key for each in _parts(part)])}"
    elif part.form == pb.FORM_TUPLE:
        found = f"a tuple of {len(_parts(part))}"
    return SpaceMismatch(f"{path} is {found}, expected {expected}")


def read_part(part: pb.Part, space: Space, path: str, warn: WarnOnce) -> Any:
    """A value in the shape of its space, with the numbers as sent. Raises SpaceMismatch."""
    if isinstance(space, spaces.Dict):
        inner = _parts(part)
        keys = [each.key for each in inner]
        if part.form == pb.FORM_TUPLE and len(inner) == len(space):
            # ns3-gym checks nothing, and its own example with several agents does this.
            keys = list(space)
            text = f"the simulator declares {path} as a Dict, but sends a Tuple"
            warn(text, f"{text}; its parts get the keys {keys}, in this order")
        if sorted(keys) != sorted(space):
            raise _mismatch(part, path, f"a dict with {list(space)}")
        items = dict(zip(keys, inner, strict=True))
        return {k: read_part(items[k], s, f"{path}[{k!r}]", warn) for k, s in space.items()}
    if isinstance(space, spaces.Tuple):
        inner = _parts(part)
        if part.form != pb.FORM_TUPLE or len(inner) != len(space):
            raise _mismatch(part, path, f"a tuple of {len(space)}")
        return tuple(read_part(p, space[i], f"{path}[{i}]", warn) for i, p in enumerate(inner))
    # Any kind of numbers will do, as long as the space can hold them.
    numbers, shape = _numbers(part), space.shape or ()
    if numbers is None or len(numbers) != math.prod(shape):
        raise _mismatch(part, path, f"{math.prod(shape)} for {space}")
    if isinstance(space, spaces.Discrete):
        return int(numbers[0]) if float(numbers[0]).is_integer() else numbers[0]
    return np.array(numbers).reshape(shape)


def as_sent(part: pb.Part) -> Any:
    """A value with no regard to any space: a Box is flat, and what is missing is None."""
    form, content = part.form, part.packed.content
    if form == pb.FORM_BOX:
        array = pb.Array.FromString(content)
        return np.array(getattr(array, _LISTS.get(array.numbers, "float32s"))[:])
    if form == pb.FORM_DISCRETE:
        return pb.Count.FromString(content).number
    if form == pb.FORM_DICT:
        return {each.key: as_sent(each) for each in _parts(part)}
    return tuple(map(as_sent, _parts(part))) if form == pb.FORM_TUPLE else None


def rough_space(part: pb.Part) -> Space | None:
    """As `declared_space`, but with doubles, and also one with no values, such as Discrete(0)."""

    def rule(box: pb.Bounds) -> np.ndarray[Any, Any]:
        bounds = _declared(box)
        return bounds.astype(np.float64) if bounds.dtype.kind == "f" else bounds

    with contextlib.suppress(ValueError):
        return read_space(_translate(part, rule, 0, count(1)))
    if part.form == pb.FORM_DISCRETE:
        # Gymnasium makes no smaller one.
        discrete: spaces.Discrete[np.int64] = spaces.Discrete(1)
        discrete.n = np.int64(pb.Count.FromString(part.packed.content).number)
        return discrete
    if part.form == pb.FORM_BOX:
        shape = read_shape(pb.Bounds.FromString(part.packed.content).dimensions, 8)
        return spaces.Box(-math.inf, math.inf, shape, np.float64)
    inner = [(each.key, space) for each in _parts(part) if (space := rough_space(each)) is not None]
    if part.form == pb.FORM_DICT:
        return spaces.Dict(inner)
    return spaces.Tuple(space for _, space in inner) if part.form == pb.FORM_TUPLE else None
