"""Whatever one agent does, the other's rewards stay whole."""

import contextlib
import signal
import sys

import anyio
import pytest
import zmq
from support.agents import WAIT, eventually, in_thread, play
from support.cli import cosim, line_with, started, write_scenario
from support.models import ROUNDS

import cosimbridge as cb
from cosimbridge import aio, limits
from cosimbridge.envs.backend import backend_of
from cosimbridge.wire import remote_pb2 as pb

THINKER = """
import signal, sys
import cosimbridge as cb
env = cb.connect(sys.argv[1], "n[0]")
print("claimed", flush=True)
env.reset()
print("playing", flush=True)
signal.pause()
"""


def whole(steps):
    """ROUNDS pays n[3] its action, which is 1, for each of its decisions."""
    return [step[1] for step in steps[1:]] == [1] * (6 + steps[0][4]["seed"] % 3)


@pytest.fixture
def served(master_of, monkeypatch):
    monkeypatch.setenv("COSIM_HEARTBEAT_TIMEOUT", "2")
    with cb.serve(master_of(ROUNDS, restart=True)) as server:
        with cb.connect(server.address, "n[3]") as other:
            yield server.address, other


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_an_agent_that_is_killed_or_frozen_goes_away_and_can_return(served, tmp_path, number):
    address, other = served
    with started(tmp_path, address, command=[sys.executable, "-c", THINKER]) as agent:
        line_with(agent, "claimed")
        episode = in_thread(play, other)
        line_with(agent, "playing")
        agent.send_signal(number)
        assert whole(episode.result(WAIT))
        agent.kill()
    with cb.connect(address, "n[0]") as again:
        episode = in_thread(play, other)
        assert play(again)[0][4]["seed"] == episode.result(WAIT)[0][4]["seed"]


@pytest.mark.long
def test_thinking_for_longer_than_the_heartbeats_timeout_is_no_death(served):
    _, other = served
    other.reset()
    with pytest.raises(TimeoutError):
        in_thread(signal.sigtimedwait, [], 4).result(3)
    assert other.step(2)[1] == 2


def test_a_second_claim_on_a_node_is_refused(served):
    address, other = served
    with pytest.raises(cb.UsageError, match="claimed already"):
        cb.connect_group(address, "n[*]")
    assert whole(play(other))


def call(number=1, **verb):
    return pb.Call(number=number, **verb).SerializeToString()


HELLO = call(hello=pb.Call.Hello(version=1))
CLAIM = call(2, claim=pb.Call.Claim(nodes="n[0]"))


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ([[call(hello=pb.Call.Hello(version=99))]], "protocol version 99"),
        ([[b"\xff\xff\xff"]], "no cosimbridge call"),
        ([[HELLO], [CLAIM], [b"a", b"b"]], "several frames"),
        ([[HELLO], [CLAIM], [call(3)]], "no known verb"),
        ([[HELLO], [CLAIM], None], None),
        ([[HELLO], [CLAIM], *[[call(3, describe=pb.Call.Nothing())]] * 60_000], None),
    ],
    ids=["version", "malformed", "frames", "verb", "oversized", "never reads"],
)
def test_a_client_that_sends_nonsense_is_dropped(served, messages, complaint):
    address, other = served
    with zmq.Context() as context, context.socket(zmq.DEALER) as raw:
        raw.linger, raw.rcvtimeo, raw.reconnect_ivl, raw.sndtimeo = 0, WAIT * 1000, -1, 1000
        raw.rcvhwm, raw.rcvbuf = 1, 4096
        raw.connect(address)
        with contextlib.suppress(zmq.Again):
            for frames in messages:
                raw.send_multipart(frames or [bytes(limits.MESSAGE_BYTES + 1)])
                if frames in ([HELLO], [CLAIM]):
                    raw.recv()
        if complaint:
            assert complaint in pb.Answer.FromString(raw.recv()).fault.text
        # Its claim would else hold the barrier for ever.
        assert whole(in_thread(play, other).result(WAIT))


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_masters_death_is_a_lost_connection(tmp_path, monkeypatch, leftovers, number):
    monkeypatch.setenv("COSIM_HEARTBEAT_TIMEOUT", "2")
    with started(tmp_path, "serve", write_scenario(tmp_path), "--wait-for=n[*]") as master:
        with cb.connect(line_with(master, "serving").split()[-1], "n[0]") as env:
            waiting = in_thread(env.reset)
            master.send_signal(number)
            with pytest.raises(cb.ConnectionLost):
                waiting.result(WAIT)
        master.kill()
    eventually(lambda: not leftovers())


@pytest.mark.long
def test_keys(master_of, tmp_path):
    cosim(tmp_path, "keys", "ours", "--agent=three=n[3]", "--agent=zero=n[0]")
    cosim(tmp_path, "keys", "theirs")
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "ours").iterdir()} == {0o600}
    master, zero = master_of(ROUNDS, restart=True), tmp_path / "ours/zero.key"
    with pytest.raises(cb.UsageError, match="takes keys"):
        cb.serve(master, "tcp://0.0.0.0:0")
    with cb.serve(master, keys=tmp_path / "ours") as server:
        other = cb.connect(server.address, "n[3]", key=tmp_path / "ours/three.key")
        for key in (None, tmp_path / "theirs/agent.key"):
            with pytest.raises(cb.ConnectionLost, match="handshake"):
                cb.connect(server.address, "n[1]", key=key)
        with pytest.raises(cb.ScenarioError, match=r"held to n\[0\]"):
            cb.connect(server.address, "n[1]", key=zero)
        with other, cb.RemoteMaster(server.address, key=zero) as party:
            backend_of(party).results()
            assert whole(play(other))
            assert party.nodes == list(eventually(backend_of(party).results)[0].nodes) == ["n[0]"]


@pytest.mark.long
@pytest.mark.parametrize(("backend", "count"), [("asyncio", 200), ("trio", 5)])
def test_async_proxies_on_one_loop_finish_three_episodes_together(master_of, backend, count):
    body = f"""
    gym.declare("n[0..{count - 1}]", OBS, ACT)
    for t in range(3):
        for node, action in gym.decide_many({{f"n[{{i}}]": [i] for i in range({count})}}).items():
            gym.reward(node, action)
    gym.end_episode()
    """
    played = []

    async def agent(address, i):
        async with await aio.connect(address, f"n[{i}]") as env:
            for _ in range(3):
                observation, info = await env.reset()
                rewards = [(await env.step(i % 4))[1] for _ in range(3)]
                assert (observation[0], rewards) == (i, [i % 4] * 3)
                played.append(info["seed"])

    async def main(address):
        async with anyio.create_task_group() as tasks:
            for i in range(count):
                tasks.start_soon(agent, address, i)

    with cb.serve(master_of(body, wait_for="n[*]", restart=True)) as server:
        anyio.run(main, server.address, backend=backend)
    assert (len(played), len(set(played))) == (3 * count, 3)


def test_a_cancelled_call_sends_its_claim_away(served):
    address, other = served

    async def main():
        async with await aio.connect_group(address, "n[0..1]") as group:
            with anyio.move_on_after(0.2):
                await group.reset()
            assert whole(await anyio.to_thread.run_sync(play, other))
            other.away()
            await group.reset()
            assert group.due == ["n[0]"]

    anyio.run(main)
