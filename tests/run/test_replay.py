"""Recordings, and `kind = replay`."""

import shutil

import pytest
from support.agents import play_group
from support.cli import LEARNERS, ROOT, cosim, rows, write_scenario

import cosimbridge as cb


def replay(recording, **keys):
    simulator = {"kind": "replay", "recording": str(recording), **keys}
    return cb.MasterEnv(cb.Scenario.from_dict({"simulator": simulator}), 0)


@pytest.mark.long
def test_a_learning_run_replays_with_no_simulator_until_its_actions_differ(tmp_path):
    scenario = write_scenario(tmp_path, LEARNERS + "[run]\nepisodes = 3\nseed = 4")
    cosim(tmp_path, "run", scenario, "--out=live", "--record")
    (tmp_path / "model.py").unlink()
    words = ["run", scenario, "--set=simulator.kind=replay", "--set=simulator.recording=live"]
    cosim(tmp_path, *words, "--out=again")
    assert rows(tmp_path / "again") == rows(tmp_path / "live")
    other = [*words, "--policy=simulator", "--episodes=1"]
    where = "first differ from the recording's at decision 0 of n[0], at 0 s: the simulator's own"
    assert where in cosim(tmp_path, *other, status=1).stderr
    assert where in cosim(tmp_path, *other, "--set=simulator.on_difference=warn").stderr


@pytest.mark.long
def test_with_other_seeds_each_recording_still_gets_its_turn(tmp_path):
    body = 'gym.declare("n", Box(0, 1, (1,)), Discrete(2))\ngym.decide("n", [0], time=0)\n'
    body += 'gym.reward("n", gym.seed)\ngym.end_episode(time=1)'
    scenario = write_scenario(tmp_path, "[run]\nepisodes = 2\nseed = 4", body)
    cosim(tmp_path, "run", scenario, "--out=live", "--record")
    words = ["--set=simulator.kind=replay", "--set=simulator.recording=live", "--seed=5"]
    cosim(tmp_path, "run", scenario, *words, "--out=again")
    live, again = ([row["return"] for row in rows(tmp_path / run)] for run in ("live", "again"))
    assert again == live
    assert len(set(live)) == 2


@pytest.mark.parametrize(
    ("name", "steps", "total"), [("omnetpp", 48, 15.065), ("veins", 27, 5.955)]
)
def test_recordings_of_the_real_simulators_play(name, steps, total):
    """They were made with seed 0 and `policy = constant`, and must play in every later release."""
    with replay(ROOT / f"tests/stored/{name}.rec") as master:
        lives = play_group(master.group("rsu[*]"), action=0)
    earned = sum(step[4].get("early_reward", step[1]) for life in lives.values() for step in life)
    assert (sum(len(life) - 1 for life in lives.values()), round(earned, 3)) == (steps, total)


def test_the_recordings_of_a_replaced_run_are_not_played(tmp_path):
    for folder, name in ((".replaced/1/episodes/00000", "omnetpp"), ("episodes/00000", "veins")):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(ROOT / f"tests/stored/{name}.rec", tmp_path / folder / "messages.rec")
    with replay(tmp_path) as master:
        lives = play_group(master.group("rsu[*]"), action=0)
    assert sum(len(life) - 1 for life in lives.values()) == 27


def test_a_recording_that_is_cut_short_or_is_none_says_so(tmp_path):
    whole = (ROOT / "tests/stored/omnetpp.rec").read_bytes()
    (tmp_path / "cut.rec").write_bytes(whole[: len(whole) // 2])
    with replay(tmp_path / "cut.rec") as master:
        with pytest.raises(cb.SimulatorError, match="the recording ends here"):
            play_group(master.group("rsu[*]"), action=0)
    with pytest.raises(cb.ScenarioError, match="is no recording"):
        replay(__file__)
