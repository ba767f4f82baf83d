"""What a run does for learners that nobody has tuned."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from support.cli import cosim, line_with, record, rows, started, write_scenario
from support.exports import printed_figures

import cosimbridge as cb
from cosimbridge.core.seeds import trial_seed
from cosimbridge.policies.padding import Padding, common_spaces
from cosimbridge.training.constants import constant_actions
from cosimbridge.wire.catalog import Spaces

LEARNER = "[agent.a]\nnodes = *\npolicy = actor-critic\n{}\n[run]\nseed = 0\n{}\n"


def train(folder, model, agent="", run="episodes = 3\neval_episodes = 1", **more):
    cb.run(write_scenario(folder, LEARNER.format(agent, run), model), out=folder / "a", **more)
    return folder / "a"


def returns(run, phase="eval", baseline=""):
    """By seed."""
    totals = {}
    for row in rows(run):
        if (row["phase"], row["baseline"]) == (phase, baseline):
            totals[row["seed"]] = totals.get(row["seed"], 0) + float(row["return"])
    return totals


def without_a_master(folder, seed):
    environment = os.environ | {"COSIM_POLICY": "p.cosim", "COSIM_SEED": seed}
    done = subprocess.run(
        [sys.executable, "model.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return printed_figures(done.stderr)["return"]


def with_load_policy(run, seed):
    total = 0.0
    with cb.MasterEnv(run.parent / "scenario.ini") as master:
        policies = {node: cb.load_policy(run, node) for node in master.nodes}
        seen, infos = master.reset(seed=int(seed))
        while not master.episode_over:
            actions = {node: policies[node](seen[node], infos[node]) for node in master.due}
            seen, rewards, _, _, infos = master.step(actions)
            total += sum(rewards.values())
    return total


def assert_all_play_alike(run):
    """Returns the test's return."""
    tested = run.parent / "tested"
    cosim(
        run.parent,
        "run",
        "--test",
        "--recover-from=a",
        "--set=run.test_episodes=1",
        f"--out={tested}",
    )
    cosim(run.parent, "export", "a", "--out=p.cosim")
    ((seed, total),) = returns(tested, "test").items()
    assert [with_load_policy(run, seed), without_a_master(run.parent, seed)] == [total] * 2
    return total


def drawing(run):
    stored = json.loads((run / "checkpoints/latest/policies.json").read_text())["policies"]
    return {each["drawing"] for each in stored.values()}


# At best, each station sends in one slot of four, and they carry 84 packets. Random play has 50.
ALOHA = """
gym.declare("s[0..3]", OBS, Discrete(2))
stations = {f"s[{i}]": [1] for i in range(4)}
for slot in range(200):
    sent = sum(gym.decide_many(stations, time=slot).values())
    for station in stations:
        gym.reward(station, (sent == 1) / 4)
gym.end_episode(time=200, truncated=True)
"""


@pytest.mark.long
def test_stations_that_must_draw_do_so_wherever_their_policy_is_played(tmp_path):
    run = train(tmp_path, ALOHA, "share = yes")
    assert drawing(run) == {True}
    assert min(returns(run).values()) > 65
    assert assert_all_play_alike(run) > 65
    assert len({row["episode"] for row in rows(run)}) == len(list(run.glob("episodes/*"))) == 4


@pytest.mark.long
def test_after_a_long_training_one_odd_episode_does_not_decide_the_trial(tmp_path):
    """In the trial's first episode, a packet costs what it earns in all others."""
    odd = f"(sent == 1) * (-1 if gym.seed == {trial_seed(0, 0)} else 1)"
    model = ALOHA.replace("200", "50").replace("(sent == 1)", odd)
    rest = LEARNER.format("share = yes", "episodes = 80\neval_episodes = 1")
    cosim(tmp_path, "run", write_scenario(tmp_path, rest, model), "--set=run.seed=0", "--out=a")
    assert drawing(tmp_path / "a") == {True}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["--connect", "kind = external"])
