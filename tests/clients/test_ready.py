"""GymNodes, the ready module, in a model of plain OMNeT++ whose events come at known times."""

import re
import subprocess
import warnings

import numpy as np
import pytest
from gymnasium import spaces
from support.agents import play, play_group
from support.cli import cosim
from support.ready import recorded, rewards, seen, windows

import cosimbridge as cb

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

CARS = {"hosts": "car[*]", "openEnded": "true", "lines": {"*.traffic": "true"}, "limit": "7s"}


def times(steps):
    return [round(step[4]["sim_time"], 9) for step in steps]


def warnings_of(master, action=1):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        steps = play_group(master, action)
    return steps, [str(warning.message) for warning in caught]


def test_the_reference_is_right(ready_model, tmp_path, examples):
    (lines,) = examples
    network = re.sub(r"gym: org.*\n.*GymNodes;", "", (ready_model / "src/Ready.ned").read_text())
    (tmp_path / "Ready.ned").write_text(network)
    (tmp_path / "omnetpp.ini").write_text(
        f"[General]\nnetwork = Ready\nsim-time-limit = 3s\n{lines}"
    )
    simulator = {"kind": "omnetpp", "command": str(ready_model / "build/model")}
    with cb.MasterEnv(cb.Scenario.from_dict({"simulator": simulator}, tmp_path), 0) as made:
        steps = play_group(made)["host[1]"]
    assert seen(steps) == [[1, 2, 2], [0, 1, 2], [1, 0.5, 0.5]]
    assert rewards(steps) == [2, 2]
    assert made.metrics[""]["packets"].last == made.metrics["server"]["delay"].count == 10


def test_an_exported_policy_plays_with_no_master(master, ready_model, tmp_path):
    lines = master(actions='{"app.length": [1B, 9B]}', reward="sum(packetBytes(app.packetSent))")
    lines = "".join(f"{key} = {value}\n" for key, value in lines.scenario.parameters.items())
    (tmp_path / "omnetpp.ini").write_text(
        f"[General]\nnetwork = Ready\nned-path = {ready_model}/src\n{lines}"
    )
    (tmp_path / "scenario.ini").write_text(
        f"[simulator]\nkind = omnetpp\ncommand = {ready_model}/build/model\n"
        "[agent.hosts]\nnodes = host[*]\npolicy = actor-critic\nshare = yes\n"
        "[run]\nepisodes = 1\neval_episodes = 1\nseed = 0\n"
    )
    cosim(tmp_path, "run", "scenario.ini", "--out=run")
    cosim(tmp_path, "export", "run", "--out=hosts.policy")
    alone = [ready_model / "build/model", "-u", "Cmdenv", '--*.gym.policy="hosts.policy"']
    subprocess.run(alone, cwd=tmp_path, check=True)
    earned = recorded(tmp_path / "results")["host[0]", "gym:reward:sum"]
    assert earned == recorded(tmp_path / "run/episodes/00001")["host[0]", "gym:reward:sum"] < 100


def test_hosts_decide_together_and_the_end_gives_the_last_reward(master):
    made = master(reward="count(app.packetSent) + sum(app.farewell)")
    assert list(made.nodes) == ["host[0]", "host[1]"]
    made.reset()
    assert list(made.due) == ["host[0]", "host[1]"]
    steps = play_group(made, 0)["host[1]"]
    assert times(steps) == [1, 2, 3, 4]
    assert seen(steps) == [[1, 2, 2, 2]]
    assert rewards(steps) == [2, 2, 2 + 7]
    assert steps[-1][2:4] == (False, True)
    assert not steps[-1][4]["stale_observation"]


def test_a_last_window_may_be_short(master):
    steps = play_group(master(limit="2.5s", observations=["elapsed", "now", "index"]))["host[1]"]
    assert seen(steps) == [[1, 1, 0.5], [1, 2, 2.5], [1, 1, 1]]
    assert rewards(steps) == [1, 1]


@pytest.mark.parametrize(
    ("formula", "values"),
    [
        ("last(nic[0].phy.snr)", [1, 3]),
        ("mean(nic[0].phy.quality)", [0.5, 2.5]),
        ("sum(nic[*].phy.snr)", [2, 10]),
        ("count(**.snr)", [4, 4]),  # The NICs declare it too, and NaN does not count.
        ("last(nic[1].phy.backlog)", [2, 4]),
        ("last(app.state)", [3, 3]),
        ("last(app.used-power)", [2, 2]),
        ("sum(packetBits(app.packetSent)) / elapsed", [800, 800]),
        ("sum( ^.server.app[index].bytes ) + count(^.server.app[2 * index + 2].bytes)", [200, 200]),
        ("mean(app.never, -1.5) + last(app.never, 1e1)", [8.5, 8.5]),
        ("app.power^2 * app.length - ^.hosts", [398, 398]),
        ("app.colour == 'red' && !app.ignored", [1, 1]),
        ("min(count(app.packetSent), 1.5) + (now > 3 ? log(1) : 1)", [2.5, 1.5]),
    ],
)
def test_a_formula_gives(master, formula, values):
    steps = play_group(master(interval="2s", observations=[formula]))["host[0]"]
    assert seen(steps) == [values]


