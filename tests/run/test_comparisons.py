"""Whole runs and benchmarks whose right figures are known."""

import json
import re

import pytest
from support.cli import LEARNERS, LIKELIEST, SIGNS, cosim, record, rows, write_scenario
from support.needs import need_modules

pytestmark = pytest.mark.long

# Two nodes each lose `cost` a step, whatever they do.
LOSING = """
gym.declare("n[0..1]", OBS, ACT)
for t in range(10):
    for node in ("n[0]", "n[1]"):
        gym.decide(node, [gym.seed % 97 / 97], time=t)
        gym.reward(node, -float(gym.parameters.get("cost", 1)))
    if t == 1 and gym.seed % 2 and "fragile" in gym.parameters:
        os._exit(3)
gym.end_episode(time=10, truncated=True)
"""
ONE_LEARNS = """
[agent.a]
nodes = n[0]
policy = actor-critic
[agent.b]
nodes = n[1]
policy = random
[run]
episodes = 1
eval_episodes = 2
"""
FIXED = """
from choice import ACTION

class Fixed:
    def __init__(self, observation_space, action_space, *, seed): pass
    def act(self, decisions, *, explore):
        with open("calls.txt", "a") as file:
            print(len(decisions), file=file)
        return [ACTION] * len(decisions)
"""


def benchmark(folder, text, *words, report=False, **expected):
    seeds = "" if "seeds =" in text else "seeds = 0\n"
    (folder / "b.ini").write_text(f"[benchmark]\nscenarios = scenario.ini\n{seeds}{text}")
    done = cosim(folder, "benchmark", "b.ini", *words, *["--no-report"] * (not report), **expected)
    return done.stdout + done.stderr


def results(folder):
    return json.loads((folder / "runs/b/summary.json").read_text())["results"]


def returns(folder):
    return {result["method"]: result["figures"]["return"]["mean"] for result in results(folder)}


@pytest.mark.parametrize(("words", "total"), [([], -10), (["--set=run.team=n[*]"], -20)])
def test_all_methods_sum_the_same_nodes(tmp_path, words, total):
    write_scenario(tmp_path, ONE_LEARNS, LOSING)
    benchmark(tmp_path, "[method.learned]\n[method.random]\nagent.a.policy = random", *words)
    assert returns(tmp_path) == {"learned": total, "random": total}


def test_the_team_chooses_the_best_checkpoint_and_must_exist(tmp_path):
    scenario = write_scenario(tmp_path, ONE_LEARNS + "team = n[*]", LOSING)
    assert "sum over n[0], n[1]" in cosim(tmp_path, "run", scenario, "--out=a").stdout
    state = json.loads((tmp_path / "a/checkpoints/best/state.json").read_text())
    assert state["best_return"] == -20
    said = cosim(tmp_path, "run", scenario, "--set=run.team=m[0]", status=1).stderr
    assert "team in [run]" in said
    said = benchmark(tmp_path, "[method.a]\n[method.b]\nrun.team = n[0]", status=1)
    assert "all methods must sum the same nodes" in said


def test_crashed_episodes_are_in_no_mean_and_choose_no_checkpoint(tmp_path):
    rest = "on_crash = truncate\n[simulator.parameters]\nfragile = 1\n" + LEARNERS
    scenario = write_scenario(tmp_path, rest + "[run]\nseed = 0\neval_episodes = 4", LOSING)
    done = cosim(tmp_path, "run", scenario, "--out=a", "--episodes=2")
    state = json.loads((tmp_path / "a/checkpoints/best/state.json").read_text())
    assert state["best_return"] == -20
    assert "eval 4/4  mean return -20.0" in done.stderr
    assert re.search(r"\nactor-critic +-20.0 ± 0.0 +2\n", done.stdout)
    assert "Left out: 3 crashed or stopped episodes (1 train, 2 eval)" in done.stdout


