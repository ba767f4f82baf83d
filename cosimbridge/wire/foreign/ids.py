"""The place of a node's id within an observation or an action."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.errors import suggest
from cosimbridge.wire.spaces import Space


class IdPlace:
    """Follows Dict keys, Tuple positions and an array index down to one number.

    A path that does not lead there raises ValueError.
    """

    def __init__(self, space: Space, path: Sequence[str]) -> None:
        self._space = space
        self._key: Any = None
        self._inner: IdPlace | None = None
        #: The space without the id. None if the id is all that there is.
        self.rest: Space | None = None
        #: The ids that the space allows, if it is one of whole numbers.
        self.ids: range | None
        if isinstance(space, spaces.Dict | spaces.Tuple):
            self._enter(space, path)
        else:
            self._pick(space, path)

    def _enter(self, space: Any, path: Sequence[str]) -> None:
        if not path:
            raise ValueError(f"this leads to {space}; go on with a dot and a key or position")
        if isinstance(space, spaces.Dict):
            keys = space.spaces  # One may itself hold dots.
            used = next((n for n in range(len(path), 0, -1) if ".".join(path[:n]) in keys), 0)
            self._key = ".".join(path[:used])
            if not used:
                raise ValueError(f"there is no key {path[0]}; {suggest(path[0], space.keys())}")
        else:
            used, self._key = 1, _position(path[0], len(space), space)
        self._inner = IdPlace(space[self._key], path[used:])
        self.ids = self._inner.ids
        parts = self._replace(space.spaces, self._inner.rest)
        self._unwrapped = isinstance(parts, tuple) and len(parts) == 1 < len(space)
        if isinstance(parts, dict):
            self.rest = spaces.Dict(list(parts.items())) if parts else None
        elif parts:
            self.rest = parts[0] if self._unwrapped else spaces.Tuple(parts)

    def _pick(self, space: Any, path: Sequence[str]) -> None:
        size = math.prod(space.shape)
        if len(path) > 1 or (path and not space.shape):
            raise ValueError(f"{space} has no part {'.'.join(path)}")
        if size > 1 and len(space.shape) > 1:
            raise ValueError(f"{space} would lose its shape; an index needs one dimension")
        if size > 1 and not path:
            raise ValueError(f"this leads to {space}; go on with a dot and an index")
        self._key = at = _position(path[0], size, space) if path else 0
        self.ids = None
        if isinstance(space, spaces.Box):
            if space.dtype and space.dtype.kind != "f":
                self.ids = range(int(space.low.flat[at]), int(space.high.flat[at]) + 1)
            if size > 1:
                low, high, dtype = np.delete(space.low, at), np.delete(space.high, at), space.dtype
                self.rest = spaces.Box(low, high, dtype=dtype)  # type: ignore[arg-type]
        elif isinstance(space, spaces.MultiBinary):
            self.ids = range(2)
            self.rest = spaces.MultiBinary(size - 1) if size > 1 else None
        else:
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            start = np.ravel(space.start)
            self.ids = range(start[at], start[at] + counts[at])
            if size > 1:
                self.rest = spaces.MultiDiscrete(np.delete(counts, at), start=np.delete(start, at))

    def _replace(self, parts: Any, new: Any) -> Any:
        """A dict or tuple with `new` at the key, or with nothing there if it is None."""
        pairs = parts.items() if isinstance(parts, dict) else enumerate(parts)
        kept = {k: new if k == self._key else part for k, part in pairs}
        if new is None:
            del kept[self._key]
        return kept if isinstance(parts, dict) else tuple(kept.values())

    def read(self, value: Any) -> Any:
        if self._inner:
            return self._inner.read(value[self._key])
        return np.ravel(value)[self._key].item()

    def remove(self, value: Any) -> Any:
        """A value of `rest`."""
        if self.rest is None:
            return None
        if not self._inner:
            return np.delete(value, self._key)
        parts = self._replace(value, self._inner.remove(value[self._key]))
        return parts[0] if self._unwrapped else parts

    def insert(self, rest: Any, number: int) -> Any:
        """A value of the whole space, except for its dtype: float32 would round a large id."""
        if not self._inner:
            if self.rest is None:
                return number
            return np.insert(np.asarray(rest, object), self._key, number)
        if isinstance(self._space, spaces.Dict):
            parts = rest or {}
            parts = parts | {self._key: self._inner.insert(parts.get(self._key), number)}
            return {key: parts[key] for key in self._space}
        items = [rest] if self._unwrapped else list(rest or ())
        inner = None if self._inner.rest is None else items.pop(self._key)
        items.insert(self._key, self._inner.insert(inner, number))
        return tuple(items)


def _position(word: str, count: int, space: Space) -> int:
    if not re.fullmatch(r"-?\d{1,9}", word, re.ASCII) or not -count <= int(word) < count:
        raise ValueError(f"expected a position from 0 to {count - 1} in {space}, not {word}")
    return int(word) % count
