"""Ready nodes in ns-3, on the networks of ready_ns3.cc."""

import contextlib
import re
import subprocess
from pathlib import Path

import pytest
from gymnasium import spaces
from support.agents import play_group
from support.cli import cosim
from support.pages import shell
from support.ready import rewards, seen

import cosimbridge as cb

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

SINK = "node[2].ApplicationList[0].Rx"
DISC = "node[1].TrafficControlLayer.RootQueueDiscList[2]"
UDP = {
    "traffic": "udp",
    "nodes.hosts": "node[0]",
    "nodes.interval": "1s",
    "nodes.observations": ["count(ApplicationList[0].Tx)"],
    "nodes.reward": f"sum(packetBytes(^.{SINK}))",
    "nodes.actions": '{"ApplicationList[0].DataRate": [8kbps, 16kbps]}',
}
FLOWS = {
    "traffic": "tcp",
    "nodes.hosts": "node[0].flow[*]",
    "nodes.openEnded": "true",
    "nodes.observations": ["mean(rttSample, 0)", "last(minRtt, 0)", "sum(lostBytes)", "cwnd"],
    "nodes.reward": "sum(ackedBytes)",
    "nodes.actions": '{"cwnd": [4kB, 20kB, 60kB]}',
}
SENDERS = {
    "traffic": "tcp",
    "nodes.observations": ["now"],
    "nodes.reward": "sum(flow[*].ackedBytes)",
    "nodes.actions": '{"flow[*].cwnd": [4kB, 20kB]}',
}
QUEUE = {
    "traffic": "tcp",
    "nodes.hosts": DISC,
    "nodes.observations": [
        "mean(PacketsInQueue, 0)",
        "count(Drop)",
        "count(Mark)",
        "count(Enqueue)",
    ],
    "nodes.reward": "0",
    "nodes.actions": '{"dropProbability": [0, 0.25], "markProbability": [0, 0.25]}',
}
WIFI = {
    "traffic": "wifi",
    "stop": "0.9",
    "nodes.hosts": "node[1..2].DeviceList[1].Mac",
    "nodes.interval": "0.3s",
    "nodes.observations": ["max(BE_Txop.CwTrace, 0)", "BE_Txop.contentionWindow"],
    "nodes.reward": "count(AckedMpdu)",
    "nodes.actions": '{"BE_Txop.contentionWindow": [7, 255]}',
}


@pytest.fixture
def program(ready_ns3, tmp_path):
    """A master for the lines of UDP, with some replaced."""
    with contextlib.ExitStack() as stack:

        def make(lines=None, **settings):
            given = UDP | (lines or {}) | {f"nodes.{key}": value for key, value in settings.items()}
            given = {key: value for key, value in given.items() if value is not None}
            simulator = {"kind": "ns3", "command": str(ready_ns3)}
            sections = {"simulator": simulator, "simulator.parameters": given}
            return stack.enter_context(cb.MasterEnv(cb.Scenario.from_dict(sections, tmp_path), 1))

        yield make


def only(nodes):
    (steps,) = nodes.values()
    return steps


def test_trace_sources_are_observed_and_an_attribute_is_set(program):
    observations = ["count(**.MacTx)", "ApplicationList[0].DataRate", "now", "index"]
    metrics = {"bits": f"sum(packetBits({SINK}))"}
    made = program(observations=observations, metrics=metrics)
    assert made.action_space("node[0]") == spaces.Discrete(2)
    steps = only(play_group(made))
    assert seen(steps) == [[7, 20, 20, 19], [8e3, 16e3, 16e3, 16e3], [1, 2, 3, 4], [0, 0, 0, 0]]
    assert (rewards(steps), steps[-1][2:4]) == ([1900, 2000, 2000], (False, True))
    assert made.metrics[""]["bits"].last == 66 * 800


