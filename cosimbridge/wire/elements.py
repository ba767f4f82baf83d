"""A value of any space as one row of numbers, with an element of its arrays in each place."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.wire.spaces import Space


def leaf_values(space: Any, value: Any) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in space.spaces if isinstance(space, spaces.Dict) else range(len(space)):
            yield from leaf_values(space[key], value[key])  # type: ignore[index]
    else:
        yield np.ravel(value)


def flatten(space: Space, observation: Any) -> Any:
    """As Gymnasium's. An observation may be out of bounds, and such a choice is all zeros."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([flatten(part, observation[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate(list(map(flatten, space.spaces, observation)))
    if isinstance(space, spaces.Discrete):
        return (np.arange(int(space.n)) == observation - space.start).astype(space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        pairs = zip(space.nvec.flat, np.ravel(observation - space.start), strict=True)
        return np.concatenate([np.arange(n) == taken for n, taken in pairs]).astype(space.dtype)
    return spaces.flatten(space, observation)


def leaves(space: Space) -> Iterator[Space]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from leaves(part)
    else:
        yield space


def leaf_bounds(leaf: Any) -> tuple[Any, Any]:
    if isinstance(leaf, spaces.Box):
        return leaf.low.ravel(), leaf.high.ravel()
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape, np.int64).ravel(), np.ones(leaf.shape, np.int64).ravel()
    counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return np.ravel(leaf.start), np.ravel(leaf.start + counts - 1)


def rebuild(space: Any, numbers: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: rebuild(part, numbers) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(rebuild(part, numbers) for part in space.spaces)
    values = np.array([next(numbers) for _ in range(int(np.prod(space.shape)))])
    if space.dtype.kind != "f" and values.dtype.kind == "f":
        values = np.rint(values)
    return values.astype(space.dtype).reshape(space.shape)[()]