def test_they_also_draw_where_no_trial_can_be_played(tmp_path, way):
    rest = LEARNER.format("share = yes", "episodes = 3\neval_episodes = 1")
    scenario = write_scenario(tmp_path, rest, ALOHA)
    if way == "--connect":
        with cb.MasterEnv(scenario) as master, cb.serve(master) as server:
            cosim(tmp_path, "run", scenario, "--out=a", "--connect", server.address)
    else:
        external = "[simulator]\nkind = external\naddress = tcp://127.0.0.1:0\n"
        (tmp_path / "external.ini").write_text(external + rest)
        with started(tmp_path, "run", "external.ini", "--out=a") as run:
            address = line_with(run, "COSIM_ADDRESS").split("=")[1]
            model = {"command": [sys.executable, "model.py"]}
            with started(tmp_path, **model, env=os.environ | {"COSIM_ADDRESS": address}):
                assert run.communicate(timeout=100) and run.returncode == 0
    assert min(returns(tmp_path / "a").values()) > 65
    cosim(tmp_path, "run", scenario, "--test", "--recover-from=a", "--episodes=1", "--out=b")
    assert min(returns(tmp_path / "b", "test").values()) > 65


# Each router is to pick its shortest queue.
ROUTERS = """
degrees = {"r[0]": 2, "r[1]": 4, "r[2]": 3}
for node, degree in degrees.items():
    gym.declare(node, Box(0, 1, (degree,)), Discrete(degree))
dice = np.random.default_rng(gym.seed)
for t in range(40):
    for node, degree in degrees.items():
        queues = 1 - np.eye(degree)[dice.integers(degree)]
        gym.reward(node, 1 - queues[gym.decide(node, queues, time=t)])
gym.end_episode(time=40, truncated=True)
"""


@pytest.mark.long
@pytest.mark.parametrize("way", ["share = yes", "[federation]"])
def test_routers_of_different_degree_have_one_policy(tmp_path, way):
    run = train(tmp_path, ROUTERS, way, "episodes = 5\neval_episodes = 1\nbaselines = constant")
    assert {row["baseline"] for row in rows(run)} == {"", "constant 0", "constant 1"}
    assert (drawing(run), list(returns(run).values())) == ({False}, [120])
    if way == "share = yes":
        assert assert_all_play_alike(run) == 120


@pytest.mark.long
def test_a_rule_beside_a_federation_keeps_each_nodes_own_spaces(tmp_path):
    rule = """
    class Shortest:
        def __init__(self, observation_space, action_space, *, seed):
            pass

        def act(self, decisions, *, explore):
            return [len(d.observation) - 1 - d.observation[::-1].argmin() for d in decisions]
    """
    rest = "[agent.b]\nnodes = r[0..1]\npolicy = rule.py:Shortest\n"
    rest += LEARNER.format("[federation]", "episodes = 1")
    cb.run(write_scenario(tmp_path, rest, ROUTERS, rule=rule), out=tmp_path / "a")
    assert [row["return"] for row in rows(tmp_path / "a")][:2] == ["40.0"] * 2


def test_padding_fills_observations_masks_choices_and_cuts_actions():
    small = Spaces(Dict(q=Box(1, 9, (1, 2))), MultiDiscrete([3]), plain=False)
    large = Spaces(Dict(q=Box(1, 9, (2, 1))), MultiDiscrete([2, 2]), plain=False)
    common = common_spaces([small, large])
    assert common.action_space == MultiDiscrete([3, 2])
    assert Padding(large, common).observation({"q": [[5], [6]]})["q"].tolist() == [[5, 0], [6, 0]]
    masks = Padding(small, common).info({"action_mask": (np.int8([0, 1, 1]),)})["action_mask"]
    assert [mask.tolist() for mask in masks] == [[0, 1, 1], [1, 0]]
    assert Padding(small, common).nodes_action([2, 0]).tolist() == [2]
    with pytest.raises(ValueError, match="bounds"):
        common_spaces([small, Spaces(Dict(q=Box(0, 9, (2, 1))), MultiDiscrete([2]), plain=False)])


