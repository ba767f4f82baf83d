"""Starting the next episode's simulator early changes nothing but the wait."""

import os
import signal

import psutil
import pytest
from support.agents import eventually, play
from support.models import ROUNDS
from support.processes import is_gone

from cosimbridge.launch.process import Process

TELLING = """
gym.declare("a", OBS, ACT)
gym.alive()
gym.reward("a", 5)
note(gym.seed, os.getpid(), gym.options)
gym.decide("a", [os.getpid()])
gym.decide("a", [gym.options.get("level", 0)])
gym.end_episode()
"""


@pytest.mark.long
def test_trajectories_are_the_same_with_it_and_over_both_links(master_of):
    def episodes(**keys):
        env = master_of(ROUNDS, **keys).proxy("n[1]")
        return repr([play(env, 2, seed=seed) for seed in (None, None, 9, None)])

    assert episodes(standby="yes") == episodes() == episodes(link="zmq")


@pytest.mark.long
def test_it_serves_the_next_episode_unless_that_turns_out_different_or_it_has_died(
    master_of, model
):
    env = master_of(TELLING, standby="yes").proxy("a")

    def standby_after(count):
        return int(eventually(lambda: model.notes()[count:])[0].split()[1])

    play(env)
    held = standby_after(1)
    steps = play(env)
    assert (steps[0][0][0], steps[0][4]["early_reward"]) == (held, 5)
    held = standby_after(2)
    steps = play(env, options={"level": 3})
    assert (steps[0][0][0] != held, steps[1][0][0], is_gone(held)) == (True, 3, True)
    os.kill(held := standby_after(4), signal.SIGKILL)
    eventually(lambda: is_gone(held))
    assert play(env, options={"level": 3})[0][0][0] != held


def test_a_death_counts_before_the_guardian_has_told_of_it():
    process = Process(["sleep", "600"])
    eventually(lambda: process.is_alive() and process.pid)
    guardian = psutil.Process(process.pid).parent()
    try:
        guardian.suspend()
        eventually(lambda: guardian.status() == psutil.STATUS_STOPPED)
        os.kill(process.pid, signal.SIGKILL)
        eventually(lambda: is_gone(process.pid))
        assert (process.is_alive(), process.status) == (False, None)
    finally:
        guardian.resume()
        process.close()
