import sys

import pytest
from support.cli import cosim
from support.confined import run_confined
from support.needs import need_modules
from support.pages import SHELL, changed, commands

from cosimbridge.wire.policy_file import read_policy_file


@pytest.mark.long
def test_the_page_on_export_works_on_the_highway(tmp_path, examples):
    need_modules("onnx", "onnxruntime")
    start, own_class, to_onnx, with_runtime = examples
    short = "--episodes=1 --set=simulator.parameters.duration=2 --set=run.eval_episodes=0"
    start = changed(start, {"scenario.ini": f"scenario.ini {short}"})
    said = run_confined([*SHELL, commands(start + to_onnx)], cwd=tmp_path)
    assert "policy.cosim took" in said
    assert "mean of delay" in said
    folder = tmp_path / "highway"
    run_confined([sys.executable, "-c", with_runtime], cwd=folder)
    (folder / "compare.py").write_text(own_class)
    cosim(folder, "export", "trained", "--set=agent.rsus.policy=compare.py:Compare", "--out=own")
    (policy,) = read_policy_file(folder / "own").policies
    assert (policy.nodes, policy.layers[0][0].sum()) == ([f"rsu[{i}]" for i in range(4)], 2)
