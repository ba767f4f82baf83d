"""Federated learning, from Python and in `cosim run`."""

import json
import sys

import numpy as np
import pytest
from support.cli import LEARNERS, LIKELIEST, SIGNS, cosim, line_with, rows, started, write_scenario
from support.confined import run_confined
from support.needs import need_modules

from cosimbridge import Scenario
from cosimbridge.errors import ConnectionLost
from cosimbridge.federated import FedAvg, Federation, Update, Uplink


class Client:
    def __init__(self):
        self.weights = {"body": np.zeros(2), "head": np.zeros(1)}

    def get_weights(self):
        if self.weights is None:
            raise ConnectionLost("it is gone")
        return self.weights

    def set_weights(self, weights):
        self.weights = dict(weights)


def one_round(federation, clients, values, samples, metrics=None):
    for name in federation.begin_round():
        clients[name].weights = {"body": np.array(values[name], float), "head": np.ones(1)}
    ended = federation.end_round(dict(zip(clients, samples, strict=True)), metrics=metrics)
    return [(part.client, part.status) for part in ended.parts]


def test_fedavg_is_the_mean_weighted_by_samples_and_personal_layers_stay():
    clients = {"a": Client(), "b": Client()}
    federation = Federation(clients, personal=["head"])
    one_round(federation, clients, {"a": [1, 2], "b": [5, 10]}, [3, 1])
    assert {name: array.tolist() for name, array in federation.model.items()} == {"body": [2, 4]}
    federation.begin_round()
    assert [array.tolist() for array in clients["b"].weights.values()] == [[2, 4], [1]]


def test_bad_updates_are_left_out_by_name():
    clients = {name: Client() for name in "abcd"}
    federation = Federation(clients)
    federation.begin_round()
    for name, body in {"a": [1, 2], "b": [np.nan, 0], "c": [1, 2, 3]}.items():
        clients[name].weights["body"] = np.array(body)
    clients["d"].weights = None
    parts = federation.end_round(dict.fromkeys(clients, 1)).parts
    assert [part.status for part in parts] == ["merged", "rejected", "rejected", "died"]
    assert ("NaN" in parts[1].reason, "shape (3,)" in parts[2].reason) == (True, True)
    assert federation.model["body"].tolist() == [1, 2]


@pytest.mark.parametrize(("late", "body"), [("drop", [0, 0]), ("merge", [2, 4])])
def test_a_late_update_is_dropped_or_counts_less(late, body):
    clients = {"a": Client()}
    # 24 bytes take 1.92 s, so they come one round late, and count a half.
    federation = Federation(clients, uplink=Uplink(bandwidth=100, deadline=1, late=late))
    one_round(federation, clients, {"a": [4, 8]}, [1])
    one_round(federation, clients, {"a": [9, 9]}, [1])
    assert federation.model["body"].tolist() == body


def test_too_few_updates_leave_the_model_and_the_simulator_can_lose_one():
    clients = {"a": Client(), "b": Client()}
    federation, lost = Federation(clients, min_clients=2), {"a": {"federation.upload_loss": 1}}
    parts = one_round(federation, clients, {"a": [1, 1], "b": [1, 1]}, [1, 1], lost)
    assert (parts, federation.model["body"].tolist()) == ([("a", "lost"), ("b", "unused")], [0, 0])


def test_fedavg_matches_flowers(tmp_path):
    need_modules("flwr")
    dice = np.random.default_rng(0)
    arrays, samples = dice.normal(size=(3, 5)), [7, 1, 12]
    updates = [
        Update(client="", weights={"w": w}, samples=n) for w, n in zip(arrays, samples, strict=True)
    ]
    code = f"""
import numpy as np
from flwr.app import Array, ArrayRecord, MetricRecord, RecordDict
from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords
records = [RecordDict(dict(a=ArrayRecord({{"w": Array(np.array(w))}}), m=MetricRecord({{"n": n}})))
           for w, n in zip({arrays.tolist()}, {samples})]
print(aggregate_arrayrecords(records, "n")["w"].numpy().tolist())
"""
    theirs = json.loads(run_confined([sys.executable, "-c", code]).splitlines()[-1])
    assert FedAvg().aggregate({"w": np.zeros(5)}, updates)["w"] == pytest.approx(theirs, rel=1e-12)


RUN = "[run]\nepisodes = 6\nseed = 0\neval_every = 2\neval_episodes = 1\n[federation]\n"


@pytest.mark.slow
def test_fedprox_with_mu_0_is_fedavg_wherever_the_clients_run(tmp_path):
    scenario = write_scenario(tmp_path, LIKELIEST + RUN + "episodes_per_round = 2\nfraction = 0.6")
    ways = {
        "fedavg": [],
        "zero": ["--set=federation.strategy=fedprox", "--set=federation.mu=0"],
        "process": ["--set=agent.nodes.isolation=process"],
        "held": ["--set=federation.strategy=fedprox", "--set=federation.mu=50"],
    }
    for name, words in ways.items():
        cosim(tmp_path, "run", scenario, f"--out={name}", *words)
    with started(tmp_path, "serve", scenario) as server:
        cosim(
            tmp_path,
            "run",
            scenario,
            "--out=far",
            "--connect",
            line_with(server, "serving").split()[-1],
        )
    plain, zero, process, held, far = (rows(tmp_path / name, "rounds") for name in [*ways, "far"])
    assert plain == zero == process == far
    drifts = [max(float(r["drift"] or 0) for r in some) for some in (held, plain)]
    assert drifts[0] < drifts[1]
    for number in "012":
        own = sorted((r["status"], r["samples"]) for r in plain if r["round"] == number)
        assert own == [("merged", "24"), ("merged", "24"), ("unsampled", "0")]
    assert all(row["eval_return"] for row in plain)


