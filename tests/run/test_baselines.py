"""A user's rule as a baseline, and the paired difference that ends `cosim run`."""

import re

import pytest
from support.cli import LEARNERS, cosim, record, rows, write_scenario

import cosimbridge as cb
from cosimbridge.errors import ScenarioError
from cosimbridge.training.runner import check_policies

RULES = """
class Right:
    def __init__(self, observation_space, action_space, *, seed):
        pass

    def act(self, decisions, *, explore):
        return [decision.observation.argmax() for decision in decisions]

class Learning(Right):
    def observe(self, transitions):
        pass

class Seedless(Right):
    def __init__(self, observation_space, action_space):
        pass

def loop(env):
    pass
"""


@pytest.mark.long
def test_a_run_ends_with_its_paired_difference_to_a_users_rule(tmp_path):
    keys = "[run]\nepisodes = 1\nseed = 0\neval_episodes = 2\nbaselines = rules.py:Right, random"
    scenario = write_scenario(tmp_path, LEARNERS + keys, rules=RULES)
    said = cosim(tmp_path, "run", scenario, "--out=a", "--repeat=2").stdout
    tables = re.findall(r"Each minus rules.py:Right, .* over (\w+)\n.*\n.*\n(.*)", said)
    assert [over for over, _ in tables] == ["episodes", "episodes", "seeds"]
    own = [row for row in rows(tmp_path / "a/seed-0") if row["agent"]]
    assert {row["return"] for row in own if row["baseline"] == "rules.py:Right"} == {"12.0"}
    learned = sum(float(row["return"]) for row in own if row["phase"] == "eval") / 2
    method, difference = tables[0][1].split()[:2]
    assert (method, float(difference)) == ("actor-critic", pytest.approx(learned - 36, abs=0.5))
    assert "rules.py" in record(tmp_path / "a/seed-0")["files"]


@pytest.mark.parametrize(
    ("baseline", "said"),
    [
        ("rules.py:Learning", "a baseline is not trained"),
        ("rules.py:loop", "must be a class with `act`"),
        ("rules.py:Seedless", "the baseline rules.py:Seedless: it is called as"),
        ("rules.py:Rihgt", "did you mean Right"),
        ("Right", "your own is written file.py:Name"),
    ],
)
def test_a_baseline_that_cannot_play_is_refused_before_training(tmp_path, baseline, said):
    scenario = write_scenario(tmp_path, f"{LEARNERS}[run]\nbaselines = {baseline}", rules=RULES)
    with pytest.raises(ScenarioError, match=said):
        check_policies(cb.Scenario.load(scenario))
