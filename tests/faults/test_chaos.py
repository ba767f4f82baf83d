"""One master through many faults. `make chaos` runs 1,000."""

import itertools
import json
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from support.agents import eventually, in_thread, play
from support.cli import line_with, started

import cosimbridge as cb
from cosimbridge import wire
from cosimbridge.envs.backend import backend_of

pytestmark = pytest.mark.long

FAULTS = int(os.environ.get("COSIM_TEST_FAULTS", "30"))
POINTS = ["start", "connected", "welcomed", "half sent", "asked", "answered", "ending", "ended"]
OF_SIMULATORS = list(
    itertools.product(["SIGKILL", "SIGSTOP", "exit", "deaf", "flood", "child"], POINTS)
)
OF_AGENTS = list(itertools.product(["raises", "resets", "dies"], range(4)))
# The simulator's timeout, the guardian's two seconds, and room for a busy machine.
TIMEOUT, DEADLINE = 1.5, 15

DOOMED = """
import os, signal, sys
import cosimbridge as cb
env = cb.connect(sys.argv[1], "c")
print("claimed", flush=True)
env.reset()
for _ in range(int(sys.argv[2])):
    env.step(3)
os.kill(os.getpid(), signal.SIGKILL)
"""


def earned(env, action):
    try:
        return sum(step[1] for step in play(env, action)[1:])
    except cb.SimulatorError as error:
        return str(error)


def unruly(address, fault, steps):
    """The agent of c connects anew each time. Returns the call that plays its part."""
    if fault == "dies":
        agent = started(".", address, steps, command=[sys.executable, "-c", DOOMED])
        line_with(process := agent.__enter__(), "claimed")
        return lambda: (process.wait(), agent.__exit__(None, None, None))[0]
    env = cb.connect(address, "c")

    def act():
        with env:
            env.reset()
            for _ in range(steps):
                env.step(3)
            if fault == "raises":
                raise ZeroDivisionError
            env.away()

    return act


@pytest.mark.filterwarnings("ignore::cosimbridge.CosimWarning")
@pytest.mark.timeout(30 + 8 * FAULTS)
def test_each_fault_ends_in_its_error_or_recovery_and_rewards_add_up(tmp_path, leftovers):
    command = [sys.executable, Path(__file__).with_name("unruly.py"), *wire.__path__]
    keys = {"kind": "command", "command": command, "timeout": TIMEOUT, "stop_timeout": TIMEOUT}
    plan, dice, longest, outcomes = tmp_path / "plan.json", random.Random(0), 0, Counter()
    plan.write_text("[null, null]")
    scenario = cb.Scenario.from_dict({"simulator": keys}, tmp_path)
    with cb.MasterEnv(scenario, 0) as master, cb.serve(master) as server:
        near, far = master.proxy("a"), cb.connect(server.address, "b")
        backend_of(master).results()
        every = OF_SIMULATORS + OF_AGENTS
        deck = [card for _ in range(FAULTS // 60 + 1) for card in dice.sample(every, len(every))]
        for fault, point in [(None, None), *deck[:FAULTS], (None, None)]:
            by_agent = isinstance(point, int)
            plan.write_text(json.dumps([None, None] if by_agent else [fault, point]))
            third = by_agent and in_thread(unruly(server.address, fault, point))
            began = time.monotonic()
            both = [in_thread(earned, near, 1), in_thread(earned, far, 2)]
            found = [future.result(DEADLINE) for future in both]
            longest = max(longest, time.monotonic() - began)
            (result,) = backend_of(master).results()
            if third:
                ended = third.exception(DEADLINE) or third.result()
                assert {"raises": ZeroDivisionError, "dies": int}.get(fault, type(None)) is type(
                    ended
                )
                assert result.nodes["c"].total == 3 * point
            if by_agent or fault in (None, "flood") or point == "ended":
                assert found == [4, 8] == [result.nodes[node].total for node in "ab"], (
                    fault,
                    point,
                )
            else:
                causes = {"SIGKILL": "killed by SIGKILL", "exit": "status 3", "child": "status 3"}
                cause = causes.get(fault, f"{TIMEOUT} s")
                assert all(cause in str(text) for text in found), (fault, point, found)
            outcomes[result.end] += 1
            # Only the guardian of the master's own folder stays.
            eventually(lambda: len(leftovers()) == 1, DEADLINE)
        far.close()
    print(f"{FAULTS} faults: {dict(outcomes)}; the longest episode took {longest:.1f} s")
