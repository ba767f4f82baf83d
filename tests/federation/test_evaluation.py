"""Which models are evaluated and tested where no global model has all of them."""

import shutil
from collections import defaultdict

import pytest
from support.cli import ROOT, rows, write_scenario
from support.needs import need_modules

import cosimbridge as cb
from cosimbridge.store.folder import stored_scenario
from cosimbridge.training.job import Job
from cosimbridge.training.runner import run

# Two groups that never hear each other: the even nodes see 1, and the odd ones 3.
MODEL = """
import json
kind, lives = json.loads(gym.parameters["kind"]), int(gym.parameters.get("lives", 1))
gym.declare("car[*]" if kind == "car" else "rsu[0..3]", Box(0, 9, (1,)), Box(-9, 9, (2,)))
for life in range(lives):
    nodes = [f"{kind}[{4 * life + i}]" for i in range(4)]
    for i, node in enumerate(nodes):
        gym.neighbours(node, [nodes[i ^ 2]])
    for t in range(6 * life, 6 * life + 6):
        for i, node in enumerate(nodes):
            shared, own = gym.decide(node, [1 + 2 * (i % 2)], time=t)
            gym.metric("shared", float(shared), node=node)
            gym.metric("own", float(own), node=node)
    for node in nodes if kind == "car" else ():
        gym.leave(node, time=t)
gym.end_episode(time=t, truncated=True)
"""
# Both its weights become what it sees, and its action shows them.
COPY = """
from dataclasses import replace
import numpy as np
from cosimbridge.federated import FedAvg

class Copy:
    def __init__(self, observation_space, action_space, *, seed):
        self.weights = {"shared": np.zeros(1), "bn.running_mean": np.zeros(1)}

    def act(self, decisions, *, explore):
        return [np.concatenate(list(self.weights.values())) for _ in decisions]

    def observe(self, transitions):
        self.weights = dict.fromkeys(self.weights, transitions[0].observation.astype(float))
        return {"seen": 1}

    def get_weights(self):
        return self.weights

    def set_weights(self, weights):
        self.weights = dict(weights)

class Private(FedAvg):
    def change_update(self, update, rng):
        return update

class Choosy(FedAvg):
    def choose_clients(self, clients, rng):
        return clients
"""
SCENARIO = """
[agent.all]
nodes = *
policy = mine.py:Copy
[run]
seed = 0
episodes = 1
eval_episodes = 1
[federation]
period = 2s
clients = *
"""
RSUS = {"simulator.parameters.kind": '"rsu"'}
CARS = {"simulator.parameters.kind": '"car"', "simulator.parameters.lives": 3}


@pytest.fixture
def play(tmp_path):
    path = write_scenario(tmp_path, SCENARIO, MODEL, mine=COPY)

    def play(keys, out="run", **job):
        run(Job(scenario=cb.Scenario.load(path, keys), out=tmp_path / out, **job))
        return tmp_path / out

    return play


def acted_on(folder, phase):
    """By metric: the least and the largest value of each life."""
    found = defaultdict(list)
    for row in rows(folder, "metrics"):
        if row["phase"] == phase:
            found[row["name"]].append((float(row["min"]), float(row["max"])))
    return found


@pytest.fixture
def judged(play):
    """Returns what the evaluation and a test, on two simulators, have acted on."""

    def judged(keys):
        source, testing = play(keys), {"run.simulators": 2, "run.test_episodes": 2}
        tested = play(keys | testing, "tested", test=True, source=source)
        return acted_on(source, "eval"), acted_on(tested, "test")

    return judged


def test_rule_24_gossip_is_judged_on_each_clients_own_model_so_a_partition_shows(judged, tmp_path):
    evaluated, tested = judged(RSUS | {"federation.topology": "gossip"})
    assert evaluated["shared"] == tested["shared"][:4] == [(1, 1), (3, 3)] * 2
    figures = {row["name"]: float(row["value"]) for row in rows(tmp_path / "run", "learning")}
    assert figures["model_spread"] == 1
    assert cb.load_policy(tmp_path / "run", "rsu[1]")([0]).tolist() == [3, 3]