def test_a_congestion_control_that_ns3_builds_reaches_the_connection(program):
    lines = {"bytes": "30000", "ns3::TcpL4Protocol::SocketType": "CountingReno", "stop": "1"}
    made = program(FLOWS | lines, interval="50ms")
    play_group(made, None)
    assert made.metrics[""]["segments"].sum == 30


def test_a_part_of_a_host_has_two_indices(program):
    observations = [
        "hostIndex",
        "partIndex",
        "count(^.^.node[hostIndex / 2].ApplicationList[0].Tx)",
    ]
    lines = {
        "nodes.hosts": "node[1].DeviceList[2]",
        "nodes.actions": '{"DataRate": [1Mbps, 2Mbps]}',
    }
    steps = only(play_group(program(lines, observations=observations, reward="0")))
    assert steps[1][0].tolist() == [1, 2, 10]


def test_a_packet_counts_once_in_a_queue_disc_and_its_queue(program):
    observations = ["count(TrafficControlLayer.**.Enqueue)", "count(ApplicationList[0].Tx)"]
    assert only(play_group(program(observations=observations), 0))[1][0].tolist() == [10, 10]


def test_the_user_can_say_that_an_attribute_is_read_again(program):
    made = program(actions='{"ApplicationList[0].MaxBytes": [0, 1000]}', readAgain="MaxBytes")
    assert [sum(seen(only(play_group(made, action)))[0]) for action in (0, 1)] == [37, 10]


def test_formulas_give_what_they_give_in_python(program):
    formulas = ["-now**2 + 7 % 4 * 2 - 1 / 2", "2**-now / (1 - 3) - 1", "max(1, min(now, 2.5))"]
    formulas += ["(now >= 2) + (now != 3) * 2"]
    written = [formula.replace("**", "^") for formula in formulas]
    written += ["now < 2 || !(now < 4) ? previous(now) : sqrt(9)"]
    *plain, chosen = seen(only(play_group(program(observations=written))))
    assert plain == [[eval(formula) for now in (1, 2, 3, 4)] for formula in formulas]  # noqa: S307
    assert chosen == [1, 3, 3, 3]


def test_a_relative_action_with_history_a_trigger_and_a_delay(program):
    made = program(
        {"stop": "0.7"},
        interval=None,
        trigger="ApplicationList[0].Tx",
        actionDelay="150ms",
        history="2",
        observations=["ApplicationList[0].PacketSize"],
        actions='{"ApplicationList[0].PacketSize *= 2^a": {min: -1, max: 1}}',
    )
    steps = only(play_group(made, [-1]))
    assert [step[4]["sim_time"] for step in steps[:4]] == pytest.approx([0.35, 0.45, 0.55, 0.6])
    assert [step[0].tolist() for step in steps[:3]] == [[100, 100], [100, 100], [100, 50]]


def test_the_window_sets_the_rate_and_the_queue_of_a_flow(program):
    small, large, lossy = (only(play_group(program(FLOWS), action)) for action in range(3))
    # A segment takes 40 ms on the wires, and with its headers 4.9 ms to send and acknowledge.
    (rtt, least, lost, window), rate = small[-1][0], small[-1][1]
    # The handshake's two packets have 58 bytes each.
    assert (lost, window, least) == (0, 4000, pytest.approx(0.04 + 116 * 8 * (1 / 2e6 + 1 / 20e6)))
    assert rtt == pytest.approx(0.04 + (1054 + 54) * 8 * (1 / 2e6 + 1 / 20e6), rel=1e-3)
    assert rate == pytest.approx(4000 / rtt, rel=0.04)
    full = 2e6 / 8 * 1000 / 1054
    assert (large[-1][0][0], large[-1][1]) == pytest.approx((20_000 / full, full), rel=0.02)
    # The queue holds 31 packets, and a wait for a lost segment is no round trip.
    assert lossy[-1][0][2] > 10_000 and rtt < lossy[-1][0][0] < rtt + 32_000 / full


