"""The actions of the `constant` baselines: a small grid over all that the nodes can do."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.wire.elements import leaf_bounds, leaves, rebuild
from cosimbridge.wire.spaces import Space

_MOST = 16
# For each number, the most of these that fit.
_POINTS = (5, 4, 3)


def constant_actions(each: Sequence[Space]) -> dict[str, Any]:
    """By label, those that lie in all these spaces. A number with no bounds has no grid."""
    space = each[0]
    if all(isinstance(one, spaces.Discrete) for one in each):
        lows, highs = zip(*map(leaf_bounds, each), strict=True)
        count = max(int(min(highs)[0] - max(lows)[0]) + 1, 0)
        choices = np.linspace(max(lows)[0], min(highs)[0], min(count, _MOST)).round().astype(int)
        return {f"constant {action}": action for action in choices.tolist()}
    found = {}
    for row in _grid(space):
        action = rebuild(space, iter(row))
        if all(one.contains(np.asarray(action) if one.shape == () else action) for one in each):
            shown = " ".join(f"{number:g}" for number in row)
            found[f"constant {shown}"] = action
    return found


def _grid(space: Space) -> list[Sequence[float]]:
    bounds = [
        (float(low), float(high), np.dtype(leaf.dtype).kind != "f")
        for leaf in leaves(space)
        for low, high in zip(*leaf_bounds(leaf), strict=True)
    ]
    if not np.isfinite(bounds).all():
        return []

    def steps(count: int) -> list[list[float]]:
        lines = ((np.linspace(low, high, count), whole) for low, high, whole in bounds)
        return [(line.round() if whole else line).tolist() for line, whole in lines]

    for count in _POINTS:
        lines = [sorted(set(line)) for line in steps(count)]
        if math.prod(map(len, lines)) <= _MOST:
            return list(itertools.product(*lines))
    # All elements go from their lowest values to their highest together.
    return list(zip(*steps(_POINTS[0]), strict=True))
