"""The docs' examples that need a project or a checkout around them."""

import json
import re
import subprocess

import pytest
from support.cli import cosim, line_with, rows, started
from support.needs import need_modules, need_program
from support.pages import (
    SHELL,
    changed,
    commands,
    copy_checkout,
    shell,
    shorten_corridor,
    shorten_highway,
)

import cosimbridge as cb

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

RSUS = [f"rsu[{i}]" for i in range(4)]

# Long enough for each RSU to make an update.
SHORT = ["--episodes=2", "--seed=0", "--set=simulator.parameters.duration=12"]


def trained(run, policy):
    """The nodes that had this policy in the run's second episode."""
    return sorted(r["node"] for r in rows(run) if (r["policy"], r["trained"]) == (policy, "2"))


def test_make_demo_and_make_test_work_in_a_fresh_checkout(tmp_path, monkeypatch, examples):
    need_program("make")
    (script,) = examples
    copy_checkout(tmp_path)
    shorten_corridor(tmp_path / "scenarios/corridor")
    plan = tmp_path / "scenarios/corridor/demo.ini"
    shorter = {"201..205": "0..1", "run.episodes = 8\n": "", "episodes = 3": "episodes = 1"}
    plan.write_text(changed(plan.read_text(), shorter))
    # All tests are collected there, with no extra installed. One can run, and one cannot.
    chosen = "test_a_constant_that_is_masked or test_the_figures_show_fate_time"
    monkeypatch.setenv("PYTEST_ADDOPTS", f"-k '{chosen}' --maxprocesses=1 --assert=plain")
    for name in ("COSIM_TEST_COMPLETE", "MAKEFLAGS"):
        monkeypatch.delenv(name, raising=False)
    said = subprocess.check_output([*SHELL, script], cwd=tmp_path, text=True)
    run = tmp_path / "runs/demo/corridor/federated/seed-0"
    assert len(set(trained(run, "actor-critic"))) == 16
    # In such short episodes, an RSU may have too few tasks for an update.
    assert {row["status"] for row in rows(run, "rounds")} - {"empty"} == {"merged"}
    methods = ["independent", "federated", "simulator", "tuned.py:Rule"]
    results = said.partition("Percentiles")[0]
    assert re.findall(r"^(\S+) +2 +\S+ ± ", results, re.MULTILINE) == [*methods, *methods[1:]]
    assert " 1 passed" in said
    assert "not installed: matplotlib" in said


def test_the_readmes_two_commands_give_a_result(tmp_path, examples):
    init, train = commands(examples[0]).splitlines()
    shell(tmp_path, init)
    shorten_highway(tmp_path / "mine")
    shell(tmp_path, train)
    (run,) = tmp_path.glob("runs/*")
    assert sorted(set(trained(run, "actor-critic"))) == RSUS
    assert {"simulator", "random"} < {row["baseline"] for row in rows(run)}


def test_the_scenario_of_the_reference_runs(tmp_path, examples):
    (scenario,) = examples
    cosim(tmp_path, "init", ".")
    (tmp_path / "scenario.ini").write_text(scenario)
    cosim(
        tmp_path,
        "run",
        "scenario.ini",
        "--episodes=2",
        "--set=simulator.parameters.duration=5",
        "--out=a",
    )
    assert trained(tmp_path / "a", "actor-critic") == RSUS


@pytest.mark.slow
def test_an_sb3_policy_trains_from_its_scenario(tmp_path, examples):
    need_modules("stable_baselines3")
    (scenario,) = examples
    cosim(tmp_path, "init", ".")
    (tmp_path / "scenario.ini").write_text(scenario)
    cosim(tmp_path, "run", ".", *SHORT, "--out=a")
    assert sorted(set(trained(tmp_path / "a", "sb3-ppo"))) == RSUS


def test_simulators_that_connect_by_themselves_train_a_policy(tmp_path, examples):
    need_modules("stable_baselines3")
    scenario, command = examples
    cosim(tmp_path, "init", "scenarios/highway")
    (tmp_path / "scenario.ini").write_text(changed(scenario, {":5555": ":0"}))
    with started(tmp_path, "run", ".", *SHORT, "--out=a") as run:
        port = line_with(run, "COSIM_ADDRESS").rpartition(":")[2]
        shell(tmp_path, changed(command, {"5555": port}))
        assert run.wait(60) == 0
    assert trained(tmp_path / "a", "sb3-dqn") == RSUS


@pytest.mark.slow
def test_the_highways_benchmark_compares_five_methods(tmp_path, examples):
    need_modules("matplotlib")
    (command,) = examples
    copy_checkout(tmp_path)
    shorten_highway(tmp_path / "scenarios/highway")
    plan = tmp_path / "scenarios/highway/federation.ini"
    shorter = {"0..4": "0..1", "episodes = 20": "episodes = 2", "every = 10": "every = 1"}
    plan.write_text(changed(plan.read_text(), shorter))
    shell(tmp_path, command)
    summary = json.loads((tmp_path / "runs/federation/summary.json").read_text())
    seeds = {result["method"]: result["seeds"] for result in summary["results"]}
    methods = ["independent", "fedavg", "fedprox", "shared", "simulator"]
    assert seeds == {method: [0, 1] for method in methods}
    assert list(tmp_path.glob("runs/federation/report/learning*.png"))


def test_a_scenarios_benchmark_is_paired_with_its_rule(tmp_path, examples):
    init, benchmark = examples[0].splitlines()
    shell(tmp_path, init)
    shorten_highway(tmp_path / "mine")
    plan = tmp_path / "mine/benchmark.ini"
    shorter = {"9001..9010": "1..2", "= 3": "= 1", ", constant": ""}
    plan.write_text(changed(plan.read_text(), shorter))
    shell(tmp_path, f"{benchmark} --no-report")
    summary = json.loads((tmp_path / "runs/mine/summary.json").read_text())
    learned, rule = (result["figures"]["return"]["mean"] for result in summary["results"])
    assert summary["results"][0]["differences"]["return"]["mean"] == pytest.approx(learned - rule)


def test_the_python_tutorial(tmp_path, examples):
    need_modules("matplotlib")
    install, model, scenario, check, train, draw = examples
    assert "pip install '.[report]'" in install  # test_install.py has the fresh environments.
    (tmp_path / "rates.py").write_text(model)
    (tmp_path / "scenario.ini").write_text(
        changed(scenario, {"= 10": "= 5", "eval_episodes = 5": "eval_episodes = 1"})
    )
    shell(tmp_path, "\n".join(map(commands, (check, train, draw))))
    run = cb.load_run(tmp_path / "first")
    returns = run.episodes.query("phase != 'train'").groupby("policy")["return"].mean()
    assert returns.idxmax() == "actor-critic"
    assert returns["actor-critic"] > 1.2 * returns["simulator"] > 1.2 * returns["random"]
    assert (tmp_path / "first/report/learning.png").exists()
