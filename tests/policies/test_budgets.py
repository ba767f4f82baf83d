"""How fast to spend a battery. Sending at the power p earns log2(1 + p), and takes 1 + p units."""

import math

import pytest
from gymnasium.spaces import Box, Discrete
from support.cli import ROOT
from support.direct import DirectGym
from support.tasks import UNITS, Model

from cosimbridge.policies.loading import load_policy

POWERS = [0.25, 1, 2, 4, 8]
LEARNERS = pytest.mark.parametrize("learner", ["actor-critic", "q-learning"])


def send(model, *, battery=100, steps=1000, truncated=True, any_power=False, failure=0):
    """It sees what it has sent, which is also at its highest in the end, and any battery."""
    model.declare(2, Box(0, 8, (1,)) if any_power else Discrete(len(POWERS)))
    left, sent = battery or math.inf, 0
    for _ in range(steps):
        action = model.decide(sent, left if battery else 0)
        power = float(action[0]) if any_power else POWERS[action]
        model.reward(math.log2(1 + power))
        left, sent = left - 1 - power, sent + math.log2(1 + power)
        if left <= 0 or model.dice.random() < failure:
            return model.end(truncated=False)
    return model.end(truncated=truncated)


def trained_return(learner, episodes=60, **task):
    """Of one more episode, in which nothing fails."""
    made = []

    def policy_of(node, spaces):
        made[:] = made or [load_policy(learner, ROOT)(*spaces, seed=0)]
        return made[0]

    for episode in range(episodes):
        send(Model(DirectGym(policy_of, episode, episode, learn=True), UNITS["changed"]), **task)
    made[0].set_drawing(False)
    gym = DirectGym(policy_of, episodes)
    send(Model(gym, UNITS["changed"]), **task | {"failure": 0})
    return gym.total / UNITS["changed"].reward


@LEARNERS
@pytest.mark.parametrize(("battery", "episodes"), [(100, 60), (1000, 10)])
def test_it_finds_the_power_that_earns_most_for_a_unit(learner, battery, episodes):
    """That is 0.528 at the power 2, and 0.5 at the next best. Random play gets 0.42."""
    assert trained_return(learner, episodes, battery=battery) > 0.505 * battery


def test_it_comes_near_that_among_all_powers():
    """The best is e - 1, with 0.531 for a unit. Random play gets 0.44."""
    assert trained_return("actor-critic", 120, any_power=True) > 50


@LEARNERS
@pytest.mark.parametrize("truncated", [True, False])
def test_it_saves_nothing_for_after_a_time_limit(learner, truncated):
    """In 15 steps, the power 2 earns 23.8, the power 4 earns 34.8, and the power 8 earns 38.0."""
    assert trained_return(learner, steps=15, truncated=truncated) > 35


@LEARNERS
def test_a_counter_is_not_taken_for_a_battery(learner):
    """With no battery, the highest power is best. Some lives end early, whatever they do."""
    found = trained_return(learner, battery=None, steps=40, truncated=False, failure=0.005)
    assert found > 0.95 * 40 * math.log2(9)
