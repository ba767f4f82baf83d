"""`cosim check` finds seeds and conditions that change nothing."""

import threading

import pytest
from support.agents import eventually
from support.cli import cosim, write_scenario

import cosimbridge as cb
from cosimbridge.onboarding import check_progress
from cosimbridge.onboarding.check import check

pytestmark = pytest.mark.long

BODY = """
gym.declare("a", OBS, ACT)
gym.decide("a", [0])
gym.reward("a", 1)
gym.decide("a", [{}], time=2)
{}
gym.end_episode(time=3)
"""


@pytest.mark.parametrize(("seen", "well"), [("gym.seed % 1000", True), ("7", False)])
def test_a_second_seed_must_give_another_episode(model, capsys, seen, well):
    assert check(model(BODY.format(seen, "")), 0, 100) is well
    assert ("gave the same episode" in capsys.readouterr().out) is not well


def test_a_condition_that_changes_nothing_is_named(model, capsys):
    plain = model(BODY.format('gym.seed % 1000 + int(gym.parameters.get("load", 0))', ""))
    conditions = {
        "condition.calm": {},
        "condition.busy": {"simulator.parameters.load": 1},
        "condition.typo": {"simulator.parameters.laod": 2},
    }
    assert not check(cb.Scenario.from_dict(plain.to_dict() | conditions, plain.folder), 0, 100)
    said = capsys.readouterr().out
    assert (said.count("same episode"), "conditions calm and typo" in said) == (1, True)


def test_a_slow_model_shows_progress(model, capsys, monkeypatch):
    monkeypatch.setattr(check_progress, "_FIRST_PAUSE", 0.05)
    monkeypatch.setattr(check_progress, "_LONGEST_PAUSE", 0.05)
    scenario = model(BODY.format("0", 'while not Path("go").exists(): time.sleep(0.01)'))
    thread = threading.Thread(target=check, args=(scenario, 0, 100))
    thread.start()
    try:
        eventually(lambda: "first episode: 2 transitions, 2 s sim" in capsys.readouterr().err)
    finally:
        (model.folder / "go").touch()
        thread.join()


def test_an_override_that_a_check_cannot_use_is_refused(tmp_path):
    words = "check", write_scenario(tmp_path), "--set=run.seed=1", "--set=run.episodes=3"
    said = cosim(tmp_path, *words, status=1).stderr
    assert ("run.episodes has no effect" in said, "run.seed" in said) == (True, False)