def test_a_flow_that_only_receives_gets_no_agent(program):
    assert list(play_group(program(FLOWS, hosts="node[*].flow[*]"))) == ["node[0].flow[0]"]


def test_a_relative_window_stays_where_it_has_an_effect(program):
    made = program(FLOWS, interval="0.3s", actions='{"cwnd *= 2^a": [-3, 3]}')
    windows = [only(play_group(made, action))[-1][0][3] for action in (0, 1)]
    assert windows == [1000, 2**17]


def test_a_relative_window_stays_within_the_receivers(program):
    lines = FLOWS | {"ns3::TcpSocket::RcvBufSize": "8000"}
    made = program(lines, interval="0.3s", actions='{"cwnd *= 2^a": [-1, 3]}')
    assert only(play_group(made, 1))[-1][0][3] == 8000


def test_a_host_decides_once_a_flow_of_it_has_sent_data(program):
    made = program(SENDERS, hosts="node[*]", interval="0.1s")
    nodes = play_group(made, 0)
    assert list(nodes) == ["node[0]"]
    assert nodes["node[0]"][0][4]["sim_time"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (FLOWS | {"ns3::TcpSocket::RcvBufSize": "8000"}, "flow[0].cwnd has a window of 8000"),
        (FLOWS | {"nodes.hosts": "node[0].flow[*], node[1].flow[*]"}, "matched node[1].flow[*]"),
        (SENDERS | {"nodes.reward": "sum(^.node[1].flow[*].ackedBytes)"}, "no node[1].flow[*]"),
        (
            SENDERS
            | {"nodes.hosts": "node[2]"}
            | {"nodes.actions": '{"flow[*].cwnd": [4kB], "DeviceList[1].DataRate": [1Mbps]}'},
            "no flow of it was sending data",
        ),
        (
            {"late": "1.1", "nodes.observations": ["count(ApplicationList[*].Tx)"]},
            "node[0].ApplicationList[1] was made during the run, so its first values cannot",
        ),
        (
            {"late": "3.1", "nodes.metrics": {"sent": "count(node[0].ApplicationList[*].Tx)"}},
            "node[0].ApplicationList[1] was made during the run, so its first values cannot",
        ),
        (
            {"late": "1.1", "nodes.hosts": "node[0].ApplicationList[*]", "nodes.openEnded": "true"}
            | {"nodes.interval": None, "nodes.trigger": "Tx", "nodes.observations": ["now"]}
            | {"nodes.reward": "0", "nodes.actions": '{"DataRate": [8kbps, 16kbps]}'},
            "ApplicationList[1] was made during the run, and has had no agent",
        ),
    ],
)
def test_what_the_run_shows_to_be_void_or_too_low_is_refused(program, lines, text):
    action = [0, 0] if "1Mbps" in lines.get("nodes.actions", "") else 0
    with pytest.raises(cb.SimulatorError, match=re.escape(text)):
        play_group(program(lines), action)


def test_the_traced_values_of_a_socket_are_levels(program):
    made = program(FLOWS, observations=["mean(CongestionWindow)", "max(CongState, 0)"])
    assert [only(play_group(made, action))[-1][0][0] for action in (0, 1)] == [4000, 20_000]


def test_flows_come_and_go_and_each_byte_is_counted(program):
    lines = FLOWS | {"bytes": "30000", "stop": "0", "ns3::TcpSocketBase::MaxSegLifetime": "0.1"}
    metrics = {"acked": "sum(node[0].flow[*].ackedBytes)"}
    made = program(lines, interval="50ms", metrics=metrics)
    nodes = play_group(made, 0)
    assert list(nodes) == ["node[0].flow[0]", "node[0].flow[1]"]
    for start, steps in zip((0.3, 1.3), nodes.values(), strict=True):
        assert steps[0][4]["sim_time"] == pytest.approx(start)
        assert (sum(rewards(steps)), steps[-1][2]) == (30_000, True)
    assert made.metrics[""]["acked"].last == 60_000


