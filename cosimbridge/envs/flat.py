"""Actions of any space as one flat vector, which is what most learners can produce."""

from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.errors import InvalidAction
from cosimbridge.wire.codec import SpaceMismatch, make_codec, refuse
from cosimbridge.wire.elements import leaf_bounds, leaf_values, leaves, rebuild
from cosimbridge.wire.spaces import Space


class FlatActions:
    """`count` actions of one space, side by side.

    They form a MultiDiscrete from zero if all parts are discrete, and otherwise a Box. In that
    Box, a discrete part is a number that is rounded to the nearest choice.
    """

    def __init__(self, space: Space, count: int) -> None:
        self._nested, self._count = space, count
        parts = list(leaves(space))
        low, high = (np.concatenate(side) for side in zip(*map(leaf_bounds, parts), strict=True))
        self.space: Space
        if any(isinstance(leaf, spaces.Box) for leaf in parts):
            wide = any(isinstance(x, spaces.Box) and x.dtype == np.float64 for x in parts)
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
        return [rebuild(self._nested, iter(rows[place] + self._offset)) for place in places]

    def flatten(self, action: Any) -> Any:
        """One action of the original space as its part of the flat vector."""
        return np.concatenate(list(leaf_values(self._nested, action))) - self._offset
