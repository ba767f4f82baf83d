"""Rules 1 to 7: what an agent sees, and what the simulator gets back."""

import numpy as np
import psutil
import pytest
from gymnasium import spaces
from support.agents import play, play_group, together
from support.models import ROUNDS

import cosimbridge as cb
from cosimbridge.wire.native import NativeDialect


def column(steps, index):
    return [step[index] for step in steps]


def test_rule_1_observations_reach_only_their_own_agent_in_order(master_of, claims):
    master = claims(master_of(ROUNDS))
    envs = [master.proxy(f"n[{i}]") for i in range(4)]
    episodes = together(*[lambda i=i: play(envs[i], action=i) for i in range(4)])
    for i, steps in enumerate(episodes):
        assert [o[0] for o in column(steps, 0)] == [100 * i + t for t in range(4 + i)]
        assert column(steps, 1)[1:] == [i] * (3 + i)


def test_rule_1_actions_go_back_in_the_order_asked(master_of, claims, model):
    master = claims(
        master_of("""
        gym.declare("n[0..3]", OBS, ACT)
        note(gym.decide_many({f"n[{i}]": [i] for i in (2, 0, 3, 1)}))
        gym.end_episode()
        """)
    )
    pair, one = master.group("n[0], n[2]"), master.proxy("n[1]")

    def both():
        pair.reset()
        assert pair.due == ["n[2]", "n[0]"]
        pair.step({"n[0]": 0, "n[2]": 2})

    together(both, lambda: play(one, 1))
    assert model.notes() == ["{'n[2]': 2, 'n[0]': 0, 'n[3]': None, 'n[1]': 1}"]


def test_rule_2_rewards_add_up_and_arrive_once(master_of, claims):
    master = master_of("""
        gym.declare("a, b", OBS, ACT)
        gym.reward("a", 0.5)
        gym.alive()
        gym.reward("a", 0.25)
        gym.decide("a", [0])
        first = gym.last_decision("a")
        gym.reward("a", 1)
        gym.decide("b", [0])
        gym.reward("a", 2)
        gym.decide("a", [1])
        gym.decide("a", [2])
        gym.reward("a", 4, decision=first)
        gym.reward("a", 8, decision=gym.last_decision("a"))
        gym.reward("a", 16)
        gym.end_episode()
    """)
    steps = play(claims(master).proxy("a"))
    assert column(steps, 1) == [None, 3.0, 0.0, 28.0]
    assert [info.get("early_reward") for info in column(steps, 4)] == [0.75, None, None, None]
    assert [info.get("credits") for info in column(steps, 4)] == [None] * 3 + [[(0, 4), (2, 8)]]
    assert all(type(reward) is float for reward in column(steps, 1)[1:])


def test_rule_2_reward_after_leaving_is_counted_and_warned_about_once(master_of):
    master = master_of("""
        gym.declare("car[*]", OBS, ACT)
        for car in ("car[0]", "car[1]"):
            gym.decide(car, [0])
            gym.leave(car)
            gym.reward(car, 5)
        gym.end_episode()
    """)
    results = []
    master._coordinator.listeners.append(results.append)
    with pytest.warns(cb.CosimWarning, match="after it had left") as warned:
        cars = play_group(master)
    assert len({str(each.message) for each in warned}) == 1
    assert [steps[-1][1] for steps in cars.values()] == [0, 0]
    assert [node.total for node in results[0].nodes.values()] == [5, 5]


@pytest.mark.parametrize("limit", [False, True])
def test_rule_3_every_node_that_decided_gets_one_last_transition(master_of, claims, limit):
    master = master_of(f"""
        gym.declare("n[0..5]", OBS, ACT)
        gym.decide_many({{f"n[{{i}}]": [i] for i in range(5)}})
        gym.leave("n[0]", [10])
        gym.leave("n[1]")
        gym.leave("n[2]", [12], truncated=True)
        gym.end_episode(truncated={limit}, observations={{"n[0]": [0], "n[3]": [13], "n[5]": [0]}})
    """)
    nodes = play_group(claims(master).group("*"))
    last = {n: (o[0], a, b, i["stale_observation"]) for n, (_, (o, _, a, b, i)) in nodes.items()}
    assert last == {
        "n[0]": (10, True, False, False),
        "n[1]": (1, True, False, True),
        "n[2]": (12, False, True, False),
        "n[3]": (13, not limit, limit, False),
        "n[4]": (4, not limit, limit, True),
    }


def test_rule_3_a_repeated_observation_is_the_simulators_not_the_agents(master_of, claims):
    master = master_of('gym.declare("a", OBS, ACT); gym.decide("a", [7]); gym.end_episode()')
    env = claims(master).proxy("a")
    env.reset()[0][0] = -1
    assert env.step(0)[0][0] == 7


