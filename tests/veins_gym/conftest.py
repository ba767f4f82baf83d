import contextlib
import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import cosimbridge as cb
from cosimbridge.adapters.veins_gym import VeinsEnv, veinsgym_pb2

THREE_STEPS = """
init()
for n in range(3):
    step([n], n / 2 if n else float("nan"))
shutdown()
"""


class Simulation:
    """A scenario folder whose ./run is a program that speaks veins-gym's protocol."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack

    def write(self, body=THREE_STEPS):
        paths = [str(Path(__file__).parent), str(Path(veinsgym_pb2.__file__).parent)]
        (self.folder / "model.py").write_text(
            f"import os, signal, sys, time\nsys.path += {paths}\nfrom standin import *\n"
            + textwrap.dedent(body)
        )
        run = self.folder / "run"
        run.write_text(f'#!/bin/sh\nulimit -c 0\nexec "{sys.executable}" model.py "$@"\n')
        run.chmod(0o755)
        return self.folder

    def env(self, body=THREE_STEPS, **arguments):
        return self._stack.enter_context(VeinsEnv(self.write(body), **arguments))

    def scenario(self, body=THREE_STEPS, **keys):
        return cb.Scenario.from_dict({"simulator": {"kind": "veins-gym", **keys}}, self.write(body))

    def master(self, body=THREE_STEPS, wait_for=None, **keys):
        master = cb.MasterEnv(self.scenario(body, **keys), 0, wait_for=wait_for)
        return self._stack.enter_context(master)

    def start_by_hand(self, port):
        command = ["./run", f"--*.gym_connection.port={port}"]
        process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    @property
    def notes(self):
        return list(map(json.loads, (self.folder / "notes.jsonl").read_text().splitlines()))


@pytest.fixture
def simulation(tmp_path):
    with contextlib.ExitStack() as stack:
        folder = tmp_path / "scenario"
        folder.mkdir()
        yield Simulation(folder, stack)
