"""Several masters of one scenario, and simulators that connect to their one address."""

import contextlib
import os
import subprocess
import sys

import pytest
from gymnasium.spaces import Discrete
from support.agents import WAIT, in_thread, play, together
from support.models import ROUNDS, source

import cosimbridge as cb
from cosimbridge.envs.pool import open_masters
from cosimbridge.sim import GymConnection

# It observes its seed, then its process id.
TELLING = """
gym.declare("a", Box(0, 2**31, (1,), np.float64), ACT)
gym.reward("a", gym.decide("a", [gym.seed]) or 0)
gym.decide("a", [os.getpid()])
gym.end_episode()
"""


def external(folder, **keys):
    simulator = {"kind": "external", "address": "tcp://127.0.0.1:0", **keys}
    return cb.Scenario.from_dict({"simulator": simulator}, folder)


@pytest.fixture
def start(tmp_path):
    """Starts a simulator as a user would, by hand."""
    with contextlib.ExitStack() as stack:

        def run(address, body=TELLING, **keys):
            words = [sys.executable, "-c", source(body, **keys)]
            environment = os.environ | {"COSIM_ADDRESS": address}
            process = stack.enter_context(subprocess.Popen(words, env=environment, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        yield run


def test_launched_masters_have_their_own_seeds_and_folders(model, tmp_path):
    with open_masters(model(ROUNDS), 2, seed=5, output=tmp_path / "out") as masters:
        plays = together(*[lambda m=m: play(m.proxy("n[0]")) for m in masters])
    assert [steps[0][4]["seed"] for steps in plays] == [5, 6]
    assert all((tmp_path / "out" / i / "00000" / "simulator.log").exists() for i in "01")


@pytest.mark.long
def test_episodes_run_at_once_and_the_rest_wait_their_turn(tmp_path, start):
    with open_masters(external(tmp_path, max_concurrent=2), 2, seed=0) as masters:
        assert masters[0].address == masters[1].address
        simulators = [start(masters[0].address) for _ in range(4)]
        assert masters[0].nodes == ["a"]
        envs = [master.proxy("a") for master in masters]
        seen = []
        for seeds in [(0, 50), (60, 70)]:
            # Both are in mid-episode before either goes on.
            assert (
                tuple(env.reset(seed=s)[0][0] for env, s in zip(envs, seeds, strict=True)) == seeds
            )
            for action, env in enumerate(envs, 1):
                observation, reward, *_ = env.step(action)
                assert reward == action
                assert env.step(0)[2]
                seen.append(observation[0])
    assert sorted(seen) == sorted(simulator.pid for simulator in simulators)
    assert [simulator.wait(WAIT) for simulator in simulators] == [0] * 4


def test_a_simulator_hears_that_no_episode_follows_however_soon_the_master_closes(tmp_path):
    def simulate(address):
        with GymConnection(address) as gym:
            for episode in gym.episodes():
                with episode:
                    gym.declare("a", Discrete(2), Discrete(2))
                    gym.decide("a", 0)
                    gym.end_episode()

    for _ in range(20):
        with cb.MasterEnv(external(tmp_path)) as master:
            simulator = in_thread(simulate, master.address)
            play(master.proxy("a"))
        simulator.result(WAIT)


def test_a_simulator_that_greets_again_goes_to_whoever_waits(tmp_path, start):
    with open_masters(external(tmp_path), 3, seed=0) as masters:
        simulator = start(masters[0].address, restart=True)
        first = masters[0].proxy("a")
        envs = [first, *(master.proxy("a") for master in masters[1:])]
        for env in [*envs, *reversed(envs)]:
            assert play(env)[1][0] == simulator.pid
    assert simulator.wait(WAIT) == 0


def test_a_death_reaches_only_its_own_master(tmp_path, start):
    with open_masters(external(tmp_path), 2, seed=0) as masters:
        doomed = start(masters[0].address)
        first = masters[0].proxy("a")
        first.reset()
        start(masters[0].address, restart=True)
        second = masters[1].proxy("a")
        second.reset()
        doomed.kill()
        with pytest.raises(cb.SimulatorError, match="hung up"):
            first.step(0)
        assert second.step(3)[1] == 3
        assert second.step(0)[2]
        assert len(play(first)) == 3


@pytest.mark.long
def test_the_timeout_runs_only_while_no_simulator_is_at_work(tmp_path):
    def simulate(address):
        with GymConnection(address) as gym:
            gym.declare("a", *[Discrete(2)] * 2)
            gym.decide("a", 0)
            gym.end_episode()

    with open_masters(external(tmp_path, timeout=1), 2, seed=0) as masters:
        simulator = in_thread(simulate, masters[0].address)
        first = masters[0].proxy("a")
        first.reset()
        waiting = in_thread(masters[1].proxy("a").reset)
        with pytest.raises(TimeoutError):
            waiting.result(1.5)
        first.step(0)
        simulator.result(WAIT)
        with pytest.raises(cb.SimulatorError, match="did not connect"):
            waiting.result(WAIT)


def test_a_simulator_with_other_spaces_is_refused(tmp_path, start):
    with open_masters(external(tmp_path), 2, seed=0) as masters:
        start(masters[0].address)
        masters[0].proxy("a").reset()
        start(masters[0].address, TELLING.replace("ACT", "Discrete(9)"))
        with pytest.raises(cb.ProtocolError, match="spaces of a changed"):
            masters[1].proxy("a").reset()


def test_a_shared_socket_file_is_removed(tmp_path):
    with open_masters(external(tmp_path, address="ipc://s"), 2) as masters:
        masters[0].close()
        assert (tmp_path / "s").exists()
    assert not (tmp_path / "s").exists()


def test_max_concurrent_is_only_for_external(model):
    with pytest.raises(cb.ScenarioError, match="no key max_concurrent"):
        model(ROUNDS, max_concurrent=2)
