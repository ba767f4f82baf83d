"""`cosim export` writes the policies that `cosim run --test` plays, or says why it cannot."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium.spaces import Box, Discrete
from support.cli import ROOT, write_scenario
from support.exports import figures_of_test, printed_figures
from support.needs import need_modules

import cosimbridge as cb
from cosimbridge.api.export import ExportArguments
from cosimbridge.cli.export import command
from cosimbridge.core.seeds import testing_seed as seed_of_test
from cosimbridge.policies.export import check_agreement, describe
from cosimbridge.policies.loading import load_policy
from cosimbridge.policies.q_learning import QLearning
from cosimbridge.training.job import Job
from cosimbridge.training.runner import run
from cosimbridge.wire.policy_file import DensePolicy, read_policy_file
from cosimbridge.wire.spaces import write_space

STORED = ROOT / "tests/stored/checkpoints-1"

# It notes each action. Cars leave and come back under their ids, and `order` is that of the keys.
TRAFFIC = """
seen = Dict([("sign", Discrete(4)), ("load", Box(0, 50, (2,)))][:: int(os.environ["ORDER"])])
gym.declare("n[0..3]", seen, ACT)
gym.declare("car[*], bus*", seen, ACT)
random = np.random.default_rng(gym.seed)
for t in range(24):
    for node in ["n[0]", "n[1]", "n[2]", "n[3]", f"car[{t % 6}]", "bus.1"]:
        sign, mask = random.integers(4), np.arange(4) != random.integers(5)
        observation = {"sign": sign, "load": random.uniform(0, 50, 2)}
        action = gym.decide(node, observation, time=t, action_mask=mask)
        note(node, action)
        gym.reward(node, 0.5 if action is None else float(action == sign))
        gym.metric("right", action == sign)
    gym.leave(f"car[{t % 6}]", time=t)
gym.end_episode(time=t, truncated=True)
"""
MANY_AGENTS = """
[agent.rule]
nodes = n[1], car[5]
policy = simulator
[agent.alone]
nodes = n[0]
policy = q-learning
[agent.fixed]
nodes = car[*0], car[*2]
policy = constant
[agent.fixed.options]
action = 2
[agent.together]
nodes = n[*], car[*], !car[3]
policy = actor-critic
share = yes
[agent.together.options]
batch_size = 8
[agent.rest]
nodes = *
policy = actor-critic
[run]
seed = 0
episodes = 4
eval_every = 1
eval_episodes = 1
test_episodes = 1
"""


def alone(folder, seed, policy="policy.cosim"):
    environment = os.environ | {"COSIM_POLICY": policy, "COSIM_SEED": str(seed)}
    words = {"cwd": folder, "env": environment, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.check_output([sys.executable, "model.py"], **words)


def take_notes(folder):
    notes = (folder / "notes.txt").read_text().splitlines()
    (folder / "notes.txt").unlink()
    return notes


def assert_the_file_plays_as_the_test(folder, monkeypatch, rest, *words):
    """Returns what the command printed, and the actions."""
    scenario = cb.Scenario.load(write_scenario(folder, rest, TRAFFIC))
    monkeypatch.chdir(folder)
    monkeypatch.setenv("ORDER", "1")
    run(Job(scenario=scenario, out=folder / "a"))
    take_notes(folder)
    monkeypatch.setenv("ORDER", "-1")
    run(Job(scenario=scenario, out=folder / "tested", test=True, source=folder / "a"))
    tested = take_notes(folder)
    done = CliRunner().invoke(command, [*words, "--out=policy.cosim"], catch_exceptions=False)
    (folder / "notes.txt").unlink(missing_ok=True)
    ((seed, figures),) = figures_of_test(folder / "tested").items()
    assert printed_figures(alone(folder, seed)) == figures
    assert take_notes(folder) == tested
    return done.output, tested


@pytest.mark.long
def test_each_node_acts_as_in_the_test(tmp_path, monkeypatch):
    words = ["a", "--set=agent.alone.isolation=process"]
    said, notes = assert_the_file_plays_as_the_test(tmp_path, monkeypatch, MANY_AGENTS, *words)
    assert {"n[1] None", "car[5] None", "car[2] 2"} < set(notes)
    assert "car[4]#2" in (tmp_path / "tested/episodes.csv").read_text()
    assert not (tmp_path / "a/checkpoints/best").samefile(tmp_path / "a/checkpoints/latest")
    assert "\nThese nodes use the model's own rule: n[1]\n" in said


OPEN_ENDED_CLIENTS = """
[agent.all]
nodes = *
policy = actor-critic
[agent.all.options]
batch_size = 1
credit_window = 0
[federation]
period = 2s
clients = n[0..2], car[*]
[run]
seed = 0
episodes = 1
test_episodes = 1
"""


@pytest.mark.long
def test_clients_that_come_and_go_share_the_global_model(tmp_path, monkeypatch):
    assert_the_file_plays_as_the_test(tmp_path, monkeypatch, OPEN_ENDED_CLIENTS, "tested")
    file = read_policy_file(tmp_path / "policy.cosim")
    nodes = ["n[0]", "n[2]", "car[99]", "n[3]", "bus.1"]
    assert [file.policies.index(file.policy_of(node)) for node in nodes] == [0, 0, 0, 1, 2]


@pytest.fixture
def export(tmp_path):
    """Exports a checkpoint of the first release."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)

    def call(*overrides, name="actor-critic", out="policy.cosim", **more):
        paths = {"run": tmp_path / name, "scenario": tmp_path / f"{name}.ini"}
        return ExportArguments(**paths, out=tmp_path / out, overrides=overrides, **more).export()

    return call