@pytest.mark.slow
def test_the_federated_model_handles_situations_that_a_node_has_never_seen(tmp_path):
    # In training node i sees only the signs i and 3; a test shows all to all.
    sign = 'int(random.integers(4) if "all" in gym.parameters else random.choice([i, 3]))'
    options = "gamma = 0\nnormalize = no\nlearning_rate = 0.01\n"
    options += "[run]\nepisodes = 80\nseed = 0\n[federation]"
    scenario = write_scenario(
        tmp_path, LEARNERS + options, SIGNS.replace("int(random.integers(4))", sign)
    )
    right = {}
    for strategy in ("fedavg", "none"):
        cosim(
            tmp_path, "run", scenario, f"--out={strategy}", f"--set=federation.strategy={strategy}"
        )
        words = ["--test", f"--recover-from={strategy}", "--set=simulator.parameters.all=1"]
        cosim(tmp_path, "run", scenario, *words, "--out=tested", "--overwrite")
        own = rows(tmp_path / "tested", "metrics")
        right[strategy] = [
            np.mean([float(r["mean"]) for r in own if r["node"] == f"n[{i}]"]) for i in range(3)
        ]
    assert right["fedavg"] == [1, 1, 1]
    assert max(right["none"]) < 0.85


UNRULY = """
import os, signal
import numpy as np

class Unruly:
    def __init__(self, observation_space, action_space, *, seed, how):
        self.how, self.weights = how, {"w": np.zeros(1)}

    def act(self, decisions, *, explore):
        return [0] * len(decisions)

    def observe(self, transitions):
        self.weights["w"] = self.weights["w"] + 1
        if (transitions[0].node, transitions[0].episode) == ("n[1]", 1):
            if self.how.startswith("SIG"):
                os.kill(os.getpid(), getattr(signal, self.how))
            self.weights["w"] = np.full(1, np.nan) if self.how == "nan" else np.zeros(2)

    def get_weights(self):
        return self.weights

    def set_weights(self, weights):
        self.weights = dict(weights)

class Largest:
    def __init__(self, plus):
        self.plus = plus

    def aggregate(self, model, updates):
        return {"w": max(update.weights["w"] for update in updates) + self.plus}
"""


@pytest.mark.long
@pytest.mark.parametrize("how", ["SIGKILL", "SIGSTOP", "nan", "shape"])
def test_a_client_that_goes_wrong_misses_one_round(tmp_path, monkeypatch, how):
    monkeypatch.setenv("COSIM_HEARTBEAT_TIMEOUT", "1")
    rest = f"""
    [agent.nodes]
    nodes = n[*]
    policy = mine.py:Unruly
    isolation = process
    [agent.nodes.options]
    how = "{how}"
    [run]
    episodes = 3
    [federation]
    strategy = mine.py:Largest
    [federation.options]
    plus = 100
    """
    said = cosim(tmp_path, "run", write_scenario(tmp_path, rest, mine=UNRULY), "--out=a").stderr
    assert "round 1 leaves n[1] out" in said
    odd = [
        (r["round"], r["client"], r["status"])
        for r in rows(tmp_path / "a", "rounds")
        if r["reason"]
    ]
    assert odd == [("1", "n[1]", "died" if "SIG" in how else "rejected")]
    with np.load(tmp_path / "a/checkpoints/latest/agents/nodes/+federation/global.npz") as model:
        assert model["w"].tolist() == [3 * 112]


@pytest.mark.long
def test_stable_baselines3_is_federated_checkpointed_and_evaluated(tmp_path):
    need_modules("stable_baselines3")
    agents = LEARNERS.replace("actor-critic", "sb3-ppo") + "n_steps = 8\nn_epochs = 1\n"
    cosim(tmp_path, "run", write_scenario(tmp_path, agents + RUN + "strategy = fedprox"), "--out=a")
    assert {(r["status"], float(r["drift"]) > 0) for r in rows(tmp_path / "a", "rounds")} == {
        ("merged", True)
    }
    suffixes = {
        path.suffix for path in (tmp_path / "a/checkpoints/latest/agents/nodes/n.0").iterdir()
    }
    assert suffixes == {".npz", ".bin"}


@pytest.mark.long
def test_keys_and_sections_on_which_nothing_depends_are_warned_about(tmp_path):
    rest = LEARNERS + "[agent.cars]\nnodes = car[*]\npolicy = actor-critic\n"
    rest += "[federation]\ndeadline = 1s"
    said = cosim(tmp_path, "run", write_scenario(tmp_path, rest), "--episodes=1").stderr
    for text in [
        "deadline has no effect on an upload with no bandwidth",
        "[federation] has no effect on car[*] in [agent.cars]",
    ]:
        assert text in said


@pytest.mark.parametrize(
    ("keys", "pointless"),
    [
        ({"strategy": "fedprox", "mu": 1, "deadline": "1s", "late": "merge", "staleness": 2}, []),
        ({"strategy": "mine.py:Mine", "mu": 1}, ["mu"]),
        ({"deadline": "1s", "staleness": 2}, ["staleness"]),
        ({"strategy": "none", "fraction": 0.5, "loss": 0.1, "personal": "a"}, ["loss", "personal"]),
    ],
)
def test_which_keys_have_no_effect(keys, pointless):
    scenario = Scenario.from_dict({"simulator": {"kind": "external"}, "federation": keys})
    assert [text.split()[0] for text in scenario.federation.without_effect()] == pointless
