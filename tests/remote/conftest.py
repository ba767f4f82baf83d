import contextlib
import os
import subprocess

import pytest
from support.needs import lacking, need_program


@pytest.fixture
def hosts():
    """Two network namespaces, joined only to each other. Gives the words that enter each."""
    need_program("ip")
    names = [f"cosim-{os.getpid()}-{side}" for side in "ab"]
    with contextlib.ExitStack() as stack:
        for name in names:
            if subprocess.run(["ip", "netns", "add", name]).returncode:
                lacking("no network namespace can be made here")
            stack.callback(subprocess.run, ["ip", "netns", "delete", name])
        pair = ["link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", names[1]]
        subprocess.run(["ip", "-n", names[0], *pair], check=True)
        for number, name in enumerate(names, 1):
            for words in (
                f"addr add 10.9.0.{number}/24 dev wire",
                "link set wire up",
                "link set lo up",
            ):
                subprocess.run(["ip", "-n", name, *words.split()], check=True)
        yield [["ip", "netns", "exec", name] for name in names]
