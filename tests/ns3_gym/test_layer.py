"""A model that was written for ns3-gym, built against our header and a real ns-3."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from support import native, pages
from support.cli import cosim, rows
from support.needs import need_ns3

import cosimbridge as cb
from cosimbridge.adapters.ns3_gym import Ns3Env, ns3env
from cosimbridge.onboarding.opengym import module_folder

pytestmark = pytest.mark.long

SOURCE = Path(__file__).with_name("model.cc")
#: A policy that names the number which it is shown: action a scores 2 * a * x - a * a.
KNOWER = """
import numpy as np
import cosimbridge as cb

class Knower:
    def __init__(self, observation_space, action_space, *, seed):
        self.weights = np.array([2.0 * np.arange(4), np.zeros(4)])
        self.bias = -np.arange(4.0) ** 2

    def act(self, decisions, *, explore):
        return [np.argmax(d.observation @ self.weights + self.bias) for d in decisions]

    def dense_network(self):
        return cb.DenseNetwork(layers=[(self.weights, self.bias, "identity")])
"""


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    """The program, built by the command of the docs."""
    need_ns3()
    folder = tmp_path_factory.mktemp("mine")
    shutil.copy(SOURCE, folder)
    (command,) = pages.examples_of("test_a_model_for_ns3_gym_builds_and_a_script_plays_it")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    strict = f"{command.strip()} {native.WARNINGS}"
    subprocess.run(
        [*pages.SHELL, strict], cwd=folder, env=os.environ | native.HOME | path, check=True
    )
    return str(folder / "mine")


def name_them_all(env):
    """The steps of a script that always names the right number."""
    steps = [(env.reset(), 0, False, "step 0")]
    while not steps[-1][2]:
        steps.append(tuple(env.step(int(steps[-1][0][0]))))
    return [(list(seen), *rest) for seen, *rest in steps]


def test_a_model_for_ns3_gym_builds_and_a_script_plays_it(mine, examples):
    assert len(examples) == 1  # The fixture `mine` has run it.
    with ns3env.Ns3Env(simSeed=3, simArgs={"--steps": 20}, command=[mine]) as env:
        assert env.reset() in env.observation_space
        steps = name_them_all(env)
        assert [(seen[1], *rest) for seen, *rest in steps[1:]] == [
            (n, 1, n == 20, f"step {n}") for n in range(1, 21)
        ]
        assert name_them_all(env) == steps
        env.simSeed = 4
        assert name_them_all(env) != steps


def test_it_has_a_clock_and_bounds_for_each_element(mine):
    with Ns3Env(command=[mine]) as env:
        assert env.observation_space == spaces.Box(0, np.float32([3, 1000]))
        assert env.reset()[1]["sim_time"] == 1
        info = env.step(0)[4]
        assert (info["sim_time"], info["elapsed"]) == (1.5, 0.5)


def test_nested_values_arrive_in_their_containers_and_a_game_over_ends_the_program(mine):
    with ns3env.Ns3Env(simArgs={"--echo": 1}, command=[mine]) as env:
        assert env.reset() is None
        seen, _, done, _ = env.step({"pair": (4, [-9, 2]), "count": [0, 7], "share": [0.5, 0.25]})
    assert done
    assert (seen["pair"][0], list(seen["pair"][1])) == (4, [-9, 2])
    assert (list(seen["count"]), list(seen["share"])) == ([0, 7], [0.5, 0.25])


def test_its_crash_is_reported(mine):
    with ns3env.Ns3Env(simArgs={"--abort": 1, "--steps": 1}, command=[mine]) as env:
        env.reset()
        with pytest.raises(cb.SimulatorError, match=r"(?s)SIGABRT.*as asked"):
            env.step(0)


def test_it_finds_a_script_that_waits_at_a_port(mine, simulation):
    port = simulation.reserve_port()
    with ns3env.Ns3Env(port=port, startSim=False) as env:
        with subprocess.Popen([mine, f"--openGymPort={port}"], stdout=subprocess.PIPE) as model:
            assert len(name_them_all(env)) == 7
            assert model.communicate(timeout=60)[0] == b"earned 6\n"


def write_scenario(folder, mine, keys, parameters, policy="knower.py:Knower"):
    (folder / "mine").symlink_to(mine)
    (folder / "knower.py").write_text(KNOWER)
    (folder / "scenario.ini").write_text(
        f"[simulator]\nkind = ns3-gym\ncommand = ./mine\n{keys}\n"
        f"[simulator.parameters]\n{parameters}\n[agent.all]\nnodes = *\npolicy = {policy}\n"
        "[run]\nepisodes = 1\n"
    )


def earned(printed):
    """The sum of the rewards by the model's own count, and by ours."""
    return [float(re.search(rf"{words} (\S+)", printed)[1]) for words in ("earned", "its nodes:")]