@pytest.mark.long
@pytest.mark.parametrize("name", ["federated-actor-critic", "federated-sb3-dqn"])
def test_a_federation_gives_its_global_model_and_personal_layers(export, tmp_path, name):
    if "sb3" in name:
        need_modules("stable_baselines3")
    export(name=name)
    policies = read_policy_file(tmp_path / "policy.cosim").policies
    assert [len({p.layers[i][0].tobytes() for p in policies}) for i in (0, 1)] == [1, 3]
    stored = json.loads((STORED / "returns.json").read_text())[name]
    assert printed_figures(alone(tmp_path, seed_of_test(0, 0))) == {"return": sum(stored[:3])}


@pytest.mark.long
def test_onnx_takes_a_file_for_each_network(export, tmp_path):
    need_modules("onnx")
    import onnx

    with pytest.raises(cb.UsageError, match=r"one for each of n\[0\], n\[1\], n\[2\]; name a fold"):
        export(out="all.onnx")
    export(out="all", format="onnx", nodes="n[1..2]")
    paths = sorted((tmp_path / "all").iterdir())
    assert [path.name for path in paths] == ["nodes-n.1.onnx", "nodes-n.2.onnx"]
    assert {p.key: p.value for p in onnx.load(paths[1]).metadata_props}["nodes"] == '["n[2]"]'
    with pytest.raises(cb.UsageError, match="holds ONNX files already; add --overwrite"):
        export(out="all", format="onnx")


@pytest.mark.long
@pytest.mark.parametrize(
    ("change", "text"),
    [
        ("control=joint", "actor-critic of nodes cannot be exported: it has control = joint"),
        ("policy=own.py:Bare", r"Bare of n\[0\] cannot be exported: its class has no method dense"),
        ("policy=own.py:loop", r"loop of n\[0\] cannot be exported: it is a function"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(export, tmp_path, change, text):
    code = "loop = lambda env: 0\nclass Bare:\n  def __init__(*a, **k): pass\n  act = None\n"
    (tmp_path / "own.py").write_text(code)
    with pytest.raises(cb.ScenarioError, match=text):
        export(f"agent.nodes.{change}")
    assert not (tmp_path / "policy.cosim").exists()


def test_no_file_is_replaced_unasked(export, tmp_path):
    with pytest.raises(cb.UsageError, match=r"model\.py exists already; add --overwrite"):
        export(out="model.py")
    with pytest.raises(cb.UsageError, match="--format cosim does not go with the name"):
        export(out="a.onnx", format="cosim")


SEEN, TAKEN = Box(-1, 1, (2,)), Discrete(2)
SQUARE = np.array([[0, 1], [-1, 0]])


class Described:
    def __init__(self, **fields):
        self.fields = {"layers": [(SQUARE, [0, 0], "identity")]} | fields

    def act(self, decisions, *, explore):
        return [np.argmax(decision.observation @ SQUARE) for decision in decisions]

    def dense_network(self):
        return cb.DenseNetwork(**self.fields)


def check(policy):
    entry = describe(policy)
    entry.observation_space.CopyFrom(write_space(SEEN))
    entry.action_space.CopyFrom(write_space(TAKEN))
    check_agreement(DensePolicy(entry), lambda some: policy.act(some, explore=False), ["n"])


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"layers": [(SQUARE.T, [0, 0], "identity")]}, "its act and its dense_network differ on"),
        ({"layers": [(SQUARE, [0], "relu")]}, r"layer 0 has weights of \(2, 2\) and a bias of \(1"),
        ({"layers": [(SQUARE, [0, 0], "tan")]}, "there is no activation tan; did you mean tanh"),
        ({"layers": [(SQUARE, [0, 0])]}, r"layer 0 is not \(weights, bias, activation\)"),
        ({"layers": []}, "there is no layer"),
        ({"mean": 1}, "mean and deviation go together"),
        ({"clip": 5}, "clip needs mean and deviation"),
    ],
)
def test_a_description_that_is_wrong_is_refused(fields, text):
    check(Described(mean=0, deviation=[2, 2]))
    with pytest.raises(cb.ScenarioError, match=text):
        check(Described(**fields))


def test_a_subclass_that_acts_in_its_own_way_must_describe_itself():
    class Shielded(QLearning):
        def act(self, decisions, *, explore):
            return super().act(decisions, explore=explore)

    with pytest.raises(cb.ScenarioError, match="Shielded has an act of its own"):
        describe(Shielded(SEEN, TAKEN, seed=0))


@pytest.mark.long
def test_a_layer_that_is_not_dense_is_refused_by_name():
    need_modules("stable_baselines3")
    import torch

    make = load_policy("sb3-ppo", ROOT)
    with pytest.raises(cb.ScenarioError, match="its network has a GELU"):
        describe(make(SEEN, TAKEN, seed=0, policy_kwargs={"activation_fn": "GELU"}))
    (policy := make(SEEN, TAKEN, seed=0)).model.policy.action_net = torch.nn.Conv1d(1, 1, 1)
    with pytest.raises(cb.ScenarioError, match="its network has a Conv1d"):
        describe(policy)
