"""A result belongs to the files, keys and checkpoint that made it."""

import json
import os
import shutil

import pytest
from support.cli import ROOT, cosim, record, rows, write_scenario
from support.needs import need_modules

import cosimbridge as cb
from cosimbridge.store import checksums, inputs
from cosimbridge.store.model_code import ModelCode
from cosimbridge.sweeps.plan import read_plan

CITY = "[simulator.parameters]\ncity = rome\n"
BYSTANDERS = ["notes.md", "plot.py", "results.csv", "figures/delay.png", "runs/a/trace-1.dat"]


def put(folder, *names, text="1"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("source", "text", "read"),
    [
        ("model.py", 'open(f"trace-{city}.dat")', "trace-rome.dat"),
        ("model.py", 'open("trace-%s.dat" % city)', "trace-rome.dat"),
        ("model.py", 'open("{}.dat".format(city))', "rome.dat"),
        ("model.py", 'open("trace_" + city + ending)', "trace_rome.dat"),
        ("model.py", 'open(os.path.join("data", city + ".dat"))', "data/rome.dat"),
        ("model.py", 'open(Path("data") / city / f"{seed % 3}.npy")', "data/rome/2.npy"),
        ("model.py", 'open(f"{folder}/{city}.dat"); folder = "data"', "data/rome.dat"),
        ("model.py", 'open("../data/" + name)', "../data/x"),
        ("model.py", 'Path(__file__).parent.parent / "data" / "x.bin"', "../data/x.bin"),
        ("model.py", 'os.listdir("data")', "data/deep/x"),
        ("model.py", 'open(json.load(open("set.json"))["trace"])', "named.dat"),
        ("model.py", "gym.parameters['city']", "rome/x"),
        ("src/App.cc", 'std::ifstream in("trace-" + city + ".dat");', "trace-rome.dat"),
        ("src/App.cc", 'snprintf(name, 99, "data/%s-%03d.dat", city, n);', "data/rome-001.dat"),
        ("omnetpp.ini", '*.routes = xmldoc("${city}.rou.xml")', "rome.rou.xml"),
    ],
)
def test_a_file_whose_name_the_model_builds_is_watched(tmp_path, source, text, read):
    home = tmp_path / "the [model]"
    put(home, read, "runs/a/run.json", *BYSTANDERS)
    put(home, "set.json", text='{"trace": "named.dat"}')
    put(home, source, text=text)
    keys = {"kind": "python", "command": source} if source == "model.py" else {"kind": "omnetpp"}
    sections = {"simulator": keys, "simulator.parameters": {"city": "rome"}}
    scenario = cb.Scenario.from_dict(sections, home)
    stored = {"files": inputs.RunInputs(scenario).checksums()}
    put(home, *BYSTANDERS, text="2")
    assert inputs.changed(stored, scenario) == []
    put(home, read, text="2")
    assert inputs.changed(stored, scenario) == [read]


def test_a_new_file_matters_where_the_model_takes_all_and_so_does_a_links_target(tmp_path):
    put(tmp_path, "all/a.dat", "some/a.dat", "v1", "v2")
    put(tmp_path, "v2", text="2")
    (tmp_path / "current").symlink_to("v1")
    put(tmp_path, "model.py", text='import every; open("current"); open(f"some/{name}.dat")')
    put(tmp_path, "every.py", text='glob.glob("all/*.dat")')
    scenario = cb.Scenario.from_dict(
        {"simulator": {"kind": "python", "command": "model.py"}}, tmp_path
    )
    stored = {"files": inputs.RunInputs(scenario).checksums()}
    put(tmp_path, "all/b.dat", "some/b.dat")
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to("v2")
    assert inputs.changed(stored, scenario) == ["current", "the list of all/*.dat"]


