"""`cosim check` finds actions, seeds and conditions that change nothing."""

import threading

import pytest
from support import supervised
from support.agents import eventually
from support.cli import cosim, write_scenario

import cosimbridge as cb
from cosimbridge.onboarding import check_progress
from cosimbridge.onboarding.check import check

pytestmark = pytest.mark.long

BODY = """
gym.declare("a", OBS, ACT)
gym.reward("a", 1 + gym.decide("a", [0]))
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


def test_the_model_of_a_task_is_checked_with_a_stand_in(tmp_path, capsys):
    made = supervised.scenario(tmp_path, {"a": {"link": 1}, "b": {"link": None}}, 100)
    assert check(made, 0, 100)
    said = " ".join(capsys.readouterr().out.split())
    assert "model delivered 3 model lost 3 update delivered 3" in said
    sleeps = {"simulator.parameters": {"sleeps": 1}}
    with pytest.raises(cb.ScenarioError, match=r"gym\.wake_at"):
        check(supervised.scenario(tmp_path, {"a": {}}, more=sleeps), 0, 100)
    assert not check(supervised.scenario(tmp_path, {"a": {"link": None}}), 0, 100)
    assert "no update was merged" in capsys.readouterr().out
    model = tmp_path / "model.py"
    model.write_text(model.read_text().replace("which, facts,", 'which, {"x": os.getpid()},'))
    assert not check(made, 0, 100)
    assert "At 3 s, the clients had reported other facts" in capsys.readouterr().out


TWO_KINDS = """
gym.declare("a[0..1], b", OBS, ACT)
seen = 0
for t in range(40):
    gym.reward("a[0]", gym.decide("a[0]", [gym.seed % 1000], time=t))
    gym.reward("a[1]", gym.decide("a[1]", [0], time=t))
    action = gym.decide("b", [seen], time=t)
    gym.reward("b", 1)
    {}
gym.end_episode(time=t)
"""


@pytest.mark.parametrize(
    ("use", "said"),
    [
        ("pass", "Other actions of b changed no observation and no reward"),
        ("seen = action", "Other actions of b changed what the nodes see, but no reward"),
        ('gym.reward("a[1]", action * (t == 39))', "No problems"),
    ],
)
def test_each_kind_of_node_must_change_a_reward_with_its_actions(model, capsys, use, said):
    assert check(model(TWO_KINDS.format(use), restart=True), 0, 1000) is (said == "No problems")
    assert capsys.readouterr().out.split("\n\n")[-1].startswith(said)


NOISY = """
import random
gym.declare("a[0..1]", OBS, ACT)
dice = random.Random({seed})
for t in range({steps}):
    free = dice.randrange(3)
    mine, other = (gym.decide(node, [free], time=t) for node in ("a[0]", "a[1]"))
    if mine:
        dice.random()
    gym.reward("a[0]", dice.gauss(t / 100, 1) + ({effect}))
    gym.reward("a[1]", dice.randrange(1, 4))
gym.end_episode(time=t)
"""


@pytest.mark.parametrize(
    ("effect", "steps", "said"),
    [
        ("0", 5, "but in 100 episodes no more than chance does. Check that they do more"),
        pytest.param("0", 1, "too few rewards to tell", marks=pytest.mark.slow),
        ("mine / 2", 100, "No problems"),
        ("2 * (mine == free)", 100, "No problems"),
        pytest.param("2 * (mine != other)", 100, "No problems", marks=pytest.mark.slow),
    ],
)
def test_an_action_must_do_more_than_draw_a_random_number(model, capsys, effect, steps, said):
    body = NOISY.format(seed="gym.seed", steps=steps, effect=effect)
    assert check(model(body, restart=True), 0, 1000) is ("Check" not in said)
    assert said in capsys.readouterr().out


@pytest.mark.slow
def test_a_weak_effect_in_a_bundled_scenario_is_found(tmp_path):
    """One link's band and power move the shared reward far less than the fading does."""
    cosim(tmp_path, "init", ".", "--kind=spectrum")
    assert "No problems" in cosim(tmp_path, "check", ".").stdout


def test_a_fixed_seed_is_not_hidden_by_random_actions(model, capsys):
    assert not check(model(NOISY.format(seed=7, steps=20, effect="mine"), restart=True), 0, 1000)
    assert "gave the same episode" in capsys.readouterr().out


def test_a_metric_must_follow_the_seed_too(model, capsys):
    body = BODY.format("gym.seed % 1000", 'gym.metric("m", time.time())')
    assert not check(model(body, restart=True), 0, 100)
    assert "They part in the metric m" in capsys.readouterr().out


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
