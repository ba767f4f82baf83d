"""One scenario, and episodes under several conditions."""

import pickle
import shutil
import subprocess
import sys

import gymnasium
import pytest
from support.agents import eventually
from support.cli import ROOT

import cosimbridge as cb
from cosimbridge.envs.backend import backend_of
from cosimbridge.launch.conditions import condition_names

TELLING = """
gym.declare("a", OBS, ACT)
note(gym.parameters["load"], sys.argv[1:], gym.options, os.getpid())
gym.decide("a", [float(gym.parameters["load"])])
gym.end_episode()
"""
FILE = """[simulator]
kind = python
command = model.py
[simulator.parameters]
load = 9
[condition.Low]
simulator.parameters.load = 1
[condition.mid]
Simulator.Parameters.load = 2
simulator.timeout = 5s
[condition.0.9]
simulator.parameters.load = 3
"""


@pytest.fixture
def load(model):
    def make(*overrides, text=FILE, body=TELLING, restart=False):
        model(body, restart=restart)
        (model.folder / "s.ini").write_text(text)
        return cb.Scenario.load(model.folder / "s.ini", overrides)

    return make


def play(env, condition=None, seed=None, **options):
    """The load that the simulator was given."""
    options |= {"condition": condition} if condition else {}
    observation, _ = env.reset(seed=seed, options=options)
    env.step(0)
    return observation[0]


@pytest.mark.parametrize(
    ("overrides", "phases"),
    [
        ([], ["Low mid 0.9"] * 3),
        (["run.train_on=MID, low"], ["mid Low"] * 3),
        (["run.eval_on=mid"], ["Low mid 0.9", "mid", "mid"]),
        (["run.train_on=low", "run.test_on=0.9"], ["Low", "Low", "0.9"]),
        (["condition.new.simulator.parameters.load=4"], ["Low mid 0.9 new"] * 3),
    ],
)
def test_each_phase_defaults_to_the_one_before(load, overrides, phases):
    scenario = load(*overrides)
    stored = cb.Scenario.from_dict(scenario.to_dict(), scenario.folder)
    for each in (scenario, stored, pickle.loads(pickle.dumps(scenario))):  # noqa: S301
        assert [" ".join(condition_names(each, p)) for p in ("train", "eval", "test")] == phases


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ("run.test_on=Loww, mid", "test_on in .run.: there is no condition Loww; did you mean Low"),
        ("run.train_on=mid, Mid", "has the condition mid twice"),
        ("condition.mid.simulator.standby=yes", "simulator.standby cannot differ between episodes"),
        ("condition.mid.simulator.kind=command", "simulator.kind cannot differ"),
        ("condition.mid.simulator.timeuot=1", "did you mean simulator.timeout"),
        ("condition.mid.load=1", "load is none; .*simulator.parameters.load"),
        ("condition.mid.simulator.timeout=1m", "expected a time"),
        ("condition.a b.simulator.timeout=1", "only letters"),
    ],
)
def test_what_cannot_work_is_refused_by_name(load, override, complaint):
    with pytest.raises(cb.ScenarioError, match=complaint):
        load(override)


def test_a_simulator_that_nothing_reaches_has_no_conditions():
    sections = {"simulator": {"kind": "veins-gym", "launch": False}, "condition.a": {}}
    with pytest.raises(cb.ScenarioError, match="started by hand"):
        cb.Scenario.from_dict(sections)


@pytest.mark.long
@pytest.mark.parametrize("restart", [False, True])
def test_episodes_take_turns_unless_reset_picks_one(load, model, restart):
    with cb.MasterEnv(load("run.train_on=low, mid", restart=restart), 0) as master:
        env = master.proxy("a")
        assert [play(env), play(env), play(env), play(env, seed=0)] == [1, 2, 1, 1]
        with pytest.raises(cb.ScenarioError, match="unknown condition mad; did you mean mid"):
            play(env, "mad")
        assert (play(env, "0.9", level=2), master.condition) == (3, "0.9")
    # The launch that gave the spaces has served the first episode.
    assert len(notes := model.notes()) == 5
    assert notes[-1].startswith("3 ['--load=3'] {'level': 2}")
    assert len({line.split()[-1] for line in notes}) == 5 - restart