# The reward is what its trace says. It leaves a file for each episode.
TRACED = """
gym.declare("n[0]", OBS, ACT)
gym.decide("n[0]", [gym.seed % 7])
gym.reward("n[0]", float(Path(f"trace-{gym.parameters['city']}.txt").read_text()))
Path(f"log-{gym.seed}.csv").write_text(str(time.time()))
gym.end_episode()
"""
RULE = "[agent.a]\nnodes = n[*]\npolicy = random\n[run]\nname = s\nseed = 0\n"


def benchmark(folder, text="", **given):
    (folder / "b.ini").write_text(f"[benchmark]\nscenarios = .\nseeds = 0\n{text}")
    cb.benchmark(folder / "b.ini", folder / "runs/b", report=False, progress=False, **given)
    results = json.loads((folder / "runs/b/summary.json").read_text())["results"]
    return {result["method"]: result["figures"]["return"]["mean"] for result in results}


def times_redone(folder):
    return len(list(folder.glob("runs/b/.outdated/*")))


@pytest.mark.long
def test_a_benchmark_follows_a_trace_whatever_its_date_but_not_its_own_outputs(tmp_path):
    write_scenario(tmp_path, CITY + RULE, TRACED)
    put(tmp_path, "log-0.csv", "log-77.csv")
    for value in (1, 2):
        put(tmp_path, "trace-rome.txt", text=str(value))
        os.utime(tmp_path / "trace-rome.txt", (4e9, 4e9))
        assert benchmark(tmp_path) == {"random": value}
    put(tmp_path, "log-0.csv", "log-77.csv", text="by other runs")
    assert (benchmark(tmp_path), times_redone(tmp_path)) == ({"random": 2}, 1)


@pytest.mark.long
def test_a_benchmark_reads_a_large_input_once(tmp_path, monkeypatch):
    """Each process notes when it opens the file."""
    write_scenario(tmp_path, CITY + RULE, TRACED)
    put(tmp_path, "trace-rome.txt")
    put(tmp_path, "trace-large.txt", text="1" * 2_000_000)
    hook = (
        "import sys\ndef hook(event, given):\n"
        "    if event == 'open' and str(given[0]).endswith('trace-large.txt'):\n"
        f"        with open({str(tmp_path / 'opened')!r}, 'a') as file: file.write('x')\n"
        "sys.addaudithook(hook)"
    )
    put(tmp_path, "hook/sitecustomize.py", text=hook)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "hook"), prepend=os.pathsep)
    (tmp_path / "b.ini").write_text("[benchmark]\nscenarios = .\nseeds = 0..1")
    for commands in (1, 2):
        cosim(tmp_path, "benchmark", "b.ini", "--no-report")
        assert (tmp_path / "opened").read_text() == "x" * commands


def test_a_write_is_noticed_though_size_and_date_stay(tmp_path):
    found = set()
    for digit in "12":
        put(tmp_path, "large", text=digit * 2_000_000)
        os.utime(tmp_path / "large", (1, 1))
        found.add(checksums.of_file(tmp_path / "large"))
    assert len(found) == 2


def test_a_run_does_not_go_on_after_an_edit_and_notes_one_in_its_middle(tmp_path):
    need_modules("pandas")
    scenario, out = write_scenario(tmp_path, CITY + RULE, TRACED), tmp_path / "a"
    put(tmp_path, "trace-rome.txt")
    cb.run(scenario, out, episodes=1, progress=False)
    before = rows(out), record(out)
    put(tmp_path, "trace-rome.txt", text="2")
    with pytest.raises(cb.UsageError, match=r"trace-rome\.txt changed after it began"):
        cb.run(out=out, recover=True, episodes=2)
    assert (rows(out), record(out)) == before
    put(tmp_path, "trace-rome.txt")

    class Edit:
        def on_episode(self, episode):
            if episode.trained == 5:
                put(tmp_path, "trace-rome.txt", text="2")

    done = cb.run(out=out, recover=True, episodes=6, callbacks=[Edit()], progress=False)
    assert done.episodes["return"].tolist() == [1] * 5 + [2]
    assert "trace-rome.txt changed while the run went on" in done.record["warnings"][-1]
    assert inputs.changed(done.record, cb.Scenario.load(scenario)) == ["trace-rome.txt"]


