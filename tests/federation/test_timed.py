"""Rounds in simulated time as a state machine: each test is the network, and ends transfers."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support.rounds import HIERARCHY, World

from cosimbridge.federated import FedAvg
from cosimbridge.federated.topologies import TOPOLOGIES
from cosimbridge.policies.normalizer import Moments


def test_a_round_merges_once_all_uploads_have_ended_and_then_sends_the_model():
    world = World(strategy="fedprox")
    world.learn(a=4, samples=3)
    world.learn(b=8)
    assert [len(world.at(time).sent) for time in (9.9, 10)] == [0, 2]
    world.at(11).end(("a", "cloud", "update"))
    assert world.model == 0
    world.at(12).end(("b", "cloud", "update"))
    assert (world.model, world.values("ab")) == (5, [4, 8])
    world.learn(a=100)
    world.deliver()
    assert (world.values("ab"), world.clients["a"].anchor) == ([5, 5], 5)
    assert world.rows("sim_time", "samples") == [("a", "merged", 12, 3), ("b", "merged", 12, 1)]
    assert world.at(20).rows("samples", "bytes_down") == [(n, "idle", 0, 32) for n in "ab"]


@pytest.mark.parametrize(("deadline", "closes"), [("2s", 12), ("none", 20)])
def test_with_late_merge_a_slow_upload_joins_the_next_round_and_counts_half(deadline, closes):
    world = World(deadline=deadline, late="merge")
    world.learn(a=4, b=8)
    world.at(10).end(("a", "cloud", "update"))
    assert (world.at(closes - 0.1).model, world.at(closes).model) == (0, 4)
    world.at(closes + 1).deliver()
    world.at(closes + 9).deliver()
    world.finish()
    assert ("b", "merged", 0, 1) in world.rows("round", "age")
    assert world.model == (4 + 8) / 2


@pytest.mark.parametrize(("can_cancel", "dropped_at"), [(True, 12), (False, 15)])
def test_rule_21_an_upload_is_cancelled_at_its_deadline(can_cancel, dropped_at):
    world = World(deadline="2s")
    world.can_cancel = can_cancel
    world.learn(a=4, b=8)
    world.at(10).end(("a", "cloud", "update"))
    assert world.at(12).is_busy("b", "cloud", "update") != can_cancel
    world.at(15).deliver()
    assert ("b", "dropped", dropped_at, 1) in world.rows("sim_time", "age")
    assert world.model == 4


@pytest.mark.parametrize("start", [0, 2e7, 1.7e9])
def test_at_any_clock_value_each_round_comes_once(start):
    world = World(period="100ms")
    world.finish()
    world.begin(start)
    assert world.at(start + 9.95).federation.rounds == 99


def newcomer(**keys):
    """It comes at 11 s, when the model is 4."""
    world = World("a", **keys)
    world.near = {"a": "R1"}
    world.learn(a=4)
    world.at(10).deliver()
    world.rows()
    world.at(11).join("car")
    return world


def test_rule_23_a_newcomer_uploads_nothing_until_it_has_the_present_model():
    world = newcomer()
    assert (world.sent[-1][:4], world.values(["car"])) == ((11, "cloud", "car", "model"), [0])
    world.learn(car=100)
    assert ("car", "waiting") in world.at(20).rows()
    world.deliver()
    assert (world.model, world.values(["car"])) == (4, [4])


def test_rule_23_a_lost_model_is_sent_again_ever_less_often_and_for_a_new_neighbour():
    world = newcomer(period="8s")
    for time in np.arange(11, 15, 0.25):
        world.at(time).deliver(lose=[("cloud", "car")])
    world.near["car"] = "R1"
    world.learn(car=1)
    world.at(world.now).deliver()
    assert [time for time, _, to, *_ in world.sent if to == "car"] == [11, 11.5, 12.5, 14.5, 14.75]
    assert world.values(["car"]) == [4]


def test_rule_23_an_aggregator_that_is_new_gets_the_present_model_and_passes_it_on():
    world = newcomer(**HIERARCHY)
    world.sent.clear()
    world.near["car"] = "R2"
    world.at(12).deliver()
    assert [each[1:3] for each in world.sent] == [("cloud", "R2"), ("R2", "car")]
    assert world.values(["car"]) == [4]


def test_rule_31_a_client_is_told_the_samples_of_the_whole_federation():
    world = World()
    world.learn(a=1, samples=30)
    world.learn(b=1, samples=12)
    world.at(10).deliver()
    world.join("car")
    assert [client.progress for client in world.clients.values()] == [42] * 3


def test_rule_29_personal_weights_keep_their_place():
    world = World(personal="normalizer*")
    world.learn(a=1)
    world.clients["a"].weights = dict(reversed(world.clients["a"].weights.items()))
    world.at(10).deliver()
    assert list(world.clients["a"].weights) == list(world.new_client().weights)


def test_a_simulator_that_wakes_nobody_makes_no_late_upload_be_in_time():
    world = World(deadline="2s")
    world.learn(a=4, b=8)
    world.at(10).end(("a", "cloud", "update"))
    world.now = 47
    world.end(("b", "cloud", "update"))
    assert (world.model, world.federation.rounds, world.federation.wake_at) == (4, 2, 49)


def test_after_a_lost_download_nothing_counts_twice_and_the_next_round_brings_the_model():
    world = World("a")
    world.learn(a=4)
    world.at(10).deliver(lose=[("cloud", "a")])
    world.learn(a=2)
    world.at(20).deliver()
    assert world.rows("staleness", "samples") == [("a", "merged", 0, 1), ("a", "merged", 1, 1)]
    assert [world.model] == world.values("a") == [4 + 2 / 2]
    assert Moments.read(world.federation.model, "normalizer") == Moments(2, 3, 1)


def test_an_update_leaves_after_its_compute_time_as_it_was_when_asked_for():
    world = World("a", compute_time="3s")
    world.join("car")
    world.learn(a=4, car=8)
    world.at(11).learn(a=100)
    world.leave("car")
    world.at(14).deliver()
    assert (world.sent[0][:2], world.model) == ((13, "a"), 4)
    assert world.rows() == [("car", "left"), ("a", "merged")]


def test_fraction_and_min_clients_count_the_living():
    world = World("", fraction=0.5, min_clients=2)
    for time, newcomers, statuses in [
        (10, "u", {"unused": 1}),
        (20, "vwxyz", {"merged": 3, "unsampled": 3}),
    ]:
        for name in newcomers:
            world.join(name)
            world.learn(**{name: 1})
        world.at(time).deliver()
        assert Counter(status for _, status in world.rows()) == statuses
    assert world.values("uvwxyz") == [1] * 6


def test_a_strategy_chooses_among_the_living_and_changes_their_updates():
    class Own(FedAvg):
        private = False

        def choose_clients(self, clients, rng):
            return [name for name in clients if name != "a"]

        def change_update(self, update, rng):
            return replace(update, weights={"w": np.minimum(update.weights["w"], 4)}, size=1)

    world = World(own=Own)
    world.join("car")
    world.learn(a=100, b=2, car=100)
    world.at(10).deliver()
    assert world.rows("bytes_up") == [
        ("a", "unsampled", 0),
        ("b", "merged", 1 + 24),
        ("car", "merged", 1 + 24),
    ]
    assert world.values("a") == [3]


def test_fedasync_merges_and_answers_each_update_as_it_arrives():
    world = World(strategy="fedasync")
    world.learn(a=4, b=10)
    world.at(10).deliver(hold=[("b", "cloud")])
    assert (world.model, world.values("ab")) == (2, [2, 10])
    world.at(35).deliver(lose=[("cloud", "b")])
    assert (world.model, world.rows("staleness")[-1]) == (2 + 0.5 / 2 * 8, ("b", "merged", 1))
    world.at(40).deliver()
    assert world.values("b") == [world.model] == [4]


def test_a_buffer_lasts_into_the_next_episode():
    world = World(strategy="fedbuff", options={"buffer": 3})
    world.learn(a=3, b=6)
    world.at(10).deliver()
    world.finish()
    assert (world.model, world.values("ab")) == (0, [0, 0])
    world.begin()
    world.learn(a=9, b=100)
    world.at(10).deliver()
    assert (world.model, [row[2] for row in world.rows("staleness")]) == (6, [0, 0, 0, 1])


def test_a_hierarchy_merges_at_the_first_aggregator_and_now_and_then_at_the_server():
    world = World("abcd", server_every=2, **HIERARCHY)
    world.near = {"a": "b R1 R2", "b": "R1", "c": "R2", "d": "a"}
    world.learn(a=2, b=4, c=12, d=99)
    world.at(10).deliver()
    assert (world.model, world.values("abcd")) == (0, [3, 3, 12, 99])
    assert world.rows("aggregator")[:2] == [("d", "alone", ""), ("a", "merged", "R1")]
    world.learn(a=1, b=1, c=1)
    world.sent.clear()
    world.at(20).deliver()
    assert [world.model] * 3 == world.values("abc") == [pytest.approx((4 * 4 + 2 * 13) / 6)] * 3
    assert Counter(each[2] for each in world.sent if each[3] == "model") == dict.fromkeys(
        ["R1", "R2", "a", "b", "c"], 1
    )


def test_an_aggregator_keeps_its_model_over_episodes_but_loses_it_when_it_leaves():
    world = World(server_every=2, **HIERARCHY)
    world.near = {"a": "R1", "b": "R2"}
    world.learn(a=2, b=100)
    world.at(10).deliver()
    world.finish()
    world.begin()
    world.leave("R2")
    world.at(10).deliver()
    assert world.model == 2


@pytest.mark.parametrize("compress", ["none", "float16", "int8", "topk:1"])
def test_after_a_handover_the_weights_travel_in_place_of_a_difference(compress):
    world = World(server_every=9, compress=compress, **HIERARCHY)
    world.near = {"a": "R1", "b": "R2"}
    world.learn(a=10)
    world.at(10).deliver()
    world.near["a"] = "R2"
    world.learn(a=1)
    world.at(20).deliver()
    assert world.values("b") == pytest.approx([11])


def test_in_gossip_a_client_averages_with_what_has_reached_it():
    world = World("abc", topology="gossip")
    world.join("car")
    world.near = {"a": "b R1", "b": "a c", "c": "b car"}
    world.learn(a=2, b=4, c=12, car=22)
    world.at(10).deliver(lose=[("b", "c")])
    assert world.values(["a", "b", "c", "car"]) == [3, 6, 12, 17]
    world.leave("car")
    world.join("new")
    assert world.values(["new"]) == [0]
    world.finish()
    assert world.federation.figures == {"model_spread": pytest.approx(np.std([3, 6, 12, 17, 0]))}
    assert Moments.read(world.clients["a"].weights, "normalizer") == Moments(2, 3, 1)
    assert {each[3] for each in world.sent} == {"update"}
    world.begin()
    for name in (later := [f"car{i}" for i in range(12)]):
        world.join(name)
    assert (set(world.values(later)), world.values("abc")) == ({0, 17}, [3, 6, 12])


def test_at_the_episodes_end_the_open_round_merges_what_has_arrived():
    world = World()
    world.learn(a=4, b=8)
    world.at(10).end(("a", "cloud", "update"))
    world.finish()
    assert (world.model, world.rows()) == (4, [("b", "unfinished"), ("a", "merged")])
    world.begin()
    assert world.values("ab") == [4, 8]


def walk(keys, seed, folder=None):
    """Three episodes of loss, delay, handovers and leaving. With a folder, each is resumed."""
    world, dice, rows, seen = World("abc", **keys), random.Random(seed), [], []
    for episode in range(3):
        living = list("abc")
        for step in range(80):
            world.at(world.now + dice.choice([0, 0.5, 1]))
            name, event = dice.choice(living), dice.random()
            world.learn(**{name: dice.random()})
            world.near[name] = " ".join(dice.sample(["R1", "R2", "R3", *living], 2))
            if event < 0.1:
                world.join(name := f"car{step}")
                living.append(name)
            elif event < 0.18 and name.startswith("car"):
                living.remove(name)
                world.leave(name)
            elif event < 0.19:
                world.leave("R1")
            for key in [key for key in world.flying if dice.random() < 0.15]:
                world.end(key, status=dice.choice(["delivered"] * 3 + ["lost"]))
            world.federation.advance(world.now)
            assert world.federation.wake_at > world.now
        world.finish()
        rows += world.rows("round", "aggregator", "bytes_up", "staleness", "age", "samples")
        seen.append([world.model, *world.values("abc"), *(world.clients[n].anchor for n in "abc")])
        if folder:
            (folder / str(episode)).mkdir()
            world.federation.save(folder / str(episode))
            world.clients["a"].anchor = None
            world.federation = world.build()
            world.federation.load(folder / str(episode))
        world.near = {}
        world.begin()
    return rows, world.sent, seen


STRATEGIES = ["fedprox", "median", "fedadam", "fedasync", "fedbuff"]


@pytest.mark.parametrize(
    ("topology", "strategy"),
    [(t, s) for t in TOPOLOGIES for s in STRATEGIES[: 2 if t == "gossip" else None]],
)
def test_in_a_random_walk_each_upload_has_one_row_and_a_checkpoint_changes_nothing(
    tmp_path, topology, strategy
):
    for seed in range(3):
        keys = {"topology": topology, "strategy": strategy, "aggregators": "R*, car1*"}
        keys |= [
            {},
            {"deadline": "3s", "late": "merge", "compress": "int8", "server_every": 2},
            {"compute_time": "12s", "late": "merge", "fraction": 0.7, "min_clients": 2},
        ][seed]
        (folder := tmp_path / str(seed)).mkdir()
        rows, sent, seen = walk(keys, seed)
        assert walk(keys, seed, folder) == (rows, sent, seen)
        uploads = Counter((s, d, size) for _, s, d, kind, size in sent if kind == "update")
        assert Counter((row[0], row[3], row[4]) for row in rows if row[4]) == uploads
        assert "merged" in {row[1] for row in rows}
