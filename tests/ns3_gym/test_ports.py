"""Simulations that open one port for each agent."""

import socket

import pytest
from gymnasium.spaces import Discrete
from support.agents import play, play_group, together
from support.cli import ROOT

import cosimbridge as cb
from cosimbridge.envs.pool import open_masters

# A node earns its own action. The second has other actions than the first.
PAIR = """
a, b = Interface(actions=4), Interface(actions=int(FLAGS.get("n", 9)), port=PORT + 1)
x = y = 0
for n in range(3):
    x, y = a.step([n], x), b.step([10 + n], y)
a.end([3], x)
b.end([13], y)
note("finished")
"""


def short(steps):
    return [(observation.item(), *rest) for observation, *rest, _ in steps[1:]]


def test_each_port_is_a_node_with_its_own_spaces_behind_one_barrier(simulation):
    master = simulation.master(PAIR, wait_for="*", port_count=2, nodes="sta, ap")
    assert (master.action_space("sta"), master.action_space("ap")) == (Discrete(4), Discrete(9))
    sta, ap = master.proxy("sta"), master.proxy("ap")
    for _ in range(2):
        first, second = together(lambda: play(sta, 2), lambda: play(ap, 7))
        assert short(first) == [(1, 2, False, False), (2, 2, False, False), (3, 2, False, True)]
        assert short(second) == [(11, 7, False, False), (12, 7, False, False), (13, 7, False, True)]
        assert first[0][4]["seed"] == second[0][4]["seed"]
    master.close()
    # Only the first launch is made just to see the spaces, and it leaves no trace in an episode.
    assert simulation.notes == [0, "quit"] + ([2, 7] * 3 + ["finished"]) * 2


def test_the_game_over_of_one_port_leaves_the_others_playing(simulation):
    body = """
        a, b = Interface(), Interface(port=PORT + 1)
        for n in range(9):
            a.step([n], 1, game_over=n >= 1)
            b.step([n], 2, game_over=n >= 3)
    """
    lives = play_group(simulation.master(body, port_count=2, default_action=5).group("*"))
    assert short(lives["node[0]"]) == [(1, 1, True, False)]
    assert short(lives["node[1]"])[1:] == [(2, 2, False, False), (3, 2, True, False)]
    assert simulation.notes[2:] == [1, 1, 5, 1, 5, 1, 5, "quit"]


@pytest.mark.long
def test_fixed_ports_are_listed_and_run_alone(simulation):
    first, second = simulation.reserve_port(), simulation.reserve_port()
    body = PAIR.replace("actions=4", f"port={first}").replace("PORT + 1", str(second))
    body += "assert 'openGymPort' not in FLAGS"
    master = simulation.master(body, ports=f"{first}, {second}")
    for _ in range(2):
        assert [life[0][0].item() for life in play_group(master.group("*")).values()] == [0, 10]
        master = simulation.master(body, ports=f"{first}, {second}")
    master.reset()
    with pytest.raises(cb.ScenarioError, match=f"{first}: Address already in use"):
        simulation.master(body, ports=f"{first}, {second}").reset()
    with pytest.raises(cb.ScenarioError, match="runs alone"), open_masters(master.scenario, 2):
        pass


def test_counted_ports_run_side_by_side(simulation):
    with open_masters(simulation.scenario(PAIR, port_count=2), 2) as masters:
        groups = [master.group("*") for master in masters]
        both = together(lambda: play_group(groups[0], 1), lambda: play_group(groups[1], 3))
    assert [[life[-1][1] for life in lives.values()] for lives in both] == [[1, 1], [3, 3]]


def test_a_port_that_is_never_opened_is_named(simulation):
    with pytest.warns(cb.CosimWarning, match=r"has not opened the port of node\[2\]; check ports"):
        assert len(play_group(simulation.master(PAIR, port_count=3).group("*"))) == 2


def test_a_taken_port_among_them_is_named(simulation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(cb.ScenarioError, match=f"{port}: Address already in use"):
            simulation.master(PAIR, ports=f"{simulation.reserve_port()}, {port}").reset()


def test_simulations_that_are_started_by_hand_take_turns_and_have_one_pair_of_spaces(simulation):
    master = simulation.master(PAIR, launch="no", address="tcp://127.0.0.1:0", port_count=2)
    flag, group = f"--openGymPort={master.address.rpartition(':')[2]}", master.group("*")
    both = [simulation.start(flag, "--n=4") for _ in range(2)]
    for action in (1, 2):
        lives = play_group(group, action).values()
        assert [[step[1] for step in life[1:]] for life in lives] == [[action] * 3] * 2
    assert [process.wait(60) for process in both] == [0, 0]
    simulation.start(flag)
    with pytest.raises(cb.ProtocolError, match=r"Discrete\(9\), expected .*with launch = no"):
        play_group(group)


@pytest.mark.long
def test_it_can_be_recorded_and_replayed(simulation, tmp_path):
    def run(scenario, action):
        with cb.MasterEnv(scenario, 0, output=tmp_path / scenario.simulator.kind) as master:
            return [short(life) for life in play_group(master.group("*"), action).values()]

    def replay(recording):
        keys = {"kind": "replay", "recording": str(recording)}
        return cb.Scenario.from_dict({"simulator": keys}, tmp_path)

    live = run(simulation.scenario(PAIR, port_count=2, record="yes"), 3)
    assert [path.name for path in (tmp_path / "ns3-gym").iterdir()] == ["00000"]
    assert run(replay("ns3-gym"), 3) == run(replay(ROOT / "tests/stored/ns3-gym.rec"), 3) == live
    with pytest.raises(cb.SimulatorError, match="first differ from the recording's at step 0"):
        run(replay("ns3-gym"), 0)
