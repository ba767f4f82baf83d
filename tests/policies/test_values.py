"""What the built-in learners come to expect, on tasks whose values are known.

With one-hot observations and no hidden layer, a network is a table.
"""

import numpy as np
import pytest
from gymnasium.spaces import Discrete

from cosimbridge import Decision, Transition
from cosimbridge.policies.actor_critic import ActorCritic
from cosimbridge.policies.q_learning import QLearning

STEPS = 2000
TABLE = {"hidden": [], "normalize": False, "gamma": 0.5, "batch_size": 16}
# The values are then in the units of the rewards, and those of the best policy.
TABLE |= {"scale_rewards": False, "play": "likeliest", "train_every": 4, "n_step": 1}
RATES = {"learning_rate": 0.1, "anneal_steps": STEPS}
OWN = {ActorCritic: {"entropy": 0.01}, QLearning: {"epsilon_end": 1.0, "target_every": 50}}
each = pytest.mark.parametrize("cls", [ActorCritic, QLearning])


def train(cls, task, **options):
    """`task(state, action, number)` gives the reward, the next state, the end and the info."""
    policy = cls(Discrete(2), Discrete(2), seed=0, **TABLE | RATES | OWN[cls] | options)
    episode, state, info = 0, 0, {"decision": 0}
    for _ in range(STEPS):
        where = {"episode": episode, "node": "a", "observation": state}
        (action,) = policy.act([Decision(**where, info=info)], explore=True)
        reward, state, end, after = task(state, action, info["decision"])
        after = after | {"decision": info["decision"] + 1}
        ends = {"terminated": end == "terminated", "truncated": end == "truncated"}
        outcome = {"action": action, "reward": reward, "next_observation": state, "info": after}
        policy.observe([Transition(**where, **ends, **outcome, decision_info=info)])
        episode, state, info = (episode + 1, 0, {"decision": 0}) if end else (episode, state, after)
    return policy


def table(policy, network):
    weights = policy.get_weights()
    return weights[f"{network}.0.weight"] + weights[f"{network}.0.bias"]


def values(policy):
    if isinstance(policy, QLearning):
        return table(policy, "q").max(axis=1)
    return table(policy, "critic")[:, 0]


def best(policy, state=0):
    return policy.act([Decision(episode=0, node="a", observation=state, info={})], explore=False)[0]


def one_now_or_more_later(later, **info):
    def task(state, action, number):
        if state:
            return later[action], 1, "terminated", {}
        return (0.0, 1, None, info) if action else (1.0, 0, "terminated", {})

    return task


@each
@pytest.mark.parametrize(("later", "action", "value"), [(4, 1, 2), (1, 0, 1)])
def test_it_waits_for_a_reward_only_if_that_is_worth_it(cls, later, action, value):
    policy = train(cls, one_now_or_more_later([later, later]))
    assert (best(policy), values(policy)[0]) == (action, pytest.approx(value, abs=0.1))


@pytest.mark.parametrize(("mask", "value"), [([1, 1], 4), ([1, 0], 1.5)])
def test_q_learning_expects_the_best_action_that_will_be_allowed(mask, value):
    def task(state, action, number):
        if state:
            return [3, 8][action], 1, "terminated", {}
        return 0.0, 1, None, {"action_mask": np.int8([1, 1] if action else mask)}

    assert table(train(QLearning, task), "q").ravel() == pytest.approx([value, 4, 3, 8], abs=0.1)


@each
@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize(("end", "right"), [("truncated", [2, 2]), ("terminated", [1.5, 1])])
def test_the_future_counts_after_a_time_limit_and_not_after_an_end(cls, n_step, end, right):
    policy = train(cls, lambda state, *_: (1.0, 1, end if state else None, {}), n_step=n_step)
    assert values(policy) == pytest.approx(right, abs=0.05)


@each
@pytest.mark.parametrize(("by", "value"), [("step", 4), ("elapsed", 1)])
def test_the_discount_is_for_a_step_or_for_a_second(cls, by, value):
    def task(state, action, number):
        return (8.0, 1, "terminated", {"elapsed": 5}) if state else (0.0, 1, None, {"elapsed": 3})

    assert values(train(cls, task, discount_by=by)) == pytest.approx([value, 8], abs=0.1)


@each
@pytest.mark.parametrize("window", [3, None])
def test_a_late_credit_teaches_the_decision_that_earned_it(cls, window):
    earned = {}

    def task(state, action, number):
        """The best action is the state. It is paid three decisions later, or at the time limit."""
        earned[number] = float(action == state)
        due = [n for n in list(earned) if n == number - 3 or number == 39]
        credits = [(n, earned.pop(n)) for n in due]
        end = "truncated" if number == 39 else None
        return sum(reward for _, reward in credits), 1 - state, end, {"credits": credits}

    policy = train(cls, task, **{"credit_window": window} if window else {})
    assert [best(policy, 0), best(policy, 1)] == [0, 1]
    assert values(policy) == pytest.approx([2, 2], abs=0.1)
