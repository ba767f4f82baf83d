"""Observations as the rows of numbers that learners get."""

import numpy as np
from gymnasium import spaces

from cosimbridge.wire.elements import flatten

CHOICES = spaces.Tuple(
    [spaces.Discrete(3, start=-1), spaces.MultiDiscrete([[2, 3]], start=[[0, 5]])]
)


def test_an_observation_is_flattened_as_gymnasium_does_it():
    space = spaces.Dict(a=CHOICES, b=spaces.Box(0, 1, (2, 2)), c=spaces.MultiBinary(2), seed=0)
    for value in (space.sample() for _ in range(20)):
        ours, theirs = flatten(space, value), spaces.flatten(space, value)
        assert (ours.tolist(), ours.dtype) == (theirs.tolist(), theirs.dtype)


def test_a_choice_that_is_out_of_bounds_is_none_of_the_choices():
    assert flatten(CHOICES, (-2, np.array([[2, 5]]))).tolist() == [0, 0, 0, 0, 0, 1, 0, 0]
    assert flatten(CHOICES, (2, np.array([[1, 4]]))).tolist() == [0, 0, 0, 0, 1, 0, 0, 0]
