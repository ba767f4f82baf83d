"""One master through many faults: chaos_master.py FAULTS SEED TIMEOUT, in an empty folder.

It is a program of its own, since some faults suspend it. It prints what it has done as JSON.
"""

import itertools
import json
import logging
import os
import random
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import psutil
from support.agents import eventually, in_thread, play
from support.cli import line_with, started
from support.processes import MARK, marked, suspend

import cosimbridge as cb
from cosimbridge import wire
from cosimbridge.envs.backend import backend_of

FAULTS, SEED, TIMEOUT = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
# All three timeouts are shorter than a suspension. That of heartbeats is for the agent of b.
PAUSE, DEADLINE = TIMEOUT + 0.5, 10 * TIMEOUT

POINTS = ["start", "connected", "welcomed", "half sent", "asked", "answered", "ending", "ended"]
OF_SIMULATORS = ["SIGKILL", "SIGSTOP", "exit", "deaf", "flood", "child", "suspend"]
OF_AGENTS = ["raises", "resets", "dies", "suspends", "drops transfers"]
EVERY = [*itertools.product(OF_SIMULATORS, POINTS), *itertools.product(OF_AGENTS, range(4))]
# The agent of a sends a transfer at each decision. This many were sent, and have been ended by the
# simulator, when it fails at that point.
TRANSFERS = {"half sent": (2, 0), "asked": (2, 0), "answered": (3, 1), "ending": (4, 2)}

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


def earned(env):
    try:
        return sum(step[1] for step in play(env, 2)[1:])
    except cb.SimulatorError as error:
        return str(error)


def earned_while_sending(group, sent, heard):
    total = 0
    try:
        group.reset()
        assert not any(group.network.is_busy("a", "b", str(size)) for size in range(1, 5))
        while not group.episode_over:
            sent.append(group.network.send("a", "b", len(sent) + 1, str(len(sent) + 1)))
            total += group.step({"a": 1})[1]["a"]
            heard += group.events.ended
    except cb.SimulatorError as error:
        return str(error)
    return total


def third_agent(master, address, fault, steps):
    """The agent of c claims it anew each time. Returns the call that plays its part."""
    if fault == "dies":
        agent = started(".", address, steps, command=[sys.executable, "-c", DOOMED])
        line_with(process := agent.__enter__(), "claimed")
        return lambda: (process.wait(), agent.__exit__(None, None, None))[0]
    group = master.group("c") if fault == "drops transfers" else cb.connect_group(address, "c")

    def act():
        sent = []
        with group:
            group.reset()
            for step in range(steps):
                if fault == "drops transfers":
                    sent.append(group.network.send("c", "a", 1, str(step)))
                group.step({"c": 3})
            if fault == "raises":
                raise ZeroDivisionError
            if fault == "suspends":
                tree = psutil.Process().children(recursive=True)
                suspend([os.getpid(), *(process.pid for process in tree)], PAUSE)
                time.sleep(0.2)  # The master gets its chance to find it late.
                group.step({"c": 0})
            group.away()
        if sent:
            assert [t.status for t in sent] == ["delivered"] * (steps - 1) + ["unfinished"]

    return act


def check_transfers(sent, heard, point, crashed):
    count, ended = TRANSFERS.get(point, (0, 0)) if crashed else (4, 3)
    statuses = [transfer.status for transfer in sent]
    # The request that it had sent before the fault may or may not have been read.
    options = [(count, ended), (3, 1)] if crashed and point == "asked" else [(count, ended)]
    told = ["delivered", "lost", "delivered"]
    assert statuses in [told[:e] + ["unfinished"] * (c - e) for c, e in options], statuses
    # Each is heard of once, but a crash is raised in place of the last events.
    assert heard == [t for t in sent if not crashed or t.status != "unfinished"]


def episode(master, address, near, far, fault, point):
    by_agent, sent, heard = isinstance(point, int), [], []
    Path("plan.json").write_text(json.dumps([None, None] if by_agent else [fault, point]))
    third = by_agent and in_thread(third_agent(master, address, fault, point))
    both = [in_thread(earned_while_sending, near, sent, heard), in_thread(earned, far)]
    found = [future.result(DEADLINE) for future in both]
    (result,) = backend_of(master).results()
    if third:
        ended = third.exception(DEADLINE) or third.result()
        assert type(ended) is {"raises": ZeroDivisionError, "dies": int}.get(fault, type(None)), (
            ended
        )
        assert result.nodes["c"].total == 3 * point
    harmless = by_agent or fault in (None, "flood", "suspend") or point == "ended"
    if harmless:
        assert found == [4, 8] == [result.nodes[node].total for node in "ab"], found
    else:
        causes = {"SIGKILL": "killed by SIGKILL", "exit": "status 3", "child": "status 3"}
        assert all(causes.get(fault, f"{TIMEOUT:g} s") in str(text) for text in found), found
    if "suspend" in str(fault):
        assert not [text for text in backend_of(master).warnings if str(result.seed) in text]
    check_transfers(sent, heard, point, not harmless)
    return Counter({result.end: 1, "transfers": len(sent)})


def main():
    warnings.simplefilter("ignore", cb.CosimWarning)
    logging.disable(logging.WARNING)
    mark = f"{os.environ.get(MARK)}-{os.getpid()}"
    ours = {"MASTER": os.getpid(), "PAUSE": PAUSE, "COSIM_HEARTBEAT_TIMEOUT": TIMEOUT, MARK: mark}
    os.environ.update({name: str(value) for name, value in ours.items()})
    command = [sys.executable, Path(__file__).with_name("unruly.py"), *wire.__path__]
    keys = {"kind": "command", "command": command, "timeout": TIMEOUT, "stop_timeout": TIMEOUT}
    scenario, dice = cb.Scenario.from_dict({"simulator": keys}, Path.cwd()), random.Random(SEED)
    deck = [
        card for _ in range(FAULTS // len(EVERY) + 1) for card in dice.sample(EVERY, len(EVERY))
    ]
    Path("plan.json").write_text("[null, null]")
    longest, counts = 0, Counter()
    with cb.MasterEnv(scenario, SEED, agent_timeout=TIMEOUT) as master, cb.serve(master) as server:
        near, far = master.group("a"), cb.connect(server.address, "b")
        backend_of(master).results()
        for fault, point in [(None, None), *deck[:FAULTS], (None, None)]:
            print(fault, point, file=sys.stderr, flush=True)
            began = time.monotonic()
            counts += episode(master, server.address, near, far, fault, point)
            counts[fault or "none"] += 1
            longest = max(longest, time.monotonic() - began)
            # Only the guardians of the master's and the server's own folders stay.
            eventually(lambda: len(marked(mark)) == 2, DEADLINE)
        far.close()
    print(json.dumps({**counts, "longest": round(longest, 1)}))


main()