@pytest.mark.parametrize("chosen", [[1, 0], [0, 1]], ids=["drop", "mark with no ECN"])
def test_a_queue_disc_drops_its_share(program, chosen):
    lines = QUEUE | {"traffic": "udp", "stop": "61", "nodes.interval": "20s"}
    lines["nodes.reward"] = f"count(^.^.^.{SINK})"
    none, some = (only(play_group(program(lines), action))[1] for action in ([0, 0], chosen))
    assert (none[1], none[0][1]) == (200, 0)
    assert 30 < some[0][1] < 70 and some[1] == 200 - some[0][1]


def test_marks_keep_the_queue_short_with_no_loss(program):
    lines = QUEUE | {"ns3::TcpSocketBase::UseEcn": "On"}
    none, some = (only(play_group(program(lines), [0, action]))[-1][0] for action in (0, 1))
    assert none[0] > 10 and none[2] == 0
    assert some[0] < 1 and some[1] == 0 and 0.15 < some[2] / some[3] < 0.35


def test_the_station_with_the_small_window_gets_the_channel_whatever_beacons_say(program):
    made = program(WIFI)
    made.reset()
    fast, slow = made.nodes
    made.step({fast: 0, slow: 1})
    observations, earned = made.step({fast: 0, slow: 1})[:2]
    assert (observations[fast][1], observations[slow][1]) == (7, 255)
    assert earned[fast] > 10 * earned[slow] > 0


@pytest.mark.parametrize("lines", [UDP, FLOWS, QUEUE, WIFI], ids=["udp", "tcp", "queue", "wifi"])
def test_with_no_action_the_results_are_those_of_the_stock_program(
    program, ready_ns3, tmp_path, lines
):
    made = program(lines)
    play_group(made, None, seed=5)
    watched = (tmp_path / "digest").read_text()
    own = [f"--{key}={value}" for key, value in lines.items() if key in ("traffic", "stop")]
    subprocess.run([ready_ns3, "--stock", "--RngRun=5", *own], cwd=tmp_path, check=True)
    assert (tmp_path / "digest").read_text() == watched
    assert not watched.startswith("0 ")


@pytest.mark.parametrize(
    ("lines", "action", "place", "own"),
    [
        (UDP | {"nodes.observations": ["ApplicationList[0].DataRate"]}, 1, 0, {8000}),
        (WIFI | {"nodes.interval": "0.2s"}, 1, 1, {15}),
        (FLOWS, 0, 3, set(range(10_000, 50_000))),
    ],
)
def test_no_action_gives_the_model_its_own_behaviour_back(program, lines, action, place, own):
    made = program(lines)
    made.reset()
    node = made.due[0]
    assert made.step(dict.fromkeys(made.due, action))[0][node][place] not in own
    made.step(dict.fromkeys(made.due))
    assert made.step(dict.fromkeys(made.due))[0][node][place] in own


@pytest.mark.slow
def test_the_docs_give_a_flow_an_agent(ready_ns3, tmp_path, examples):
    """And its exported policy plays the same with no master."""
    code, scenario = examples
    source = Path(__file__).with_name("ready_ns3.cc").read_text()
    assert code.splitlines()[0] in source and code.split()[2] in source
    rest = "[agent.flows.options]\nplay = likeliest\n[run]\nseed = 0\nbaselines = none"
    (tmp_path / "model").symlink_to(ready_ns3)
    (tmp_path / "scenario.ini").write_text(f"{scenario}{rest}")
    cosim(tmp_path, "run", ".", "--episodes=4", "--set=run.eval_episodes=1", "--out=run")
    with_master = (tmp_path / "digest").read_text().split()[0]
    printed = cosim(tmp_path, "export", "run", "--out=flow.policy").stdout
    (tmp_path / "digest").unlink()
    shell(tmp_path, re.search(r"\(cd .*\)", printed)[0])
    assert (tmp_path / "digest").read_text().split()[0] == with_master
    shell(tmp_path, "./model")
    assert (tmp_path / "digest").read_text().split()[0] != with_master


