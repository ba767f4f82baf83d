"""Federation in simulated time, in whole runs: a real simulator carries the transfers."""

import json
import shutil
import signal
from collections import Counter

import numpy as np
import pytest
from support.agents import eventually
from support.cli import ROOT, record, rows, started, write_scenario
from support.needs import need_modules

import cosimbridge as cb
from cosimbridge.store.folder import stored_scenario
from cosimbridge.training.job import Job, MasterAddress
from cosimbridge.training.runner import run
from cosimbridge.training.unused import unused_keys

# Four ticks a second. rsu[i] sees the sign i, and earns 1 for naming it. So does car[i], which
# lives for a third of the episode, and then comes back twice as often as `returns` says.
MODEL = """
import json, random
P = {name: json.loads(text) for name, text in gym.parameters.items()}
length, dice, flying, now = P.get("length", 6), random.Random(gym.seed), [], 0
gym.declare("rsu[0..2]", Box(0, 1, (3,)), ACT)
gym.declare("car[*]", Box(0, 1, (3,)), ACT)

def finish(transfer):
    cut = any(f"{transfer.source}>{transfer.destination}".startswith(x) for x in P.get("cut", []))
    (gym.lost if cut or dice.random() < P.get("loss", 0) else gym.delivered)(transfer, time=now)

def carry(transfer):
    note(gym.seed, transfer.kind, transfer.source, transfer.destination, transfer.size, now)
    flying.append((now + P["delay"], transfer)) if "delay" in P else finish(transfer)

def ask(node, sign):
    action = gym.decide(node, np.eye(3)[sign], time=now)
    gym.reward(node, float(action == sign))
    gym.metric(f"action {sign}", -1 if action is None else action, node=node)

if P.get("handler", True):
    gym.on_transfer(carry)
for tick in range(4 * length):
    while P.get("wakes") and gym.wake_at is not None and gym.wake_at <= tick / 4:
        gym.alive(time=(now := gym.wake_at))
    now, third = tick / 4, 3 * tick // (4 * length)
    while flying and flying[0][0] <= now:
        finish(flying.pop(0)[1])
    if now == P.get("crash") and gym.seed % 2:
        os._exit(3)
    cars = [f"car[{third}]", f"car[{3 + tick // 5 % 2}]"][: P.get("cars", 0)]
    for i in range(3):
        gym.neighbours(f"rsu[{i}]", [f"rsu[{(i + 1) % 3}]", f"edge[{i % 2}]"])
        for _ in range(P.get("rsus", 1)):
            ask(f"rsu[{i}]", i)
    for car in cars:
        gym.neighbours(car, [*(c for c in cars if c != car), f"edge[{tick // 7 % 2}]"])
        for _ in range(P.get("pace", 1)):
            ask(car, third)
    if cars and 3 * (tick + 1) // (4 * length) > third:
        gym.leave(cars[0], time=now)
    if cars[1:] and tick % 5 == 4:
        gym.leave(cars[1], time=now)
gym.end_episode(time=now, truncated=True)
"""
# It counts the signs that it has seen, and writes down the counts on which it acts.
TALLY = """
import json, os, signal, weakref
from pathlib import Path
import numpy as np

class Tally:
    alive = weakref.WeakSet()

    def __init__(self, observation_space, action_space, *, seed, log=None, dies=None):
        self.counts, self.log, self.dies = np.zeros(3), log, dies
        self.alive.add(self)

    def act(self, decisions, *, explore):
        (d,) = decisions
        if self.dies == [d.episode, d.node, d.info["sim_time"]]:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.log:
            with open(self.log, "a") as file:
                seen = d.episode, d.node, d.info["sim_time"], self.counts.tolist(), len(self.alive)
                print(json.dumps(seen), file=file)
        sign = int(d.observation.argmax())
        return [sign if self.counts[sign] else 3]

    def observe(self, transitions):
        self.counts = self.counts + sum(t.observation for t in transitions)
        return {"seen": self.counts.sum()}

    def get_weights(self):
        return {"counts": self.counts}

    def set_weights(self, weights):
        self.counts = weights["counts"]
"""
SCENARIO = """
[agent.all]
nodes = *
policy = actor-critic
[run]
seed = 0
episodes = 2
[federation]
period = 1s
network = simulator
"""
RSUS, CARS = "agent.all.nodes=rsu[*]", "agent.all.nodes=car[*] federation.clients=car[*]"
BOTH = "federation.clients=* .cars=2"
HIERARCHY = "federation.topology=hierarchy federation.aggregators=edge[*]"
LEARNER = "agent.all.options.batch_size=2 agent.all.options.hidden=[4]"
COUNTER = "agent.all.policy=tally.py:Tally"