def test_a_crash_in_a_hard_episode_does_not_make_an_evaluation_the_best(tmp_path):
    body = """
    gym.declare("n[0]", OBS, ACT)
    note("played")
    count = len(Path("notes.txt").read_text().split())
    gym.decide("n[0]", [0])
    # A training episode, then an easy and a hard one, twice.
    gym.reward("n[0]", {2: 10, 3: -90}.get(count, 0))
    if count == 6:
        os._exit(3)
    gym.end_episode()
    """
    run = "[run]\nseed = 0\nepisodes = 2\neval_every = 1\neval_episodes = 2"
    scenario = write_scenario(tmp_path, "on_crash = truncate\n" + LIKELIEST + run, body)
    cosim(tmp_path, "run", scenario, "--out=a")
    state = json.loads((tmp_path / "a/checkpoints/latest/state.json").read_text())
    assert (state["best"], state["best_return"], state["episodes"]) == ("00003", -40, 6)


def test_baselines_are_not_merged_across_simulator_parameters(tmp_path):
    write_scenario(tmp_path, ONE_LEARNS + "baselines = random", LOSING)
    benchmark(tmp_path, "[method.cheap]\n[method.dear]\nsimulator.parameters.cost = 3", report=True)
    assert returns(tmp_path) == {
        "cheap": -10, "dear": -30, "random (beside cheap)": -10, "random (beside dear)": -30
    }  # fmt: skip


def test_an_episode_without_any_node_counts_with_a_return_of_0(tmp_path):
    body = """
    gym.declare("car[*]", OBS, ACT)
    if gym.seed % 2:
        gym.decide("car[0]", [0])
        gym.reward("car[0]", 8)
    gym.end_episode()
    """
    agents = "[agent.a]\nnodes = car[*]\npolicy = random\n[run]\nseed = 0\neval_episodes = 4"
    done = cosim(tmp_path, "run", write_scenario(tmp_path, agents, body), "--out=a")
    assert re.search(r"\nrandom +4.00 ± [\d.]+ +4\n", done.stdout)


def test_a_benchmark_runs_again_what_an_edit_has_outdated(tmp_path):
    body = 'gym.declare("n", OBS, ACT)\ngym.reward("n", 1 * gym.decide("n", [0]))\n'
    body = f'Path("used.txt").write_text("the same")\n{body}'
    agents = "[agent.a]\nnodes = n\npolicy = fixed.py:Fixed\n[run]\nepisodes = 1"
    write_scenario(tmp_path, agents, body + "gym.end_episode()", fixed=FIXED, choice="ACTION = 1")
    (tmp_path / "calls.txt").touch()
    methods = "[method.mine]\n[method.zero]\nagent.a.policy = constant"
    benchmark(tmp_path, methods)
    (tmp_path / "used.txt").write_text("by another run")
    (tmp_path / "notes.py").write_text("# Nothing imports this.")
    assert "of which 0 are still to do" in benchmark(tmp_path, methods)
    edits = [
        ("choice.py", "1", "1 + 1", "1 run", 2),
        ("fixed.py", "[ACTION]", "[ACTION + 1]", "1 run", 3),
        ("model.py", "1 * gym", "10 * gym", "2 runs", 30),
    ]
    for name, old, new, count, expected in edits:
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
        assert f"{name} changed since {count}" in benchmark(tmp_path, methods)
        assert returns(tmp_path) == {"mine": expected, "zero": 0}
    kept = sorted((tmp_path / "runs/b/.outdated").glob("*/*/mine/seed-0"))
    assert [rows(run)[0]["return"] for run in kept] == ["1.0", "2.0", "3.0"]


def test_a_benchmark_with_fewer_episodes_does_not_show_the_longer_run(tmp_path):
    write_scenario(tmp_path, ONE_LEARNS, LOSING)
    benchmark(tmp_path, "[set]\nrun.episodes = 2")
    assert "run.episodes changed since 1 run" in benchmark(tmp_path, "[set]\nrun.episodes = 1")
    (run,) = (tmp_path / "runs/b").glob("*/seed-0")
    assert rows(run)[-1]["trained"] == "1"


