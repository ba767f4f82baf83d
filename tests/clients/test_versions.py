"""Simulators and masters that do not know transfers work with those that do."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import native
from support.agents import play_events, play_group

import cosimbridge as cb
from cosimbridge.wire import native as dialect

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
RELEASE = "c33909c"
# Prints where its master comes from, and one episode of the simulator that it is given.
MASTER = """
import sys
import cosimbridge as cb

scenario = cb.Scenario.from_dict({"simulator": {"kind": "command", "command": sys.argv[1]}})
print(cb.__file__)
with cb.MasterEnv(scenario, 0) as master, master.group("n[0], car[*]") as group:
    print(group.reset())
    while not group.episode_over:
        print(group.step(dict.fromkeys(group.due, 2)))
"""


@pytest.mark.parametrize("client", ["python", "cpp", "ns3", "omnetpp"])
def test_a_model_with_a_handler_runs_under_a_master_that_grants_no_transfers(
    case, client, monkeypatch
):
    # Such a master refuses a request that says anything of the network.
    monkeypatch.setattr(dialect, "CAPABILITIES", (dialect.RESTART,))
    master = case(client, "transfers")
    assert [len(life) for life in play_group(master).values()] == [3, 2]
    assert not master.network.has_handler


def test_a_client_that_knows_no_transfers_is_sent_none_and_its_alarms_ring(master_of):
    before = """
    from cosimbridge.sim import exchange
    exchange.CAPABILITIES = (exchange.RESTART,)
    """
    body = """
    gym.declare("a", OBS, ACT)
    for t in (1, 3):
        gym.decide("a", [0], time=t)
        assert gym.wake_at is None
    gym.end_episode()
    """
    master = master_of(body, before=before)
    master.reset()
    master.network.wake_at(2)
    assert play_events(master)[0] == (3, ["a"], [], [], 2)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The released sources, from this repository's history."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=native.ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def command_of(root, client, folder, sources=None):
    """Of the conformance suite's model, on the client that is in `root`."""
    cases = (sources or root) / "tests/clients"
    if client == "python":
        return f"env PYTHONPATH={root} {sys.executable} {cases}/cases.py"
    asked = [sys.executable, "-m", "cosimbridge", "sdk", "--cflags", "--libs"]
    flags = subprocess.check_output(asked, cwd=root, env=os.environ | native.HOME, text=True)
    program = folder / f"{root.name}-{cases.parents[1].name}"
    subprocess.run(["c++", cases / "plain.cc", "-o", program, *flags.split()], check=True)
    return str(program)


def episode(root, command, name):
    words, environment = [sys.executable, "-c", MASTER, command], os.environ | {"CASE": name}
    where, *steps = subprocess.check_output(words, cwd=root, env=environment, text=True).split("\n")
    assert Path(where).resolve().is_relative_to(root.resolve()) and len(steps) > 3
    return steps


@pytest.mark.slow
@pytest.mark.parametrize("client", ["python", "cpp"])
def test_the_release_and_today_run_with_each_other(release, client, tmp_path, monkeypatch):
    today = native.ROOT
    old, new = (command_of(root, client, tmp_path) for root in (release, today))
    rebuilt = command_of(today, client, tmp_path, sources=release)
    lives = episode(release, old, "lives")
    # Today's model gives a metric a weight, which the release refuses. So its own model plays.
    for root, command in [(today, old), (release, rebuilt), (today, rebuilt)]:
        assert episode(root, command, "lives") == lives
    assert episode(release, new, "transfers") == episode(today, new, "transfers")

    monkeypatch.setenv("CASE", "lives")
    scenario = cb.Scenario.from_dict({"simulator": {"kind": "command", "command": old}})
    with cb.MasterEnv(scenario, 0) as master:
        master.reset()
        master.network.wake_at(2)
        assert not master.network.has_handler
        assert play_events(master)[0][::4] == (2.5, 2)