def slow(*values):
    """One more case of what another has shown."""
    return pytest.param(*values, marks=pytest.mark.slow)


def overrides(*texts):
    """A key that starts with a dot is a parameter of the model."""
    words = " ".join(texts).split()
    return [f"simulator.parameters{word}" if word[0] == "." else word for word in words]


@pytest.fixture
def play(tmp_path):
    path = write_scenario(tmp_path, SCENARIO, MODEL, tally=TALLY)

    def play(*texts, out="run", **job):
        run(Job(scenario=cb.Scenario.load(path, overrides(*texts)), out=tmp_path / out, **job))
        return tmp_path / out

    return play


@pytest.fixture
def counted(play, tmp_path):
    """Plays with Tally. Returns the run, and by (episode, node, time) what it acted on."""

    def counted(*texts):
        folder = play(COUNTER, f"agent.all.options.log={tmp_path}/log", *texts)
        lines = map(json.loads, (tmp_path / "log").read_text().splitlines())
        return folder, {(e, node, time): rest for e, node, time, *rest in lines}

    return counted


def global_model(folder):
    with np.load(folder / "checkpoints/latest/agents/all/+federation/global.npz") as model:
        return {name: array.tolist() for name, array in model.items()}


def results(folder):
    tables = {path.name: path.read_bytes() for path in folder.glob("*.csv")}
    del tables["timeline.csv"]  # It has the last episode of each time that the run was started.
    assert b"merged" in tables["rounds.csv"]
    return tables, global_model(folder)


def test_rule_19_a_model_changes_only_by_what_has_been_delivered_to_its_holder(counted):
    folder, seen = counted(RSUS, '.delay=0.25 .cut=["rsu[2]>","cloud>rsu[1]"] .length=2 .wakes=1')
    # Each uploads its 3 samples at 1 s. They arrive at 1.25 s, and the model at 1.5 s.
    acted_on = [seen[0, "rsu[0]", time][0] for time in (1, 1.25, 1.5)]
    assert acted_on == [[4, 0, 0], [5, 0, 0], [2.5, 1.5, 0]]
    assert seen[0, "rsu[2]", 1.5][0] == [1.5, 1.5, 1]
    assert all(own[0] == own[2] == 0 for (_, n, _), (own, _) in seen.items() if n == "rsu[1]")
    assert global_model(folder)["counts"][2] == 0
    assert [list(row.values())[:8] for row in rows(folder, "transfers")[2:5]] == [
        ["0", "update", "rsu[2]", "cloud", "24", "1.0", "1.25", "lost"],
        ["0", "model", "cloud", "rsu[0]", "24", "1.25", "1.5", "delivered"],
        ["0", "model", "cloud", "rsu[1]", "24", "1.25", "1.5", "lost"],
    ]


# Two networks of 3, 4 and then 4 or 5 units have 77 weights in 8 arrays. The statistics are 32.
@pytest.mark.parametrize(("compress", "size"), [("int8", 77 + 8 * 4), slow("topk:0.1", 8 * 8)])
def test_rule_20_a_transfers_size_is_that_of_its_bytes_and_a_link_carries_one(
    play, tmp_path, compress, size
):
    slow = f".delay=2.5 .length=8 federation.late=merge federation.compress={compress}"
    transfers = rows(play(RSUS, LEARNER, slow, "run.episodes=1"), "transfers")
    carried = [line.split()[1:5] for line in (tmp_path / "notes.txt").read_text().splitlines()]
    written = [[row[c] for c in ("kind", "source", "destination", "bytes")] for row in transfers]
    assert sorted(carried) == sorted(written)
    assert {(kind, int(n)) for kind, *_, n in carried} == {("update", size + 256), ("model", 872)}
    own = [(row["sent"], row["status"]) for row in transfers if row["source"] == "rsu[0]"]
    assert own == [("1.0", "delivered"), ("4.0", "delivered"), ("7.0", "unfinished")]


def test_rule_21_an_upload_that_misses_its_deadline_is_cancelled_then(play):
    keys = "federation.network=formula federation.bandwidth=96bps federation.deadline=0.5s"
    folder = play(RSUS, COUNTER, keys, "run.episodes=1 .length=3")
    own = [row for row in rows(folder, "transfers") if row["source"] == "rsu[0]"]
    # 24 bytes would take 2 s.
    assert [(row["ended"], row["status"], row["bytes_sent"]) for row in own] == [
        ("1.5", "cancelled", "6"),
        ("2.5", "cancelled", "6"),
    ]
    assert {row["status"] for row in rows(folder, "rounds")} == {"dropped"}