def test_what_agents_see_equals_the_result_files(master, tmp_path):
    made = master(
        limit="15s",
        observations=[
            "count(app.packetSent)",
            "sum(packetBytes(app.packetSent))",
            "mean(nic[1].phy.quality, -1)",
            "last(nic[0].phy.backlog)",
        ],
        interval="700ms",
        reward="sum(^.server.app[index].bytes)",
        actions='{"app.sendInterval": ["exponential(1s)", "exponential(50ms)"]}',
        metrics='{delay: "server.app[*].delay", bytes: "sum(server.app[*].bytes)"}',
        lines={"**.length": "intuniform(10B, 900B)"},
    )
    nodes = play_group(made)
    files = recorded(tmp_path / "00000")
    for i in range(2):
        steps, host = nodes[f"host[{i}]"], f"host[{i}]"
        count, size, quality, backlog = seen(steps)
        sent = windows(files[f"{host}.app", "packetSent:vector(packetBytes)"], steps)
        assert count == [len(window) for window in sent]
        assert size == [window.sum() for window in sent]
        assert sum(count) == files[f"{host}.app", "packetSent:count"] > 200
        measured = windows(files[f"{host}.nic[1].phy", "quality:vector"], steps)
        assert quality == [np.nanmean(window) if len(window) else -1 for window in measured]
        assert backlog[-1] == files[f"{host}.nic[0].phy", "backlog:last"]
        received = windows(files[f"server.app[{i}]", "bytes:vector"], steps)
        assert rewards(steps) == [window.sum() for window in received[1:]]
    total = sum(files[f"server.app[{i}]", "bytes:sum"] for i in range(2))
    assert made.metrics[""]["bytes"].last == total
    delay = made.metrics["server"]["delay"]
    assert delay.count == sum(len(files[f"server.app[{i}]", "delay:vector"][0]) for i in range(2))
    assert delay.mean == pytest.approx(files["server.app[0]", "delay:mean"])


def test_results_that_are_switched_off_still_reach_the_agents(master):
    off = {"**.statistic-recording": "false", "**.result-recording-modes": "-"}
    steps = play_group(master(lines=off, observations=["last(nic[0].phy.backlog)"]))["host[0]"]
    assert seen(steps) == [[1, 2, 3, 4]]


@pytest.mark.parametrize("start", [{"lines": {"warmup-period": "2s"}}, {"startTime": "2s"}])
def test_the_first_window_begins_at_the_start(master, start):
    made = master(limit="5s", observations=["count(app.packetSent)", "last(app.state)"], **start)
    steps = play_group(made)["host[0]"]
    assert times(steps) == [3, 4, 5]
    assert seen(steps) == [[1, 1, 1], [3, 3, 3]]


def test_a_trigger_gives_one_decision_at_its_instant(master):
    made = master(interval="0s", trigger="nic[*].phy.pushed", observations=["count(**.pushed)"])
    steps = play_group(made)["host[0]"]
    assert times(steps) == [0.5, 1.5, 2.5, 3.5, 4]
    assert seen(steps) == [[4, 4, 4, 4, 0]]


def test_a_trigger_may_be_an_object_and_go_with_an_interval(master):
    steps = play_group(master(trigger="app.packetSent", limit="2s"))["host[0]"]
    assert times(steps) == [0.25, 1, 1.25, 2]


def test_an_action_may_take_time(master):
    assert seen(play_group(master(actionDelay="300ms"), 0)["host[0]"]) == [[1, 1, 2, 2]]


def test_decisions_do_not_keep_a_finished_model_running(master):
    steps = play_group(master(limit=None, lines={"**.stopTime": "3s"}))["host[0]"]
    assert times(steps)[-2:] == [20, 21]
    assert steps[-1][2]