@pytest.mark.parametrize(
    ("keys", "parameter", "best"),
    [("port_count = 2", "agents=2", 12), ("nodes = flow[*]\nnode_id = 0", "flows=3", 6)],
)
def test_a_model_for_ns3_gym_plays_its_exported_policy(
    mine, examples, tmp_path, keys, parameter, best
):
    write_scenario(tmp_path, mine, keys, parameter)
    (commands,) = examples
    script = f"{commands.strip()} --{parameter} > played 2>&1"
    pages.shell(tmp_path, script)
    assert sum(float(row["return"]) for row in rows(tmp_path / "trained")) == best
    assert earned((tmp_path / "played").read_text()) == [best, best]
    other = [mine, "--echo=1"]
    refused = subprocess.run(
        other, env={"COSIM_POLICY": tmp_path / "policy.cosim"}, capture_output=True
    )
    assert (refused.returncode, b"is for other spaces" in refused.stderr) == (1, True)


def test_a_policy_that_draws_follows_sim_seed_and_seed_0_is_not_given(mine, tmp_path):
    write_scenario(tmp_path, mine, "", "steps=300", "actor-critic\n[agent.all.options]\nplay=drawn")
    cosim(tmp_path, "run", "scenario.ini", "--seed=0", "--out=trained")
    cosim(tmp_path, "run", "scenario.ini", "--test", "--recover-from=trained", "--out=tested")
    cosim(tmp_path, "export", "trained", "--out=policy.cosim")
    tested = rows(tmp_path / "tested")[:3]
    assert len({row["return"] for row in tested}) > 1
    for row in tested:
        command = [mine, "--steps=300", f"--simSeed={row['seed']}"]
        file = {"COSIM_POLICY": tmp_path / "policy.cosim"}
        said = subprocess.check_output(command, env=file, stderr=subprocess.STDOUT, text=True)
        assert earned(said) == [float(row["return"])] * 2
    with Ns3Env(command=[mine]) as env:
        assert env.reset(seed=0)[1]["seed"] == 0


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_model_for_ns3_gym_builds_in_a_tree_as_the_docs_say(examples, monkeypatch):
    if not os.environ.get("COSIM_TEST_NS3"):
        pytest.skip("COSIM_TEST_NS3 names no configured ns-3")
    home = Path(os.environ["COSIM_TEST_NS3"])
    (folder := home / "scratch/mine").mkdir()
    try:
        shutil.copy(SOURCE, folder / "sim.cc")
        pages.shell(home, *examples)
        monkeypatch.chdir(folder)
        with ns3env.Ns3Env(simSeed=3) as env:
            assert sum(step[1] for step in name_them_all(env)) == 6
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (["thesis.tex"], "is no ns-3 tree"),
        (["waf", "src/core/wscript"], "is built with waf"),
        (["ns3", "src/core/x", "contrib/opengym/mine.cc"], "contrib/opengym is in the way"),
        (["ns3", "src/core/x", "src/gym/model/opengym_interface.h"], "src/gym is in the way"),
    ],
)
def test_a_tree_that_cannot_take_the_module_is_left_alone(tmp_path, files, said):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(cb.UsageError, match=said):
        module_folder(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before
