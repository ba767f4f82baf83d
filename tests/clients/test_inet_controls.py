"""Each control of INET acts as physics says, and changes nothing until an action comes."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.controls import assert_same_as_stock, node_lines, play_plan

import cosimbridge as cb
from cosimbridge.onboarding.templates import write_template

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(900),
    pytest.mark.usefixtures("inet_installed", "sdk_home"),
]

RECEIVED = "count(^.sink.app[0].packetReceived)"
DCF, EDCF = "wlan[0].mac.dcf.channelAccess", "wlan[0].mac.hcf.edca.edcaf[*]"
QUEUE = "ppp[0].queue"
ALGORITHMS = ["TcpNewReno", "TcpReno", "TcpTahoe", "TcpVegas", "TcpWestwood", "DcTcp"]
#: 1 Mbps and 100 ms. A segment is 1507 B on the link, and its acknowledgement 47 B.
LINK = {
    "*.bandwidth": "1Mbps",
    "*.rtt": "100ms",
    "*.buffer": "4",
    "*.sender[1].app[0].tOpen": "1000s",
}
SEGMENT_TIME = 1507 * 8 / 1e6
LEAST_RTT = 0.1 + (1507 + 47) * 8 * (1 / 1e6 + 1 / 100e6)


@pytest.fixture
def air(tmp_path):
    """Plays two Wi-Fi hosts. It gives the packets of each half second, and the control's value."""
    shutil.copytree(Path(__file__).with_name("controls") / "inet", tmp_path, dirs_exist_ok=True)

    def play(control, values, plan=(0, 0, 1, 1), config="General", seen=RECEIVED, **more):
        read = control.replace("[*]", "[1]")
        lines = node_lines("sender", [seen, read], f'{{"{control}": {values}}}') | more
        return np.array(play_plan(tmp_path, lines, plan, config)["sender"]).T

    return play


@pytest.fixture
def dumbbell(tmp_path):
    """The bundled scenario's network, without its agents."""
    write_template("congestion", tmp_path)
    ini = tmp_path / "omnetpp.ini"
    ini.write_text(ini.read_text().partition("*.nodes.")[0] + "\n**.vector-recording = false\n")
    return tmp_path


@pytest.mark.parametrize("control", ["wlan[0].radio.txPower", "wlan[0].radio.transmitter.power"])
def test_ten_times_the_power_gives_ten_times_the_snir(air, control):
    snir, power = air(control, "[2mW, 20mW]", seen="mean(^.sink.wlan[0].radio.minSnir, 0)")
    assert power.tolist() == pytest.approx([20, 2, 2, 20, 20, 20])
    assert snir[4] / snir[2] == pytest.approx(10)


def test_more_power_reaches_past_the_range_that_the_medium_had_worked_out(air):
    lines = {"*.sender.app[0].destAddresses": '"255.255.255.255"'}
    lines |= {"*.sender.app[0].receiveBroadcast": "true", "**.limitedBroadcast": "true"}
    lines |= {"*.sink.app[0].typename": '"UdpBasicApp"', "*.sink.app[0].receiveBroadcast": "true"}
    lines |= {"*.sink.app[0].destPort": "1", "*.sink.app[0].messageLength": "1B"}
    lines |= {"*.sink.app[0].sendInterval": "1s"}
    packets, _ = air("wlan[0].radio.txPower", "[-20dBm, 13dBm]", config="Filtered", **lines)
    assert packets[2] == 0 < packets[4]


@pytest.mark.parametrize(
    ("control", "config"),
    [
        ("wlan[0].bitrate", "General"),
        ("wlan[0].radio.bitrate", "Qos"),
        ("wlan[0].radio.bitrate", "Apsk"),
    ],
)
def test_half_the_bit_rate_carries_about_half_the_packets(air, control, config):
    packets, bitrate = air(control, "[1Mbps, 2Mbps]", (0, 0, 1, 0), config)
    assert bitrate.tolist() == [2e6, 1e6, 1e6, 2e6, 1e6, 2e6]
    assert 0.5 * 1e6 / 8000 > packets[2] > 20
    assert packets[3] / packets[2] == pytest.approx(1.9, abs=0.15)


def test_nothing_arrives_on_another_channel(air):
    packets, channel = air("wlan[0].radio.channelNumber", "[10, 0]", (0, 0, 1, 0))
    assert channel.tolist() == [0, 10, 10, 0, 10, 0]
    assert packets[2] == packets[4] == 0
    assert min(packets[3], packets[5]) > 80