@pytest.mark.parametrize(
    ("actions", "space", "action", "formula", "value"),
    [
        ('"app.length": [1KiB, 16b]', spaces.Discrete(2), 1, "packetBytes(app.packetSent)", 2),
        ('"app.colour": ["red", "blue"]', spaces.Discrete(2), 1, "app.used-blue", 1),
        ('"app.gain": [2, "3 + 1"]', spaces.Discrete(2), 1, "app.used-gain", 4),
        (
            '"app.length": {min: 1kB, max: 3000B}',
            spaces.Box(1, 3, (1,)),
            np.float32([1.2346]),
            "packetBytes(app.packetSent)",
            1235,
        ),
        (
            '"app.length": [1B, 2B, 3B], "app.gain": [5, 6]',
            spaces.MultiDiscrete([2, 3]),
            [0, 2],
            "packetBytes(app.packetSent)",
            3,
        ),
        (
            '"app.length": {min: 1B, max: 9B}, "app.gain": {min: 0, max: 1}',
            spaces.Box(np.float32([0, 1]), np.float32([1, 9])),
            np.float32([0.25, 7]),
            "app.used-gain",
            0.25,
        ),
        (
            '"app.length": [1B, 2B], "app.gain": {min: 0, max: 1}',
            spaces.Dict({"app.gain": spaces.Box(0, 1, (1,)), "app.length": spaces.Discrete(2)}),
            {"app.gain": np.float32([0.5]), "app.length": 1},
            "app.used-gain",
            0.5,
        ),
    ],
)
def test_an_action_reaches_the_model(master, actions, space, action, formula, value):
    made = master(actions=f"{{{actions}}}", reward=f"last({formula}, -1)")
    assert made.action_space("host[0]") == space
    assert rewards(play_group(made, action)["host[0]"]) == [value] * 3


@pytest.mark.parametrize("own", ["100B", "intuniform(100B, 100B)"])
def test_no_action_gives_the_model_its_own_value_back_and_other_hosts_keep_theirs(master, own):
    made = master(
        actions='{"app.length": [7B]}',
        reward="sum(^.server.app[index].bytes)",
        lines={"**.length": own},
    )
    made.reset()
    earned = [made.step({"host[0]": act, "host[1]": None})[1] for act in (0, None, 0)]
    assert earned == [{"host[0]": size, "host[1]": 100} for size in (7, 100, 7)]


def test_hosts_come_and_go(master):
    made = master(
        observations=["count(app.packetSent)", "last(^.server.phy.backlog)", "last(app.state)"],
        reward="count(app.packetSent) + sum(app.farewell)",
        metrics='{size: "packetBytes(car[*].app.packetSent)"}',
        **CARS,
    )
    nodes = play_group(made)
    first, second = nodes["car[0]"], nodes["car[1]"]
    assert (times(first), times(second)) == ([3, 4, 5, 5.4], [4, 5, 6, 7])
    # The server's backlog counts from the start of the run, and not from the car's.
    assert seen(first) == [[1, 1, 1, 1], [3, 4, 5, 5], [3, 3, 3, 3]]
    assert rewards(first) == rewards(second) == [1, 1, 1 + 7]
    assert (first[-1][2:4], second[-1][2:4]) == ((True, False), (False, True))
    assert made.metrics["car[0]"]["size"].sum == 400


def test_an_action_for_a_host_that_is_gone_is_dropped(master):
    assert times(play_group(master(actionDelay="900ms", **CARS))["car[0]"])[-1] == 5.4


def test_nested_hosts_and_two_kinds_of_node(master):
    lines = {"*.areas": "2", "*.groups": "2", "**.pathIds": "true", "*.nodes[1].interval": "2s"}
    lines["*.nodes[1].hosts"] = '"area[*].host[*]"'
    nodes = play_group(master(lines=lines, reward="count(app.packetSent)"))
    assert {node: rewards(steps) for node, steps in nodes.items()} == {
        "host[0]": [1, 1, 1],
        "host[1]": [1, 1, 1],
        "area[0].host[0]": [2],
        "area[1].host[0]": [2],
    }


def test_an_agent_that_stops_early_causes_no_warning(master):
    with master().proxy("host[0]") as env:
        env.reset()
        env.step(0)
        assert rewards(play(env)) == [1, 1, 1]


def test_a_metric_with_no_value_has_no_sample(master):
    made = master(metrics='{none: "mean(host[0].app.never)", rate: "count(**.age) / elapsed"}')
    play_group(made)
    assert {name: metric.last for name, metric in made.metrics[""].items()} == {"rate": 2}


UNREAD = "the model did not go on reading"
UNCHECKED = {"lines": {"parameter-mutability-check": "false"}}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (
            {"actions": '{"app.cached": [1, 2]}', "limit": "7s"},
            f"{UNREAD} Ready.host[0].app.cached",
        ),
        ({"actions": '{"app.ignored": [false, true]}', "reward": "app.ignored"}, UNREAD),
        ({"actions": '{"app.power": [1mW, 1W]}'} | UNCHECKED, UNREAD),
        (CARS | {"hosts": "car[*], bus[*]"}, "no host matches bus[*]"),
        ({"observations": ["mean(app.never)"]}, "never) had no value at a decision, so 0 was"),
        ({"reward": "app.length", "lines": {"**.length": "intuniform(1B, 9B)"}}, "is random"),
        ({"reward": "count(^.car[*].app.packetSent)"}, "there is no module car[*].app in Ready"),
    ],
)
def test_what_would_pass_unseen_is_warned_about(master, settings, said):
    (text,) = warnings_of(master(**settings))[1]
    assert said in text


