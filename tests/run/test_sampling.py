"""Who plays in a round, and how."""

import pytest
from support.cli import cosim, rows, write_scenario

pytestmark = pytest.mark.long

EXPLORER = """
import numpy as np

class Explorer:
    def __init__(self, observation_space, action_space, *, seed):
        pass

    def act(self, decisions, *, explore):
        return [1 if explore else 3] * len(decisions)

    def observe(self, transitions):
        return {"observed": 1}

    def get_weights(self):
        return {"w": np.zeros(1)}

    def set_weights(self, weights):
        pass
"""
PAYS_ITS_ACTION = """
gym.declare("n[0..3]", OBS, ACT)
for i in range(4):
    gym.reward(f"n[{i}]", gym.decide(f"n[{i}]", [0], time=0))
gym.end_episode(time=1)
"""
AGENTS = "[agent.a]\nnodes = n[*]\npolicy = mine.py:Explorer\n[run]\nepisodes = 2\nseed = 0\n"


def test_a_client_that_is_not_sampled_explores_but_does_not_learn(tmp_path):
    rest = AGENTS + "eval_episodes = 1\n[federation]\nfraction = 0.25"
    scenario = write_scenario(tmp_path, rest, PAYS_ITS_ACTION, mine=EXPLORER)
    assert "simulators" not in cosim(tmp_path, "run", scenario, "--out=a").stderr
    run = tmp_path / "a"
    assert {(r["phase"], float(r["return"])) for r in rows(run)} == {("train", 1), ("eval", 3)}
    assert sorted(r["samples"] for r in rows(run, "rounds")) == [*"00000011"]
    assert len(rows(run, "learning")) == 2


@pytest.mark.parametrize(
    ("more", "key"), [("[federation]", "episodes_per_round"), ("eval_every = 1", "eval_every")]
)
def test_simulators_that_would_stand_idle_are_warned_about(tmp_path, more, key):
    rest = AGENTS + "simulators = 2\neval_episodes = 1\n" + more
    said = cosim(tmp_path, "run", write_scenario(tmp_path, rest, PAYS_ITS_ACTION, mine=EXPLORER))
    assert f"only 1 of the 2 simulators can train at a time, since {key} is 1" in said.stderr
