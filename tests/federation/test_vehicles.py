"""The highway's vehicles as clients, with no option set."""

import json
import shutil
from collections import Counter

import pytest
from support.cli import ROOT, cosim, rows
from support.pages import changed

HIGHWAY = ROOT / "scenarios/highway"


@pytest.mark.long
@pytest.mark.parametrize(
    "policy", ["actor-critic", pytest.param("q-learning", marks=pytest.mark.slow)]
)
def test_rule_31_a_vehicle_with_few_decisions_contributes(tmp_path, policy):
    keys = f"agent.cars.policy={policy} simulator.parameters.duration=16 run.eval_episodes=0"
    words = [f"--set={key}" for key in keys.split()]
    agents = f"--agents={HIGHWAY / 'cars.ini'}"
    cosim(tmp_path, "run", HIGHWAY, agents, "--episodes=1", "--out=run", *words)
    statuses = Counter(row["status"] for row in rows(tmp_path / "run", "rounds"))
    assert statuses["empty"] < statuses["merged"] / 10


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_vehicles_that_learn_together_beat_those_that_learn_alone(tmp_path):
    folder = shutil.copytree(HIGHWAY, tmp_path / "highway", ignore=shutil.ignore_patterns("runs"))
    plan = folder / "vehicles.ini"
    fewer = {"301..305": "301", "eval_episodes = 3": "eval_episodes = 1", "= 5": "= 2"}
    plan.write_text(changed(plan.read_text(), fewer))
    cosim(tmp_path, "benchmark", plan, "--out=out", "--no-report")
    results = json.loads((tmp_path / "out/summary.json").read_text())["results"]
    mean = {result["method"]: result["figures"]["return"]["mean"] for result in results}
    assert mean["untrained"] < mean["alone"] < mean["federated"] / 2
