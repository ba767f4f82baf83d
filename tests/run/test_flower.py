"""A real SuperLink and four SuperNodes, each with only its own key."""

import re
import sys
from pathlib import Path

import pytest
from support.agents import eventually
from support.cli import ROOT
from support.confined import run_confined
from support.needs import need_modules


@pytest.mark.timeout(500)
def test_three_rounds_in_which_the_sampled_half_share_their_episodes(tmp_path, leftovers, examples):
    need_modules("flwr")
    for name in ("examples", "scenarios"):
        (tmp_path / name).symlink_to(ROOT / name)
    script = Path(__file__).with_name("flower_deployment.py")
    said = run_confined([sys.executable, script, *examples], cwd=tmp_path, timeout=480)
    assert said.count("aggregate_train: Received 2 results and 0 failures") == 3, said
    # Two clients that each played alone would have needed twelve, and the master allows six.
    assert re.findall(r"^episode (\d+) ", said, re.MULTILINE) == list("012345"), said
    eventually(lambda: not leftovers())