@pytest.mark.parametrize(
    ("control", "config"),
    [
        (f"{DCF}.contentionWindow", "General"),
        (f"{DCF}.cwMin", "General"),
        (f"{EDCF}.contentionWindow", "Qos"),
    ],
)
def test_a_frame_waits_for_half_the_contention_window(air, control, config):
    packets, window = air(control, "[511, 1]", config=config)
    assert window.tolist() == [31, 511, 511, 1, 1, 31]
    slow, fast = 1 / packets[1:3].sum(), 1 / packets[3:5].sum()
    assert slow - fast == pytest.approx((511 - 1) / 2 * 20e-6, rel=0.2)


def test_cw_max_ends_the_doubling_of_a_sender_that_gets_no_answer(air):
    sent = "count(wlan[0].radio.packetReceivedFromUpper)"
    far = {"*.sink.mobility.initialX": "100km"}
    tries, _ = air(f"{DCF}.cwMax", "[31, 1023]", seen=sent, **far)
    # INET keeps the window at cwMax until a frame gets through.
    slow, fast = 1 / tries[3:5].sum(), 1 / tries[1:3].sum()
    assert slow - fast == pytest.approx((1023 - 31) / 2 * 20e-6, rel=0.25)


@pytest.mark.parametrize(
    ("control", "values", "config", "reason"),
    [
        ("wlan[0].bitrate", "[3Mbps]", "General", "one of 1000000, 2000000, 5500000, 11000000"),
        ("wlan[0].radio.channelNumber", "[14]", "General", "one of 0, 1, 2"),
        ("wlan[0].radio.txPower", "[2, 20]", "General", "a number in mW"),
        (f"{DCF}.contentionWindow", "[7.5]", "General", "not a whole number"),
        (f"{DCF}.cwMin", "[7]", "Qos", "hcf.edca.edcaf[0].contentionWindow"),
        ("wlan[0].txPower", "[2mW]", "General", "radio.txPower"),
        ("tcp.cwnd", "[1000B]", "General", '"GymTcpNewReno"'),
    ],
)
def test_an_action_that_could_not_act_is_refused(air, control, values, config, reason):
    with pytest.raises(cb.SimulatorError, match=re.escape(reason)):
        air(control, values, config=config, seen="now")


@pytest.mark.parametrize("config", ["General", "Qos"])
def test_with_no_action_wifi_is_stock(air, tmp_path, inet_installed, config):
    names = ["radio.txPower", "bitrate", "radio.channelNumber", "**.contentionWindow"]
    names += ["**.cwMin", "**.cwMax"]
    values = ["1mW", "1Mbps", 3, 7, 7, 7]
    actions = ", ".join(f'"wlan[0].{n}": [{v}]' for n, v in zip(names, values, strict=True))
    lines = {"**.wlan[0].bitrate": "-1bps", "**.rateControl.typename": '"AarfRateControl"'}
    read = [f"wlan[0].{name}" for name in names[:3]]
    play_plan(tmp_path, lines | node_lines("sender", read, f"{{{actions}}}", "50ms"), (), config)
    assert_same_as_stock(tmp_path, inet_installed, lines, config)


def test_with_no_action_another_radio_is_stock(air, tmp_path, inet_installed):
    air("wlan[0].radio.bitrate", "[1Mbps]", (), "Apsk", seen="wlan[0].radio.txPower")
    assert_same_as_stock(tmp_path, inet_installed, {}, "Apsk")


def flow(folder, values, plan, hosts="sender[0]", at="tcp.", **more):
    """The window, the last RTT and its minimum, and the segments acknowledged and repeated."""
    seen = [f"{at}cwnd", f"last({at}rttSample, 0)", f"last({at}minRtt, 0)"]
    seen += [f"sum({at}ackedBytes) / 1460", f"sum({at}lostBytes) / 1460"]
    lines = LINK | {"sim-time-limit": "10s"} | more
    lines |= node_lines(hosts, seen, f'{{"{at}cwnd": {values}}}', "1s")
    (steps,) = play_plan(folder, lines, plan).values()
    return np.array(steps).T


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_small_window_limits_the_rate_and_a_large_one_fills_the_queue(dumbbell, algorithm):
    named = {"**.tcp.tcpAlgorithmClass": f'"Gym{algorithm}"', "*.buffer": "20"}
    window, rtt, least, acked, lost = flow(dumbbell, "[5840B, 29200B]", [0] * 5 + [1] * 4, **named)
    assert window[1:].tolist() == [5840] * 5 + [29200] * 4
    assert [rtt[5], least[-1]] == pytest.approx([LEAST_RTT] * 2, rel=1e-3)
    assert acked[3:6].mean() == pytest.approx(4 / LEAST_RTT, rel=0.04)
    assert rtt[-1] == pytest.approx(20 * SEGMENT_TIME, rel=1e-3)
    assert acked[-3:].mean() == pytest.approx(1 / SEGMENT_TIME, rel=0.01)
    assert not lost.any()


