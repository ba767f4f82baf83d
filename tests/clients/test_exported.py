"""Models that have no master, and take their actions from a policy file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.agents import play_group
from support.cli import COSIM, cosim
from support.confined import run_confined
from support.exports import figures_of_test, file_of, printed_figures
from support.pages import SHELL, commands

from cosimbridge.policies.simple import Constant
from cosimbridge.wire.policy_file import write_policy_file

pytestmark = [pytest.mark.long, pytest.mark.timeout(900), pytest.mark.usefixtures("sdk_home")]

SHORT = ["--episodes=2", "--set=run.eval_episodes=0", "--set=run.baselines=none"]
CARS = "[agent.cars]\nnodes = car[*]\npolicy = q-learning\n"
NAMING = {
    "python": [sys.executable, Path(__file__).with_name("cases.py")],
    "ns3": ["./model", "--cosim::GymConnection::Policy={}"],
    "omnetpp": ["./model", "-uCmdenv", "-cLimited", "-r0", '--**.policy="{}"'],
}


@pytest.mark.parametrize("client", NAMING)
def test_each_client_plays_the_file_unless_it_has_a_master(
    request, case, tmp_path, monkeypatch, client
):
    path = tmp_path / "policy.cosim"
    monkeypatch.setenv("COSIM_POLICY", str(path))
    master = case(client, "lives")
    with pytest.warns(Warning, match="is not used, since the model has a master"):
        played = play_group(master, action=2)
    spaces = master.observation_space("n[0]"), master.action_space("n[0]")
    message = file_of(Constant(*spaces, seed=0, action=2), *spaces)
    message.rules.add(policy=0).patterns.add(terms=["*"], left_out=["n[1]"])
    path.write_bytes(write_policy_file(message))
    assert "car[7]#2" in played

    if client in ("ns3", "omnetpp"):  # Their own settings beat the variable.
        monkeypatch.setenv("COSIM_POLICY", "none")
    folder = tmp_path if client == "python" else request.getfixturevalue(client)
    words = [str(word).replace("{}", str(path)) for word in NAMING[client]]
    said = subprocess.check_output(words, cwd=folder, stderr=subprocess.STDOUT, text=True)
    # One decision is forced, and one is that of n[1].
    assert f"{path} took 3 of 5 decisions" in said
    assert printed_figures(said) == {"return": 0.25 + 2 + 30 + 2, "level": 2}


def train_test_and_export(folder):
    """Returns the test's figures by seed."""
    for command in (
        ["run", "scenario.ini", *SHORT, "--out=trained"],
        ["run", "--test", "--recover-from=trained", "--episodes=3", "--out=tested"],
        ["export", "trained", "--out=policy.cosim"],
    ):
        run_confined([*COSIM, *command], cwd=folder, timeout=600)
    return figures_of_test(folder / "tested")


@pytest.mark.slow
def test_ns3_gives_the_figures_of_the_test(ns3_installed, tmp_path, examples):
    (command,) = examples
    cosim(tmp_path, "init", ".", "--kind=ns3")
    for seed, figures in train_test_and_export(tmp_path).items():
        line = commands(command).replace("1178231680", seed)
        said = run_confined([*SHELL, line], cwd=tmp_path)
        print(said)
        assert printed_figures(said) == figures
        assert printed_figures(said).keys() == {"return", "throughput", "collisions"}


@pytest.mark.parametrize("kind", ["omnetpp", "veins"])
def test_opp_runall_gives_the_figures_of_the_test_with_no_python(request, tmp_path, kind, examples):
    config, command = examples
    request.getfixturevalue(f"{kind}_installed")
    cosim(tmp_path, "init", ".", "--kind", kind)
    with (tmp_path / "scenario.ini").open("a") as scenario:
        scenario.write(CARS)
    expected = train_test_and_export(tmp_path)
    (tmp_path / "trained.ini").write_text(config)
    (programs := tmp_path / "bin").mkdir()
    for found in filter(None, map(shutil.which, ["make", "sh", "echo", "sumo"])):
        (programs / Path(found).name).symlink_to(found)
    # opp_runall is a Python script itself. All that it starts finds no Python.
    script, *words = commands(command).split()
    bare = ["env", "-i", f"PATH={programs}", f"SUMO_HOME={os.environ.get('SUMO_HOME', '')}"]
    said = run_confined(
        [*bare, sys.executable, shutil.which(script), "-j1", *words], cwd=tmp_path, timeout=300
    )
    _, *runs = said.split("policy.cosim took")
    print(*map(printed_figures, runs), sep="\n")
    assert list(map(printed_figures, runs)) == list(expected.values())
    assert len({printed_figures(run)["return"] for run in runs}) == 3
    # Every scalar of every module: the nodes' own figures, and all that Veins records.
    for i, seed in enumerate(expected):
        (tested,) = (tmp_path / f"tested/episodes/{i:05d}").rglob("*.sca")
        (alone,) = (tmp_path / "results").glob(f"Trained-*{seed}*.sca")
        assert scalars(alone) == scalars(tested) != []


def scalars(path):
    return sorted(line for line in path.read_text().splitlines() if line.startswith("scalar "))