def test_without_conditions_the_option_is_the_simulators(load, model):
    with cb.MasterEnv(load(text=FILE.partition("[condition")[0])) as master:
        master.reset(options={"condition": "wet"})
        assert (master.conditions("test"), master.condition) == ((), "")
    assert "{'condition': 'wet'}" in model.notes()[0]


def test_a_served_env_picks_one_and_hears_it_in_the_result(load):
    with cb.MasterEnv(load()) as master, cb.serve(master, "tcp://127.0.0.1:0") as server:
        with cb.RemoteMaster(server.address) as remote, remote.proxy("a") as env:
            backend_of(remote).results()
            with pytest.raises(cb.ScenarioError, match="unknown condition"):
                play(env, "mad")
            assert play(env, "mid") == 2
            assert [result.condition for result in backend_of(remote).results()] == ["mid"]


@pytest.mark.long
def test_the_standby_is_started_under_the_next_condition(load, model):
    with cb.MasterEnv(load("simulator.standby=yes"), 0) as master:
        env = master.proxy("a")
        for count, condition in enumerate([None, "mid", None], 1):
            assert play(env, condition) == count
            eventually(lambda count=count: model.notes()[count:])
    assert [line[0] for line in model.notes()] == ["1", "2", "3", "1"]


@pytest.mark.long
def test_a_replay_finds_the_recording_of_the_seed_and_the_condition(load, tmp_path):
    with cb.MasterEnv(load("simulator.record=yes"), 0, output=tmp_path / "out") as master:
        env = master.proxy("a")
        assert [play(env, name, seed=0) for name in ("low", "mid")] == [1, 2]
    replay = "simulator.kind=replay", "simulator.recording=out"
    for text in (FILE, FILE.partition("[condition")[0]):
        with cb.MasterEnv(load(*replay, text=text), 0) as master:
            env = master.proxy("a")
            assert [play(env, name, seed=0) for name in ("mid", "low")] == [2, 1]
            with pytest.raises(cb.ScenarioError, match=r"condition 0\.9"):
                play(env, "0.9")


@pytest.mark.long
def test_a_replay_needs_no_recording_of_another_phase(load, tmp_path):
    phases = "run.train_on=low", "run.test_on=mid"
    with cb.MasterEnv(load(*phases, "simulator.record=yes"), 0, output=tmp_path / "out") as master:
        master.reset(options={"condition": "mid"})
    replay = "simulator.kind=replay", "simulator.recording=out"
    for text in (FILE, FILE.partition("[condition")[0]):
        with cb.MasterEnv(load(*phases, *replay, text=text), 0) as master:
            assert (master.conditions("test"), play(master.proxy("a"), "mid")) == (("mid",), 2)


@pytest.mark.long
def test_several_simulators_take_the_option(load):
    envs = gymnasium.make_vec("cosimbridge/Turn-v0", 2, scenario=load())
    observations, _ = envs.reset(options={"condition": "mid"})
    envs.close()
    assert observations["observation"].tolist() == [[2], [2]]


def test_a_condition_with_more_nodes_than_the_first_is_named(load):
    body = 'gym.declare("a" + gym.parameters["load"], OBS, ACT)\ngym.end_episode()'
    with cb.MasterEnv(load(body=body)) as master, pytest.raises(cb.ProtocolError, match="on mid"):
        master.reset()


@pytest.mark.long
def test_the_page_works(examples, tmp_path):
    scenario, script = examples
    shutil.copy(ROOT / "scenarios/highway/highway.py", tmp_path)
    (tmp_path / "conditions.ini").write_text(scenario)
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.splitlines() == ["('calm', 'busy')", "calm", "jam"]