@pytest.mark.long
def test_an_edit_of_the_model_stops_a_run_before_its_baseline_meets_another_model(tmp_path):
    """No action matters, so the right difference is 0. An edit of the policy does no harm."""
    need_modules("pandas")
    keys = "[agent.a]\nnodes = *\npolicy = count.py:Count\n[run]\nepisodes = 1\neval_episodes = 1"
    body = 'gym.declare("n", Box(0, 1, (1,)), Discrete(9))\ngym.decide("n", [0], time=0)\n'
    body += 'gym.reward("n", 100)\ngym.end_episode(time=1)'
    scenario = write_scenario(tmp_path, f"{keys}\nbaselines = random", body, count=COUNT)
    model, out = (tmp_path / "model.py").read_text(), tmp_path / "a"

    class Edit:
        def on_episode(self, episode):
            put(tmp_path, "count.py", text=f"{COUNT}# {episode.phase}")
            if episode.phase == "eval":
                put(tmp_path, "model.py", text=model.replace("100", "200"))

    with pytest.raises(cb.UsageError, match=r"^model\.py changed while the run went on"):
        cb.run(scenario, out, callbacks=[Edit()], progress=False)
    put(tmp_path, "model.py", text=model)
    (tmp_path / "count.py").write_text(COUNT)
    done = cb.run(out=out, recover=True, progress=False).episodes
    assert dict(zip(done["phase"], done["return"], strict=True)) == dict.fromkeys(
        ["train", "eval", "baseline"], 100
    )


def test_cpp_changes_a_running_model_once_it_is_built_and_a_generated_file_never(tmp_path):
    put(tmp_path, "src/App.cc", "src/App.ned", "src/libapp.so", "made.ini")
    put(tmp_path, "omnetpp.ini", text="include made.ini")
    code = ModelCode(cb.Scenario.from_dict({"simulator": {"kind": "omnetpp"}}, tmp_path))
    put(tmp_path, "made.ini", text="first launch")
    code.begin()
    put(tmp_path, "made.ini", "src/App.cc", text="edited")
    put(tmp_path, "src/App.ned")
    assert code.edited() == []
    put(tmp_path, "src/App.ned", text="edited")
    assert code.edited() == ["src/App.ned"]
    put(tmp_path, "src/libapp.so", text="built")
    assert code.edited() == ["src/App.cc", "src/App.ned"]


# It plays how many transitions it has seen, times `gain`. That is its return.
COUNT = """
import numpy as np

class Count:
    def __init__(self, observation_space, action_space, *, seed, gain=1):
        self.n, self.gain = np.zeros(1), gain
    def act(self, decisions, *, explore):
        return [int(self.n[0])] * len(decisions)
    def observe(self, transitions):
        self.n += self.gain * len(transitions)
    def get_weights(self):
        return {"n": self.n.copy()}
    def set_weights(self, weights):
        self.n = weights["n"].copy()
"""
ECHO = """
gym.declare("n", OBS, Discrete(99))
gym.reward("n", gym.decide("n", [gym.seed % 7]))
gym.end_episode()
"""
COUNTER = "[agent.a]\nnodes = *\npolicy = count.py:Count\n[run]\nname = s\nseed = 0\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    need_modules("pandas")
    monkeypatch.chdir(tmp_path)
    scenario = write_scenario(
        tmp_path, COUNTER + "episodes = 3\ntest_episodes = 1", ECHO, count=COUNT
    )
    return lambda *overrides, **given: cb.run(
        scenario, overrides=overrides, progress=False, **given
    )