@pytest.mark.long
@pytest.mark.parametrize(
    "keys",
    [
        "federation.strategy=fedprox federation.fraction=0.6 federation.compress=int8",
        f"{HIERARCHY} federation.server_every=2 federation.period=0.7s .wakes=1",
        slow(f"{HIERARCHY} federation.strategy=fedasync federation.compute_time=0.1s"),
        slow("federation.topology=gossip federation.strategy=median"),
    ],
    ids=["star", "hierarchy", "fedasync", "gossip"],
)
def test_rule_22_a_simulator_that_delivers_at_once_gives_the_run_of_the_formula(play, keys):
    formula = play(BOTH, LEARNER, keys, "federation.network=formula .handler=0", out="formula")
    assert results(play(BOTH, LEARNER, keys)) == results(formula)


def test_rule_22_a_model_with_no_handler_is_an_error_at_its_first_decision(counted, tmp_path):
    with pytest.raises(cb.ScenarioError, match=r"network = simulator, but .* on_transfer"):
        counted(RSUS, ".handler=0")
    assert not (tmp_path / "log").exists()


def test_rule_23_a_newcomer_acts_on_the_episodes_model_until_the_present_one_has_come(counted):
    folder, seen = counted(CARS, ".cars=1 .rsus=0 .delay=0.25 federation.staleness=0")
    # car[0] has delivered 4 samples when car[1] comes at 2 s. What it learned later is lost.
    assert [seen[0, f"car[{i}]", 2 * i][0] for i in range(3)] == [[0, 0, 0]] * 3
    assert seen[0, "car[1]", 2.25][0] == [4, 1, 0]
    first = seen[1, "car[0]", 0][0]
    assert first[0] == 4
    assert [seen[1, f"car[{i}]", 2 * i][0] for i in (1, 2)] == [first, first]
    assert {alive for _, alive in seen.values()} == {2}  # Its own, and the one for evaluation.
    assert {row["unit"] for row in rows(folder, "learning")} == {"car[*]"}


def test_rule_24_evaluation_uses_the_global_model_with_no_learning_and_no_transfers(counted):
    folder, seen = counted(BOTH, "run.eval_episodes=1 run.eval_every=1 .delay=0.5")
    assert {row["episode"] for row in rows(folder, "transfers")} == {"0", "2"}
    evaluated = [counts for (episode, *_), (counts, _) in seen.items() if episode == 3]
    assert np.unique(evaluated, axis=0).tolist() == [global_model(folder)["counts"]]


@pytest.mark.long
def test_rule_24_a_resumed_run_equals_an_unbroken_one(play):
    keys = "federation.topology=gossip federation.strategy=fedprox federation.late=merge"
    keys += f" {BOTH} {LEARNER} .delay=0.75 .loss=0.2"
    play(keys, out="cut")
    resumed = play(keys, "run.episodes=4", out="cut", recover=True)
    assert results(resumed) == results(play(keys, "run.episodes=4"))


@pytest.mark.long
def test_rule_24_a_run_killed_with_sigkill_resumes_to_the_same_tables(play, tmp_path, leftovers):
    keys = f"{BOTH} {LEARNER} {HIERARCHY} federation.strategy=fedadam .delay=0.25 .loss=0.2"
    keys += " run.episodes=6 run.eval_every=2 run.eval_episodes=1"
    whole, table = results(play(keys)), tmp_path / "cut/transfers.csv"
    words = ["run", "scenario.ini", "--out=cut", "--recover"]
    with started(tmp_path, *words, *(f"--set={word}" for word in overrides(keys))) as process:
        enough = 0.4 * len(whole[0]["transfers.csv"])
        eventually(lambda: table.exists() and table.stat().st_size > enough)
        process.send_signal(signal.SIGKILL)
    eventually(lambda: not leftovers())
    assert record(tmp_path / "cut")["status"] == "running"
    assert results(play(keys, out="cut", recover=True)) == whole


@pytest.mark.long
def test_rule_25_one_seed_gives_one_run_inline_and_in_processes(play):
    keys = f"{BOTH} {LEARNER} {HIERARCHY} federation.strategy=fedprox federation.fraction=0.8"
    keys += " federation.network=formula federation.loss=0.2 federation.bandwidth=17kbps .wakes=1"
    keys += " agent.all.nodes=rsu[0],car[*]"
    inline = results(play(keys))
    assert inline == results(play(keys, "agent.all.isolation=process", out="apart"))
    statuses = {line.split(b",")[7] for line in inline[0]["transfers.csv"].splitlines()[1:]}
    assert statuses == {b"delivered", b"lost", b"left", b"unfinished"}


