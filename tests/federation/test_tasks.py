"""Runs with a task, on a real simulator, whose times, bytes and models are known beforehand."""

import json
import math
import shutil

import numpy as np
import pytest
from support.cli import ROOT
from support.supervised import Steps, cells, final_model, run, scenario, scores

import cosimbridge as cb
from cosimbridge.analysis.comparison import Comparison
from cosimbridge.federated import FedAvg, task_server
from cosimbridge.policies.user import UserCodeError

TABLES = ("evaluations", "rounds", "transfers", "learning", "episodes")
SLEEPS = {"simulator.parameters": {"sleeps": 1}}


def figures(*runs):
    results = Comparison([each.folder for each in runs]).results
    return {r.name: {name: e.mean for name, e in r.figures().items()} for r in results}


def same(a, b):
    return all(getattr(a, table).equals(getattr(b, table)) for table in TABLES)


def test_a_round_takes_its_own_time_and_the_tables_say_what_it_cost(tmp_path):
    plan = {
        "a": {"link": 1, "step": 1, "samples": 3, "seconds": 2, "joules": 10},
        "b": {"link": 0.5, "step": 5, "samples": 1, "seconds": 1, "joules": 20},
    }
    more = {"run": {"baselines": "perfect, alone"}}
    done = run(tmp_path, plan, 9.5, model_size="1MB", target="w >= 4", more=more)
    # The slower client needs 1 + 2 + 1 s, and a round adds (3 * 1 + 1 * 5) / 4.
    assert scores(done) == [(0, 0, 0), (1, 4, 2), (2, 8, 4)]
    spent = cells(done.evaluations.query("name == 'w'"), "bytes", "joules")
    assert spent[:3] == [(0, None), (4e6, 34), (8e6, 68)]
    columns = "client", "status", "started", "ended", "duration", "compute_time", "joules"
    assert sorted(cells(done.rounds, *columns)[2:6]) == [
        ("a", "merged", 4, 8, 4, 2, 10),
        ("a", "unfinished", 8, 9.5, None, 0.5, 2.5),
        ("b", "merged", 4, 8, 2, 1, 20),
        ("b", "unfinished", 8, 9.5, None, 1, 20),
    ]
    assert scores(done, episode=1)[:3] == [(0, 0, 0), (1, 2, 2), (2, 4, 4)]
    assert scores(done, episode=2)[:3] == [(0, 0, 0), (1, 2, 3), (2, 4, 6)]
    assert scores(done, "w:spread", episode=2)[0] == (1, 2, 2)
    found = figures(done)
    costs = [f"{unit} to target" for unit in ("s", "rounds", "MB", "J")]
    assert [found["fedavg"][name] for name in costs] == [8, 2, 8, 68]
    assert [found["perfect"][name] for name in costs] == [4, 2, 8, 60]
    assert [found["alone"][name] for name in costs] == [4, 2, 0, 60]
    assert "return" not in found["fedavg"]


def test_each_client_that_gives_no_update_has_its_reason(tmp_path):
    plan = {
        "good": {},
        "far": {"in_reach": False},
        "deaf": {"link": None},
        "slow": {"seconds": 9},
        "thin": {"link": 3},
        "thinner": {"link": 7},
        "car0": {"go": 0.5},
        "wrong": {"step": "nan"},
        "bare": {"samples": 0},
    }

    class Some(Steps):
        def fit(self, client, weights):
            client.facts["step"] = float(client.facts.get("step", 1))
            return super().fit(client, weights)

    done = run(tmp_path, plan, 100, task=Some, deadline="5s", max_rounds=1, target="w > 7")
    assert {
        name: (status, why)
        for name, status, why in cells(done.rounds, "client", "status", "reason")
    } == {
        "good": ("merged", ""),
        "far": ("unreachable", ""),
        "deaf": ("lost", "while the model was on its way"),
        "slow": ("dropped", "while it trained"),
        "thin": ("dropped", "while its update was on its way"),
        "thinner": ("dropped", "while the model was on its way"),
        "car0": ("left", "while it trained"),
        "wrong": ("rejected", "w holds NaN, infinity or something that is not a number"),
        "bare": ("idle", ""),
    }
    assert scores(done) == [(0, 0, 0), (1, 5, 1)]
    assert list(done.transfers["status"]).count("cancelled") == 2
    assert any("leaves wrong out" in text for text in done.record["warnings"])
    assert done.episodes["sim_time"].item() == 5
    assert figures(done)["fedavg"]["s to target"] == math.inf