@pytest.mark.parametrize(("algorithm", "sack"), [("TcpNewReno", "false"), ("TcpReno", "true")])
def test_the_window_holds_through_losses_and_each_is_counted(dumbbell, algorithm, sack):
    lines = {"**.tcp.tcpAlgorithmClass": f'"Gym{algorithm}"', "**.tcp.sackSupport": sack}
    lines |= {"*.buffer": "20", "*.router.ppp[0].egressTC.typename": '"Lossy"'}
    (dumbbell / "Lossy.ned").write_text("""
        simple Lossy extends inet.queueing.filter.OrdinalBasedDropper
            like inet.queueing.contract.ITrafficConditioner { dropsVector = "250;400;403;600"; }
    """)
    window, rtt, least, acked, lost = flow(dumbbell, "[29200B]", [0] * 9, **lines)
    assert set(window[1:]) == {29200}
    assert lost.sum() == 4
    assert acked[2:] == pytest.approx([1 / SEGMENT_TIME] * 8, abs=5)
    assert rtt[2:] == pytest.approx([20 * SEGMENT_TIME] * 8, rel=0.15)
    assert least[-1] == pytest.approx(LEAST_RTT, rel=0.01)


def test_a_choice_above_the_receivers_window_is_refused_and_a_formula_stays_below(dumbbell):
    narrow = {"**.tcp.advertisedWindow": "14600", "*.buffer": "20"}
    with pytest.raises(cb.SimulatorError, match=r"29200 bytes would .* has a window of 14600"):
        flow(dumbbell, "[5840B, 29200B]", [0] * 9, **narrow)
    lines = LINK | narrow | {"sim-time-limit": "5s"}
    lines |= node_lines("sender[0]", ["tcp.cwnd"], '{"tcp.cwnd *= 2^a": [-1, 3]}', "1s")
    (steps,) = play_plan(dumbbell, lines, [1, 1, 0, 0]).values()
    assert np.ravel(steps)[1:].tolist() == [14600, 14600, 7300, 3650]


def test_a_connection_that_opens_after_an_action_has_its_window(dumbbell):
    late = {"*.sender[0].app[0].tOpen": "1.1s"}
    _, _, _, acked, _ = flow(dumbbell, "[1460B]", [0] * 9, **late)
    assert 0 < acked[1] < 1 / LEAST_RTT


def test_a_flow_that_has_ended_is_not_in_the_window_of_its_host(dumbbell):
    lines = LINK | {"sim-time-limit": "4s", "*.sender[0].numApps": "2"}
    first, second = "*.sender[0].app[0]", "*.sender[0].app[1]"
    lines |= {f"{first}.sendBytes": "1460B", f"{first}.tClose": "0.5s"}
    lines |= {f"{second}.typename": '"TcpSessionApp"', f"{second}.connectAddress": '"server"'}
    lines |= {f"{second}.connectPort": "1001", f"{second}.tClose": "-1s"}
    lines |= {f"{second}.tOpen": "1s", f"{second}.tSend": "1s"}
    lines |= node_lines("sender[0]", ["tcp.cwnd", "last(tcp.conn-*.cwnd, 0)"], '{"tcp.cwnd": [0B]}')
    window, of_second = np.array(play_plan(dumbbell, lines)["sender[0]"]).T
    assert window[2:].tolist() == of_second[2:].tolist()


def test_newreno_goes_on_when_the_actions_end(dumbbell):
    window, *_ = flow(dumbbell, "[2920B]", [0] * 3)
    assert window[3] == 2920
    assert window[4] > 5 * 1460


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_with_no_action_tcp_and_the_queue_are_stock(dumbbell, inet_installed, algorithm):
    lines = {"sim-time-limit": "6s", "*.buffer": "1"}
    seen = ["tcp.cwnd", "sum(tcp.lostBytes)", "mean(tcp.rttSample, 0)"]
    actions = f'{{"tcp.cwnd": [1460B], "^.router.{QUEUE}.dropProbability": [0.5]}}'
    ours = {"**.tcp.tcpAlgorithmClass": f'"Gym{algorithm}"'}
    ours |= {f"*.router.{QUEUE}.typename": '"GymQueue"'}
    play_plan(dumbbell, lines | ours | node_lines("sender[0]", seen, actions))
    stock = lines | {"**.tcp.tcpAlgorithmClass": f'"{algorithm}"'}
    assert_same_as_stock(dumbbell, inet_installed, stock)


