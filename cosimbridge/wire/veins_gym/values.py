"""Values to and from veins-gym's messages, which carry neither shape nor dtype."""

import math
import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.wire import veins_gym_pb2 as pb
from cosimbridge.wire.codec import SpaceMismatch
from cosimbridge.wire.spaces import Space

_UINT64 = 1 << 64


def read_numbers(message: pb.Space) -> list[Any] | None:
    """None for a Dict, a Tuple or an empty message."""
    match message.WhichOneof("value"):
        case "box":
            return message.box.values[:]
        case "multi_binary":
            return list(message.multi_binary.values)
        case "discrete":
            return [_signed(message.discrete.value)]
        case "multi_discrete":
            return [_signed(number) for number in message.multi_discrete.values]
    return None


def _signed(number: int) -> int:
    return number - _UINT64 if number >= _UINT64 // 2 else number


def describe(message: pb.Space) -> str:
    if (numbers := read_numbers(message)) is not None:
        return f"{reprlib.repr(numbers)} ({len(numbers)} number{'s' * (len(numbers) != 1)})"
    if message.HasField("dict"):
        return f"a dict with {reprlib.repr([item.key for item in message.dict.values])}"
    return f"a tuple of {len(message.tuple.values)}" if message.HasField("tuple") else "missing"


def read_value(message: pb.Space, space: Space, path: str) -> Any:
    """A value in the shape of its space, with the numbers as sent. Raises SpaceMismatch."""
    if isinstance(space, spaces.Dict):
        items = {item.key: item.value for item in message.dict.values}
        if items.keys() != space.spaces.keys() or len(items) != len(message.dict.values):
            raise SpaceMismatch(
                f"{path} is {describe(message)}, expected a dict with {list(space)}"
            )
        return {k: read_value(items[k], part, f"{path}[{k!r}]") for k, part in space.items()}
    if isinstance(space, spaces.Tuple):
        if len(message.tuple.values) != len(space):
            raise SpaceMismatch(f"{path} is {describe(message)}, expected a tuple of {len(space)}")
        pairs = enumerate(zip(message.tuple.values, space.spaces, strict=True))
        return tuple(read_value(item, part, f"{path}[{i}]") for i, (item, part) in pairs)
    # Any kind of numbers will do, as long as the space can hold them.
    numbers, shape = read_numbers(message), space.shape or ()
    if numbers is None or len(numbers) != math.prod(shape):
        raise SpaceMismatch(
            f"{path} is {describe(message)}, expected {math.prod(shape)} for {space}"
        )
    if isinstance(space, spaces.Discrete):
        return int(numbers[0]) if float(numbers[0]).is_integer() else numbers[0]
    return np.array(numbers).reshape(shape)


def write_value(message: pb.Space, space: Space, value: Any) -> None:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            write_value(message.dict.values.add(key=key).value, part, value[key])
    elif isinstance(space, spaces.Tuple):
        for part, item in zip(space.spaces, value, strict=True):
            write_value(message.tuple.values.add(), part, item)
    elif isinstance(space, spaces.Discrete):
        message.discrete.value = int(value) % _UINT64
    elif isinstance(space, spaces.MultiDiscrete):
        message.multi_discrete.values.extend(int(n) % _UINT64 for n in np.ravel(value))
    elif isinstance(space, spaces.MultiBinary):
        message.multi_binary.values.extend(np.ravel(value).astype(bool).tolist())
    else:
        message.box.values.extend(np.ravel(value).astype(np.float64).tolist())


def _flat(space: Space, value: Any) -> list[Any]:
    if isinstance(space, spaces.Dict):
        return [n for key, part in space.items() for n in _flat(part, value[key])]
    if isinstance(space, spaces.Tuple):
        return [n for pair in zip(space.spaces, value, strict=True) for n in _flat(*pair)]
    return list(np.ravel(value).tolist())


def check_flat(space: Space, field: str) -> None:
    """Raises ValueError unless `write_flat` can put each value of the space into that field."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = list(space.values() if isinstance(space, spaces.Dict) else space.spaces)
        for part in parts:
            check_flat(part, field)
        size = len(parts)
    else:
        size = math.prod(space.shape or ())
        if field != "box" and np.dtype(space.dtype).kind == "f":
            raise ValueError(f"it takes whole numbers, and the actions are {space}")
    if field == "discrete" and size > 1:
        raise ValueError(f"it takes one number, and the actions are {space}")


def write_flat(message: pb.Space, space: Space, value: Any, field: str) -> None:
    """Puts all numbers of a value into one field, whatever its space."""
    numbers = _flat(space, value)
    if field == "box":
        message.box.values.extend(numbers)
    elif field == "discrete":
        message.discrete.value = int(numbers[0]) % _UINT64
    else:
        message.multi_discrete.values.extend(int(n) % _UINT64 for n in numbers)
