"""A simulator that repeats itself is read by short cuts, which must change nothing but the time."""

import json
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.agents import WAIT, eventually, in_thread, play
from support.needs import examples

import cosimbridge as cb
from cosimbridge.core.repeat import Repeat
from cosimbridge.links import spin
from cosimbridge.links.local import Stream
from cosimbridge.wire import simulator_pb2 as pb
from cosimbridge.wire.native import NativeDialect

# Long even stretches, broken by all else that a simulator can say. It notes what the agent is due.
MIXED = """
import json, random
dice, now, earned, due = random.Random(gym.seed), 0.0, 0.0, []
gym.declare("a, b", OBS, ACT)
gym.declare_state(OBS)
for t in range(900):
    odd = dice.randrange(120)
    now += (elapsed := dice.random())
    if odd == 0:
        gym.metric("m", t)
    elif odd == 1:
        gym.decide("b", [t], time=now)
    elif odd == 2:
        gym.state([t])
    elif odd == 3:
        gym.reward("b", 1)
    elif odd == 4:
        gym.alive()
    action = gym.decide("a", [t], time=now, info={"t": t} if odd == 5 else None)
    due.append([earned, now, action])
    earned = 0.0
    for _ in range({6: 0, 7: 2}.get(odd, 1)):
        earned += (reward := dice.random())
        gym.reward("a", reward, decision=t if odd == 8 else None)
note(json.dumps(due))
gym.end_episode()
"""
STEADY = """
gym.declare("a", OBS, ACT)
for t in range(1, 40):
    gym.decide("a", [t], time=t)
    gym.reward("a", 1)
"""


@pytest.fixture
def repeats(monkeypatch):
    """The steps that took the shortest cut. The spin is made long, so that load decides nothing."""
    taken, report = [], Repeat.report
    monkeypatch.delenv("COSIM_SPIN", raising=False)
    monkeypatch.setattr(spin, "_SECONDS", WAIT)
    monkeypatch.setattr(Repeat, "report", lambda *given: taken.append(1) or report(*given))
    return taken


def test_steps_and_results_are_those_of_the_long_way(master_of, model, repeats):
    chosen = [None if t % 97 == 50 else t % 4 for t in range(900)]

    def episode(**keys):
        master = master_of(MIXED, **keys)
        master._results()
        env = master.proxy("a")
        steps = [env.reset(seed=3)]
        for action in chosen:
            steps.append((*env.step(action), env.state()))
        return steps, master._results()

    quick, results = episode()
    assert len(repeats) > 600
    due = json.loads(model.notes()[0])
    assert [action for _, _, action in due] == chosen
    seen = [(s[0][0], s[1], s[4]["sim_time"], s[4]["decision"]) for s in quick[1:-1]]
    assert seen == [(t, due[t][0], due[t][1], t) for t in range(1, 900)]
    repeats.clear()
    assert repr((quick, results)) == repr(episode(link="zmq"))
    assert not repeats


def test_the_last_observation_is_repeated_as_it_came(master_of, repeats):
    env = master_of(STEADY + "gym.end_episode()").proxy("a")
    env.reset()
    while not (step := env.step(1))[4].get("stale_observation"):
        step[0][:] = -1
    assert repeats and (step[0][0], step[1]) == (39, 1)


@pytest.mark.parametrize(
    ("ending", "error", "text"),
    [
        ("os._exit(3)", cb.SimulatorError, "status 3"),
        ("gym.decide('a', [np.nan], time=40)", cb.ProtocolError, "NaN"),
    ],
)
def test_a_fault_after_an_even_stretch_is_reported(master_of, repeats, ending, error, text):
    with pytest.raises(error, match=text):
        play(master_of(STEADY + ending).proxy("a"))
    assert repeats


def test_a_claim_that_is_closed_in_mid_step_stops_the_simulator_in_order(
    master_of, repeats, monkeypatch
):
    master = master_of(STEADY + "gym.end_episode()")
    master._results()
    env, receive, closing = master.proxy("a"), Stream.receive_at_once, []

    def interfere(*given):
        if len(repeats) == 5 and not closing:
            closing.append(in_thread(env.close))
            eventually(lambda: master._engine._watchers)
        return receive(*given)

    monkeypatch.setattr(Stream, "receive_at_once", interfere)
    with pytest.raises(cb.UsageError, match="closed while this call waited"):
        play(env)
    closing[0].result(WAIT)
    (result,) = master._results()
    assert (result.end, len(repeats)) == ("stopped", 5)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_copy_cannot_take_the_short_cut(master_of, repeats):
    env = master_of(STEADY + "gym.end_episode()").proxy("a")
    env.reset()
    while not repeats:
        seen = env.step(1)[0]
    if not (child := os.fork()):
        try:
            env.step(1)
        except cb.UsageError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert env.step(1)[0] == seen + 1


def request(number, nodes):
    asked = pb.Request(number=number, verb=pb.VERB_DECIDE, time=number, nodes=nodes)
    asked.observations = np.full(2 * len(nodes), 0.5, np.float32).tobytes()
    asked.reward_nodes.extend(nodes)
    asked.reward_values.extend([1.5] * len(nodes))
    if number == 1:
        low, high = np.float32(0).tobytes(), np.float32(1).tobytes()
        box = pb.Space.Box(dtype=pb.DTYPE_FLOAT32, shape=[2], low=low, high=high)
        choice = pb.Space(discrete=pb.Space.Discrete(n=2))
        asked.declarations.add(
            nodes="a, b, c", observation_space=pb.Space(box=box), action_space=choice
        )
    return asked.SerializeToString()


@settings(max_examples=examples(1500), deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([["a"], ["a", "b"]]),
    st.integers(0, 99),
    st.sampled_from([b"", b"c", b"\x00", b"\xf8\x7f", b"\xf0\x7f", b"\xc0\x7f"])
    | st.binary(max_size=2),
)
def test_fuzz_a_stencil_reads_and_refuses_what_the_parser_does(nodes, place, new):
    data = bytearray(request(9, nodes))
    place %= len(data)
    data[place : place + len(new)] = new

    def outcome(*, stencil):
        warned = []
        dialect = NativeDialect(lambda _, text: warned.append(text))
        for number in range(1, 9):
            dialect.read(request(number, nodes))
        assert dialect.head
        dialect.stencil = dialect.stencil if stencil else None
        try:
            return repr(dialect.read(bytes(data))), warned, dialect.go_on([bytes(8)])
        except cb.CosimError as error:
            return repr(error)

    assert outcome(stencil=True) == outcome(stencil=False)