def queue(folder, control, values, **more):
    """For each 10 s: arrivals, drops, marks, and the mean length. The actions change at 20 s."""
    seen = [f"count({QUEUE}.{name})" for name in ("packetPushStarted", "packetDropped")]
    seen += [f"count({QUEUE}.packetMarked)", f"mean({QUEUE}.queueLength, 0)"]
    lines = LINK | {"sim-time-limit": "30s", f"*.router.{QUEUE}.typename": '"GymQueue"'} | more
    lines |= {"**.tcp.mss": "536", "**.tcp.advertisedWindow": "20000", "*.buffer": "20"}
    lines |= node_lines("router", seen, f'{{"{QUEUE}.{control}": {values}}}', "10s")
    return np.array(play_plan(folder, lines, [0, 1])["router"]).T


def test_a_queue_drops_its_share_and_tcp_slows_down(dumbbell):
    arrived, dropped, marked, length = queue(dumbbell, "dropProbability", "[0.02, 0.1]")
    assert (dropped / arrived).tolist() == pytest.approx([0, 0.02, 0.1], rel=0.5)
    assert arrived[0] > 2 * arrived[1] > 4 * arrived[2]
    assert length[0] > 5 > length[2] >= 0
    assert not marked.any()


@pytest.mark.parametrize("has_ecn", [True, False])
def test_a_queue_marks_its_share_or_drops_what_it_cannot_mark(dumbbell, has_ecn):
    lines = {"**.tcp.tcpAlgorithmClass": '"TcpReno"', "**.ecnWillingness": str(has_ecn).lower()}
    arrived, dropped, marked, _ = queue(dumbbell, "markProbability", "[0.02, 0.1]", **lines)
    hit, spared = (marked, dropped) if has_ecn else (dropped, marked)
    assert (hit / arrived).tolist() == pytest.approx([0, 0.02, 0.1], rel=0.5)
    assert arrived[0] > 1.5 * arrived[1] > 2.25 * arrived[2]
    assert not spared.any()


def red_lines(**settings):
    lines = LINK | {"sim-time-limit": "21s", f"*.router.{QUEUE}.typename": '"RedDropperQueue"'}
    red = {"wq": 0.02, "minth": 2, "maxth": 40} | settings
    lines |= {f"**.red.{name}": str(value) for name, value in red.items()}
    return lines | {"**.tcp.advertisedWindow": "40000", "**.tcp.tcpAlgorithmClass": '"TcpNewReno"'}


@pytest.mark.parametrize(
    ("control", "values"), [("minth", "[39, 0]"), ("maxth", "[900, 3]"), ("maxp", "[0, 1]")]
)
def test_red_keeps_the_queue_shorter_with_a_stricter_setting(dumbbell, control, values):
    lines = red_lines(maxp=0 if control == "maxth" else 1)
    seen = [f"mean({QUEUE}.fifo.queueLength, 0)"]
    lines |= node_lines("router", seen, f'{{"{QUEUE}.red.{control}": {values}}}', "1s")
    (length,) = np.array(play_plan(dumbbell, lines, [0] * 14 + [1] * 6)["router"]).T
    assert length[12:15].mean() > 3 * length[-3:].mean()


@pytest.mark.parametrize("plan", [[], [0, 1] * 210], ids=["no action", "tiny changes"])
def test_red_drops_the_packets_that_the_stock_one_drops(dumbbell, inet_installed, plan):
    lines = red_lines(maxp=0.1)
    kept = f'"{QUEUE}.red.minth": [2], "{QUEUE}.red.maxp": [0.1]'
    actions = f'{{"{QUEUE}.red.maxth": [40, 40.000000001], {kept}}}'
    seen = [f"count({QUEUE}.red.packetDropped)"]
    ours = lines | node_lines("router", seen, actions, "50ms")
    assert np.sum(play_plan(dumbbell, ours, [[0, n, 0] for n in plan])["router"]) > 5
    assert_same_as_stock(dumbbell, inet_installed, lines)


def test_a_connection_can_be_the_node(dumbbell):
    late = {"*.nodes.openEnded": "true"}
    plan = [0] * 5 + [1] * 4
    window, rtt, *_ = flow(dumbbell, "[5840B, 29200B]", plan, "sender[0].tcp.conn-*", "", **late)
    assert window[1:].tolist() == [5840] * 5 + [29200] * 4
    assert [rtt[5], rtt[-1]] == pytest.approx([LEAST_RTT, 20 * SEGMENT_TIME], rel=1e-3)