def test_a_misspelt_line_is_named(master):
    with pytest.raises(cb.SimulatorError, match="has no effect; GymNodes has: actionDelay"):
        play_group(master(actionDelai="1s"))


def test_a_plain_parameter_that_is_read_again_can_be_allowed(master):
    made = master(actions='{"app.plain": [4, 5]}', reward="last(app.used-plain)", **UNCHECKED)
    assert rewards(play_group(made)["host[0]"]) == [5, 5, 5]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (
            {"reward": "count(app.sent)"},
            "no signal or @statistic sent; it has: farewell, never, pa",
        ),
        ({"reward": "last(snr)"}, "but there is nic[0].snr, nic[0].phy.snr"),
        ({"reward": "last(nic[0].pyh.snr)"}, "the modules in Ready.host[0].nic[0] are: phy"),
        ({"reward": "last(nics[*].phy.snr)"}, "the modules in Ready.host[0] are: app, nic[0], nic"),
        ({"reward": "last(^.^.x)"}, "nothing is above the network"),
        ({"reward": "sum(app.packetSent)"}, "gives omnetpp::cPacket, not a number; count it with"),
        ({"reward": "sum(bytes(app.packetSent))"}, "nor a result filter"),
        ({"reward": "app.state"}, "app.state is a signal, not a parameter"),
        ({"reward": "app.pwr"}, "has no parameter pwr; it has: cached, colour"),
        ({"reward": "app.colour"}, "not a plain number"),
        ({"reward": "app.sendInterval / 10ms"}, "numbers in a formula have no units"),
        ({"reward": "mean(app.never, app.gain)"}, "must be a number"),
        ({"reward": "-mean(app.never)"}, "give it one as a second argument, as in mean(app.never,"),
        ({"reward": "sum(app.never, 1)"}, "sum takes one argument"),
        ({"reward": "sum(app.never"}, "is not closed"),
        ({"reward": "1 +"}, 'Ready.nodes[0].reward, "1 +": this is not a formula'),
        ({"reward": "1 / count(app.never)"}, "it gives inf for Ready.host[0]"),
        ({"reward": ""}, "reward must be a formula"),
        ({"observations": []}, "observations must be a list of formulas"),
        ({"observations": [1]}, "in quotes"),
        ({"actions": "{}"}, "actions must name a parameter"),
        ({"actions": '{"app.power": [1mW]}'}, "can be set: cached, colour, gain, ignored, length"),
        ({"actions": '{"app.sendInterval": [1, 2]}'}, "which is double in s"),
        ({"actions": '{"app.sendInterval": [1s, 2mW]}'}, "2mW does not fit"),
        ({"actions": '{"app.length": [12b]}'}, "not a whole number"),
        ({"actions": '{"app.length": []}'}, "the list of choices is empty"),
        ({"actions": '{"app.length": {low: 1B, high: 2B}}'}, "or a range as"),
        ({"actions": '{"app.length": {min: 2B, max: 1B}}'}, "min must be below max"),
        ({"actions": '{"app.settings": ["a"]}'}, "is not a number, a bool or a string"),
        ({"actions": '{"^.host[0].app.length": [1B]}'}, "already set by another action"),
        ({"hosts": "host[*], ue[*]"}, "no host matches ue[*]; there are: "),
        ({"hosts": ""}, "hosts is empty"),
        ({"hosts": "server", "observations": ["index"]}, "server is not in a vector"),
        ({"interval": "0s"}, "needs an interval"),
        ({"trigger": "app.sent"}, 'trigger, "app.sent": Ready.host[0].app has no signal'),
        ({"reward": "count(^.bus[*].app.packetSent)"}, "there is no module bus[*].app in Ready"),
        ({"metrics": '{x: "hots[*].app.state"}'}, "(but there is host[0].app.state, host[1]"),
        ({"metrics": '{x: "host[*].app.sent"}'}, "metrics, x: Ready.host[0].app (and the other"),
        ({"lines": {"*.groups": "2"}}, "among the hosts of both"),
        (CARS | {"hosts": "*[*]", "openEnded": "false"}, "car[0] was created after the start"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(master, settings, said):
    with pytest.raises(cb.SimulatorError) as caught:
        play_group(master(**settings), 0)
    assert said in str(caught.value)


def test_a_trigger_that_never_fires_is_named_before_the_run_gives_up(master):
    with (
        pytest.warns(Warning, match="made a decision; check its interval, trigger"),
        pytest.raises(cb.ScenarioError, match="asked for no decision"),
    ):
        master(interval="0s", trigger="app.never").reset()