def test_rule_25_simulated_time_never_waits_for_a_round(play, caplog):
    keys = ".delay=1000 federation.late=merge run.episodes=1 run.eval_episodes=1"
    folder = play(RSUS, COUNTER, keys)
    assert {(row["steps"], row["sim_time"]) for row in rows(folder)} == {("24", "5.75")}
    assert Counter(row["status"] for row in rows(folder, "rounds")) == {"busy": 12, "unfinished": 3}
    assert "in episode 0 of rsu[0]'s federation, no update was merged" in caplog.text
    assert "evaluated before any update has reached it" in caplog.text


@pytest.mark.long
@pytest.mark.parametrize(("kind", "cut"), [("rsu", [1]), ("car", [0]), slow("car", [])], ids=str)
def test_the_global_model_learns_exactly_the_parts_whose_updates_get_through(play, kind, cut):
    keys = f"{RSUS} .rsus=4" if kind == "rsu" else f"{CARS} .rsus=0 .cars=1 .pace=4"
    keys += " .cut=" + json.dumps([f"{kind}[{i}]>" for i in cut]) + " .length=9 .delay=0.25"
    for option in ("normalize=no", "play=likeliest"):
        keys += f" agent.all.options.{option}"
    folder = play(keys, "run.episodes=8 run.eval_episodes=1")
    evaluated = [row for row in rows(folder) if row["phase"] == "eval"]
    right = [float(row["return"]) / int(row["steps"]) for row in evaluated]
    assert right == [float(i not in cut) for i in range(3)]


@pytest.mark.long
@pytest.mark.parametrize(
    ("policy", "options", "isolation"),
    [
        ("dqn", "learning_starts=0 train_freq=1 buffer_size=9", "inline"),
        slow("ppo", "n_steps=2 batch_size=2 n_epochs=1", "process"),
    ],
)
def test_stable_baselines3_has_a_policy_for_each_life(play, policy, options, isolation):
    need_modules("stable_baselines3")
    keys = f"{CARS} .cars=1 .rsus=0 .length=3 federation.period=0.5s federation.strategy=fedprox"
    keys += f" agent.all.policy=sb3-{policy} agent.all.isolation={isolation} run.eval_episodes=1"
    folder = play(keys, *(f"agent.all.options.{option}" for option in options.split()))
    merged = [row for row in rows(folder, "rounds") if row["status"] == "merged"]
    assert {row["client"] for row in merged if float(row["drift"])} == {f"car[{i}]" for i in "012"}
    assert not [name for name in global_model(folder) if "target" in name]


@pytest.mark.long
def test_a_crashed_episode_merges_what_has_arrived_and_the_run_goes_on(play):
    keys = f"{BOTH} {COUNTER} simulator.on_crash=truncate .crash=2.25 .delay=0.5 run.episodes=4"
    with pytest.warns(cb.CosimWarning):
        folder = play(keys)
    crashed = {row["episode"] for row in rows(folder) if row["episode_end"] == "crashed"}
    assert 0 < len(crashed) < 4
    last = {row["episode"]: row for row in rows(folder, "transfers")}
    assert {(last[e]["status"], last[e]["ended"]) for e in crashed} == {("unfinished", "2.0")}
    merging = {row["episode"] for row in rows(folder, "rounds") if row["status"] == "merged"}
    assert merging == set("0123")


@pytest.mark.long
@pytest.mark.parametrize(
    ("keys", "node"), [slow("agent.all.nodes=rsu[1]", "rsu[1]"), (f"{CARS} .cars=1", "car[0]")]
)
def test_a_policy_whose_process_dies_starts_anew_after_the_episode(play, caplog, keys, node):
    dies = f'agent.all.options.dies=[0,"{node}",1.5] agent.all.isolation=process'
    own = [
        row for row in rows(play(keys, COUNTER, dies), "rounds") if row["client"][:3] == node[:3]
    ]
    assert {row["episode"] for row in own if row["status"] == "died"} == {"0"}
    assert (node, "merged") in {(r["client"], r["status"]) for r in own if r["episode"] == "1"}
    assert "starts anew after episode 0" in caplog.text


