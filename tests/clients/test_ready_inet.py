"""GymNodes in INET: the tutorial, and the bundled scenario."""

import json

import numpy as np
import pytest
from support.agents import play_group
from support.cli import cosim, rows
from support.pages import changed, commands, shell
from support.ready import recorded, rewards, seen, windows

import cosimbridge as cb
from cosimbridge.onboarding.templates import write_template

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(1800),
    pytest.mark.usefixtures("inet_installed", "sdk_home"),
]

QUEUE = "wlan[0].mac.dcf.channelAccess.pendingQueue"


def returns(run, baseline):
    """The team's return in each episode of the evaluation, by its seed."""
    found = {}
    for row in rows(run):
        if row["phase"] != "train" and row["baseline"] == baseline and row["agent"]:
            found[row["seed"]] = found.get(row["seed"], 0) + float(row["return"])
    return found


@pytest.mark.slow
def test_the_inet_tutorial(tmp_path, examples):
    copy, config, scenario, check, train, draw = examples
    shell(tmp_path, commands(copy))
    folder = tmp_path / "lan80211"
    ini = folder / "omnetpp.ini"
    ini.write_text(ini.read_text() + config)
    (folder / "scenario.ini").write_text(scenario)
    for console in (check, train, draw, changed(train, {"first": "second"})):
        shell(folder, commands(console))

    first, second = folder / "first", folder / "second"
    learned, random = returns(first, ""), returns(first, "random")
    assert len(learned) == 3
    assert not learned.keys() & {row["seed"] for row in rows(first) if row["phase"] == "train"}
    for baseline in (random, *(returns(first, f"constant {i}") for i in range(3))):
        assert all(learned[seed] > baseline[seed] for seed in learned)
    assert [row["return"] for row in rows(first)] == [row["return"] for row in rows(second)]
    assert rows(first, "metrics") == rows(second, "metrics")
    assert (first / "report/report.html").exists()


@pytest.fixture
def cameras(tmp_path):
    """The bundled scenario, shorter, and with more ini lines."""
    write_template("inet", tmp_path)

    def make(lines):
        lines = {"sim-time-limit": "4s", "*.laptop.app[0].startTime": "1s"} | lines
        overrides = {f"simulator.parameters.{key}": value for key, value in lines.items()}
        scenario = cb.Scenario.load(tmp_path / "scenario.ini", overrides)
        return cb.MasterEnv(scenario, 0, output=tmp_path / "out")

    return make


def test_what_cameras_see_equals_inets_result_files(cameras, tmp_path):
    kept = ("*.server.app[*].*", "**.pendingQueue.queueLength")
    with cameras({f"{name}.statistic-recording": "true" for name in kept}) as master:
        nodes = play_group(master, 3)
    files = recorded(tmp_path / "out/00000")
    assert len(nodes) == 4
    for i in range(4):
        steps, sink = nodes[f"camera[{i}]"], f"server.app[{i}]"
        queue, delay, _, interval = seen(steps)
        lengths = windows(files[f"camera[{i}].{QUEUE}", "queueLength:vector"], steps)
        assert queue == [np.concatenate(lengths[: k + 1])[-1] for k in range(len(steps))]
        assert max(queue) == 5
        delays = windows(files[sink, "endToEndDelay:vector"], steps)
        means = np.array([window.mean() if len(window) else 0.25 for window in delays])
        assert delay == pytest.approx(means, rel=1e-12)
        assert interval == [0.04] + [0.025] * 15
        counts = np.array([len(window) for window in delays])
        assert counts.sum() == files[sink, "packetReceived:count"]
        assert rewards(steps) == pytest.approx((np.log1p(counts) - 10 * means)[1:], abs=1e-11)
    sizes = [files[f"server.app[{i}]", "packetReceived:sum(packetBytes)"] for i in range(5)]
    assert master.metrics[""]["cameraMbps"].last == pytest.approx(8 * sum(sizes[:4]) / 4e6)
    assert master.metrics[""]["laptopMbps"].last == pytest.approx(8 * sizes[4] / 4e6)
    assert master.metrics["server"]["delay"].count == sum(sizes[:4]) / 1000


@pytest.mark.parametrize("warm_up", [0, 0.55])
def test_inets_throughput_is_that_of_the_window_also_when_the_link_is_dead(cameras, warm_up):
    sink = "^.server.app[index]"
    formulas = [f"{summary}({sink}.throughput)" for summary in ("last", "mean", "timeavg")]
    formulas += [f"1000 * 8 * mean(packetRate({sink}.packetReceived))"]
    formulas += [f"sum(packetBits({sink}.packetReceived)) / elapsed"]
    lines = {
        "warmup-period": f"{warm_up}s",
        "*.camera[*].app[0].stopTime": "2s",
        "*.nodes.observations": json.dumps(formulas),
        "*.nodes.metrics": json.dumps(
            {
                "rate": "server.app[0].throughput",
                "bits": "server.app[0].packetReceived:sum(packetBits)",
            }
        ),
    }
    with cameras(lines) as master:
        *rates, true = seen(play_group(master, 2)["camera[0]"])
    assert min(true[:2]) > 100_000
    assert true[-4:] == [0] * 4
    assert rates == [pytest.approx(true)] * 4
    server = master.metrics["server"]
    assert server["rate"].mean == pytest.approx(server["bits"].mean / (4 - warm_up))


def test_a_queues_length_is_its_mean_over_time(cameras, tmp_path):
    lines = {"**.pendingQueue.queueLength.statistic-recording": "true"}
    with cameras(
        lines | {"*.nodes.metrics": f'{{queue: "camera[*].{QUEUE}.queueLength"}}'}
    ) as master:
        play_group(master, 3)
    files = recorded(tmp_path / "out/00000")
    for host in (f"camera[{i}]" for i in range(4)):
        own = [files[f"{host}.{QUEUE}", f"queueLength:{mode}"] for mode in ("timeavg", "max")]
        queue = master.metrics[host]["queue"]
        assert [queue.mean, queue.max] == pytest.approx(own, rel=1e-9)


@pytest.mark.parametrize(
    "action",
    ['"wlan[0].mac.dcf.channelAccess.difsn": [2]', '"wlan[0].radio.receiver.sensitivity": [0dBm]'],
)
def test_a_parameter_that_inet_reads_once_is_refused(cameras, action):
    with cameras({"*.nodes.actions": f"{{{action}}}"}) as master:
        with pytest.raises(cb.SimulatorError, match="neither volatile nor @mutable"):
            master.reset()


def test_the_scenario_runs_with_its_rule_and_no_warning(tmp_path):
    write_template("inet", tmp_path)
    shorter = ["--set=run.eval_episodes=1", "--set=simulator.parameters.sim-time-limit=2s"]
    done = cosim(tmp_path, "run", ".", "--out=run", "--episodes=1", *shorter)
    assert "warning" not in (done.stdout + done.stderr).lower()
    assert len({row["baseline"] for row in rows(tmp_path / "run")}) == 8
