"""Each learner, with its default options, on small tasks with known optima.

A score is the share of the way from random play to the optimum.
"""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from support.cli import ROOT, rows
from support.direct import DirectGym
from support.needs import need_modules
from support.tasks import TASKS, UNITS
from support.training import SharedLearner, played

import cosimbridge as cb
from cosimbridge.analysis.comparison import compare
from cosimbridge.analysis.naming import Naming
from cosimbridge.analysis.result_tables import footnotes
from cosimbridge.policies.loading import load_policy

COSTLY = ("aloha", "pole", "cliff")
BUILT_IN = ["actor-critic", "q-learning"]
#: Whether each takes choices, and numbers.
TAKES = {
    "actor-critic": (True, True),
    "q-learning": (True, False),
    "sb3-ppo": (True, True),
    "sb3-dqn": (True, False),
    "sb3-sac": (False, True),
}


def cases(learners):
    return [(a, b) for a in learners for b, task in TASKS.items() if TAKES[a][task.continuous]]


def score(learner, name, units, seed):
    if learner not in BUILT_IN:
        need_modules("stable_baselines3")
    task, policy_of = TASKS[name], SharedLearner(learner, seed)

    def tried(drawing):
        policy_of.policy.set_drawing(drawing)
        return played(policy_of, task.play, units, [1000 * seed + 500])

    played(policy_of, task.play, units, range(1000 * seed, 1000 * seed + task.episodes), learn=True)
    policy_of.policy.set_drawing(tried(True) > tried(False))
    unseen = range(1000 * seed + 600, 1000 * seed + 600 + task.eval_episodes)
    found = (
        carried(policy_of.policy, units)
        if name == "aloha"
        else played(policy_of, task.play, units, unseen)
    )
    return (found - task.random) / (task.best - task.random)


def carried(policy, units):
    """ALOHA's expected return. Even 40 episodes would leave a score with a deviation of 0.045."""
    seen = np.array([UNITS[units].factors[0] + UNITS[units].offsets[0]], float)
    asked = [cb.Decision(episode=0, node="s[0]", observation=seen, info={})] * 20_000
    sends = np.mean(policy.act(asked, explore=False))
    return 100 * 4 * sends * (1 - sends) ** 3


@pytest.mark.parametrize(
    ("learner", "name"), [case for case in cases(BUILT_IN) if case[1] not in COSTLY]
)
def test_a_built_in_learner_solves_a_task_in_changed_units(learner, name):
    assert score(learner, name, "changed", 0) >= 0.9


@pytest.mark.long
@pytest.mark.parametrize(("learner", "name"), [("sb3-ppo", "threshold"), ("sb3-dqn", "airtime")])
def test_so_does_one_of_stable_baselines3(learner, name):
    assert score(learner, name, "changed", 0) >= 0.8


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize(("learner", "name"), cases(BUILT_IN))
def test_a_built_in_learner_solves_each_task_on_nine_seeds_of_ten(learner, name, units):
    scores = [score(learner, name, units, seed) for seed in range(501, 511)]
    print(learner, name, units, *(f"{each:.2f}" for each in sorted(scores)))
    assert sum(each >= 0.9 for each in scores) >= 9


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize(("learner", "name"), cases(list(TAKES)[2:]))
def test_one_of_stable_baselines3_goes_half_the_way_on_each_task(request, learner, name, units):
    if learner == "sb3-ppo" and name in ("pole", "upload", "cliff"):
        request.applymarker(pytest.mark.xfail(reason="half the seeds or more fail", strict=False))
    print(learner, name, units, f"{(found := score(learner, name, units, 501)):.2f}")
    assert found >= 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(TASKS.keys() - {"cliff", "capacity", "reservation"}))
def test_a_tasks_return_of_random_play_is_as_stated(name):
    task = TASKS[name]
    found = played(SharedLearner("random"), task.play, "plain", range(100))
    assert found == pytest.approx(task.random, abs=0.08 * (task.best - task.random))


def scenario(name, **run):
    simulator = {"kind": "python", "command": str(ROOT / "tests/support/tasks.py")}
    return {
        "simulator": simulator,
        "simulator.parameters": {"task": name, "units": "changed"},
        "agent.a": {"nodes": "*", "policy": "actor-critic", "share": "yes"},
        "run": {"seed": 0, "episodes": TASKS[name].episodes, "eval_episodes": 1} | run,
    }


@pytest.mark.long
@pytest.mark.parametrize("isolation", ["inline", "process"])
def test_in_a_real_run_a_reward_after_leaving_reaches_its_decision(tmp_path, isolation):
    sections = scenario("reward_after_leaving", episodes=3)
    sections["agent.a"]["isolation"] = isolation
    cb.run(cb.Scenario.from_dict(sections, folder=tmp_path), out=tmp_path / "a")
    evaluated = [float(row["return"]) for row in rows(tmp_path / "a") if row["phase"] == "eval"]
    assert sum(evaluated) == 50 * UNITS["changed"].reward


@pytest.mark.parametrize("learner", BUILT_IN)
def test_an_input_that_never_varied_in_training_changes_no_action(learner):
    policy = load_policy(learner, ROOT)(Box(0, 1, (3,)), Discrete(2), seed=0, play="likeliest")
    played(lambda *_: policy, TASKS["threshold"].play, "plain", range(3), learn=True)
    for third in (0.1, 0.1001, 0.2):
        seen = [np.array([power, 0.5, third]) for power in (0.2, 0.8)]
        asked = [cb.Decision(episode=9, node="n", observation=each, info={}) for each in seen]
        assert policy.act(asked, explore=False) == [0, 1]