@pytest.mark.long
def test_rule_4_info(master_of, claims, model):
    master = master_of("""
        gym.declare("a", OBS, ACT)
        own = {"n": 3, "x": 0.5, "ok": True, "name": "é", "v": np.eye(2, dtype=np.int16)}
        gym.decide("a", [0], time=2, info=own, action_mask=[1, 0, 1, 1])
        note(gym.decide("a", [0], time=3.5, forced=2))
        gym.end_episode(time=4, info={"why": "done"})
    """)
    env = claims(master).proxy("a")
    first, second, last = column(play(env, seed=9), 4)
    own, mask = first.pop("simulator"), first.pop("action_mask")
    assert (own.pop("v") == np.eye(2)).all()
    assert own == {"n": 3, "x": 0.5, "ok": True, "name": "é"}
    assert (mask.dtype, mask.tolist()) == (np.int8, [1, 0, 1, 1])
    same = {"node": "a", "seed": 9}
    assert first == same | {"sim_time": 2, "elapsed": 0, "decision": 0, "early_reward": 0}
    assert second == same | {"sim_time": 3.5, "elapsed": 1.5, "decision": 1, "forced_action": 2}
    ending = {"stale_observation": True, "simulator": {"why": "done"}}
    assert last == same | {"sim_time": 4, "elapsed": 0.5, "decision": 2} | ending
    assert column(play(env, seed=9), 4)[1:] == [second, last]
    assert model.notes() == ["2", "2"]


def test_rule_5_an_open_ended_id_returns_as_a_new_life(master_of, claims):
    master = master_of("""
        gym.declare("car[*]", OBS, ACT)
        gym.leave("car[4]")
        for life in range(3):
            gym.decide("car[4]", [life])
            gym.reward("car[4]", life, decision=gym.last_decision("car[4]"))
            gym.leave("car[4]")
            gym.leave("car[4]")
        gym.end_episode()
    """)
    cars = play_group(claims(master).group("car[*]"))
    assert {car: (len(steps), steps[-1][4]["credits"]) for car, steps in cars.items()} == {
        "car[4]": (2, [(0, 0)]),
        "car[4]#2": (2, [(0, 1)]),
        "car[4]#3": (2, [(0, 2)]),
    }


def test_rule_5_a_fixed_node_may_not_return(master_of, claims):
    master = master_of("""
        gym.declare("a", OBS, ACT)
        gym.decide("a", [0]); gym.leave("a"); gym.decide("a", [0])
    """)
    with pytest.raises(cb.ProtocolError, match="a, a fixed node that has left"):
        play_group(claims(master).group("*"))


def test_rule_5_a_leave_is_sent_at_once(master_of, claims):
    master = master_of("""
        gym.declare("a, b", OBS, ACT)
        gym.decide("a", [0])
        gym.leave("a")
        while not Path("seen").exists():
            time.sleep(0.01)
        gym.decide("b", [0])
        gym.end_episode()
    """)
    a, b = claims(master).proxy("a"), claims(master).proxy("b")
    seen = master.scenario.folder / "seen"
    _, steps = together(lambda: (play(a), seen.touch()), lambda: play(b))
    assert len(steps) == 2


EVERY_SPACE = """Dict([
    ("z", Box(np.float32([[-1, 0], [2, 3]]), np.inf, dtype=np.float32)),
    ("a", Tuple([Discrete(3, start=-1), MultiBinary([2, 2]), Box(0, 255, (3,), np.uint8)])),
    ("m", MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [2, -3]])),
    ("s", Dict(x=Box(-2, 2, (), np.float64), y=MultiBinary(3))),
])"""


def test_rule_6_every_space_travels_both_ways(master_of, claims):
    master = master_of(f"""
        space = {EVERY_SPACE.replace(chr(10), "")}
        space.seed(1)
        gym.declare("a", space, space)
        value = space.sample()
        for _ in range(4):
            value = gym.decide("a", value)
        gym.end_episode(observations={{"a": value}})
    """)
    env = claims(master).proxy("a")
    space = env.observation_space
    assert list(space) == ["z", "a", "m", "s"]
    assert space["a"][0] == spaces.Discrete(3, start=-1)
    assert space["z"].low.tolist() == [[-1, 0], [2, 3]]
    assert space["m"].start.tolist() == [[0, 1], [2, -3]]
    assert env.reset()[0] in space
    env.action_space.seed(0)
    for _ in range(4):
        action = env.action_space.sample()
        observation = env.step(action)[0]
        assert observation in space
        assert (spaces.flatten(space, observation) == spaces.flatten(space, action)).all()


@pytest.mark.parametrize(("seed", "starts"), [(None, [5]), (5, [5]), (6, [5, 6])])
def test_rule_6_asking_for_spaces_launches_and_may_serve_the_episode(
    master_of, model, seed, starts
):
    master = master_of(ROUNDS, seed=5)
    assert model.notes() == []
    assert master.action_space("n[0]") == spaces.Discrete(4)
    assert model.notes() == ["start 5"]
    assert master.reset(seed=seed)[1]["n[0]"]["seed"] == starts[-1]
    assert model.notes() == [f"start {seed}" for seed in starts]


