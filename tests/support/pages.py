"""The code blocks of the README and the docs. A comment above a block says how it is run.

- `<!-- run by test_name -->`: that test gets it from the fixture `examples`.
- `<!-- file NAME -->`: it is saved under that name, for the page's later blocks.
- With neither, it must be a `python` or `console` block, and test_docs.py runs it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from support.cli import ROOT

_PLACES = ["README.md", "CONTRIBUTING.md", "docs/*.md"]
_PLACES += ["benchmarks/*.md", "examples/*.md", "scenarios/*.md", "scenarios/*/README.md"]
PAGES = [page for place in _PLACES for page in sorted(ROOT.glob(place))]
BLOCK = re.compile(r"(?:<!-- (?:run by (\w+)|file (\S+)) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
#: The words in front of a block of commands. The first to fail ends it.
SHELL = ["bash", "-ec"]


class Block(NamedTuple):
    test: str
    file: str
    language: str
    code: str


def blocks(text):
    return [Block(*found) for found in BLOCK.findall(text)]


def examples_of(test):
    """The code of the blocks that name this test, in the order of their page."""
    found = [b.code for page in PAGES for b in blocks(page.read_text()) if b.test == test]
    assert found, f"no block has <!-- run by {test} -->"
    return found


def changed(code, changes):
    for old, new in changes.items():
        assert old in code
        code = code.replace(old, new)
    return code


def run_python(code, changes):
    """Runs a block in this process, and returns its variables."""
    names = {}
    exec(changed(code, changes), names)  # noqa: S102
    return names


def commands(console):
    return "\n".join(line[2:] for line in console.splitlines() if line.startswith("$ "))


def shell(folder, script):
    subprocess.run([*SHELL, script], cwd=folder, check=True)


def activate(monkeypatch):
    """Puts `cosim` and `python` on the PATH, as a reader of the docs has them."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def shorten_highway(folder):
    """So that a page's commands can run as they stand, and still take only seconds."""
    path = folder / "scenario.ini"
    shorter = {
        "duration = 60": "duration = 2",
        "episodes = 15": "episodes = 2",
        "eval_episodes = 5": "eval_episodes = 1",
    }
    path.write_text(changed(path.read_text(), shorter))


def shorten_corridor(folder):
    path = folder / "scenario.ini"
    shorter = {"duration = 5": "duration = 1", "episodes = 10": "episodes = 2"}
    path.write_text(changed(path.read_text(), shorter))


def copy_checkout(folder):
    """As a fresh clone, but with the changes that are not committed yet."""
    words = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(words, cwd=ROOT, text=True).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