def test_under_fedasync_a_client_trains_again_as_soon_as_its_update_has_arrived(tmp_path):
    plan = {"a": {"link": 0.5, "seconds": 1}, "b": {"link": 0.5, "seconds": 4, "step": 8}}
    done = run(tmp_path, plan, 6.2, strategy="fedasync")
    # b's update is two versions old, so it moves the model by 0.5 / 3 of the way to 8.
    late = 1 + 7 / 6
    expected = [(0, 0, 0), (1, 2, 0.5), (2, 4, 1), (3, 5, late), (4, 6, late + (2 - late) / 4)]
    assert np.allclose(scores(done), expected)


@pytest.mark.parametrize(
    ("length", "keys", "model"),
    [
        (7, {}, 5),
        (8, {}, 10),
        (1.5, {"deadline": "1.5s", "network": "formula", "more": SLEEPS}, 1),
        (7, {"topology": "hierarchy", "aggregators": "R*"}, 5),
    ],
)
def test_a_round_that_the_episodes_end_cuts_off_is_not_merged(tmp_path, length, keys, model):
    plan = {"a": {"seconds": 1, "near": "R1"}, "b": {"seconds": 2, "link": 1, "step": 9}}
    plan["b"]["near"] = "R2"
    done = run(tmp_path, plan, length, **keys)
    assert final_model(done)["w"] == scores(done)[-1][2] == model


def test_the_time_to_a_target_has_no_warm_up_of_any_episode(tmp_path):
    done = run(tmp_path, {"a": {"come": 60}}, 62.5, target="w >= 3", more={"run": {"episodes": 2}})
    assert scores(done, episode=1)[0] == (4, 61, 3)
    assert figures(done)["fedavg"]["s to target"] == 2.5 + 1


def test_transfers_are_the_models_by_default_and_rounds_in_vain_are_shown(tmp_path, capsys):
    made = scenario(tmp_path, {"a": {"link": 1}}, 6.5, network=None, deadline="2.5s")
    done = cb.run(made, tmp_path / "run", overrides={"federation.model_size": "1MB"})
    assert scores(done) == [(0, 0, 0)]
    assert "train 1/1  round 3  6.50 s  3.00 MB  w 0" in capsys.readouterr().err


def test_what_the_fits_say_is_known_for_each_round(tmp_path):
    plan = {"a": {"loss": 1}, "car0": {"loss": 5, "go": 1.5}}
    assert scores(run(tmp_path, plan, 2.5), "training.loss") == [(1, 1, 3), (2, 2, 1)]


def test_none_takes_back_a_key_that_another_strategy_cannot_use(tmp_path):
    made = scenario(tmp_path, {"a": {}}, 1.5, deadline="5s")
    keys = {"federation.strategy": "fedasync", "federation.deadline": "none"}
    assert final_model(cb.run(made, tmp_path / "run", overrides=keys, progress=False))["w"] == 0.5


def test_a_run_says_why_it_waits_for_its_first_round_and_learns_nothing(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(task_server, "PATIENCE", 0)
    plan = {"a": {"in_reach": False}, "b": {"come": 2, "step": 0}, "c": {"come": 2, "step": 0}}
    (unchanged,) = run(tmp_path, plan, 5).record["warnings"]
    assert "first round, at 1.00 simulated s; the clients now: 1 unreachable" in caplog.text
    assert "fit must return the weights as they are after its training" in unchanged


def test_the_server_waits_for_a_client_and_the_formula_needs_no_alarm(tmp_path):
    plan = {"car0": {"come": 2.5, "go": 7}, "car1": {"come": 20, "step": 10}}
    keys = {"network": "formula", "bandwidth": "64bps", "compute_time": "2s"}
    done = run(tmp_path, plan, 25, **keys, more=SLEEPS)
    assert scores(done) == [(0, 2.5, 0), (1, 6.5, 1), (3, 24, 11)]


def test_bytes_that_the_model_has_not_counted_are_left_out(tmp_path):
    def play(out, plan, *, seed=0, **keys):
        more = {"simulator.parameters": {"silent": 1}, "run": {"seed": seed}}
        return run(
            tmp_path, plan, 3.5, out=out, model_size="1MB", target="w >= 1", more=more, **keys
        )

    whole = play("whole", {"a": {"link": 1}})
    assert figures(whole)["fedavg"]["MB to target"] == 2
    lossy = play("lossy", {"a": {"link": 1}, "b": {"link": None}}, seed=1)
    assert cells(lossy.evaluations.query("name == 'w'"), "bytes") == [(0,), (None,)]
    under_way = play("async", {"a": {"link": 1, "step": 2}, "b": {"link": 9}}, strategy="fedasync")
    # A mean over the seeds that have lost nothing would be too low.
    twin = shutil.copytree(whole.folder, tmp_path / "twin")
    for name in ("evaluations.csv", "transfers.csv"):
        shutil.copy(lossy.folder / name, twin)
    record = twin / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"seed": 1}))
    for runs in [lossy], [under_way], [whole, cb.load_run(twin)]:
        (found,) = figures(*runs).values()
        assert found["s to target"] == 3
        assert not [name for name in found if "MB" in name]