def test_rule_6_spaces_do_not_change_between_episodes(master_of, claims):
    master = master_of("""
        gym.declare("a", OBS, Discrete(2 + gym.seed))
        gym.decide("a", [0])
        gym.end_episode()
    """)
    env = claims(master).proxy("a")
    play(env, seed=0)
    with pytest.raises(cb.ProtocolError, match=r"of a changed.*Discrete\(2\).*Discrete\(3\)"):
        env.reset(seed=1)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('gym.decide("a", [1, 2])', r"for a, observation has shape \(2,\), expected \(1,\)"),
        ('gym.decide("a", ["x"])', r"for a, observation is \['x'\], expected numbers"),
        ('gym.decide("a", [np.nan])', r"for a, observation\[0\] is NaN"),
        ('gym.decide_many({"a": [0], "b": [np.nan]})', r"for b, observation\[0\] is NaN"),
        ('gym.reward("a", np.inf)', "the reward of a is inf"),
        ('gym.reward("a", 1, decision=1)', "decision 1 of a, which has made 1"),
        ('gym.reward("aa", 1)', "aa is not declared; did you mean a"),
        ('gym.decide("a", [0], time=4)', "time went from 5.0 to 4.0"),
        ('gym.decide("a", [0], action_mask=[1, 0])', "action_mask has 2 elements, expected 4"),
        ('gym.decide("a", [0], forced=9)', "for a, action is 9, expected 0 to 3"),
        ('gym.declare("c", OBS, ACT)', "c is declared after the first decision"),
        ('gym.declare("a", ACT, ACT)', "a was declared with"),
    ],
)
def test_rule_6_a_wrong_value_is_a_protocol_error(master_of, claims, line, complaint):
    master = master_of(f"""
        gym.declare("a, b", OBS, ACT)
        gym.decide("a", [0], time=5)
        gym.declare("a", OBS, ACT)
        {line}
        gym.end_episode()
    """)
    with pytest.raises(cb.ProtocolError, match=f"simulator.*{complaint}"):
        play(claims(master).proxy("a"))


def test_rule_6_a_value_out_of_bounds_warns_once(master_of):
    master = master_of("""
        gym.declare("a, b", Box(0, 1, (2,)), ACT)
        gym.decide_many({"a": [0, 1], "b": [0, 7]})
        gym.decide("a", [8, 0])
        gym.end_episode()
    """)
    with pytest.warns(cb.CosimWarning, match=r"\[1\] of b is 7.0, expected 0.0 to 1.0") as warned:
        nodes = play_group(master)
    assert len(warned) == 1
    assert nodes["b"][0][0].tolist() == [0, 7]


@pytest.mark.parametrize("bad", [4, -1, 1.5, "1", [1], np.nan])
def test_rule_6_a_bad_action_reaches_no_simulator_and_can_be_retried(master_of, claims, bad):
    env = claims(master_of(ROUNDS)).proxy("n[0]")
    env.reset()
    with pytest.raises(cb.InvalidAction, match=r"n\[0\].*Discrete\(4\)"):
        env.step(bad)
    observation, reward, *_ = env.step(3)
    assert (observation[0], reward) == (1, 3)


def test_rule_6_a_group_acts_for_exactly_the_nodes_that_are_due(master_of, claims):
    group = claims(master_of(ROUNDS)).group("n[*]")
    group.reset()
    with pytest.raises(cb.InvalidAction, match=r"no action for \['n\[0\]'\].*n\[1\].* not due"):
        group.step({"n[1]": 0})
    assert list(group.step({"n[0]": 0})[0]) == ["n[1]"]


UNHELD = """
    gym.declare("a, b", OBS, ACT)
    note(*gym.decide_many({"a": [1], "b": [2]}).values())
    gym.reward("b", 3)
    gym.metric("delay", 1, node="b"); gym.metric("delay", 4, node="b"); gym.metric("load", 9)
    gym.end_episode()
"""


def test_rule_7_a_node_with_no_agent_uses_its_own_rule_and_is_counted(master_of, claims, model):
    master = master_of(UNHELD)
    results = []
    master._coordinator.listeners.append(results.append)
    play(claims(master).proxy("a"), action=None)
    assert model.notes() == ["None None"]
    assert results[0].nodes["b"].total == 3
    assert (master.metrics["b"]["delay"].mean, master.metrics[""]["load"].sum) == (2.5, 9)


def test_rule_7_or_else_the_fallback_answers(master_of, claims, model):
    master = master_of(UNHELD, fallback=lambda node, seen: int(seen[0]) + (node == "b"))
    play(claims(master).proxy("a"))
    assert model.notes() == ["1 3"]


@pytest.mark.parametrize(
    ("fallback", "error"), [(lambda *_: 9, cb.InvalidAction), (lambda *_: 1 / 0, ZeroDivisionError)]
)
def test_rule_7_a_broken_fallback_is_an_error_not_a_hang(master_of, fallback, error):
    with pytest.raises(error):
        play(master_of(UNHELD, fallback=fallback).proxy("a"))


def test_replies_leave_no_memory_behind():
    dialect, action, process = NativeDialect(print), bytes(1 << 16), psutil.Process()
    before = process.memory_info().rss
    for _ in range(4000):  # 256 MiB, if they stayed.
        dialect.go_on([action])
    assert process.memory_info().rss - before < 32 << 20