# Shouting earns a node 1, and costs the other 3.
SHOUTING = """
gym.declare("n[0..1]", OBS, Discrete(2))
for t in range(50):
    a, b = gym.decide_many({"n[0]": [0], "n[1]": [0]}, time=t).values()
    gym.reward("n[0]", a - 3 * b)
    gym.reward("n[1]", b - 3 * a)
gym.end_episode(time=50, truncated=True)
"""


@pytest.mark.long
@pytest.mark.parametrize(("reward", "action"), [("own", "1"), ("team", "0")])
def test_with_the_teams_reward_nodes_spare_each_other(tmp_path, reward, action):
    more = f"reward = {reward}\n[agent.a.options]\nplay = likeliest"
    assert {row["action"] for row in rows(train(tmp_path, SHOUTING, more), "timeline")} == {action}


# The weather, which only the state shows, adds far more to a reward than the action does.
WEATHER = """
gym.declare("n", OBS, Discrete(2))
gym.declare_state(Box(0, 1, (1,)))
dice = np.random.default_rng(gym.seed)
for t in range(100):
    gym.state([weather := dice.random()])
    gym.reward("n", 100 * weather + gym.decide("n", [0], time=t))
gym.end_episode(time=100, truncated=True)
"""


@pytest.mark.long
def test_a_critic_that_reads_the_state_explains_what_no_observation_shows(tmp_path):
    run = train(tmp_path, WEATHER, "[agent.a.options]\nuse_state = yes\ngamma = 0")
    losses = [float(row["value"]) for row in rows(run, "learning") if row["name"] == "value_loss"]
    assert losses[-1] < 0.05  # Of the rewards' variance. Without the state, it cannot be below 1.


@pytest.mark.long
def test_a_run_in_which_a_learner_makes_no_update_fails_and_says_why(tmp_path):
    options = "[agent.a.options]\nmemory = on-policy\nbatch_size = 500"
    with pytest.raises(cb.ScenarioError, match=r"no update.*300 transitions, and needs 500"):
        train(tmp_path, WEATHER, options)
    assert (record(tmp_path / "a")["status"], returns(tmp_path / "a")) == ("failed", {})
    with pytest.raises(cb.ScenarioError, match="no update"):
        cb.run(out=tmp_path / "a", recover=True)
    with pytest.raises(cb.UsageError, match=r"nothing to test.*transitions, and needs 500"):
        cb.run(test=True, recover_from=tmp_path / "a", out=tmp_path / "tested")


@pytest.mark.long
@pytest.mark.parametrize("more", ["", "[federation]"])
def test_so_does_a_test_of_a_run_with_no_training(tmp_path, more):
    run = train(tmp_path, SHOUTING, more, "episodes = 0")
    with pytest.raises(cb.UsageError, match=r"nothing to test.*no decision in training"):
        cb.run(test=True, recover_from=run, out=tmp_path / "tested")


@pytest.mark.long
def test_the_constant_baselines_of_a_number_span_its_bounds(tmp_path):
    model = 'gym.declare("n", OBS, Box(0, 200, (1,)))\ngym.reward("n", gym.decide("n", [0])[0])\n'
    run = "episodes = 1\neval_episodes = 1\nbaselines = constant"
    found = rows(train(tmp_path, model + "gym.end_episode()", run=run))
    assert {row["baseline"]: float(row["return"]) for row in found if row["baseline"]} == {
        f"constant {power}": power for power in (0, 50, 100, 150, 200)
    }


@pytest.mark.parametrize(
    ("space", "count", "last"),
    [
        (Discrete(100), 16, "constant 99"),
        (Box(0, 1, (2,)), 16, "constant 1 1"),
        (Box(0, 1, (3,)), 5, "constant 1 1 1"),
        (Dict(a=Discrete(2, start=1), b=Box(0, 8, (1,))), 10, "constant 2 8"),
        (MultiDiscrete([2, 3]), 6, "constant 1 2"),
    ],
)
def test_a_grid_of_constants_is_small_and_reaches_the_highest_action(space, count, last):
    actions = constant_actions([space])
    assert (len(actions), list(actions)[-1]) == (count, last)
    assert all(action in space for action in actions.values())