@pytest.mark.long
def test_a_test_takes_the_run_that_has_trained_its_keys(run, tmp_path):
    def tested(*overrides):
        return run(*overrides, test=True).episodes["return"].item()

    gain, load = "agent.a.options.gain=10", "simulator.parameters.load="
    run(gain)
    with pytest.raises(
        cb.UsageError, match=r"agent\.a\.options\.gain was 10.*--recover-from runs/"
    ):
        tested()
    run()
    run(episodes=1)
    run(load + "1", episodes=4)
    assert [tested(), tested(gain), tested(load + "1"), tested(load + "2")] == [3, 30, 4, 3]
    with (tmp_path / "count.py").open("a") as file:
        file.write("# Edited.")
    with pytest.raises(cb.UsageError, match=r"count\.py was different"):
        tested()


def test_a_test_knows_its_checkpoint_by_its_content(run, tmp_path):
    run("agent.a.options.gain=2", out="a")
    test = run(test=True, recover_from="a", out="t")
    assert "trained with other keys: agent.a.options.gain = 2" in test.record["warnings"][0]
    assert cb.load_policy("t", "n")([0]) == 6
    run(out="a", overwrite=True)
    with pytest.raises(cb.UsageError, match="has been removed or replaced since"):
        cb.load_policy("t", "n")
    assert "replaced" in cosim(tmp_path, "export", "t", "--out=p.cosim", status=1).stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("keys", "redone"), [("federation.episodes_per_round = 2", 1), ("run.eval_every = 3", 0)]
)
def test_a_benchmark_with_more_episodes_equals_a_fresh_one(tmp_path, keys, redone):
    need_modules("pandas")
    scenario = write_scenario(tmp_path, COUNTER + "eval_episodes = 1", ECHO, count=COUNT)
    for episodes in (3, 4):
        benchmark(tmp_path, f"[set]\n{keys}\nrun.episodes = {episodes}")
    cb.run(scenario, tmp_path / "fresh", overrides=[keys], episodes=4, progress=False)
    assert rows(tmp_path / "runs/b/s/seed-0") == rows(tmp_path / "fresh")
    assert times_redone(tmp_path) == redone


def test_a_run_that_goes_on_after_its_last_evaluation_is_marked(run):
    run("run.eval_episodes=1", out="a")
    assert cb.run(out="a", recover=True, episodes=4, progress=False).record["extended"] == [3]


@pytest.mark.long
def test_the_best_checkpoint_is_the_best_for_the_team_that_is_reported(tmp_path):
    """Alone, x would choose its second checkpoint, which costs y more than it gains."""
    body = """
    gym.declare("x, y", OBS, Discrete(9))
    greedy = gym.decide("x", [gym.seed % 7]) > 1
    gym.decide("y", [0])
    gym.reward("x", 2 if greedy else 1)
    gym.reward("y", 0 if greedy else 10)
    gym.end_episode()
    """
    more = "episodes = 2\neval_every = 1\neval_episodes = 1"
    write_scenario(tmp_path, COUNTER + more, body, count=COUNT)
    methods = "test = yes\n[method.one]\nagent.a.nodes = x\n"
    assert benchmark(tmp_path, methods) == {"one": 2}
    assert benchmark(tmp_path, methods + "[method.both]") == {"one": 11, "both": 11}
    assert [p.other_teams for p in read_plan(tmp_path / "b.ini").runs] == [[[["*", True]]], []]


@pytest.mark.slow
def test_runs_of_an_earlier_release_get_no_further_seeds_from_this_one(tmp_path):
    shutil.copytree(ROOT / "tests/stored/benchmarks-1", tmp_path, True, dirs_exist_ok=True)
    out = tmp_path / "with-checksums"
    cb.benchmark(tmp_path / "sweep.ini", out, overrides=["run.seed=0, 2"], report=False)
    assert {record(run)["begun_with"] for run in out.glob("signs/*/seed-[02]")} == {cb.__version__}
    assert [run.name for run in out.glob(".outdated/*/*/*/*")] == ["seed-0"]
