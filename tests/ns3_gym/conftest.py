import contextlib
from pathlib import Path

import pytest
from support.foreign import Simulation

THREE_STEPS = """
gym = Interface()
for n in range(3):
    gym.step([SEED % 100 if n == 0 else n], n + 0.5, b"step|%d" % n)
gym.end([3], 3.5)
"""


@pytest.fixture
def simulation(tmp_path, monkeypatch):
    """Its folder is the current one, as that of a script for ns3-gym is."""
    standin, keys = Path(__file__).with_name("standin.py"), {"kind": "ns3-gym", "command": "./run"}
    with contextlib.ExitStack() as stack:
        made = Simulation(tmp_path / "mine", stack, standin, THREE_STEPS, **keys)
        monkeypatch.chdir(made.folder)
        yield made


@pytest.fixture
def ns3_script(simulation):
    """Writes a script above the simulation, which notes its arguments and passes on `flags`."""

    def write(name="ns3", flags='while [ "$1" != -- ]; do shift || exit 2; done; shift'):
        path = simulation.folder.parent / name
        path.write_text(
            f'#!/bin/bash\ncd "{path.parent}"\n(IFS="|"; echo "$*") >> calls\n'
            f'[ "$1" = build ] && exit\n{flags}\ncd mine\nexec ./run "$@"\n'
        )
        path.chmod(0o755)
        return path.with_name("calls")

    return write
