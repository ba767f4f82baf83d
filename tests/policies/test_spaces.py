"""The built-in learners in nested spaces."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from cosimbridge import Decision, ScenarioError, Transition
from cosimbridge.policies.actor_critic import ActorCritic
from cosimbridge.policies.parts.heads import make_head
from cosimbridge.policies.q_learning import QLearning

NESTED = Dict(
    [
        ("power", Box(10, 20, (1,))),
        ("more", Tuple([Discrete(3, start=1), MultiBinary(2)])),
        ("lanes", MultiDiscrete([2, 3])),
    ]
)


def wanted(sign):
    return {"power": [13 + 4 * sign], "more": (1 + 2 * sign, [sign, 1]), "lanes": [1, 2 * sign]}


def numbers(action):
    return np.hstack([action["power"], *action["more"], action["lanes"]])


@pytest.mark.long
@pytest.mark.parametrize("forced", [False, True])
def test_actor_critic_learns_each_part_of_a_nested_action(forced):
    policy = ActorCritic(Discrete(2), NESTED, seed=0, play="likeliest")
    NESTED.seed(0)
    for sign in np.random.default_rng(0).integers(2, size=1500):
        where = {"episode": 0, "node": "a", "observation": sign}
        (action,) = policy.act([Decision(**where, info={})], explore=True)
        assert action in NESTED
        info = {"forced_action": (action := NESTED.sample())} if forced else {}
        reward = -np.abs(numbers(action) - numbers(wanted(sign))).sum()
        rest = {"next_observation": sign, "terminated": True, "truncated": False, "info": {}}
        policy.observe(
            [Transition(**where, action=action, reward=reward, decision_info=info, **rest)]
        )
    for sign in (0, 1):
        decision = Decision(episode=0, node="a", observation=sign, info={})
        found, right = numbers(policy.act([decision], explore=False)[0]), numbers(wanted(sign))
        assert (found[0], *found[1:]) == (pytest.approx(right[0], abs=1), *right[1:])


@pytest.mark.parametrize("space", [NESTED, Box(0, 1, (2,)), MultiDiscrete([2, 3])], ids=type)
def test_a_heads_slopes_are_those_of_its_log_probability_and_entropy(space):
    head, dice = make_head(space), np.random.default_rng(0)
    outputs, masks = dice.normal(size=(4, head.size)), np.ones((4, head.size), bool)
    codes = head.draw(outputs, masks, dice)
    _, _, *slopes = head.judge(outputs, masks, codes)
    for place, step in enumerate(1e-6 * np.eye(head.size)):
        above, below = (head.judge(outputs + s, masks, codes)[:2] for s in (step, -step))
        for slope, up, down in zip(slopes, above, below, strict=True):
            assert slope[:, place] == pytest.approx((up - down) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("cls", [ActorCritic, QLearning])
def test_a_learner_refuses_to_load_what_has_its_keys_in_another_order(cls, tmp_path):
    def make(keys):
        return cls(Tuple([Dict([(key, Box(0, 1, (1,))) for key in keys])]), Discrete(2), seed=0)

    make("ba").save(tmp_path)
    make("ba").load(tmp_path)
    with pytest.raises(ScenarioError, match=r"in the order observation\.0\.b, observation\.0\.a"):
        make("ab").load(tmp_path)
