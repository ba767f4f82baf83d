"""`cb.load_policy`: played in a loop of the user's own, it scores what the run reported."""

import functools
import json
import shutil
from collections import Counter

import gymnasium
import pytest
from support.cli import LEARNERS, ROOT, rows
from support.needs import need_modules
from support.uneven import uneven

import cosimbridge as cb
from cosimbridge.api.export import ExportArguments
from cosimbridge.core.seeds import testing_seed as seed_of_test
from cosimbridge.policies.weights import read_weights

STORED = ROOT / "tests/stored"
ALL = """
[agent.all]
nodes = *
policy = actor-critic
[agent.all.options]
batch_size = 2
learning_rate = 0.1
[simulator.parameters]
length = 30
[run]
seed = 1
episodes = 2
eval_episodes = 1
"""
TIMED = "federation.period=4s federation.clients=* "


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    need_modules("pandas")
    monkeypatch.chdir(tmp_path)


def play(scenario, seed, load, nodes="*"):
    """Each life's return."""
    load, returns = functools.cache(load), Counter()
    with cb.MasterEnv(scenario, seed=seed) as master, master.group(nodes) as group:
        observations, infos = group.reset()
        while not group.episode_over:
            returns.update({n: infos[n].get("early_reward", 0) for n in group.due})
            actions = {n: load(n)(observations[n], infos[n]) for n in group.due}
            observations, rewards, _, _, infos = group.step(actions)
            returns.update(rewards)
    return dict(returns)


def reported(folder, phase="eval", place=-1):
    """The seed of one episode, and the return of each life that had an agent."""
    own = [row for row in rows(folder) if row["phase"] == phase and row["agent"]]
    number = sorted({int(row["episode"]) for row in own})[place]
    own = [row for row in own if int(row["episode"]) == number]
    return int(own[0]["seed"]), {row["node"]: float(row["return"]) for row in own}


def slow(keys):
    return pytest.param(keys, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "keys",
    [
        "",
        "federation.strategy=fedavg",
        "federation.personal=actor.1.* federation.fraction=0.3",
        TIMED + "federation.topology=hierarchy federation.aggregators=edge[*]",
        TIMED + "federation.personal=actor.1.*",
        slow(TIMED + "federation.topology=gossip"),
        slow(TIMED + "federation.strategy=fedasync"),
        slow("run.simulators=2 run.eval_episodes=2 agent.all.share=yes"),
        slow("agent.all.share=yes"),
        slow("agent.all.isolation=process federation.strategy=fedavg"),
        slow("agent.all.policy=q-learning federation.strategy=fedavg"),
        slow("agent.all.options= agent.all.policy=sb3-dqn federation.strategy=fedavg"),
        slow("agent.all.options= agent.all.policy=constant agent.all.options.action=2"),
        slow("federation.clients=n[0..1]"),
        slow("federation.compress=int8 federation.loss=0.3"),
        *(slow(f"federation.strategy={name}") for name in ["none", "fedprox", "median", "fedadam"]),
        *(slow(f"{TIMED}federation.strategy={name}") for name in ["fedavg", "fedbuff"]),
    ],
)
def test_it_scores_what_the_run_reported(tmp_path, keys):
    scenario = cb.Scenario.load(uneven(tmp_path, ALL), keys.split())
    run = cb.run(scenario, progress=False)
    seed, returns = reported(run.folder)
    assert play(scenario, seed, lambda node: cb.load_policy(run, node)) == returns
    if keys == "federation.strategy=fedavg":
        assert play(scenario, seed, lambda node: before_averaging(run, node)) != returns


def test_vehicles_that_learn_while_they_are_scored_leave_no_policy(tmp_path):
    scenario = cb.Scenario.load(uneven(tmp_path, ALL), f"{TIMED}federation.strategy=none".split())
    run = cb.run(scenario, progress=False)
    refusal = r"no trained policy for car\[\*\]: with strategy = none"
    with pytest.raises(cb.UsageError, match=refusal):
        cb.load_policy(run, "car[0]")
    with pytest.raises(cb.UsageError, match=refusal):
        ExportArguments(run=run.folder, out=tmp_path / "all.cosim").export()
    assert not (tmp_path / "all.cosim").exists()
    exported = ExportArguments(run=run.folder, out=tmp_path / "n.cosim", nodes="n[*]").export()
    assert exported.others == ["car[*]"]
    seed, returns = reported(run.folder)
    fixed = {node: each for node, each in returns.items() if node.startswith("n[")}
    assert play(scenario, seed, lambda node: cb.load_policy(run, node), "n[*]") == fixed


def test_an_export_says_that_it_has_one_model_for_vehicles_that_had_several(tmp_path, caplog):
    keys = f"{TIMED}federation.personal=actor.1.*".split()
    run = cb.run(cb.Scenario.load(uneven(tmp_path, ALL), keys), progress=False)
    ExportArguments(run=run.folder, out=tmp_path / "all.cosim").export()
    assert "gives all of car[*] the last model of one of them" in caplog.text


def before_averaging(run, node):
    policy = cb.load_policy(run, node)
    if node.startswith("n["):
        policy.unwrapped.load(policy.checkpoint / f"agents/all/n.{node[2]}")
    return policy