def test_rule_24_under_gossip_a_new_vehicle_gets_the_last_model_of_an_earlier_one(judged):
    for each in judged(CARS | {"federation.topology": "gossip"}):
        assert set(each["shared"]) == {(1, 1), (3, 3)}


def test_rule_19_gossip_in_which_nothing_arrives_hands_no_learning_on(play):
    cut = {"federation.topology": "gossip", "federation.bandwidth": "1kbps", "run.episodes": 2}
    folder = play(CARS | cut | {"federation.deadline": "1ms"})
    assert "merged" not in {row["status"] for row in rows(folder, "rounds")}
    assert acted_on(folder, "train")["shared"] == [(0, 1), (0, 3)] * 12
    assert set(acted_on(folder, "eval")["shared"]) == {(0, 0)}


@pytest.mark.parametrize(
    "keys",
    [
        {"federation.strategy": "mine.py:Private"},
        pytest.param({"federation.personal": "bn*"}, marks=pytest.mark.slow),
    ],
    ids=["hidden", "personal"],
)
def test_a_vehicle_is_judged_on_the_global_model_and_an_earlier_ones_personal_weights(judged, keys):
    for each in judged(CARS | keys):
        assert (set(each["shared"]), set(each["own"])) == ({(2, 2)}, {(1, 1), (3, 3)})


def test_with_no_federation_each_vehicle_learns_for_its_own_life_while_it_is_scored(judged):
    evaluated, tested = judged(CARS | {"federation.strategy": "none"})
    assert evaluated["shared"] * 2 == tested["shared"] == [(0, 1), (0, 3)] * 12


@pytest.mark.long
@pytest.mark.parametrize("key", ["strategy=none", "topology=gossip"])
def test_a_run_with_lives_resumes_to_the_same_tables(play, key):
    keys = CARS | dict([f"federation.{key}".split("=")]) | {"run.eval_every": 1}
    play(keys, "cut")
    keys["run.episodes"] = 2
    resumed, whole = play(keys, "cut", recover=True), play(keys)
    for table in ("metrics", "learning", "rounds"):
        assert rows(resumed, table) == rows(whole, table)


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"federation.period": "1min"}, "no round, since episode 0 was too short .* ended at 5 s"),
        (
            {"federation.strategy": "mine.py:Choosy", "federation.fraction": 0.5},
            "fraction in .federation. has no effect, since the strategy has choose_clients",
        ),
    ],
)
def test_a_federation_that_cannot_do_what_it_says_is_an_error(play, keys, text):
    with pytest.raises(cb.ScenarioError, match=text):
        play(RSUS | keys)


@pytest.mark.parametrize("topology", ["gossip", pytest.param("hierarchy", marks=pytest.mark.long)])
def test_a_timed_run_of_release_0_1_0_opens_whole_tests_as_it_did_and_goes_on(tmp_path, topology):
    """Never make these runs anew. The tables `tested-*` are of that release's own test."""
    need_modules("pandas")
    stored = ROOT / "tests/stored/rounds-in-time-0.1.0"
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True, symlinks=True)
    before = cb.load_run(folder := tmp_path / topology)
    for table in ("episodes", "learning", "rounds", "transfers", "timeline"):
        lines = (folder / f"{table}.csv").read_text().splitlines()
        assert len(getattr(before, table)) == len(lines) - 1 > 0
    scenario = stored_scenario(folder)
    run(Job(scenario=scenario, out=tmp_path / "tested", test=True, source=folder))
    then, now = rows(tmp_path, f"tested-{topology}"), rows(tmp_path / "tested")
    assert [float(row["return"]) for row in now] == pytest.approx(
        [float(row["return"]) for row in then]
    )
    run(Job(scenario=scenario._with({"run.episodes": 2}), out=folder, recover=True))
    rounds = cb.load_run(folder).rounds
    assert rounds[rounds["episode"] == 0].equals(before.rounds)
    assert "merged" in set(rounds[rounds["episode"] == 2]["status"])
