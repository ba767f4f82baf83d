"""kind = ns3-gym, with one port."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from support.agents import play, play_group

import cosimbridge as cb
from cosimbridge.launch.kinds import load_launcher
from cosimbridge.launch.kinds.base import Launch
from cosimbridge.training.unused import unused_keys
from cosimbridge.wire.dialect import Terms


def played(simulation, body=None, action=1, **keys):
    return play(simulation.master(body, **keys).proxy("node"), action)


def test_the_bytes_are_those_of_the_protocol(simulation):
    """Written out by field number, since the stand-in shares our schema."""

    def nested(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    def part(form, content, tag=b""):
        return bytes([8, form]) + nested(2, (nested(1, tag) if tag else b"") + nested(2, content))

    ten, dialect = b"\0\0\x20\x41", load_launcher(simulation.scenario()).dialect(print)
    space = part(2, b"\x15" + ten + b"\x18\x02\x22\x01\x02")
    dialect.greeting(b"\x08\x07\x10\x06" + nested(3, space) + nested(4, space))
    assert dialect.welcome(Terms(0, {}, "{}", ".")) == b"\x08\x01"
    assert dialect.catalog.find("node").action_space == Box(0, 10, (2,), np.int64)
    seen = nested(1, part(2, b"\x08\x02\x22\x02\x03\x04"))
    assert dialect.read(seen).observations[0].tolist() == [3, 4]
    tag = b"type.googleapis.com/ns3opengym.BoxDataContainer"
    action = nested(1, part(2, b"\x08\x02\x12\x01\x02\x22\x02\x05\x06", tag))
    assert dialect.go_on([np.array([5, 6]).tobytes()]) == action
    last = dialect.read(seen + b"\x15" + ten + b"\x18\x01\x20\x01\x2a\x02hi")
    assert (last.rewards[1], last.truncated) == ([10], False)
    assert last.details == {0: {"simulator": {"text": "hi"}}}
    assert dialect.go_on(()) == b"\x10\x01"


def test_the_time_limit_truncates_with_its_own_observation_and_reward(simulation):
    steps = played(simulation, action=3)
    assert [(o.tolist(), *rest) for o, *rest, _ in steps] == [
        ([2**31 % 100], None, False, False),  # From the seed.
        ([1], 1.5, False, False),
        ([2], 2.5, False, False),
        ([3], 3.5, False, True),
    ]
    texts = [info.get("simulator") for *_, info in steps]
    assert texts == [{"text": "step|0"}, {"text": "step|1"}, {"text": "step|2"}, None]
    assert (steps[0][4]["early_reward"], steps[-1][4]["stale_observation"]) == (0, False)
    assert simulation.notes == [3, 3, 3]


def test_game_over_terminates_and_ends_the_simulation(simulation):
    body = "gym = Interface()\ngym.step([0])\ngym.step([1], -1, b'\\xff', True)\ngym.step([2])"
    observation, *rest, info = played(simulation, body)[-1]
    assert (observation.tolist(), rest) == ([1], [-1, True, False])
    assert info["simulator"] == {"text": "\ufffd"}
    assert simulation.notes == [1, "quit"]


@pytest.mark.parametrize("last", ["None", "[]", "[1, 2]"])
def test_a_last_observation_that_was_not_gathered_is_stale(simulation, last, recwarn):
    step = played(simulation, f"gym = Interface()\ngym.step([7])\ngym.end({last}, 2)")[-1]
    assert (step[0].tolist(), step[1], step[4]["stale_observation"]) == ([7], 2, True)
    said = [str(warning.message) for warning in recwarn]
    assert ["last observation is [1, 2]" in text for text in said] == [True] * (last == "[1, 2]")


def test_each_episode_has_its_seed_and_a_stop_lets_the_simulation_wind_up(simulation):
    body = "note([sys.argv[1:], os.environ['NS_GLOBAL_VALUE']])\nInterface().step([0])"
    master = simulation.master(body, parameters={"simTime": 20, "--name": "a b"})
    seeds = [master.reset()[1]["node"]["seed"] for _ in range(2)]
    master.close()
    assert simulation.notes[1::2] == ["quit"] * 2
    assert seeds[0] != seeds[1]
    for seed, ((port, *flags), run) in zip(seeds, simulation.notes[::2], strict=True):
        assert port.startswith("--openGymPort=")
        assert (flags, run) == (
            [f"--simSeed={seed or 2**31}", "--simTime=20", "--name=a b"],
            f"RngRun={seed}",
        )


EVERY_SPACE = """
space = {
    "grid": box(0, 9, [2, 2]),
    "rest": (3, box(-1, 1, [1], "float64"), {"rate": box(0, 2, [1], "float32")}),
    "signed": box(-2.5, float("inf"), [1], "int32"),
}
gym = Interface(space, space)
rest = (2, array("float64", [0.1]), {"rate": array("float32", [1.5])})
gym.step({"signed": array("int32", [-2]), "grid": [1, 2, 3, 4], "rest": rest})
gym.end()
"""


@pytest.mark.parametrize(("action_as", "sent"), [("float", "float32"), ("double", "float64")])
def test_every_space_comes_and_goes_back(simulation, action_as, sent):
    env = simulation.master(EVERY_SPACE, action_as=action_as).proxy("node")
    rest = Tuple([Discrete(3), Box(-1, 1, (1,), np.float64), Dict(rate=Box(0, 2, (1,)))])
    signed = Box(-2, 2**31 - 1, (1,), np.int64)
    space = Dict(grid=Box(0, 9, (2, 2), np.int64), rest=rest, signed=signed)
    assert env.observation_space == env.action_space == space
    seen, _ = env.reset()
    assert seen in space
    value = {"grid": [[1, 2], [3, 4]], "rest": (2, [0.1], {"rate": [1.5]}), "signed": [-2]}
    np.testing.assert_equal(seen, value)
    env.step(seen)
    rest = [2, {sent: [np.dtype(sent).type(0.1)]}, {"rate": {sent: [1.5]}}]
    expected = {"grid": {"uint32": [1, 2, 3, 4]}, "rest": rest, "signed": {"int32": [-2]}}
    assert simulation.notes == [expected]


def test_a_tuple_that_is_sent_for_a_dict_gets_its_keys(simulation):
    body = "gym = Interface({'a': box(0, 9, [1]), 'b': 5})\ngym.step(([7], 4))\ngym.end()"
    with pytest.warns(cb.CosimWarning, match=r"sends a Tuple; its parts get the keys \['a', 'b'\]"):
        np.testing.assert_equal(played(simulation, body)[0][0], {"a": [7], "b": 4})


def test_bounds_that_did_not_travel_are_none(simulation):
    master = simulation.master("Interface(actions=box(0, 0, [2], 'float32')).step([0])")
    with pytest.warns(cb.CosimWarning, match="action space has the bounds 0 and 0"):
        master.reset()
    assert master.action_space("node") == Box(-np.inf, np.inf, (2,))


def test_node_id_gives_each_flow_its_own_transitions(simulation):
    body = """
        gym = Interface(box(0, 1e9, [2]))
        for n in range(4):
            gym.step([1 + n % 2, n], n)
        gym.end([2, 4], 4)
    """
    lives = play_group(simulation.master(body, node_id="0", nodes="flow[*]").group("flow[*]"))
    assert {node: [(s[0].item(), s[1], s[3]) for s in life] for node, life in lives.items()} == {
        "flow[1]": [(0, None, False), (2, 2, False), (2, 0, True)],
        "flow[2]": [(1, 0, False), (3, 3, False), (4, 4, True)],
    }


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("Interface().step([1, 2])", r"observation is \[1, 2\] \(2 numbers\), expected 1 for Box"),
        ("Interface().step(array('float32', [0.5]))", r"\[0\] is 0.5, which int64 cannot hold"),
        (
            "Interface({'a': 2}).step({'b': 1})",
            r"a dict with \['b'\], expected a dict with \['a'\]",
        ),
        ("Interface((2, 2)).step((1,))", "a tuple of 1, expected a tuple of 2"),
        ("g = Interface()\ng.step([0])\ng.step([0], float('nan'))", "reward of node is nan"),
        ("Interface().send(b'\\xff')", "1 bytes that are no message of ns3-gym"),
        ("Interface(actions=None).step([0])", "has no space for its actions"),
        ("Interface(box(2, 1, [1])).step([0])", "observation space is refused: a Box has no val"),
        ("Interface(box(0, 1, [2**31] * 2)).step([0])", "more than 16,777,216 bytes"),
        ("s = 2\nfor _ in range(99): s = (s,)\nInterface(s).step(0)", "more than 16 deep"),
    ],
)
def test_what_does_not_fit_is_named(simulation, body, text):
    with pytest.raises(cb.ProtocolError, match=text):
        played(simulation, body)


def test_a_crash_is_reported_at_once_with_its_signal_and_output(simulation):
    body = "Interface().step([0])\nprint('zero pointer')\nos.abort()"
    with pytest.raises(cb.SimulatorError, match=r"(?s)SIGABRT.*action_as = double.*zero pointer"):
        played(simulation, body, timeout="none")


def test_an_exit_with_no_last_message_names_what_is_missing(simulation):
    with pytest.raises(cb.SimulatorError, match=r"(?s)status 0.*must call NotifySimulationEnd"):
        played(simulation, "Interface().step([0])")


def test_what_cannot_reach_a_simulation_that_is_started_by_hand_is_warned_about(simulation):
    scenario = simulation.scenario(launch="no", parameters={"simTime": 1})
    assert [text.split()[0] for text in unused_keys(scenario, [], "train")] == [
        "simulator.command",
        "simulator.parameters.simTime",
    ]


@pytest.mark.long
def test_a_silent_simulation_is_ended_and_ports_is_named(simulation):
    master = simulation.master("Interface().step([0])\ntime.sleep(99)", timeout="4s")
    with pytest.raises(cb.SimulatorError, match=r"(?s)silent for 4 s.*list all its ports"):
        play(master.proxy("node"))


def test_a_simulation_that_is_started_by_hand_can_be_stopped_and_can_die(simulation):
    body = "gym = Interface()\ngym.step([0])\ngym.step([1])\nos._exit(1)"
    master = simulation.master(body, launch="no", address="tcp://127.0.0.1:0")
    flag = f"--openGymPort={master.address.rpartition(':')[2]}"
    first = simulation.start(flag)
    with master.proxy("node") as env:
        env.reset()
    assert (first.wait(60), simulation.notes) == (0, ["quit"])
    simulation.start(flag)
    with pytest.raises(cb.SimulatorError, match="hung up in mid-episode"):
        play(master.proxy("node"))


@pytest.mark.parametrize(
    ("command", "build", "run"),
    [
        ("../ns3 run mine", "build|mine", "run|mine|--no-build|--|{}"),
        ("../ns3 run 'mine --a=1' -- --b=2", "build|mine", "run|mine --a=1|--no-build|--|--b=2|{}"),
        ("../ns3 run --cwd x mine", "build|mine", "run|--cwd|x|mine|--no-build|--|{}"),
        ("../ns3 run mine --no-build", None, "run|mine|--no-build|--|{}"),
        ("../waf --run mine", "build", "--run|mine {}"),
        ("../waf '--run=mine --a=1'", "build", "--run=mine --a=1 {}"),
    ],
)
@pytest.mark.parametrize("kind", ["ns3", "ns3-gym"])
def test_the_scripts_of_ns3_build_once_and_pass_parameters_on(
    simulation, ns3_script, kind, command, build, run
):
    ns3_script(), ns3_script("waf")
    launcher = load_launcher(simulation.scenario(kind=kind, command=command, parameters={"n": 3}))
    launch = Launch("tcp://127.0.0.1:7", "", 5, simulation.folder)
    flags = ["--openGymPort=7", "--simSeed=5"] * (kind == "ns3-gym") + ["--n=3"]
    assert ["|".join(words[1:]) for words in launcher.build_commands()] == [build] * bool(build)
    joint = " " if "waf" in command else "|"
    assert "|".join(launcher.command(launch)[1:]) == run.format(joint.join(flags))


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"parameters": {"simSeed": 3}}, "simSeed in .*each episode gets its own"),
        ({"parameters": {"--openGymPort": 3}}, "for a fixed port, say ports"),
        ({"command": "../ns3 run"}, "name the program"),
        ({"ports": "5555 5556"}, "expected ports from 1 to 65535"),
        ({"ports": "5555, 5555"}, "listed twice"),
        ({"ports": "1..65535"}, "at most 256 ports"),
        ({"port_count": "257"}, "at most 256 ports"),
        ({"ports": "5555", "port_count": 2}, "does not go with ports"),
        ({"ports": "5555", "standby": True}, "ports of its own"),
        ({"port_count": 2, "node_id": "0"}, "each port is one node"),
        ({"port_count": 2, "nodes": "a"}, "expected 2 names"),
        ({"nodes": "a, b"}, "several nodes need node_id"),
    ],
)
def test_keys_that_do_not_fit_are_named(simulation, ns3_script, keys, text):
    ns3_script()
    with pytest.raises(cb.ScenarioError, match=text):
        simulation.master(**keys).reset()
