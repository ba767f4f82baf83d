"""Actions of any space as one flat vector, which is what most learners can produce."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.errors import InvalidAction
from cosimbridge.wire.codec import SpaceMismatch, make_codec, refuse
from cosimbridge.wire.spaces import Space


class FlatActions:
    """`count` actions of one space, side by side.

    They form a MultiDiscrete from zero if all parts are discrete, and otherwise a Box. In that
    Box, a discrete part is a number that is rounded to the nearest choice.
    """

    def __init__(self, space: Space, count: int) -> None:
        self._nested, self._count = space, count
        leaves = list(_leaves(space))
        low, high = (np.concatenate(side) for side in zip(*map(_bounds, leaves), strict=True))
        self.space: Space
        if any(isinstance(leaf, spaces.Box) for leaf in leaves):
            wide = any(isinstance(x, spaces.Box) and x.dtype == np.float64 for x in leaves)
            dtype: Any = np.float64 if wide else np.float32
            self._offset = np.zeros(len(low), np.int8)
            low, high = np.tile(low, count).astype(dtype), np.tile(high, count).astype(dtype)
            self.space = spaces.Box(low, high, dtype=dtype)
        else:
            self._offset = low
            self.space = spaces.MultiDiscrete(np.tile(high - low + 1, count))
        self._codec = make_codec(self.space, "action")

    def pick(self, action: Any, places: list[int]) -> list[Any]:
        """The actions at these places, as values of the original space. The rest is ignored."""
        if action is None:
            return [None] * len(places)
        try:
            flat = self._codec.decode(self._codec.encode(action), 0)
            rows = flat.reshape(self._count, -1)
            # Only the places that count are held to their bounds.
            used = rows[[place if place in places else places[0] for place in range(self._count)]]
            self._codec.encode(used.ravel(), refuse)
        except SpaceMismatch as error:
            raise InvalidAction(f"the action is not in {self.space}: {error}") from None
        return [_rebuild(self._nested, iter(rows[place] + self._offset)) for place in places]

    def flatten(self, action: Any) -> Any:
        """One action of the original space as its part of the flat vector."""
        return np.concatenate(list(_numbers(self._nested, action))) - self._offset


def _numbers(space: Any, value: Any) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in space.spaces if isinstance(space, spaces.Dict) else range(len(space)):
            yield from _numbers(space[key], value[key])  # type: ignore[index]
    else:
        yield np.ravel(value)


def _leaves(space: Space) -> Iterator[Space]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _leaves(part)
    else:
        yield space


def _bounds(leaf: Any) -> tuple[Any, Any]:
    if isinstance(leaf, spaces.Box):
        return leaf.low.ravel(), leaf.high.ravel()
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape, np.int64).ravel(), np.ones(leaf.shape, np.int64).ravel()
    counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return np.ravel(leaf.start), np.ravel(leaf.start + counts - 1)


def _rebuild(space: Any, numbers: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _rebuild(part, numbers) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_rebuild(part, numbers) for part in space.spaces)
    values = np.array([next(numbers) for _ in range(int(np.prod(space.shape)))])
    if space.dtype.kind != "f" and values.dtype.kind == "f":
        values = np.rint(values)
    return values.astype(space.dtype).reshape(space.shape)[()]