@pytest.mark.slow
def test_a_finished_sweep_is_tested_on_seeds_that_chose_nothing(tmp_path):
    need_modules("matplotlib")
    write_scenario(tmp_path, LEARNERS + "[run]\nepisodes = 2\neval_episodes = 2\n")
    text = "seeds = 0..1\nreference = random\n[set]\nrun.baselines = random"
    benchmark(tmp_path, text)
    runs = sorted((tmp_path / "runs/b").glob("*/seed-*"))
    before = [record(run) for run in runs]
    said = benchmark(tmp_path, text, "--test")
    assert [record(run) for run in runs] == before
    assert "Each minus random, paired by seed" in said
    own, chance = results(tmp_path)
    for seed, run in enumerate(runs):
        tested = [row for row in rows(run / "test") if row["agent"]]
        assert not {row["seed"] for row in tested} & {row["seed"] for row in rows(run)}
        for result, phase in ((own, "test"), (chance, "baseline")):
            total = sum(float(row["return"]) for row in tested if row["phase"] == phase)
            assert result["figures"]["return"]["by_seed"][str(seed)] == total / 2
    gain = own["figures"]["return"]["mean"] - chance["figures"]["return"]["mean"]
    assert (own["phase"], own["differences"]["return"]["mean"]) == ("test", gain)
    assert "of which 0 are" in benchmark(tmp_path, "test = yes\n" + text)
    cosim(tmp_path, "report", "runs/b", "--size=column", "--format=pdf", "--out=paper")
    page = (tmp_path / "paper/report.html").read_text()
    assert all(text in page for text in ("2 runs.", "from the test", "Each minus random"))
    assert b"/MediaBox [ 0 0 252 " in (tmp_path / "paper/differences.pdf").read_bytes()
    # The test is of a checkpoint that more training has replaced.
    benchmark(tmp_path, text, "--set=run.episodes=3")
    assert results(tmp_path)[0]["phase"] == "eval"


def test_episodes_take_the_conditions_in_turn_and_all_methods_meet_the_same(tmp_path):
    conditions = "".join(
        f"[condition.{name}]\nsimulator.parameters.cost = {cost}\n"
        for name, cost in (("low", 1), ("high", 2), ("unseen", 5))
    )
    more = "baselines = random\ntrain_on = low, high\ntest_on = high, unseen\nsimulators = 2\n"
    write_scenario(tmp_path, ONE_LEARNS + more + conditions, LOSING)
    text = (
        "test = yes\n[set]\nrun.episodes = 3\n[method.a]\n[method.b]\nagent.a.policy = q-learning"
    )
    benchmark(tmp_path, text, report=True)
    a, b = (
        [(r["phase"], r["condition"], r["seed"]) for p in (run, run / "test") for r in rows(p)][::2]
        for run in sorted((tmp_path / "runs/b").glob("*/*/seed-0"))
    )
    assert a == b
    assert [row[1] for row in a] == ["low", "high", "low"] + ["low", "high"] * 2 + [
        "high", "unseen"
    ] * 2  # fmt: skip
    assert [row[1:] for row in a[3:5]] == [row[1:] for row in a[5:7]]
    found = {(r["condition"], r["figures"]["return"]["mean"]) for r in results(tmp_path)}
    assert (found, len(results(tmp_path))) == ({("", -35), ("high", -20), ("unseen", -50)}, 9)
    said = cosim(tmp_path, "run", "scenario.ini", "--out=short").stderr
    assert "with 1 train episode, these conditions get no turn: high" in said
    said = cosim(tmp_path, "run", "scenario.ini", "--set=run.eval_episodes=1", status=1).stderr
    assert "error: with 1 eval episode, these conditions get no turn: high" in said


@pytest.mark.parametrize("seed", ["gym.seed", "7"])
def test_a_run_warns_when_different_seeds_give_one_episode(tmp_path, seed):
    agents = "[agent.a]\nnodes = n[*]\npolicy = simulator\n[run]\nepisodes = 2"
    scenario = write_scenario(tmp_path, agents, SIGNS.replace("gym.seed", seed))
    said = cosim(tmp_path, "run", scenario, "--out=a").stderr
    kept = " ".join(record(tmp_path / "a")["warnings"])
    assert ["gave the same episode" in text for text in (said, kept)] == [seed == "7"] * 2
