"""The two sides in different environments, on different hosts, and in a notebook."""

import json
import subprocess
import sys

import pytest
from support.cli import (
    COSIM,
    LEARNERS,
    ROOT,
    cosim,
    line_with,
    record,
    rows,
    started,
    write_scenario,
)
from support.needs import need_modules

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]


def test_other_libraries_on_another_host_over_curve_give_the_same_run(tmp_path, hosts, old_python):
    scenario = write_scenario(
        tmp_path, "[agent.n]\nnodes = *\npolicy = constant\n[run]\nseed = 0\nepisodes = 3"
    )
    cosim(tmp_path, "keys", "k")
    cosim(tmp_path, "run", scenario, "--out=near")
    serve = ["serve", scenario, "--address=tcp://10.9.0.1:0", "--keys=k"]
    with started(tmp_path, *serve, command=[*hosts[0], *COSIM]) as master:
        address = line_with(master, "serving at").split()[-1]
        far = [*hosts[1], old_python, "-m", "cosimbridge", "run", scenario, "--connect", address]
        subprocess.run([*far, "--key=k/agent.key", "--out=far"], cwd=tmp_path, check=True)
    assert rows(tmp_path / "far") == rows(tmp_path / "near")
    old, new = (record(tmp_path / name)["versions"] for name in ("far", "near"))
    assert all(old[library] != new[library] for library in ("gymnasium", "numpy", "protobuf"))


def test_a_policy_runs_under_its_own_interpreter(tmp_path, old_python):
    mine = """
    import numpy
    from cosimbridge.policies.actor_critic import ActorCritic
    assert numpy.__version__.startswith("1.")
    """
    agents = LEARNERS.replace("actor-critic", f"mine.py:ActorCritic\npython = {old_python}")
    cosim(tmp_path, "run", write_scenario(tmp_path, agents, mine=mine), "--out=a", "--episodes=2")
    assert len(rows(tmp_path / "a", "learning")) == 12


def test_a_partition_frees_the_others_and_tells_the_agent(tmp_path, hosts, monkeypatch):
    monkeypatch.setenv("COSIM_HEARTBEAT_TIMEOUT", "2")
    agent = """
import sys
import cosimbridge as cb
env = cb.connect("tcp://10.9.0.1:5600", sys.argv[1], insecure=True)
seen, total = env.reset()[0], 0
print("playing", flush=True)
if sys.argv[1] == "n[0]":
    input()
for _ in range(12):
    seen, reward, *_ = env.step(seen.argmax())
    total += reward
print("earned", total)
"""
    serve = ["serve", write_scenario(tmp_path), "--address=tcp://10.9.0.1:5600", "--insecure"]
    python = [sys.executable, "-c", agent]
    with (
        started(tmp_path, *serve, "--wait-for=n[0..1]", command=[*hosts[0], *COSIM]),
        started(tmp_path, "n[1]", command=[*hosts[0], *python]) as near,
        started(tmp_path, "n[0]", command=[*hosts[1], *python], stdin=subprocess.PIPE) as far,
    ):
        line_with(far, "playing")
        subprocess.run([*hosts[1], "ip", "link", "set", "wire", "down"], check=True)
        assert line_with(near, "earned") == "earned 12.0"
        assert "ConnectionLost" in far.communicate("\n", timeout=60)[0]


def test_the_notebook_runs(tmp_path):
    need_modules("nbclient", "ipykernel")
    code = (
        "import nbclient, nbformat, sys\n"
        "book = nbformat.read('remote.ipynb', 4)\n"
        "nbclient.NotebookClient(book, timeout=100).execute()\n"
        "nbformat.write(book, sys.argv[1])"
    )
    words = [sys.executable, "-c", code, tmp_path / "done.ipynb"]
    subprocess.run(words, cwd=ROOT / "examples", check=True)
    cells = json.loads((tmp_path / "done.ipynb").read_text())["cells"]
    printed = "".join(line for c in cells for out in c.get("outputs", ()) for line in out["text"])
    assert "random actions earned" in printed
    assert "the simulator's rule earned [" in printed
