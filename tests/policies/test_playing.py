"""What a policy learns from is what happened, whatever it does to what it is given."""

import ast

import pytest
from support.cli import cosim, rows, write_scenario

import cosimbridge as cb
from cosimbridge.policies.loading import load_policy
from cosimbridge.training.episode_runner import PlannedEpisode
from cosimbridge.training.single import NodeRunner

pytestmark = pytest.mark.long

MODEL = """
gym.declare("a", OBS, Box(0, 9, (1,)))
for t in range(4):
    gym.decide("a", [t], time=t, info={"lane": t}, forced=[9] if t == 2 else None)
gym.end_episode(time=4, observations={"a": [4]})
"""
CARELESS = """
from pathlib import Path

class Careless:
    def __init__(self, observation_space, action_space, *, seed):
        self.action, self.kept = [0], []

    def act(self, decisions, *, explore):
        (decision,) = decisions
        self.action[0] = int(decision.observation[0]) + 1
        decision.observation[:] = -1
        decision.info["simulator"]["lane"] = -1
        if "forced_action" in decision.info:
            decision.info["forced_action"][:] = 0
        return [None if self.action == [4] else self.action]

    def observe(self, transitions):
        self.kept += transitions
        seen = [
            (t.observation.item(), t.decision_info["simulator"]["lane"],
             None if t.action is None else (t.action.dtype.name, t.action.item()),
             t.next_observation.item(), t.info.get("simulator", {}).get("lane"))
            for t in self.kept
        ]
        Path(__file__).with_name("seen.txt").write_text(repr(seen))
"""
RIGHT = [
    (0, 0, ("float32", 1), 1, 1),
    (1, 1, ("float32", 2), 2, 2),
    (2, 2, ("float32", 9), 3, 3),
    (3, 3, None, 4, None),
]


@pytest.mark.parametrize("way", ["inline", "process", "as a Flower client"])
def test_it_may_write_into_its_input_and_reuse_its_action(tmp_path, way):
    agents = "[agent.a]\nnodes = a\npolicy = careless.py:Careless"
    scenario = write_scenario(tmp_path, agents, MODEL, careless=CARELESS)
    if "Flower" in way:
        with cb.MasterEnv(scenario) as master:
            policy = load_policy("careless.py:Careless", tmp_path)(None, None, seed=0)
            (life,) = NodeRunner(master, "a").play(policy, [PlannedEpisode(0, 0)], learn=True)
            assert (life.steps, life.total) == (4, 0)
    else:
        cosim(tmp_path, "run", scenario, "--episodes=1", f"--set=agent.a.isolation={way}")
        (run,) = tmp_path.glob("runs/*")
        assert [row["action"] for row in rows(run, "timeline")] == ["[1.0]", "[2.0]", "[9.0]", ""]
    assert ast.literal_eval((tmp_path / "seen.txt").read_text()) == RIGHT