def test_metrics_need_no_hosts(program):
    lines = dict.fromkeys(UDP) | {"traffic": "udp"}
    made = program(lines, metrics={"sent": "count(node[0].ApplicationList[0].Tx)"})
    assert list(play_group(made, None)) == ["network"]
    assert made.metrics[""]["sent"].last == 37


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"hosts": "node[7]"}, "there is no node[7] in the network; the network has: node[0],"),
        ({"hosts": "node[0].flow[*]"}, "set nodes.openEnded = true"),
        ({"reward": "count(DeviceList[*].MaxTx)"}, "has no trace source MaxTx"),
        ({"reward": "count(Devices[*].MacTx)"}, "(but there is node[0].DeviceList[1].MacTx)"),
        ({"reward": "sum(DeviceList[1].MacTx)"}, "gives a packet, not a number"),
        ({"reward": "count(Ipv4L3Protocol.LocalDeliver)"}, "TracedCallback<ns3::Ipv4Header const&"),
        ({"reward": "2 * (now"}, "this is not a formula: a ) is missing"),
        ({"actions": '{"ApplicationList[0].Rate": [1]}'}, "has no attribute or control Rate"),
        ({"actions": '{"DeviceList[1].DataRate": [1ms]}'}, "which is a number in bps"),
        ({"actions": '{"ApplicationList[0].PacketSize": [0]}'}, "which is from 1 to 4294967295"),
        ({"actions": '{"Id": [1]}'}, "node[0].Id can be set only when its object is made"),
        ({"actions": '{"ApplicationList[0].StopTime": [1s]}'}, "nodes.readAgain = StopTime"),
        ({"actions": '{"ApplicationList[0].DataRate *= 2": [1, 2]}'}, "its formula has no a"),
        ({"actions": '{"**.dropProbability *= 2^a": [-1, 1]}'}, "is 0, which *= cannot change"),
        ({"hosts": "node[1].DeviceList[2]", "observations": ["index"]}, "hostIndex for 1, or"),
    ],
)
def test_a_mistake_is_named(program, settings, text):
    with pytest.raises(cb.SimulatorError, match=re.escape(text)):
        play_group(program(**settings))


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"reward": "mean(rtt, 1)"}, "flow[0] has no trace source rtt;"),
        ({"actions": '{"cwnd": [4, 20]}'}, "from 1000 to 131072 bytes: from one segment"),
        ({"actions": '{"cwnd": {min: 4kB, max: 1MB}}'}, "to ns3::TcpSocket::SndBufSize"),
    ],
)
def test_a_mistake_about_flows_is_named_when_the_first_one_comes(program, settings, text):
    with pytest.raises(cb.SimulatorError, match=re.escape(text)):
        play_group(program(FLOWS, **settings))


def test_a_program_that_would_give_all_episodes_one_seed_is_refused(program):
    with pytest.raises(cb.SimulatorError, match="sets RngRun itself"):
        play_group(program({"run": "7"}))


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        (
            {"intervall": "1s"},
            "nodes.intervall in [simulator.parameters]: ready nodes have no such",
        ),
        ({"interval": None}, "lacks nodes.interval or nodes.trigger"),
        ({"observations": "[count(a[0].b)]"}, "with paths and formulas in quotes"),
        ({"actions": '{"Mtu": {min: 1}}'}, "give each path its choices or its range"),
        ({"readAgain": "DataRat"}, "no action sets an attribute DataRat"),
    ],
)
def test_a_line_of_the_wrong_form_is_refused_before_the_launch(program, settings, text):
    with pytest.raises(cb.ScenarioError, match=re.escape(text)):
        program(**settings).reset()
