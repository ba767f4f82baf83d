"""A real SuperLink and four SuperNodes, each with only its own key."""

import json
import re
import sys
from pathlib import Path

import pytest
from support.agents import eventually
from support.cli import ROOT, write_scenario
from support.confined import run_confined
from support.needs import need_modules

pytestmark = pytest.mark.long


@pytest.mark.timeout(500)
@pytest.mark.slow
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


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """What two rounds of four clients have given, under several of Flower's strategies."""
    need_modules("flwr")
    model = """
    gym.declare("n[0..3]", OBS, ACT)
    for t in range(32):
        gym.decide_many({f"n[{i}]": [10 * i + (-1) ** t] for i in range(4)}, time=t)
    gym.end_episode(time=t)
    """
    script = Path(__file__).with_name("flower_strategies.py")
    scenario = write_scenario(tmp_path_factory.mktemp("flower"), "", model)
    (line,) = re.findall(r'^{"errors.*', run_confined([sys.executable, script, scenario]), re.M)
    return json.loads(line)


def test_the_normalizers_statistics_are_pooled_under_any_strategy(found):
    assert [*found["fedavg"], *found["fedadam"]] == pytest.approx([15, 126, 256] * 2)


def test_a_client_with_nan_is_left_out_by_name_and_whole_numbers_stay_whole(found):
    assert found["diverged"]["w"] == pytest.approx([2])
    assert [error.partition(":")[0] for error in found["errors"]] == [
        "the update of n[1] is left out"
    ] * 2
    assert json.dumps(found["diverged"]["indexes"]) == json.dumps(list(range(10)))


def test_the_servers_clipping_spends_none_of_its_norm_on_running_statistics(found):
    # A step of 1 is within the norm of 2. The mean's step of 90 is not.
    assert found["clipped"]["w"] == pytest.approx([2])
    assert found["clipped"]["bn.running_mean"] == pytest.approx([-90])
