"""One policy for nodes whose spaces differ only in size, such as routers of different degree.

It has the largest size of each part. A smaller node's observations get zeros at their ends, the
choices that it lacks are masked, and its other actions are cut to its size.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.envs.masks import allowed_choices, choice_counts
from cosimbridge.wire.catalog import Spaces
from cosimbridge.wire.elements import leaves
from cosimbridge.wire.spaces import Space

_CHOICES = (spaces.Discrete, spaces.MultiDiscrete)


def common_spaces(each: Sequence[Spaces]) -> Spaces:
    """Raises ValueError if they differ in more than size."""
    actions = [one.action_space for one in each]
    observation = _common([one.observation_space for one in each], choices=True)
    # Only an action of one part can have a mask.
    action = _common(actions, choices=isinstance(actions[0], _CHOICES))
    return Spaces(observation, action, plain=False)


def _keys(space: Any) -> list[Any] | None:
    if isinstance(space, spaces.Dict):
        return list(space.spaces)
    return list(range(len(space))) if isinstance(space, spaces.Tuple) else None


def _common(each: Sequence[Any], *, choices: bool) -> Space:
    first, keys = each[0], _keys(each[0])
    if len({(type(s), s.dtype, len(s.shape or ()), repr(_keys(s))) for s in each}) > 1:
        raise ValueError("they differ in more than size")
    if keys is not None:
        parts = [(key, _common([s[key] for s in each], choices=choices)) for key in keys]
        is_dict = isinstance(first, spaces.Dict)
        return spaces.Dict(parts) if is_dict else spaces.Tuple(part for _, part in parts)
    shape = tuple(map(max, zip(*(s.shape for s in each), strict=True)))
    if isinstance(first, spaces.MultiBinary):
        return spaces.MultiBinary(shape)
    if isinstance(first, spaces.Box):
        low, high = (_agreed([getattr(s, side) for s in each], shape) for side in ("low", "high"))
        return spaces.Box(low, high, shape, low.dtype)
    start = _agreed([np.asarray(s.start) for s in each], shape)
    counts = [choice_counts(s).reshape(s.shape) for s in each]
    if not choices and any(not np.array_equal(own, counts[0]) for own in counts):
        raise ValueError("the choices in a Dict or Tuple of actions cannot be masked")
    most = np.max([_padded(own, np.ones(shape, int)) for own in counts], axis=0)
    if isinstance(first, spaces.Discrete):
        return spaces.Discrete(int(most), start=int(start))
    return spaces.MultiDiscrete(most, first.dtype, start=start)


def _corner(shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(map(slice, shape))


def _padded(array: Any, blank: Any) -> Any:
    whole = np.array(blank)
    whole[_corner(np.shape(array))] = array
    return whole


def _agreed(bounds: Sequence[Any], shape: tuple[int, ...]) -> Any:
    whole = np.zeros(shape, bounds[0].dtype)
    for own in bounds:
        whole = _padded(own, whole)
    if any((whole[_corner(own.shape)] != own).any() for own in bounds):
        raise ValueError("they differ in their bounds")
    return whole


def _resized(space: Any, value: Any) -> Any:
    """A value of a smaller or a larger space, in the shape of this one."""
    if value is None or isinstance(space, spaces.Discrete):
        return value
    if (keys := _keys(space)) is not None:
        parts = {key: _resized(space[key], value[key]) for key in keys}
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    blank = np.zeros(space.shape, space.dtype) + getattr(space, "start", False)
    return _padded(np.asarray(value)[_corner(space.shape)], blank)


def places(own: Any, common: Any, widths: Sequence[int]) -> Any:
    """Which of a network's numbers stand for the smaller space.

    `widths` has, for each element of the larger one, its count of choices, or 0 for one number.
    """
    counts = np.maximum(widths, 1)
    firsts, at = np.cumsum(counts) - counts, 0
    found: list[int] = []
    for mine, theirs in zip(leaves(own), leaves(common), strict=True):
        shape = theirs.shape or ()
        elements = np.arange(at, at := at + math.prod(shape)).reshape(shape)
        kept = np.ravel(elements[_corner(mine.shape or ())])
        for i, element in enumerate(kept.tolist()):
            count = choice_counts(mine)[i] if widths[element] else 1
            found += range(firsts[element], firsts[element] + count)
    return np.array(found)


class Padding:
    """Translates between one node's spaces and the larger ones of its policy."""

    def __init__(self, own: Spaces, common: Spaces) -> None:
        self._own, self._common = own, common
        mine, theirs = own.action_space, common.action_space
        #: Where its choices are among the policy's, if the action can have a mask.
        self._places: Any = None
        if isinstance(mine, _CHOICES):
            self._counts = choice_counts(theirs)
            self._firsts = np.cumsum(self._counts) - self._counts
            self._places = places(mine, theirs, self._counts.tolist())

    def observation(self, value: Any) -> Any:
        return _resized(self._common.observation_space, value)

    def policys_action(self, action: Any) -> Any:
        return _resized(self._common.action_space, action)

    def nodes_action(self, action: Any) -> Any:
        return _resized(self._own.action_space, action)

    def info(self, info: Mapping[str, Any]) -> dict[str, Any]:
        padded = dict(info)
        if "forced_action" in info:
            padded["forced_action"] = self.policys_action(info["forced_action"])
        if self._places is not None:
            mask = np.zeros(self._counts.sum(), np.int8)
            mask[self._firsts] = 1  # A part that it lacks has one choice.
            mask[self._places] = allowed_choices(self._own.action_space, info)
            is_single = isinstance(self._own.action_space, spaces.Discrete)
            padded["action_mask"] = mask if is_single else tuple(np.split(mask, self._firsts[1:]))
        return padded
