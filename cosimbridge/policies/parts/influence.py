"""Whether a node's actions change what it sees next, and when its life ends.

Each array has a row for each step.
"""

import math

import numpy as np

from cosimbridge.policies.parts.budget import Budget
from cosimbridge.policies.parts.network import Array

# So many standard errors are no chance, even among some thousand pairs of action and input.
_EVIDENCE = 4.5
_RANK_EVIDENCE = 8
# Of all its changes. A battery may also be charged a little, or be read with noise.
_ONE_WAY = 0.5
# With fewer, an input marks a place or a phase, and does not show what each step uses.
_LEAST_LEVELS = 4
#: More would show only an effect that is too weak to matter.
MOST_SAMPLES = 4096


def moved_inputs(surprise: Array, before: Array, after: Array) -> Array:
    """Whether actions change each. Only the dice made the `surprise`, so a link is its effect."""
    moved: Array = _linked(surprise, after) | _linked(surprise, after - before)
    return moved


def sets_ends(surprise: Array, moved: Array, ended: Array) -> bool:
    """Whether actions end a life, or the `moved` inputs announce its end, as a full queue may."""
    is_announced = any(_is_lowest(sign * each, ended) for each in moved.T for sign in (1, -1))
    return is_announced or bool(_linked(surprise, ended[:, None].astype(float)).any())


def trends(before: Array, after: Array) -> Array:
    """For each input: 1 if it falls step by step, -1 if it rises so, and else 0."""
    net, gross = (before - after).sum(axis=0), np.abs(before - after).sum(axis=0)
    signs: Array = np.sign(net).astype(int) * (np.abs(net) > _ONE_WAY * gross)
    for column in np.flatnonzero(signs):
        signs[column] *= len(np.unique(before[:, column])) >= _LEAST_LEVELS
    return signs


def budgets(inputs: Array, signs: Array, ended: Array) -> list[Budget]:
    """The inputs with a trend that has gone far when a life ends. Some may be mere counters."""
    found = [Budget(column, sign) for column, sign in enumerate(signs.tolist()) if sign]
    return [each for each in found if _is_lowest(each.sign * inputs[:, each.column], ended)]


def _is_lowest(values: Array, ended: Array) -> bool:
    """Whether they are lower at the ends than by chance. Ranks show that after a few lives."""
    if not ended.any():
        return False
    shares = np.searchsorted(np.sort(values), values[ended], side="right") / len(values)
    rarity = float(-np.log(shares).mean())  # By chance it is 1.
    # Chernoff's bound on the logarithm of the chance.
    return rarity > 1 and len(shares) * (rarity - 1 - math.log(rarity)) > _RANK_EVIDENCE


def _linked(surprise: Array, outcomes: Array) -> Array:
    centred = outcomes - outcomes.mean(axis=0)
    total, variance = surprise.T @ centred, np.square(surprise).T @ np.square(centred)
    linked: Array = (total**2 > _EVIDENCE**2 * variance).any(axis=0)
    return linked
