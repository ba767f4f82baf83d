import contextlib
from pathlib import Path

import pytest
from support.foreign import Simulation

from cosimbridge.adapters.veins_gym import VeinsEnv

THREE_STEPS = """
init()
for n in range(3):
    step([n], n / 2 if n else float("nan"))
shutdown()
"""


class VeinsSimulation(Simulation):
    """One that speaks veins-gym's protocol."""

    def env(self, body=None, **arguments):
        return self.stack.enter_context(VeinsEnv(self.write(body), **arguments))

    def start_by_hand(self, port):
        return self.start(f"--*.gym_connection.port={port}")


@pytest.fixture
def simulation(tmp_path):
    standin = Path(__file__).with_name("standin.py")
    with contextlib.ExitStack() as stack:
        yield VeinsSimulation(tmp_path / "scenario", stack, standin, THREE_STEPS, kind="veins-gym")
