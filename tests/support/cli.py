"""The `cosim` command, as a user runs it."""

import contextlib
import csv
import json
import subprocess
import sys
import textwrap
from pathlib import Path

from support.models import source

ROOT = Path(__file__).resolve().parents[2]
COSIM = [sys.executable, "-m", "cosimbridge"]

# Each node sees one of four signs, and earns 1 for naming it. Vehicles pass meanwhile.
SIGNS = """
gym.declare("n[0..2]", Box(0, 1, (4,)), ACT)
gym.declare("car[*]", OBS, ACT)
random = np.random.default_rng(gym.seed)
for t in range(int(gym.parameters.get("length", 12))):
    for i in range(3):
        sign = int(random.integers(4))
        action = gym.decide(f"n[{i}]", np.eye(4)[sign], time=t)
        gym.reward(f"n[{i}]", 0.5 if action is None else float(action == sign))
        gym.metric("right", action == sign, node=f"n[{i}]")
    if t % 4 == 0:
        gym.reward("car[0]", gym.decide("car[0]", [t], time=t) or 0)
        gym.leave("car[0]", time=t)
gym.end_episode(time=t, truncated=True)
"""
LEARNERS = """
[agent.nodes]
nodes = n[*]
policy = actor-critic
[agent.nodes.options]
batch_size = 8
"""
# With a fixed way to play, a run has no trial episodes.
LIKELIEST = LEARNERS + "play = likeliest\n"


def write_scenario(folder, rest=LEARNERS, body=SIGNS, **files):
    (folder / "model.py").write_text(source(body, restart=True))
    head = "[simulator]\nkind = python\ncommand = model.py\n"
    (folder / "scenario.ini").write_text(head + textwrap.dedent(rest))
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
    return folder / "scenario.ini"


def cosim(folder, *words, status=0, **popen):
    command = [*COSIM, *map(str, words)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **popen)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@contextlib.contextmanager
def started(folder, *words, command=COSIM, **popen):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*command, *map(str, words)], cwd=folder, **pipes, **popen) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()


def line_with(process, text):
    seen = []
    for line in process.stdout:
        if text in line:
            return line.strip()
        seen.append(line)
    raise AssertionError(f"it never printed {text!r}:\n{''.join(seen)}")


def rows(run, table="episodes"):
    with (run / f"{table}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def record(run):
    return json.loads((run / "run.json").read_text())


def trained_and_random(run):
    """The agents' summed return on unseen seeds, and that of the baseline `random`."""
    own = [row for row in rows(run) if row["agent"] and row["phase"] != "train"]
    return [sum(float(r["return"]) for r in own if r["baseline"] == b) for b in ("", "random")]
