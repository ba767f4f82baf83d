"""GymNodes sums a statistic up as its NED file says. The model's figures are known beforehand."""

import math
import shutil

import pytest
from support.agents import play_group
from support.ready import recorded, seen

import cosimbridge as cb

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

WORKER = "server.worker[0]"


def metrics_of(master, texts, **settings):
    fields = ", ".join(f'"{name}": "{text}"' for name, text in texts.items())
    made = master(metrics=f"{{{fields}}}", **settings)
    play_group(made, None)
    return made.metrics


@pytest.mark.parametrize("warm_up", ["0s", "1.2s"])
def test_a_metric_is_the_figure_of_the_sca_file(master, tmp_path, warm_up):
    main = {"busy": "busy:timeavg", "total": "total:last", "jobs": "jobs:count"}
    main["failures"] = "failures:count"
    named = {name: name for name in ("busy:max", "jobs:sum", "jobs:min", "jobs:2 * sum")}
    texts = {name: f"{WORKER}.{name}" for name in main | named}
    texts["bytes"] = "host[0].app.packetSent:sum(packetBytes)"
    found = metrics_of(master, texts, lines={"warmup-period": warm_up})
    files = recorded(tmp_path / "00000")
    expected = {name: files[WORKER, result] for name, result in (main | named).items()}
    assert {name: m.mean for name, m in found["server"].items()} == pytest.approx(expected)
    assert files["server", "gym:busy:mean"] == pytest.approx(expected["busy"])
    assert found["host[0]"]["bytes"].mean == files["host[0].app", "packetSent:sum(packetBytes)"]


@pytest.mark.parametrize("load", [0.125, 0.875])
def test_a_level_counts_by_time_however_it_is_declared(master, load):
    texts = {name: f"{WORKER}.{name}" for name in ("busy", "state", "weighted", "size", "busy:avg")}
    found = metrics_of(master, texts, lines={"**.work": f"{load}s"})["server"]
    means = {"busy": load, "state": load, "weighted": load, "size": 1.5, "busy:avg": 4 / 9}
    assert {name: metric.mean for name, metric in found.items()} == pytest.approx(means)
    busy = found["busy"]
    assert (busy.percentile(50), busy.max, busy.weight) == (load > 0.5, 1, pytest.approx(4))


def test_each_module_and_each_flow_gives_its_own_total(master):
    texts = {
        "totals": "server.worker[*].total",
        "flows": f"{WORKER}.flowJobs",
        "none": f"{WORKER}.failures:max",
        "sent": "car[*].app.packetSent",
    }
    found = metrics_of(master, texts, limit="7s", lines={"*.traffic": "true"})
    totals, flows = found["server"].pop("totals"), found["server"].pop("flows")
    assert (totals.count, totals.mean, flows.count, flows.min, flows.max) == (2, 21, 2, 3, 4)
    assert not found["server"]
    # The first car is deleted during the run.
    assert [found[f"car[{i}]"]["sent"].mean for i in range(2)] == [4, 4]


FORMULAS = {
    # The windows end at 0.2 s, 0.4 s and 0.6 s. The worker is busy from 0.1 s to 0.35 s.
    "200ms": {
        "timeavg(W.busy)": [0.5, 0.75, 0],
        "mean(W.busy)": [0.5, 0.75, 0],
        "avg(W.busy, -1)": [0.5, 0, -1],
        "max(W.busy)": [1, 1, 0],
        "min(W.state)": [0, 0, 0],
        "stddev(W.busy)": [0.5, math.sqrt(3) / 4, 0],
        "p30(W.busy)": [0, 1, 0],
        "timeavg(^.server.worker[*].busy)": [0.5, 0.875, 0.5],
        "timeavg(W.never, 7)": [7, 7, 7],
        "max(W.size, -1)": [-1, 0, -1],
    },
    # The jobs have the sizes 0 to 4, and then 5 to 9.
    "5s": {
        "min(W.size)": [0, 5],
        "max(W.size, -1) + max(-1, 2)": [6, 11],
        "stddev(W.size)": [math.sqrt(2.5)] * 2,
        "p50(W.size) + p99.9(W.size, 0)": [6, 16],
        "timeavg(W.size)": [(6 + 4 * 0.65) / 4.65, (4 * 0.35 + 26 + 9 * 0.65) / 5],
        "timeavg(nic[0].phy.snr, -1)": [4, 9],  # NaN ends each value at once.
        "max(packetBytes(app.packetSent), 0)": [100, 100],
        "max(**.snr, 0)": [4, 9],
        "min(app.length, 50) + max(app.length, 1e3) + max(app.length - 1, 0)": [1149, 1149],
        "max(elapsed, 1) + min(count(W.jobs), 2)": [7, 7],
        "fairness(count(^.server.app[*].packetReceived))": [0.25, 0.25],
        "fairness(timeavg(^.server.worker[*].busy))": [0.8, 0.8],
        "fairness(count(W.flowJobs))": [25 / 26, 25 / 26],
    },
}


