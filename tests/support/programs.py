"""A user's program in a process of its own, for what a test's own process cannot show."""

import subprocess
import sys
import textwrap


def start_program(scenario, body, **popen):
    path = scenario.folder / "program.py"
    path.write_text(
        "import os, signal, sys, threading\nimport cosimbridge as cb\n"
        f"scenario = cb.Scenario.from_dict({scenario.to_dict()!r}, {str(scenario.folder)!r})\n"
        + textwrap.dedent(body)
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, "-u", path], **pipes, **popen)


def run_program(scenario, body):
    with start_program(scenario, body) as program:
        output, _ = program.communicate(timeout=60)
    assert program.returncode == 0, output
    return output