@pytest.mark.slow
def test_the_last_the_best_and_the_tested_one(tmp_path, caplog):
    scenario = cb.Scenario.load(uneven(tmp_path, ALL), {"run.eval_every": 1, "run.seed": 2})

    class UntilWorse:
        def on_evaluation(self, evaluation):
            if not evaluation.best:
                raise cb.StopRun

    run = cb.run(scenario, episodes=20, callbacks=[UntilWorse()], progress=False)
    (seed, last), (_, best) = reported(run.folder), reported(run.folder, place=-2)
    assert last != best
    assert play(scenario, seed, lambda node: cb.load_policy(run, node)) == last
    assert play(scenario, seed, lambda node: cb.load_policy(run, node, best=True)) == best
    tested = cb.run(test=True, recover_from=run, progress=False)
    assert (
        cb.load_policy(tested, "car[*]").checkpoint == (run.folder / "checkpoints/best").resolve()
    )


def test_a_checkpoint_that_was_not_evaluated_is_not_taken(tmp_path, caplog):
    class Third:
        def on_episode(self, episode):
            if episode.trained == 3:
                raise cb.StopRun

    run = cb.run(uneven(tmp_path), "a", callbacks=[Third()], progress=False)
    (tmp_path / "model.py").unlink()  # It needs no simulator.
    assert cb.load_policy("a", "n[0]").checkpoint.name == "00003"
    assert "from after 2 training episodes" in caplog.text
    assert cb.load_policy(run.folder / "checkpoints/latest", "n[0]").checkpoint.name == "00004"
    with pytest.raises(cb.UsageError, match=r"no policy for n\[7\]; did you mean"):
        cb.load_policy(run, "n[7]")
    with pytest.raises(cb.UsageError, match=r"its agents have n\[\*\]"):
        cb.load_policy(run, "car[0]")


def test_a_joint_policy_plays_the_joint_env(tmp_path):
    rest = LEARNERS.replace("policy", "control = joint\npolicy") + "[run]\neval_episodes = 1"
    run = cb.run(scenario := uneven(tmp_path, rest), episodes=1, seed=0, progress=False)
    policy, (seed, returns) = cb.load_policy(run, "n[1]"), reported(run.folder)
    with gymnasium.make("cosimbridge/Joint-v0", scenario=scenario, nodes="n[*]").unwrapped as env:
        (observation, info), total, over = env.reset(seed=seed), 0.0, False
        while not over:
            observation, reward, *ends, info = env.step(policy(observation, info))
            total, over = total + reward, any(ends)
    assert total == sum(returns.values())


def test_a_class_with_a_memory_is_given_again_and_tells_episodes_apart(tmp_path, caplog):
    class Counting:
        def __init__(self, observation_space, action_space, *, seed):
            self.counts = Counter()

        def act(self, decisions, *, explore):
            self.counts.update((each.episode, each.node) for each in decisions)
            return [min(self.counts[each.episode, each.node], 3) for each in decisions]

    run = cb.run(scenario := uneven(tmp_path, ""), policy=Counting, nodes="n[0]", progress=False)
    with pytest.raises(cb.ScenarioError, match="to load_policy as policy="):
        cb.load_policy(run, "n[0]")
    policy = cb.load_policy(run, "n[0]", policy=Counting)
    seed, returns = reported(run.folder, "train")
    assert [play(scenario, seed, lambda node: policy, "n[0]") for _ in "ab"] == [returns] * 2
    assert "edited" not in caplog.text
    Counting.limit = 2
    cb.load_policy(run, "n[0]", policy=Counting)
    assert "Counting has been edited since the run" in caplog.text


@pytest.mark.long
def test_a_federated_run_of_the_first_release(tmp_path):
    shutil.copytree(STORED / "format-1", tmp_path, dirs_exist_ok=True)
    seed, returns = reported(tmp_path / "run")
    assert play(tmp_path, seed, lambda node: cb.load_policy("run", node)) == returns


def test_a_stored_run_in_simulated_time_gives_its_global_model():
    run = STORED / "rounds-in-time/run"
    model = read_weights(next(run.glob("checkpoints/0*/*/*/*/global.npz")))
    for node in ("n[0]", "car[5]#2"):
        weights = cb.load_policy(run, node).unwrapped.get_weights()
        assert all((weights[name] == model[name]).all() for name in model)


@pytest.mark.slow
@pytest.mark.parametrize("name", json.loads((STORED / "checkpoints-1/returns.json").read_text()))
def test_a_checkpoint_of_the_first_release_scores_what_it_scored_then(tmp_path, name):
    shutil.copytree(STORED / "checkpoints-1", tmp_path, dirs_exist_ok=True)
    scenario = cb.Scenario.load(f"{name}.ini")
    load = functools.cache(lambda node: cb.load_policy(name, node, scenario=scenario))
    played = [play(scenario, seed_of_test(scenario.run.seed, i), load) for i in range(2)]
    returns = [each[node] for each in played for node in sorted(each)]
    assert returns == json.loads((tmp_path / "returns.json").read_text())[name]
