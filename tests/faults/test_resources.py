"""Running out of descriptors or of memory names the cure."""

import re
import resource

import numpy as np
import psutil
import pytest
from support.models import ROUNDS
from support.programs import run_program

import cosimbridge as cb
from cosimbridge.policies.parts.memory import Memory

# Each attempt is made in a fork that has only so many descriptors to spare.
CRAMPED = """
    import resource
    import cosimbridge.remote.client, cosimbridge.remote.server
    from cosimbridge.envs.master import MasterEnv

    def cramp(spare):
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        held = []
        try:
            while True:
                held.append(os.dup(0))
        except OSError:
            for fd in held[len(held) - spare :]:
                os.close(fd)

    def try_with(spares, attempt):
        for spare in spares:
            if not (child := os.fork()):
                cramp(spare)
                try:
                    attempt()
                    print(spare, "worked")
                except Exception as error:
                    print(spare, repr(str(error)))
                os._exit(0)
            if status := os.waitpid(child, 0)[1]:
                print(spare, "died", status)
"""


def outcomes(output):
    return [line.partition(" ")[2] for line in output.splitlines() if re.match(r"\d+ ", line)]


@pytest.mark.long
def test_a_master_without_descriptors(model):
    body = """
    def attempt():
        with MasterEnv(scenario) as master:
            master.reset()

    try_with([*range(20), 40], attempt)
    """
    output = run_program(model(ROUNDS), CRAMPED + body)
    *failed, last = outcomes(output)
    assert last == "worked" and "ulimit -n" in failed[0]
    assert [text for text in failed if "ulimit -n" not in text and text != "worked"] == []


@pytest.mark.long
def test_an_agent_without_descriptors(master_of):
    master = master_of(ROUNDS)
    with cb.serve(master) as server:
        body = f"""
    try_with([*range(12), 30], lambda: cb.RemoteMaster({server.address!r}).close())
    """
        output = run_program(master.scenario, CRAMPED + body)
    *failed, last = outcomes(output)
    assert last == "worked" and "ulimit -n" in failed[0]
    assert [text for text in failed if "ulimit -n" not in text and text != "worked"] == []


def test_a_served_master_warns_before_it_can_accept_no_more(master_of, monkeypatch, caplog):
    with cb.serve(master_of(ROUNDS)) as server:
        cb.RemoteMaster(server.address).close()
        assert not caplog.text
        monkeypatch.setattr(resource, "getrlimit", lambda _: (20, 20))
        for _ in range(2):
            cb.RemoteMaster(server.address).close()
    assert caplog.text.count("almost all of its 20 files open; raise the limit") == 1


@pytest.mark.long
def test_a_replay_memory_that_the_system_refuses(model):
    body = """
        import resource, numpy as np, psutil
        from cosimbridge.policies.parts.memory import Memory

        most = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
        try:
            Memory(20_000).add({"row": np.zeros(250_000)})
        except cb.ScenarioError as error:
            print(error)
    """
    assert "need 37.3 GiB; lower the option capacity" in run_program(model(""), body)


def test_replay_memories_that_will_not_fit_together_warn_once(caplog):
    """Only one sample of each is ever written, so the system gives them next to nothing."""
    capacity = psutil.virtual_memory().total // 8000 // 10

    def fill(count):
        memories = [Memory(capacity) for _ in range(count)]
        for memory in memories:
            memory.add({"row": np.zeros(1000)})

    fill(6)
    fill(6)
    assert not caplog.text
    fill(12)
    assert caplog.text.count("lower the option capacity") == 1
