"""Several agents on a simulator that knows of one."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from support.agents import play, play_group, together

import cosimbridge as cb
from cosimbridge.wire.foreign.ids import IdPlace

# Node n observes 10 n + round, and earns 1 + n for each action.
ROUNDS = """
init("gym.spaces.Tuple((gym.spaces.Discrete(2), gym.spaces.Box(0, 100, (1,))))",
     "gym.spaces.MultiDiscrete([9, 2])")
for round in range(3):
    for n in range(2):
        step((n, [10 * n + round]), 1 + n if round else float("nan"))
shutdown()
"""


def test_each_node_has_a_proxy_that_sees_no_id(simulation):
    master = simulation.master(ROUNDS, wait_for="*", node_id="0", action_node_id="1")
    assert master.nodes == ["node[0]", "node[1]"]
    first, second = map(master.proxy, master.nodes)
    assert (first.observation_space, first.action_space) == (Box(0, 100, (1,)), MultiDiscrete([9]))
    a, b = together(lambda: play(first, [5]), lambda: play(second, [7]))
    assert [(o.item(), r) for o, r, *_ in a] == [(0, None), (1, 1), (2, 1), (2, 0)]
    assert [(o.item(), r) for o, r, *_ in b] == [(10, None), (11, 2), (12, 2), (12, 0)]
    assert [note["multi_discrete"] for note in simulation.notes] == [[5, 0], [7, 1]] * 3


def test_an_id_in_a_box_is_open_ended_and_is_not_rounded(simulation):
    body = """
        init("gym.spaces.Box(0, np.inf, (3,))", "gym.spaces.Box(0, np.inf, (2,))")
        for n in (2**24 + 1, 3, 2**24 + 1):
            step([1, n, 2], 0.5)
        shutdown()
    """
    master = simulation.master(body, node_id="1", action_node_id="-1", nodes="rsu[3], car[*]")
    assert master.nodes == ["rsu[3]"]
    steps = play_group(master, [4])
    assert {node: len(s) for node, s in steps.items()} == {"car[16777217]": 3, "rsu[3]": 2}
    observation, *_, info = steps["rsu[3]"][0]
    assert (observation.tolist(), info["early_reward"]) == ([1, 2], 0.5)
    assert [note["box"] for note in simulation.notes] == [[4, 2**24 + 1], [4, 3], [4, 2**24 + 1]]


def test_an_id_under_a_dict_key_need_not_go_back_and_rewards_can_be_for_the_previous(simulation):
    body = """
        init("gym.spaces.Dict(id=gym.spaces.Discrete(2), load=gym.spaces.Discrete(9))")
        for n, reward in ((0, 99), (1, 10), (0, 20), (1, 30)):
            step({"id": n, "load": 5}, reward)
        shutdown()
    """
    steps = play_group(simulation.master(body, node_id="id", reward_for="previous"))
    assert steps["node[0]"][0][0] == {"load": 5}
    assert [[step[1] for step in s[1:]] for s in steps.values()] == [[10, 30], [20, 0]]
    assert simulation.notes == [1] * 4


def test_a_node_with_no_agent_gets_the_default_action(simulation):
    keys = {"node_id": "0", "action_node_id": "1"}
    play(simulation.master(ROUNDS, default_action="[8]", **keys).proxy("node[0]"), [5])
    with pytest.warns(cb.CosimWarning, match=r"no agent acts for node\[1\].*action \[0\]"):
        play(simulation.master(ROUNDS, **keys).proxy("node[0]"), [5])
    actions = [note["multi_discrete"] for note in simulation.notes]
    assert actions == [[5, 0], [8, 1]] * 3 + [[5, 0], [0, 1]] * 3


@pytest.mark.parametrize(
    ("keys", "error", "text"),
    [
        ({"node_id": "2"}, cb.ScenarioError, "node_id = 2 in .*position from 0 to 1"),
        ({"default_action": "[9, 0]"}, cb.ScenarioError, r"default_action.*action\[0\] is 9"),
        ({"node_id": "0", "nodes": "rsu[1..2]"}, cb.ProtocolError, "id is 0, which is none of"),
        ({"nodes": "rsu[0..1]"}, cb.ScenarioError, "several nodes need node_id"),
        ({"action_node_id": "0"}, cb.ScenarioError, "it needs node_id"),
        ({"node_id": "0", "nodes": "rsu"}, cb.ScenarioError, "ids in brackets"),
        ({"node_id": "0", "nodes": "a[0], b[0]"}, cb.ScenarioError, "one id two names"),
        ({"address": "ipc://socket"}, cb.ScenarioError, "needs one like tcp"),
    ],
)
def test_keys_that_do_not_fit_are_named(simulation, keys, error, text):
    with pytest.raises(error, match=text):
        simulation.master(ROUNDS, **keys).reset()


def test_an_id_must_be_a_whole_number(simulation):
    master = simulation.master("init('gym.spaces.Box(0, 9, (2,))')\nstep([0.5, 1])", node_id="0")
    with pytest.raises(cb.ProtocolError, match=r"node id is 0\.5"):
        master.reset()


TWO, NINE = Discrete(2), Discrete(9)


@pytest.mark.parametrize(
    ("space", "path", "whole", "rest_space", "rest"),
    [
        (Tuple([TWO, NINE, TWO]), "1", (0, 7, 1), Tuple([TWO, TWO]), (0, 1)),
        (Tuple([TWO, Box(0, 9, (1,))]), "1", (1, 7), TWO, 1),
        (Tuple([TWO, Tuple([NINE])]), "1.0", (1, (7,)), TWO, 1),
        (Tuple([Tuple([TWO, NINE])]), "0.1", ((1, 7),), Tuple([TWO]), (1,)),
        (Dict({"a.b": NINE, "c": TWO}), "a.b", {"a.b": 7, "c": 1}, Dict(c=TWO), {"c": 1}),
        (Dict(a=Dict(id=NINE), c=TWO), "a.id", {"a": {"id": 7}, "c": 1}, Dict(c=TWO), {"c": 1}),
        (Dict(a=Box(0, 9, (2,))), "a.0", {"a": [7, 1]}, Dict(a=Box(0, 9, (1,))), {"a": [1]}),
    ],
)
def test_an_id_comes_out_of_a_nested_value_and_goes_back(space, path, whole, rest_space, rest):
    place = IdPlace(space, path.split("."))
    assert (place.rest, place.read(whole)) == (rest_space, 7)
    np.testing.assert_equal(place.remove(whole), rest)
    np.testing.assert_equal(place.insert(rest, 7), whole)


@pytest.mark.parametrize(
    ("space", "path", "text"),
    [
        (Dict(node=TWO), "nod", "did you mean node"),
        (Dict(a=Tuple([TWO])), "a", "go on with a dot"),
        (Dict(a=Box(0, 1, (2,))), "a", "go on with a dot"),
        (Box(0, 1, (2, 2)), "0", "would lose its shape"),
        (TWO, "0", "has no part 0"),
    ],
)
def test_a_path_that_leads_to_no_number_is_explained(space, path, text):
    with pytest.raises(ValueError, match=text):
        IdPlace(space, path.split("."))


def test_it_can_be_recorded_and_replayed(simulation, tmp_path):
    def rewards(scenario, action):
        with cb.MasterEnv(scenario, 0, output=tmp_path / scenario.simulator.kind) as master:
            return [step[1] for step in play(master.proxy("node"), action)]

    live = rewards(simulation.scenario(record="yes"), 1)
    keys = {"kind": "replay", "recording": "veins-gym"}
    again = cb.Scenario.from_dict({"simulator": keys}, tmp_path)
    assert rewards(again, 1) == live
    with pytest.raises(cb.SimulatorError, match="first differ from the recording's at step 0"):
        rewards(again, 0)
