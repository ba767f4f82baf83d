import pytest
from support.cli import cosim

import cosimbridge as cb
from cosimbridge.envs.backend import backend_of

MEASURING = """
gym.declare("n[0..1]", OBS, ACT)
gym.decide_many({"n[0]": [0], "n[1]": [0]}, time=0)
for node in (None, "n[0]", "n[1]"):
    gym.metric("delay", 1, node=node)
gym.end_episode(time=1)
"""


@pytest.mark.parametrize(
    ("pattern", "seen"), [("n[0]", {"n[0]"}), ("*, !n[1]", {"n[0]"}), ("*", {"", "n[0]", "n[1]"})]
)
def test_a_key_with_a_pattern_gets_only_its_nodes_metrics(master_of, tmp_path, pattern, seen):
    cosim(tmp_path, "keys", "keys", f"--agent=party={pattern}")
    with (
        cb.serve(master_of(MEASURING), keys=tmp_path / "keys") as server,
        cb.RemoteMaster(server.address, key=tmp_path / "keys/party.key") as party,
    ):
        backend_of(party).results()
        env = party.proxy("n[0]")
        env.reset()
        env.step(0)
        (result,) = backend_of(party).results()
    assert set(result.metrics) == seen
