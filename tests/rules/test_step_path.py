"""The one path of a step: link, timing and threads change nothing."""

import ast
import collections
import itertools
import json
import os
import threading
from pathlib import Path

import pytest
from support.agents import WAIT, eventually, in_thread, play, play_group
from support.models import ROUNDS

import cosimbridge as cb
from cosimbridge.envs.backend import backend_of
from cosimbridge.links import stream as streams
from cosimbridge.links.stream import Spinner, Stream

PACKAGE = Path(cb.__file__).parent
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


@pytest.mark.long
def test_steps_and_results_are_the_same_on_both_links(master_of, model):
    chosen = [None if t % 97 == 50 else t % 4 for t in range(900)]

    def episode(**keys):
        master = master_of(MIXED, **keys)
        backend_of(master).results()
        env = master.proxy("a")
        steps = [env.reset(seed=3)]
        for action in chosen:
            steps.append((*env.step(action), env.state()))
        return steps, backend_of(master).results()

    quick, results = episode()
    due = json.loads(model.notes()[0])
    assert [action for _, _, action in due] == chosen
    seen = [(s[0][0], s[1], s[4]["sim_time"], s[4]["decision"]) for s in quick[1:-1]]
    assert seen == [(t, due[t][0], due[t][1], t) for t in range(1, 900)]
    assert repr((quick, results)) == repr(episode(link="zmq"))


def test_the_last_observation_is_repeated_as_it_came(master_of):
    env = master_of(STEADY + "gym.end_episode()").proxy("a")
    env.reset()
    while not (step := env.step(1))[4].get("stale_observation"):
        step[0][:] = -1
    assert (step[0][0], step[1]) == (39, 1)


@pytest.mark.parametrize(
    ("ending", "error", "text"),
    [
        ("os._exit(3)", cb.SimulatorError, "status 3"),
        ("gym.decide('a', [np.nan], time=40)", cb.ProtocolError, "NaN"),
    ],
)
def test_a_fault_after_an_even_stretch_is_reported(master_of, ending, error, text):
    with pytest.raises(error, match=text):
        play(master_of(STEADY + ending).proxy("a"))


def test_a_claim_that_is_closed_in_mid_step_stops_the_simulator_in_order(master_of, monkeypatch):
    backend = backend_of(master := master_of(STEADY + "gym.end_episode()"))
    backend.results()
    env, receive, closing = master.proxy("a"), Stream.receive, []
    env.reset()
    env.step(1)

    def interfere(stream):
        if not closing:
            closing.append(in_thread(env.close))
            eventually(lambda: not backend.has_claims)
        return receive(stream)

    monkeypatch.setattr(Stream, "receive", interfere)
    with pytest.raises(cb.UsageError, match="closed while this call waited"):
        env.step(1)
    closing[0].result(WAIT)
    (result,) = backend_of(master).results()
    assert result.end == "stopped"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_copy_cannot_step(master_of):
    env = master_of(STEADY + "gym.end_episode()").proxy("a")
    env.reset()
    for _ in range(3):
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


@pytest.mark.parametrize(
    ("wait", "yields", "least", "most"),
    [
        (100, [1], 1, 1),
        (100, [1] * 250 + [50], 1, 1),
        (100, [50], 0.01, 0.1),
        (3000, [1], 0, 0),
    ],
    ids=["its own core", "a rare interrupt", "a shared core", "a slow peer"],
)
def test_a_wait_spins_only_where_that_pays(monkeypatch, wait, yields, least, most):
    """The times are in microseconds, on a clock that only a yield moves."""
    now, lengths = [0.0], itertools.cycle(yields)
    monkeypatch.delenv("COSIM_SPIN", raising=False)
    monkeypatch.setattr(streams, "perf_counter", lambda: now[0] / 1e6)
    monkeypatch.setattr(os, "sched_yield", lambda: now.append(now.pop() + next(lengths)))
    spinner = Spinner()
    found = [spinner.spin(lambda _, end=now[0] + wait: now[0] >= end) for _ in range(1000)]
    assert least <= sum(found) / len(found) <= most
    assert now[0] <= max(most, 0.01) * wait * 1000 * 1.5


def test_a_metric_belongs_to_the_life_in_which_it_was_taken(master_of):
    master = master_of("""
        gym.declare("car[*]", OBS, ACT)
        for value in (1, 2):
            gym.decide("car[0]", [0])
            gym.leave("car[0]")
            gym.metric("trip", value, node="car[0]")
        gym.metric("load", 3)
        gym.decide("car[1]", [0])
        gym.end_episode()
    """)
    master.reset()
    while master.due != ["car[1]"]:
        master.step(dict.fromkeys(master.due))
    seen = {(n, name): m.sum for n, own in master.metrics.items() for name, m in own.items()}
    assert seen == {("car[0]", "trip"): 1, ("car[0]#2", "trip"): 2, ("", "load"): 3}


def test_an_agents_thread_may_have_any_name(master_of):
    master = master_of(ROUNDS)
    envs = [master.proxy("n[0]"), master.proxy("n[1]")]
    may_start = threading.Event()
    late = in_thread(lambda: may_start.wait(WAIT) and play(envs[1]))
    late.thread.name = "cosimbridge-server"
    watchdog = backend_of(master).coordinator.watchdog
    check = watchdog.check
    watchdog.check = lambda: (check(), may_start.set())[0]
    assert play(envs[0])[-1][2] and late.result(WAIT)[-1][2]


def test_many_nodes_in_one_message_are_checked_as_one_is(master_of):
    master = master_of("""
        gym.declare("n[0..19]", Box(0, 9, (2,)), ACT)
        for odd in (1, 10, np.nan):
            gym.decide_many({f"n[{i}]": [i % 9, odd if i == 13 else 1] for i in range(20)})
    """)
    with pytest.warns(cb.CosimWarning, match=r"\[1\] of n\[13\] is 10.0"):
        with pytest.raises(cb.ProtocolError, match=r"for n\[13\], observation\[1\] is NaN"):
            play_group(master)


@pytest.mark.long
def test_each_class_says_what_it_is_for_and_has_a_name_of_its_own():
    trees = [ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")]
    classes = [node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert [node.name for node in classes if not ast.get_docstring(node)] == []
    names = collections.Counter(node.name for node in classes)
    assert [name for name, count in names.items() if count > 1] == []
