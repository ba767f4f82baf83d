"""Rule 18: Turn-v0 and Joint-v0, and Gymnasium's own checks."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from support.agents import play
from support.models import ROUNDS

import cosimbridge as cb

TEAM = """
    gym.declare("n[0..2]", Box(1, 9, (1,)), ACT)
    gym.declare("car[*]", Box(1, 9, (1,)), ACT)
    gym.reward("n[2]", 100)
    note(*gym.decide_many({"n[1]": [1], "n[0]": [2]}).values())
    gym.reward("n[0]", 1); gym.reward("car[7]", 10)
    gym.decide("car[7]", [3])
    gym.leave("n[0]", [4]); gym.leave("n[1]")
    gym.reward("n[2]", 2)
    note(gym.decide("n[2]", [5]))
    gym.leave("n[2]", [6])
    gym.reward("car[7]", 20)
    gym.end_episode(truncated=gym.seed == 1)
"""


@pytest.mark.parametrize("limit", [False, True])
def test_rule_18_turn(model, limit):
    with gymnasium.make("cosimbridge/Turn-v0", scenario=model(TEAM)) as env:
        assert env.unwrapped.nodes == ["n[0]", "n[1]", "n[2]", "car[*]"]
        steps = [(env.reset(seed=int(limit))[0], None)] + [env.step(a) for a in (3, 2, 0, 1)]
    seen = [(step[0]["node"], step[0]["observation"][0]) for step in steps]
    assert seen == [(1, 1), (0, 2), (3, 3), (2, 5), (2, 6)]
    assert [step[1] for step in steps[1:]] == [100, 11, 2, 20]
    assert [step[2:4] for step in steps[1:]] == [(False, False)] * 3 + [(not limit, limit)]
    assert model.notes() == ["3 2", "1"]


def test_rule_18_joint(model):
    with gymnasium.make("cosimbridge/Joint-v0", scenario=model(TEAM)) as env:
        assert env.action_space == spaces.MultiDiscrete([4, 4, 4])
        first, _ = env.reset(seed=1)
        with pytest.raises(cb.InvalidAction):
            env.step([4, 0, 0])
        second, last = env.step([2, 3, 99]), env.step([0, 0, 1])
    shown = [(o["observations"].ravel().tolist(), o["due"].tolist()) for o in (first, second[0])]
    assert shown == [([2, 1, 0], [1, 1, 0]), ([4, 1, 5], [0, 0, 1])]
    assert (second[1:4], last[1:4]) == ((103, False, False), (0, False, True))
    assert model.notes() == ["3 2", "1"]


def test_rule_18_nodes_picks_the_team(model):
    with gymnasium.make("cosimbridge/Turn-v0", scenario=model(TEAM), nodes="car[*]") as env:
        assert [step[1] for step in play(env)] == [None, 30]


NESTED = """
    seen = Dict(q=Box(0, 1, (2,)), k=Discrete(2))
    gym.declare("a, b", seen, {})
    gym.declare("c", OBS, ACT)
    note(gym.decide("b", dict(q=[0.5, 1], k=1)))
    gym.end_episode()
"""


@pytest.mark.parametrize(
    ("space", "flat", "arrives"),
    [
        ("Tuple([Discrete(3, start=-1), MultiBinary(1)])", [0, 1], "(-1, array([1], dtype=int8))"),
        (
            "Dict(k=Discrete(3), p=Box(0, 1))",
            [1.8, 0.5],
            "{'k': 2, 'p': array([0.5], dtype=float32)}",
        ),
    ],
)
def test_rule_18_nested_spaces_are_flattened(model, space, flat, arrives):
    scenario = model(NESTED.format(space))
    with gymnasium.make("cosimbridge/Turn-v0", scenario=scenario, nodes="a, b") as env:
        observation = play(env, np.array(flat, env.action_space.dtype))[0][0]["observation"]
        assert sorted(observation) == [0, 0.5, 1, 1]
    with gymnasium.make("cosimbridge/Joint-v0", scenario=scenario, nodes="a, b") as env:
        action = np.array([0, 0, *flat], env.action_space.dtype)
        assert play(env, action)[0][0]["observations"].shape == (2, 4)
    assert model.notes() == [arrives] * 2


@pytest.mark.parametrize("name", ["Turn-v0", "Joint-v0"])
def test_rule_18_unequal_spaces_point_to_nodes(model, name):
    with pytest.raises(cb.ScenarioError, match=r"a has .* c has .*nodes="):
        gymnasium.make(f"cosimbridge/{name}", scenario=model(NESTED.format("ACT")))


def test_check_env_on_a_proxy(master_of):
    check_env(master_of(ROUNDS, restart=True).proxy("n[1]"), skip_render_check=True)


@pytest.mark.parametrize("name", ["Turn-v0", "Joint-v0"])
def test_check_env_on_one_env(model, name):
    with gymnasium.make(f"cosimbridge/{name}", scenario=model(ROUNDS, restart=True)) as env:
        check_env(env.unwrapped)


def test_the_global_state_goes_with_the_news(master_of):
    master = master_of("""
        gym.declare("a", OBS, ACT)
        gym.declare_state(Discrete(9))
        gym.state(3); gym.decide("a", [0]); gym.decide("a", [0])
        gym.state(4); gym.end_episode()
    """)
    env = master.proxy("a")
    assert master.state_space == spaces.Discrete(9)
    calls = [env.reset, lambda: env.step(0), lambda: env.step(0)]
    assert [call() and (env.state(), master.state()) for call in calls] == [(3, 3), (3, 3), (4, 4)]