@pytest.mark.parametrize("learner", BUILT_IN)
def test_neighbours_among_the_choices_need_not_do_alike(learner):
    """It sees the quality of 16 channels. Any one earns 1/2 on average, and the best 16/17."""

    def play(model):
        model.declare(16, Discrete(16))
        for _ in range(100):
            qualities = [model.dice.random() for _ in range(16)]
            model.reward(qualities[model.decide(*qualities)])
        model.end()

    policy_of = SharedLearner(learner)
    played(policy_of, play, "plain", range(25), learn=True)
    policy_of.policy.set_drawing(False)
    assert played(policy_of, play, "plain", range(100, 105)) > 88


@pytest.mark.parametrize("learner", BUILT_IN)
@pytest.mark.parametrize(("penalty", "action"), [(3, 1), (30, 0)])
def test_a_risk_is_taken_only_if_it_pays_on_average(learner, penalty, action):
    """The risky action earns 1 nine times, and then costs the penalty. The safe one earns 0."""
    policy = load_policy(learner, ROOT)(Box(0, 1, (1,)), Discrete(2), seed=0, play="likeliest")
    gym, risks = DirectGym(lambda *_: policy, 0, learn=True), 0
    gym.declare("n", None, None)
    for time in range(800):
        if gym.decide("n", [0], time=time):
            risks += 1
            gym.reward("n", 1 if risks % 10 else -penalty)
    asked = cb.Decision(episode=9, node="n", observation=np.zeros(1), info={})
    assert policy.act([asked], explore=False) == [action]


@pytest.mark.parametrize("learner", BUILT_IN)
@pytest.mark.parametrize(("name", "far"), [("threshold", False), ("patience", True)])
def test_a_learner_looks_ahead_only_if_its_actions_change_what_it_sees(learner, name, far):
    policy_of = SharedLearner(learner)
    played(policy_of, TASKS[name].play, "changed", range(4), learn=True)
    objective = policy_of.policy._experience.objective
    assert objective.has_influence is far
    assert objective.gamma > 0.8 if far else objective.gamma < 0.2


@pytest.mark.parametrize(("options", "beaten"), [({}, False), ({"gamma": "0.9"}, True)])
def test_a_note_says_if_a_constant_beats_the_learner(tmp_path, options, beaten):
    """Ten steps ahead, the end of the battery is out of sight."""
    sections = scenario("battery", baselines="constant")
    sections["agent.a.options"] = options
    cb.run(cb.Scenario.from_dict(sections, folder=tmp_path), out=tmp_path / "a")
    comparison = compare([tmp_path / "a"], None)
    notes = " ".join(footnotes(comparison, Naming(comparison)))
    assert ("has a higher return than actor-critic" in notes) is beaten


@pytest.mark.parametrize("high", [np.inf, np.finfo(np.float32).max])
def test_a_learner_refuses_an_action_with_no_bounds(high):
    """It would stay near 1, whether the best rate is 2 or 2 million."""
    space = Dict(power=Box(0, 1, (1,)), rate=Box(0, high, (1,)))
    policy = load_policy("actor-critic", ROOT)(Box(0, 1, (1,)), space, seed=0)
    gym = DirectGym(lambda *_: policy, 0, learn=True)
    gym.declare("n", None, None)
    gym.decide("n", [0], time=0)
    with pytest.raises(cb.ScenarioError, match="declare the lowest and the highest value"):
        gym.decide("n", [0], time=1)


def test_a_rate_does_not_stay_at_the_least_cost_for_a_step():
    """A slot costs 1 + r²/4, so 200 units cost 200 at the rate 2, and 2,005 at the lowest.

    Random play costs 308. At first nothing shows that the slots will ever end.
    """
    policy = load_policy("actor-critic", ROOT)(Box(0, 200, (1,)), Box(0.1, 8, (1,)), seed=0)
    policy.set_drawing(False)
    for episode in range(31):
        gym, left, time = DirectGym(lambda *_: policy, episode, episode, learn=episode < 30), 200, 0
        gym.declare("n", None, None)
        while left > 0:
            rate = float(gym.decide("n", [left], time=time)[0])
            gym.reward("n", -1 - rate**2 / 4)
            left, time = left - rate, time + 1
        gym.end_episode(time=time, truncated=False)
    assert gym.total > -308


def test_a_learner_that_spends_a_battery_goes_on_from_its_checkpoint_as_if_unbroken(tmp_path):
    spaces = Box(-np.inf, np.inf, (1,), np.float64), Discrete(2)
    first, second = (load_policy("q-learning", ROOT)(*spaces, seed=0) for _ in range(2))
    played(lambda *_: first, TASKS["battery"].play, "plain", range(15), learn=True)
    first.catch_up()
    first.save(tmp_path)
    second.load(tmp_path)
    for policy in first, second:
        played(lambda *_, it=policy: it, TASKS["battery"].play, "plain", range(15, 18), learn=True)
    assert second._experience.objective.gamma > 0.99
    np.testing.assert_equal(second.get_weights(), first.get_weights())


@pytest.mark.long
def test_a_long_last_step_with_a_large_reward_does_not_hide_the_others(tmp_path):
    """A link that has delivered is paid at once for all the time that is left."""
    keys = {"agent.links.policy": "q-learning", "run.episodes": 100, "run.baselines": "random"}
    keys |= {"run.eval_on": "training", "run.eval_episodes": 30}
    cb.run(ROOT / "scenarios/spectrum", tmp_path / "a", overrides=keys)
    totals = {"": 0.0, "random": 0.0}
    for row in rows(tmp_path / "a"):
        if row["phase"] == "eval":
            totals[row["baseline"]] += float(row["return"]) / 30
    assert totals[""] > totals["random"] + 0.2, totals
