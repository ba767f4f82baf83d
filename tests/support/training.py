"""Trains and plays a learner on a small task, in one process."""

import statistics

from cosimbridge.policies.loading import load_policy
from support.cli import ROOT
from support.direct import DirectGym
from support.tasks import UNITS, Model


class SharedLearner:
    """A `policy_of` that gives all nodes one `policy`, made for the first node's spaces."""

    def __init__(self, name, seed=0):
        self._name, self._seed, self.policy = name, seed, None

    def __call__(self, node, spaces):
        self.policy = self.policy or load_policy(self._name, ROOT)(*spaces, seed=self._seed)
        return self.policy


def played(policy_of, play, units, seeds, *, learn=False):
    """The mean return, in plain units."""
    gyms = [DirectGym(policy_of, seed, number, learn=learn) for number, seed in enumerate(seeds)]
    for gym in gyms:
        play(Model(gym, UNITS[units]))
    return statistics.fmean(float(gym.total) for gym in gyms) / UNITS[units].reward
