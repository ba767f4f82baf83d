"""Small real simulators, written out as scripts from the lines that a test gives."""

import textwrap

import cosimbridge as cb

PREAMBLE = """
import os, signal, subprocess, sys, time
from pathlib import Path
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from cosimbridge.sim import EpisodeStopped, GymConnection

OBS, ACT = Box(-1e6, 1e6, (1,), np.float64), Discrete(4)

def note(*words):
    with open("notes.txt", "a") as file:
        print(*words, file=file)

def forever():
    while True:
        signal.pause()
"""

# Node i decides 3 + i + (seed mod 3) times. It observes 100 * i + its count, and earns its action.
ROUNDS = """
gym.declare("n[0..3]", OBS, ACT)
note("start", gym.seed)
left = {i: 3 + i + gym.seed % 3 for i in range(4)}
for t in range(max(left.values()) + 1):
    for i in range(4):
        if t < left[i]:
            action = gym.decide(f"n[{i}]", [100 * i + t], time=t)
            gym.reward(f"n[{i}]", -1 if action is None else action)
        elif t == left[i]:
            gym.leave(f"n[{i}]", [100 * i + t], time=t)
gym.end_episode(time=t)
"""


def source(body, *, before="", after="", restart=False):
    body = textwrap.dedent(body)
    if restart:
        body = "for episode in gym.episodes():\n    with episode:\n" + textwrap.indent(
            body, " " * 8
        )
    return "\n".join(
        [
            PREAMBLE,
            textwrap.dedent(before),
            "with GymConnection() as gym:",
            textwrap.indent(body, "    "),
            textwrap.dedent(after),
        ]
    )


class Models:
    """Makes scenarios in one folder, and reads what their simulators have noted there."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, body, *, before="", after="", restart=False, parameters=None, **keys):
        script = source(body, before=before, after=after, restart=restart)
        (self.folder / "model.py").write_text(script)
        simulator = {"kind": "python", "command": "model.py", **keys}
        sections = {"simulator": simulator, "simulator.parameters": parameters or {}}
        return cb.Scenario.from_dict(sections, self.folder)

    def notes(self):
        path = self.folder / "notes.txt"
        return path.read_text().splitlines() if path.exists() else []
