"""Runs the examples of the README and the docs, and follows their links."""

import os
import re
import subprocess
import sys

import pytest
from support.cli import ROOT, cosim, line_with, rows, started
from support.needs import need_modules

import cosimbridge as cb
from cosimbridge import limits
from cosimbridge.settings.agent import AgentSettings
from cosimbridge.settings.federation import FederationSettings
from cosimbridge.settings.run import RunSettings
from cosimbridge.settings.simulator import SimulatorSettings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (tested in|file) (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
NEEDS = {"learners.md": ["pettingzoo"], "experiments.md": ["pandas", "matplotlib"]}


@pytest.mark.timeout(400)
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    """Python blocks run, as do `console` blocks. `<!-- file NAME -->` makes a block a file."""
    need_modules(*NEEDS.get(page.name, ()))
    monkeypatch.setenv("PATH", sys.executable.rpartition("/")[0], prepend=":")
    (tmp_path / "scenarios").symlink_to(ROOT / "scenarios")
    text = page.read_text()
    for mark, name, language, code in BLOCK.findall(text):
        if mark == "file":
            (tmp_path / name).write_text(code)
        elif mark:
            assert (ROOT / name).exists()
        elif language == "python":
            subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
        elif language == "console":
            commands = "\n".join(line[2:] for line in code.splitlines() if line.startswith("$ "))
            subprocess.run(["bash", "-ec", commands], cwd=tmp_path, check=True)
        if language == "ini" and "[simulator]" in code:
            (tmp_path / "block.ini").write_text(code)
            cb.Scenario.load(tmp_path / "block.ini")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        path = page.parent / target if target else page
        assert path.exists()
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
        ]


@pytest.mark.parametrize(
    "section", [SimulatorSettings, AgentSettings, RunSettings, FederationSettings]
)
def test_every_key_is_documented(section):
    text = (ROOT / "docs/scenario.md").read_text() + (ROOT / "docs/federation.md").read_text()
    keys = [name for name, field in section.__dataclass_fields__.items() if field.metadata]
    assert [key for key in keys if f"`{key}`" not in text] == []


def test_every_limit_is_documented():
    text = (ROOT / "docs/limits.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper():
            in_mib = value >= 1 << 20 and value % (1 << 20) == 0
            assert (f"{value >> 20:,} MiB" if in_mib else f"{value:,.0f}") in text, name


def test_the_scenarios_of_the_page_on_learners_run(tmp_path):
    need_modules("stable_baselines3")
    blocks = BLOCK.findall((ROOT / "docs/learners.md").read_text())
    launched, external = (code for _, _, language, code in blocks if language == "ini")
    cosim(tmp_path, "init", ".")
    (tmp_path / "scenario.ini").write_text(launched)
    short = ["--episodes=2", "--set=simulator.parameters.duration=5"]
    cosim(tmp_path, "run", ".", *short, "--out=a")
    (tmp_path / "scenario.ini").write_text(external.replace("5555", "0"))
    with started(tmp_path, "run", ".", *short, "--out=b") as run:
        environment = os.environ | {"COSIM_ADDRESS": line_with(run, "COSIM_ADDRESS").split("=")[1]}
        subprocess.run([sys.executable, "highway.py"], cwd=tmp_path, env=environment, check=True)
        assert run.wait(60) == 0
    assert [rows(tmp_path / name)[-1]["trained"] for name in "ab"] == ["2", "2"]
