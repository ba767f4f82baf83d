"""Simulations that speak the protocols of other bridges."""

import contextlib
import json
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import cosimbridge as cb


class Simulation:
    """A scenario folder whose ./run is a program that imports the module `standin`."""

    def __init__(self, folder, stack, standin, body, **keys):
        self.folder, self.stack = folder, stack
        self._standin, self._body, self._keys = standin, body, keys
        folder.mkdir()

    def write(self, body=None):
        paths = [str(self._standin.parent), str(Path(cb.__file__).with_name("wire"))]
        (self.folder / "model.py").write_text(
            f"import os, signal, sys, time\nsys.path += {paths}\nfrom standin import *\n"
            + textwrap.dedent(body or self._body)
        )
        run = self.folder / "run"
        run.write_text(f'#!/bin/sh\nulimit -c 0\nexec "{sys.executable}" model.py "$@"\n')
        run.chmod(0o755)
        return self.folder

    def scenario(self, body=None, parameters=(), **keys):
        sections = {"simulator": self._keys | keys, "simulator.parameters": dict(parameters)}
        return cb.Scenario.from_dict(sections, self.write(body))

    def master(self, body=None, wait_for=None, **keys):
        master = cb.MasterEnv(self.scenario(body, **keys), 0, wait_for=wait_for)
        return self.stack.enter_context(master)

    def start(self, *flags):
        """As a user does by hand."""
        process = subprocess.Popen(["./run", *flags], cwd=self.folder, stdout=subprocess.PIPE)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def reserve_port(self):
        """Bound but not listening: nobody else gets the port, and ZeroMQ may still bind it."""
        reserved = self.stack.enter_context(contextlib.closing(socket.socket()))
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        return reserved.getsockname()[1]

    @property
    def notes(self):
        return list(map(json.loads, (self.folder / "notes.jsonl").read_text().splitlines()))