@pytest.mark.long
def test_a_learner_that_is_no_client_keeps_its_own_model_in_a_test(play):
    keys = f"{RSUS} {COUNTER} federation.clients=rsu[0..1] federation.period=none"
    source = play(keys, "federation.network=formula")
    tested = play(keys, "federation.network=formula", out="tested", test=True, source=source)
    assert {row["client"] for row in rows(source, "rounds")} == {"rsu[0]", "rsu[1]"}
    assert {row["return"] for row in rows(tested)} == {"24.0"}


def test_learners_that_are_no_clients_are_warned_about(play):
    said = "\n".join(record(play(COUNTER, ".cars=1 run.episodes=1"))["warnings"])
    assert "no effect on car[*] in [agent.all], since the nodes car[*] come and go" in said


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("run.simulators=2", "needs one simulator, not 2"),
        ("federation.clients=cra[*]", "clients in .* did you mean car"),
        ("federation.clients=car[0] .cars=2", r"car\[3\] is not among the clients"),
        (f"{CARS} federation.period=none federation.network=formula", "that needs a period"),
        ("federation.server=rsu[1]", "is a client too"),
        ("federation.strategy=fedbuff federation.options.bufer=1", "did you mean buffer"),
    ],
)
def test_what_cannot_work_is_refused(play, keys, text):
    with pytest.raises(cb.ScenarioError, match=text):
        play(keys)


def test_connect_refuses_a_period_before_it_connects(play, tmp_path):
    with pytest.raises(cb.ScenarioError, match="cannot work with --connect"):
        play(connect=MasterAddress(address=f"ipc://{tmp_path}/master"))


def test_a_served_master_has_no_use_for_a_period(tmp_path):
    scenario = cb.Scenario.load(write_scenario(tmp_path, SCENARIO))
    (text,) = unused_keys(scenario, [], "serve").values()
    assert text.startswith("federation.period has no effect, since served agents and Flower")


@pytest.mark.long
def test_agents_have_rounds_that_take_their_own_time(play):
    own = "federation.period=none federation.rounds=own-time federation.compute_time=0.6s .wakes=1"
    keys = RSUS, COUNTER, own, "federation.clients_per_round=3 federation.min_clients=3 .length=2"
    folder = play(*keys, "run.episodes=1")
    merged = [row for row in rows(folder, "rounds") if row["status"] == "merged"]
    spans = sorted({(float(row["started"]), float(row["ended"])) for row in merged})
    assert spans == [(0, 0.6), (0.6, 1.2)]
    # Each has seen its own sign twice in each round, at 0.25 s and 0.5 s, and 0.75 s and 1 s.
    assert global_model(folder)["counts"] == pytest.approx([4 / 3] * 3)
    formula = play(*keys, "run.episodes=1 federation.network=formula", out="formula")
    assert global_model(formula) == global_model(folder)


def test_a_model_that_ignores_the_alarm_may_delay_a_round_with_a_period_but_lose_nothing(play):
    keys = RSUS, COUNTER, "run.episodes=1 federation.compute_time=0.1s"
    merged = [row for row in rows(play(*keys), "rounds") if row["status"] == "merged"]
    assert float(merged[0]["sim_time"]) == 1.25
    with pytest.raises(cb.ScenarioError, match=r"misses its round, .* no message at 1\.1 s"):
        play(*keys, "federation.deadline=0.2s", out="missed")
    with pytest.raises(cb.ScenarioError, match=r"due at 0\.1 s and came at 0\.25 s"):
        play(*keys, "federation.period=none federation.rounds=own-time", out="own")


def test_a_stored_run_opens_whole_and_goes_on(tmp_path):
    """Never make this run anew: it stands for what users have stored."""
    need_modules("pandas")
    shutil.copytree(ROOT / "tests/stored/rounds-in-time", tmp_path, dirs_exist_ok=True)
    before = cb.load_run(folder := tmp_path / "run")
    assert Counter(before.transfers["status"]) == {"delivered": 11, "lost": 2, "left": 1}
    assert set(before.rounds["aggregator"]) == {"edge[0]", "edge[1]", "cloud"}
    run(Job(scenario=stored_scenario(folder)._with({"run.episodes": 2}), out=folder, recover=True))
    after = cb.load_run(folder)
    assert after.transfers[after.transfers["episode"] == 0].equals(before.transfers)
    assert after.rounds.groupby("episode")["round"].min().tolist() == [0, 3]
    released = cb.load_run(ROOT / "tests/stored/format-1/run")
    assert list(released.transfers) == list(after.transfers)
    assert released.rounds["staleness"].isna().all()
