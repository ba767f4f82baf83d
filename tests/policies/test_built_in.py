"""The built-in learners, on tasks with a known answer."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from cosimbridge import Decision, Transition
from cosimbridge.policies.actor_critic import ActorCritic
from cosimbridge.policies.q_learning import QLearning
from cosimbridge.policies.simple import Constant, Random

SEEN = Box(0, 2000, (1,))


def decide(policy, value, explore, **info):
    return policy.act(
        [Decision(episode=0, node="a", observation=[value], info=info)], explore=explore
    )[0]


def transition(value=0, action=0, reward=0.0, *, over=False, number=0, **info):
    return Transition(
        episode=0, node="a", observation=[value], action=action, reward=reward, info=info,
        next_observation=[value], terminated=over, truncated=False,
        decision_info={"decision": number},
    )  # fmt: skip


def train_on_signs(policy, steps, seed=0):
    """The best action is 1 on seeing 1000, and 2 on seeing 1001."""
    for sign in np.random.default_rng(seed).integers(2, size=steps):
        action = decide(policy, 1000 + sign, True)
        policy.observe([transition(1000 + sign, action, -abs(action - 1 - sign), over=True)])


@pytest.mark.parametrize(
    "options", [{}, {"memory": "replay"}, {"memory": "on-policy", "n_step": 3}], ids=str
)
@pytest.mark.parametrize(
    ("cls", "space"),
    [
        (ActorCritic, Discrete(2, start=1)),
        (ActorCritic, Box(0, 3, ())),
        (QLearning, Discrete(2, start=1)),
    ],
)
def test_it_learns_from_observations_far_from_zero(cls, space, options):
    policy = cls(SEEN, space, seed=0, batch_size=16, **options)
    train_on_signs(policy, 1200)
    policy.set_drawing(False)
    before = policy.get_weights()
    assert [decide(policy, 1000 + sign, False) for sign in (0, 1)] == pytest.approx([1, 2], abs=0.3)
    assert all((array == before[name]).all() for name, array in policy.get_weights().items())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rate", [0.003, 0.01])
def test_replay_keeps_a_continuous_policy_near_its_good_samples(rate, seed):
    options = {"memory": "replay", "batch_size": 16, "learning_rate": rate, "train_every": 8}
    policy = ActorCritic(SEEN, Box(0, 3, ()), seed=seed, **options)
    train_on_signs(policy, 4000, seed)
    policy.set_drawing(False)
    assert [decide(policy, 1000 + sign, False) for sign in (0, 1)] == pytest.approx([1, 2], abs=0.2)


@pytest.mark.parametrize("cls", [ActorCritic, QLearning, Random])
@pytest.mark.parametrize("explore", [True, False])
def test_masks_are_honoured(cls, explore):
    one = cls(SEEN, Discrete(3), seed=0)
    assert {decide(one, i, explore, action_mask=np.int8([0, 0, 1])) for i in range(40)} == {2}
    if cls is not QLearning:
        two, mask = cls(SEEN, MultiDiscrete([2, 3]), seed=0), (np.int8([0, 1]), np.int8([1, 0, 0]))
        assert {tuple(decide(two, i, explore, action_mask=mask)) for i in range(40)} == {(1, 0)}


def test_a_constant_that_is_masked_leaves_it_to_the_simulator():
    policy = Constant(SEEN, MultiDiscrete([2, 3]), seed=0, action=[1, 2])
    assert decide(policy, 0, True, action_mask=(np.int8([0, 1]), np.int8([1, 1, 0]))) is None


@pytest.mark.parametrize("batch", [1, 25])
def test_schedules_count_transitions_whatever_the_batch(batch):
    policy = QLearning(
        SEEN, Discrete(2), seed=0, anneal_steps=200, learning_rate=0.1, batch_size=batch
    )
    for _ in range(100 // batch):
        policy.observe([transition(over=True)] * batch)
    assert policy.learning_rate == pytest.approx(0.05)
