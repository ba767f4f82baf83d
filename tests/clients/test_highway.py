"""The highway scores every task, in Python and in OMNeT++."""

import pytest
from support.agents import play_group
from support.carrying import carry
from support.cli import ROOT, cosim, rows

import cosimbridge as cb

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

# Vehicles with an even number compute their tasks themselves. All other tasks go to the cloud.
AGENTS = """
[agent.rsus]
nodes = rsu[*]
policy = constant
[agent.rsus.options]
action = 2
[agent.even]
nodes = car[*0], car[*2], car[*4], car[*6], car[*8]
policy = constant
[agent.odd]
nodes = car[*]
policy = constant
[agent.odd.options]
action = 1
[run]
seed = 0
"""
TOO_SLOW = {
    "python": "duration = 20\nbackhaul = 0.1\ncar_cpu = 0.1\nrsu_cpu = 0.1",
    "omnetpp": "sim-time-limit = 20s\n**.backhaul = 0.1Mbps\n**.cpu = 0.1",
}


@pytest.mark.parametrize("kind", TOO_SLOW)
def test_where_no_task_can_be_in_time_each_decision_costs_one(request, tmp_path, kind):
    folder = tmp_path
    head = f"[simulator]\nkind = python\ncommand = {ROOT}/scenarios/highway/highway.py\n"
    if kind == "omnetpp":
        request.getfixturevalue("omnetpp_installed")
        request.getfixturevalue("sdk_home")
        cosim(tmp_path, "init", folder := tmp_path / "p", "--kind", kind)
        head = (folder / "scenario.ini").read_text().partition("[simulator.parameters]")[0]
    (folder / "scenario.ini").write_text(f"{head}[simulator.parameters]\n{TOO_SLOW[kind]}{AGENTS}")
    cosim(tmp_path, "run", folder / "scenario.ini", "--out=a")
    lives = rows(tmp_path / "a")
    assert {"terminated", "truncated"} == {life["end"] for life in lives}
    assert [float(life["return"]) for life in lives] == [-int(life["steps"]) for life in lives]
    tasks = sum(int(life["steps"]) for life in lives if life["declared"] == "car[*]")
    whole = {r["name"]: r for r in rows(tmp_path / "a", "metrics") if not r["node"]}
    assert float(whole["missed"]["sum"]) == int(whole["delay"]["count"]) == tasks > 100


def test_always_cloud_is_the_worst_constant(tmp_path):
    words = ["--policy=simulator", "--set=run.baselines=constant", "--set=run.eval_episodes=1"]
    cosim(tmp_path, "run", ROOT / "scenarios/highway", *words, "--episodes=1", "--out=a")
    totals = dict.fromkeys(["constant 0", "constant 1", "constant 2"], 0.0)
    for life in rows(tmp_path / "a"):
        if life["baseline"] and life["agent"]:
            totals[life["baseline"]] += float(life["return"])
    assert min(totals, key=totals.get) == "constant 2"


def highway(**parameters):
    overrides = {f"simulator.parameters.{name}": value for name, value in parameters.items()}
    return cb.MasterEnv(cb.Scenario.load(ROOT / "scenarios/highway", overrides=overrides), 0)


def send_each_second(master, size, route):
    """One episode under the model's own rules. Returns the transfers, and the tasks' mean delay."""
    master.reset(seed=0)
    network, sent = master.network, []
    network.wake_at(1)
    while not master.episode_over:
        if master.events.woken:
            network.wake_at(master.events.woken + 1)
            for ends in route(network):
                if size and not network.is_busy(*ends):
                    sent.append(network.send(*ends, size))
        master.step(dict.fromkeys(master.due))
    return sent, master.metrics[""]["delay"].mean


def from_cars(network):
    near = ((car, network.neighbours(car)) for car in (f"car[{i}]" for i in range(40)))
    return [(car, others[0]) for car, others in near if others]


def test_a_transfer_takes_the_time_of_its_links_and_delays_the_tasks_on_them():
    with highway(duration="8") as master:
        _, undisturbed = send_each_second(master, 0, from_cars)
        wired, slowed = send_each_second(master, 1_000_000, lambda _: [("rsu[0]", "cloud")])
        assert min(t.ended - t.sent for t in wired) == pytest.approx(8 / 14 + 0.06)
        assert {t.status for t in wired} == {"delivered"} and slowed > undisturbed
        radio, slowed = send_each_second(master, 2_000_000, from_cars)
        done = [t.ended - t.sent for t in radio if t.status == "delivered"]
        assert min(done) == pytest.approx(16 / 100) and slowed > 1.1 * undisturbed
        # Some vehicles drive out of the cell in mid-transfer.
        assert "lost" in {t.status for t in radio}


def test_a_cancelled_transfer_frees_its_link_and_has_sent_what_that_could_carry():
    up = [(1, f"rsu[{i}]", "cloud", 9_000_000) for i in (0, 1)]
    with highway(duration="4", backhaul="160", car_cpu="1000") as master:
        first, waiting, later = carry(master, [*up, (1.25,), (1.25, *up[0][1:])])["transfers"]
    # The link takes 2 MB at a time, in 0.1 s.
    assert [(t["status"], t["bytes_sent"]) for t in (first, waiting, later)] == [
        ("cancelled", 6_000_000), ("cancelled", 0), ("delivered", 9_000_000)
    ]  # fmt: skip
    assert later["ended"] == pytest.approx(1.3 + 0.45 + 0.06)


def test_alarms_and_neighbours_alone_change_no_episode():
    with highway(duration="8") as master:
        play_group(master, action=None, seed=0)
        plain = master.metrics
        send_each_second(master, 0, from_cars)
        assert master.metrics == plain
