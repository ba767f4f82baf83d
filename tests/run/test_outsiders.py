"""Agents that own their loop: function policies, and `policy = remote`."""

import pytest
from support.agents import play
from support.cli import cosim, line_with, rows, started, write_scenario

import cosimbridge as cb

pytestmark = pytest.mark.long

MINE = """
def train(env, episodes):
    for _ in range(episodes + (env.node == "n[1]")):
        observation, _ = env.reset()
        over = False
        while not over:
            observation, _, terminated, truncated, _ = env.step(observation.argmax())
            over = terminated or truncated
"""
AGENTS = """
[agent.own]
nodes = n[0..1]
policy = mine.py:train
[agent.own.options]
episodes = 2
[agent.other]
nodes = n[2], car[*]
policy = actor-critic
"""


def returns(run, node):
    return [float(row["return"]) for row in rows(run) if row["node"] == node]


@pytest.mark.parametrize("isolation", ["thread", "process"])
def test_the_run_ends_with_the_last_function(tmp_path, isolation):
    scenario = write_scenario(tmp_path, AGENTS, mine=MINE)
    cosim(tmp_path, "run", scenario, "--out=a", f"--set=agent.own.isolation={isolation}")
    assert returns(tmp_path / "a", "n[0]") == [12, 12, 6]
    assert returns(tmp_path / "a", "n[1]") == [12, 12, 12]
    assert (tmp_path / "a/checkpoints/latest/agents/other/n.2/weights.npz").exists()


def test_episodes_end_a_function_that_would_go_on(tmp_path):
    scenario = write_scenario(tmp_path, AGENTS.partition("[agent.other]")[0], mine=MINE)
    cosim(
        tmp_path, "run", scenario, "--out=a", "--episodes=4", "--set=agent.own.options.episodes=99"
    )
    assert returns(tmp_path / "a", "n[0]") == [12] * 4


def test_remote_nodes_are_left_to_whoever_connects(tmp_path):
    agents = "[agent.far]\nnodes = n[0], car[*]\npolicy = remote\n"
    agents += "[agent.near]\nnodes = *\npolicy = random"
    with started(
        tmp_path, "run", write_scenario(tmp_path, agents), "--out=a", "--episodes=3"
    ) as run:
        with cb.connect(line_with(run, "can connect").split()[-1], "n[0]") as env:
            earned = [sum(step[1] for step in play(env)[1:]) for _ in range(3)]
        assert run.wait(60) == 0
    assert returns(tmp_path / "a", "n[0]") == earned