def test_the_formula_counts_what_has_left_of_the_transfers_under_way(tmp_path):
    plan = {"a": {"seconds": 1}, "b": {"seconds": 1.5}}
    done = run(tmp_path, plan, 3.2, strategy="fedasync", network="formula", bandwidth="64bps")
    # When a's update has arrived, b has got its model and sent half of its update.
    assert done.evaluations["bytes"].iloc[-1] == 3 * 8 + 4


def test_one_broadcast_counts_once(tmp_path):
    keys = {"network": "formula", "bandwidth": "64bps", "broadcast": True, "max_rounds": 1}
    done = run(tmp_path, {"a": {}, "b": {}, "c": {}}, **keys)
    assert done.evaluations["bytes"].iloc[-1] == 8 + 3 * 8
    assert not done.record["warnings"]
    (cost,) = Comparison([done.folder]).network_costs()
    assert cost.figures()["kB sent"].mean == 0.032


class Noisy(Steps):
    """It uses all that a client has, and the global random numbers."""

    keep_reports = 2

    def initial_weights(self):
        return {"w": np.zeros(1), "head": np.zeros(2, np.float32), "bn.running_var": np.ones(1)}

    def fit(self, client, weights):
        client.state["fits"] = client.state.get("fits", 0) + 1
        weights["w"] += client.rng.normal() + np.random.normal() + client.index + client.mu
        weights["head"] += client.state["fits"] + len(client.reports)
        return cb.Fit(weights, 1 + client.index, {"fits": client.state["fits"]})

    def evaluate(self, weights):
        return {"w": weights["w"].item(), "head": weights["head"].sum()}


ROAD = {
    "a": {"link": 0.25, "near": "R1 b car0"},
    "b": {"link": 0.75, "near": "R2 a"},
    "car0": {"come": 1, "go": 6, "near": "R1 a b"},
    "car1": {"come": 3, "near": "R2 b"},
}
VARIANTS = {
    "star": {"clients_per_round": 2, "selection": "lowest turns", "personal": "head"},
    "hierarchy": {"topology": "hierarchy", "aggregators": "R*", "strategy": "fedbuff"},
    "gossip": {"topology": "gossip", "compress": "int8", "strategy": "fedprox"},
    "adam": {"strategy": "fedadam", "deadline": "2s", "late": "merge"},
    "alone": {"strategy": "none", "network": None, "clients_per_round": 2},
}


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["star", *(pytest.param(name, marks=pytest.mark.slow) for name in list(VARIANTS)[1:])]
)
def test_24_25_one_seed_gives_one_run_unbroken_or_resumed_inline_or_in_processes(tmp_path, name):
    keys = {"task": Noisy, "compute_time": "uniform(0.5s, 2s)", **VARIANTS[name]}
    more = {"run": {"episodes": 2}}
    if name == "hierarchy":
        more["federation.options"] = {"buffer": 2}
    whole = run(tmp_path, ROAD, out="whole", more=more, **keys)
    assert len({value for *_, value in scores(whole, episode=1)}) > 1
    made = scenario(tmp_path, ROAD, more=more, processes=2, **keys)
    cb.run(made, tmp_path / "parts", episodes=1, progress=False)
    parts = cb.run(
        made,
        tmp_path / "parts",
        overrides={"federation.processes": 1},
        recover=True,
        progress=False,
    )
    assert same(whole, parts)
    curve = Comparison([whole.folder]).results[0].curves[0]
    assert curve.scores[-1].seconds == 10 + scores(whole, episode=1)[-1][1]


def test_22_28_a_hierarchy_and_a_simulator_with_no_delay_equal_a_star_under_the_formula(tmp_path):
    plan = {f"n{i}": {"near": f"R{i % 2}", "step": i + 1, "samples": i + 1} for i in range(5)}
    keys = {"clients_per_round": 3, "max_rounds": 4}
    star = run(tmp_path, plan, out="star", network="formula", **keys)
    tiers = run(tmp_path, plan, out="tiers", topology="hierarchy", aggregators="R*", **keys)
    assert len(scores(star)) == 5
    assert np.allclose(scores(star), scores(tiers), rtol=1e-12)
    assert figures(tiers)["fedavg"]["updates a round"] == 3