@pytest.mark.parametrize(("interval", "limit"), [("200ms", "600ms"), ("5s", "10s")])
def test_what_formulas_give(master, interval, limit):
    formulas = FORMULAS[interval]
    texts = [formula.replace("W.", f"^.{WORKER}.") for formula in formulas]
    lines = {"*.server.worker[1].work": "0.75s"}
    steps = play_group(master(lines, limit, interval=interval, observations=texts), None)["host[0]"]
    found = dict(zip(formulas, seen(steps), strict=True))
    assert found == {formula: pytest.approx(values) for formula, values in formulas.items()}


def test_a_host_that_comes_late_knows_the_value_that_holds(master):
    lines = {"*.traffic": "true", "**.work": "0.75s"}
    settings = {"hosts": "car[*]", "openEnded": "true", "reward": "0"}
    made = master(lines, "4s", observations=[f"timeavg(^.{WORKER}.state)"], **settings)
    # It is created at 2.1 s.
    assert seen(play_group(made)["car[0]"]) == [pytest.approx([0.75 / 0.9, 0.75])]


def test_a_formula_over_many_samples_keeps_its_percentiles(master):
    lines = {"*.host[0].app.sendInterval": "0.1ms", "**.length": "intuniform(1B, 100000B)"}
    size = "packetBytes(host[0].app.packetSent)"
    texts = {"sizes": size, "p95": f"p95({size})", "p50": f"p50({size})"}
    found = metrics_of(master, texts, lines=lines | {"**.vector-recording": "false"})
    assert found["host[0]"]["sizes"].count > 37_000
    for percent in (50, 95):
        values = found[""][f"p{percent}"].mean, found["host[0]"]["sizes"].percentile(percent)
        assert values == pytest.approx([1000 * percent] * 2, abs=800)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "W.custom",
            "not one of OMNeT++'s own; choose one of those, as in server.worker[0].custom",
        ),
        ("W.jobs:median", "median is not a recording mode"),
        ("W.jobs:", "a colon and a recording mode"),
        ("p999(W.size)", "above the 100th percentile"),
        ("max(W.done, 0)", "both a parameter and a signal"),
        ("fairness(W.size) + count(W.size)", "fairness takes one summary"),
        ("host[0].app.packetSent:mean", "not a number"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(master, text, said):
    with pytest.raises(cb.SimulatorError) as caught:
        metrics_of(master, {"x": text.replace("W.", f"{WORKER}.")})
    assert said in str(caught.value)


@pytest.mark.usefixtures("sdk_home")
def test_the_channel_busy_ratio_of_veins(veins_installed, tmp_path):
    """The stock example's RSU alone sends beacons, so the manager need not reach SUMO."""
    folder = shutil.copytree(veins_installed / "examples/veins", tmp_path / "example")
    busy = "nic.mac1609_4.channelBusy"
    lines = {
        "sim-time-limit": "4s",
        "*.manager.connectAt": "5s",
        "*.rsu[0].appl.beaconInterval": "10ms",
        "*.nodes.hosts": '"rsu[0]"',
        "*.nodes.interval": "1s",
        "*.nodes.observations": f'["mean({busy})"]',
        "*.nodes.reward": '"0"',
        "*.nodes.actions": '{"appl.beaconLengthBits": [256b]}',
        "*.nodes.metrics": f'{{busy: "rsu[0].{busy}"}}',
        "parameter-mutability-check": "false",
    }
    simulator = {"kind": "omnetpp", "config": "WithBeaconing"}
    sections = {"simulator": simulator, "simulator.parameters": lines}
    with cb.MasterEnv(cb.Scenario.from_dict(sections, folder), 0, output=tmp_path / "out") as made:
        (ratios,) = seen(play_group(made, None)["rsu[0]"])
    files, mac = recorded(tmp_path / "out/00000"), "rsu[0].nic.mac1609_4"
    own = files[mac, "channelBusy:timeavg"]
    assert [sum(ratios) / 4, made.metrics["rsu[0]"]["busy"].mean] == pytest.approx([own] * 2)
    # A beacon of 42 bytes is on the air for about 0.1 ms.
    assert ratios == pytest.approx([0.01] * 4, rel=0.2)
