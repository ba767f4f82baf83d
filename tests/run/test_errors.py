"""One clear message and a failing status. The fixture `leftovers` sees that no process is left."""

import json
import signal

import pytest
from support.cli import SIGNS, cosim, line_with, record, rows, started, write_scenario

pytestmark = pytest.mark.long

MINE = """
import os

class Base:
    def __init__(self, observation_space, action_space, *, seed, rate=1):
        pass

class Raises(Base):
    def act(self, decisions, *, explore):
        return 1 / 0

class Wrong(Base):
    def act(self, decisions, *, explore):
        return [7]

class Scalar(Base):
    def act(self, decisions, *, explore):
        return 1

class Dies(Base):
    def act(self, decisions, *, explore):
        os._exit(9)

def raises(env):
    env.reset()
    if env.node == "n[1]":
        1 / 0
    while True:
        if any(env.step(0)[2:4]):
            env.reset()
"""
IN_PROCESS = "--set=agent.nodes.isolation=process"


def failing(tmp_path, *words):
    done = cosim(tmp_path, "run", write_scenario(tmp_path, mine=MINE), "--out=a", *words, status=1)
    assert done.stderr.count("error: ") == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("run.episods=1", "no key episods; did you mean episodes"),
        ("simulator.command=modle.py", "did you mean model.py"),
        ("simulator.build=./make-it", "build = ./make-it: there is no such file"),
        ("simulator.build=false", "exited with status 1"),
        ("agent.nodes.policy=actor-critc", "did you mean actor-critic"),
        ("agent.nodes.nodes=m[0]", "did you mean n[0]"),
        ("agent.nodes.options.gama=1", "no option gama; did you mean gamma"),
        ("agent.nodes.python=no/python", "python = no/python in [agent.nodes] is no program"),
        ("agent.nodes.nodes=* agent.nodes.share=yes", "give them a section each"),
        ("agent.nodes.share=yes federation.strategy=fedavg", "[federation] has no clients"),
    ],
)
def test_a_bad_scenario_has_no_traceback(tmp_path, keys, complaint):
    said = failing(tmp_path, *(f"--set={key}" for key in keys.split()))
    assert complaint in said
    assert "Traceback" not in said


@pytest.mark.parametrize(
    "where", [[], ["--set=agent.all.isolation=process"]], ids=["inline", "process"]
)
@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ("Raises", "raised ZeroDivisionError"),
        ("raises", "of n[1] raised ZeroDivisionError"),
        ("Wrong", "the agent of n[0] gave an action that is not in Discrete(4)"),
        ("Scalar", "returned int from act; expected a list"),
    ],
)
def test_only_the_users_own_failure_has_a_traceback(tmp_path, policy, complaint, where):
    said = failing(tmp_path, f"--policy=mine.py:{policy}", *where)
    assert complaint in said
    assert ('mine.py", line' in said) == ("Zero" in complaint)
    assert "cosimbridge/" not in said
    assert record(tmp_path / "a")["status"] == "failed"


def test_a_policys_process_that_dies_is_named(tmp_path):
    said = failing(tmp_path, "--policy=mine.py:Dies", "--set=agent.all.isolation=process")
    assert "the policy" in said
    assert "of n[0] exited with status 9" in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_keeps_what_was_written(tmp_path, number):
    words = ["run", write_scenario(tmp_path), "--out=a", "--episodes=100000", IN_PROCESS]
    with started(tmp_path, *words) as run:
        line_with(run, "train ")
        run.send_signal(number)
        assert run.communicate(timeout=60)[0].endswith("interrupted\n")
    assert run.returncode == 128 + number
    assert record(tmp_path / "a")["status"] == "interrupted"
    assert len(rows(tmp_path / "a")) % 6 == 0 < len(rows(tmp_path / "a"))


def test_a_run_that_failed_with_no_result_leaves_its_folder_to_the_next(tmp_path):
    words = ["run", write_scenario(tmp_path), "--episodes=1", "--out=a"]
    assert "team in [run]" in cosim(tmp_path, *words, "--set=run.team=typo", status=1).stderr
    (tmp_path / "a/notes.txt").write_text("mine")
    write_scenario(tmp_path, body=SIGNS.replace("gym.reward(", "typo("))
    assert "NameError" in cosim(tmp_path, *words, status=1).stderr
    write_scenario(tmp_path)
    cosim(tmp_path, *words)
    assert record(tmp_path / "a")["status"] == "finished"
    assert (tmp_path / "a/notes.txt").read_text() == "mine"
    failed = record(tmp_path / "a") | {"status": "failed"}
    (tmp_path / "a/run.json").write_text(json.dumps(failed))
    assert "holds a run already" in cosim(tmp_path, *words, status=1).stderr


def test_nothing_is_overwritten_unasked(tmp_path):
    words = ["run", write_scenario(tmp_path), "--episodes=1"]
    cosim(tmp_path, *words, "--out=a")
    (tmp_path / "a/notes.txt").write_text("mine")
    before = rows(tmp_path / "a")
    assert "holds a run already" in cosim(tmp_path, *words, "--out=a", status=1).stderr
    assert "holds a single run" in cosim(tmp_path, *words, "--out=a", "--repeat=2", status=1).stderr
    assert "is no run folder" in cosim(tmp_path, *words, "--out=.", "--overwrite", status=1).stderr
    changed = ["--out=a", "--recover", "--set=simulator.parameters.length=2"]
    assert "length was not set and is now 2" in cosim(tmp_path, *words, *changed, status=1).stderr
    assert "is there already" in cosim(tmp_path, "init", ".", status=1).stderr
    assert rows(tmp_path / "a") == before
    cosim(tmp_path, *words, "--out=a", "--overwrite")
    assert rows(tmp_path / "a") != before  # Each drew its own seed.
    assert (tmp_path / "a/notes.txt").read_text() == "mine"


def test_check_finds_what_is_wrong_with_a_model(tmp_path):
    assert "No problems" in cosim(tmp_path, "check", write_scenario(tmp_path)).stdout
    body = SIGNS.replace("default_rng(gym.seed)", "default_rng()").replace(
        "[t], time", "[t - 2e6], time"
    )
    body = body.replace(") or 0)", ") * 0)").replace("n[0..2]", "n[0..3]")
    said = cosim(tmp_path, "check", write_scenario(tmp_path, body=body), status=1).stdout
    assert "One seed gave two different episodes. They part at" in said
    assert "car[*] had 6 observations out of bounds. The first: car[0] at 0 s" in said
    assert "n[3] never decided" in said
    assert "car[*] never got a reward" in said