def test_a_run_goes_through_conditions_and_another_starts_from_its_model(tmp_path):
    more = {
        "condition.small": {"simulator.parameters.length": 2.5},
        "condition.large": {"simulator.parameters.plan": repr({"a": {"step": 100}})},
        "run": {"episodes": 5},
    }
    first = run(tmp_path, {"a": {}}, more=more, target="w >= 300", stop_at_target=True)
    assert final_model(first)["w"] == 302
    assert figures(first)["fedavg"]["s to target"] == 5.5
    again = scenario(tmp_path, {"a": {}}, max_rounds=1)
    second = cb.run(again, tmp_path / "second", recover_from=first, progress=False)
    assert scores(second) == [(0, 0, 302), (1, 1, 303)]


def test_a_fit_that_raises_ends_the_run_with_its_traceback_and_the_clients_name(tmp_path):
    class Failing(Steps):
        def fit(self, client, weights):
            return super().fit(client, weights) if client.node == "a" else 1 / 0

    with pytest.raises(UserCodeError, match="Failing for b raised ZeroDivisionError") as raised:
        run(tmp_path, {"a": {}, "b": {"come": 1.5}}, task=Failing)
    assert "1 / 0" in raised.value.trace
    # What it has learned is not lost, though its one episode never came to an end.
    done = cb.load_run(tmp_path / "run")
    assert len(scores(done)) == 3
    assert figures(done)["fedavg"]["w"] == 2
    with np.load(done.folder / "episodes/running/global.npz") as model:
        assert model["w"] == 2


def test_what_a_task_does_not_have_is_refused_before_any_training(tmp_path):
    alone = run(tmp_path, {"a": {}}, 1, strategy="none", network=None)
    with pytest.raises(cb.UsageError, match="no global model: its clients trained alone"):
        cb.run(scenario(tmp_path, {"a": {}}), tmp_path / "next", recover_from=alone)
    with pytest.raises(cb.UsageError, match="trained on data, so it has no policy"):
        cb.load_policy(alone, "a")
    with pytest.raises(cb.ScenarioError, match="a test is for agents"):
        cb.benchmark(ROOT / "scenarios/fedcs/study.ini", tmp_path / "study", test=True)


class Chooser(FedAvg):
    def choose_clients(self, clients, rng):
        return clients


@pytest.mark.parametrize(
    ("plan", "keys", "text"),
    [
        ({"a": {}}, {"clients": "car*"}, "no client in all of episode 0: only a reported"),
        ({"a": {"come": 99}}, {}, "no client in all of episode 0: no node at all"),
        ({"a": {"in_reach": False}}, {}, "there has been no round"),
        ({"a": {}}, {"topology": "gossip"}, "no client had a neighbour"),
        ({"a": {"go": 7}}, {"more": SLEEPS}, "was due at 1 s and came at 7 s.*gym.wake_at"),
        ({"a": {}}, {"more": SLEEPS}, "was due at 1 s and came at 10 s"),
        (
            {"a": {"near": "b"}, "b": {"near": "a", "go": 7}},
            {"more": SLEEPS, "network": "formula", "topology": "gossip"},
            "was due at 1 s and came at 7 s",
        ),
        (
            {"a": {"go": 7}},
            {"more": {"simulator.parameters": {"sleeps": 2}}, "network": "formula"},
            "was due at 0 s and came at 7 s",
        ),
        ({"a": {}, "b": {"link": 1}}, {"broadcast": True}, "sends each client its own copy"),
        ({"a": {}}, {"personal": "*"}, "leaves no weight to share"),
        ({"a": {}}, {"target": "W >= 1"}, "the evaluation has no W"),
        ({"a": {}}, {"strategy": "fedprox"}, "does not use client.mu"),
        ({}, {"options": {"alpha": 1}}, "there is no option alpha"),
        ({}, {"strategy": Chooser, "clients_per_round": 1}, "has choose_clients"),
        ({}, {"more": {"run": {"baselines": "random"}}}, "has the baselines perfect and alone"),
        ({}, {"more": {"run": {"eval_episodes": 2}}}, "eval_episodes has no effect"),
        ({}, {"more": {"agent.x": {"nodes": "a", "policy": "random"}}}, "leave .agent.x. out"),
        ({}, {"model_size": "14Mb"}, "expected a size in bytes"),
        ({}, {"compute_time": "uniform(9s, 1s)"}, "the shorter time comes first"),
        ({}, {"target": "accuracy >= 85%"}, "as in accuracy >= 0.85"),
        ({}, {"stop_at_target": True}, "there is no target"),
        ({}, {"selection": "highest x"}, "since all are chosen"),
        ({}, {"task": None, "period": "1s", "max_rounds": 3}, "no effect without a task"),
    ],
)
def test_what_cannot_give_a_result_is_refused_by_name(tmp_path, plan, keys, text):
    with pytest.raises(cb.ScenarioError, match=text):
        run(tmp_path, plan, **keys)
