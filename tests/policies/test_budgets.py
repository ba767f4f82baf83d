"""How fast to spend a battery. Sending at the power p earns log2(1 + p), and takes 1 + p units."""

import math
from functools import partial

import pytest
from gymnasium.spaces import Box, Discrete
from support.training import SharedLearner, played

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


def trained(learner, play, episodes, *, drawing=False):
    policy_of = SharedLearner(learner)
    played(policy_of, play, "changed", range(episodes), learn=True)
    policy_of.policy.set_drawing(drawing)
    return policy_of


def trained_return(learner, episodes=60, **task):
    """Of one more episode, in which nothing fails."""
    policy_of = trained(learner, partial(send, **task), episodes)
    return played(policy_of, partial(send, **task | {"failure": 0}), "changed", [episodes])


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


def walk(model):
    """A goal earns 1. It lies five steps to the right, behind a wall."""
    model.declare(2, Discrete(4))
    x = y = 0
    for _ in range(100):
        right, up = [(1, 0), (-1, 0), (0, 1), (0, -1)][model.decide(x, y)]
        to = min(max(x + right, 0), 5), min(max(y + up, 0), 5)
        x, y = (x, y) if to[0] == 3 and to[1] < 4 else to
        if (x, y) == (5, 0):
            model.reward(1)
            break
    model.end(x, y, truncated=(x, y) != (5, 0))


@LEARNERS
def test_the_way_to_a_goal_is_not_spared(learner):
    assert (
        played(trained(learner, walk, 150, drawing=True), walk, "changed", range(200, 240)) >= 0.8
    )


def harvest(model):
    """A store of 20 units gains 4 in half of 100 slots. The node dies when it is empty."""
    model.declare(2, Discrete(4))
    left = 20
    for _ in range(100):
        gain = model.dice.choice([0.5, 2, 8])
        cost = min([1, 2, 4, 6][model.decide(left, gain)], left)
        model.reward(math.log2(1 + gain * (cost - 1) / 2))
        if cost == left:
            return model.end(truncated=False)
        left = min(left - cost + model.dice.choice([0, 4]), 20)
    return model.end(left, gain)


@pytest.mark.long
def test_a_node_that_harvests_neither_dies_nor_hoards():
    """Dynamic programming gives 130.6 to a node that also sees the time."""
    found = played(trained("actor-critic", harvest, 200), harvest, "changed", range(1000, 1200))
    assert found > 0.85 * 130.6
