"""Percentiles, fairness and the CDF, from a model's samples to the tables and the report."""

import math

import numpy as np
import pytest
from support.cli import cosim, write_scenario
from support.needs import need_modules

import cosimbridge as cb
from cosimbridge.analysis.comparison import Comparison
from cosimbridge.analysis.naming import Naming
from cosimbridge.analysis.report.page import draw_charts
from cosimbridge.analysis.report.size import Size
from cosimbridge.analysis.result_tables import tables

# The delays are 1 to 400, and twice that under the model's own rule. n[0] has the lowest 300.
MODEL = """
gym.declare("n[0..1]", OBS, ACT)
factor = 1 + (gym.decide_many({"n[0]": [0], "n[1]": [0]})["n[0]"] is None)
for delay in range(1, 401):
    gym.metric("delay", factor * delay, node=f"n[{int(delay > 300)}]")
for node, length, seconds in [("n[0]", 0, 8), ("n[0]", -5, 2), ("n[1]", 4, 30), ("n[1]", 99, 0)]:
    gym.metric("level", length, node=node, weight=seconds)
gym.metric("never held", 1, weight=0)
gym.metric("total", 7)
gym.end_episode()
"""
RUN = """
[agent.all]
nodes = n[*]
policy = constant
[run]
episodes = 1
eval_episodes = 2
baselines = simulator
"""
FAIRNESS = (150.5 + 350.5) ** 2 / (2 * (150.5**2 + 350.5**2))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributions")
    cosim(folder, "run", write_scenario(folder, RUN, MODEL), "--out=run")
    return folder / "run"


def test_the_tables_have_each_node_and_all_together(run):
    need_modules("pandas")
    stored = cb.load_run(run)
    nodes = stored.metrics.query("episode == 0").set_index(["node", "name"])
    assert nodes.loc[("n[1]", "delay"), ["weight", "p95", "p99"]].tolist() == [100, 395, 399]
    assert nodes.loc[("n[0]", "level"), ["count", "weight", "mean"]].tolist() == [2, 10, -1]
    whole = stored.distributions.query("episode == 0").set_index("name")
    assert whole.loc["delay", ["count", "p95", "p99"]].tolist() == [400, 380, 396]
    assert math.isnan(whole.loc["level", "fairness"])
    assert whole.loc["total", "quantiles"] == "[7.0]"


def test_methods_are_compared_by_them(run):
    comparison = Comparison([run])
    own, rule = comparison.results
    assert {name: found.mean for name, found in own.figures().items()} == pytest.approx(
        {"return": 0, "delay": 200.5, "level": 110 / 40, "total": 7}
        | {"delay:p95": 380, "delay:p99": 396, "delay:fairness": FAIRNESS}
        | {"level:p95": 4, "level:p99": 4}
    )
    assert rule.differences()["delay:p99"].mean == 396
    naming = Naming(comparison, "delay", ["delay=Delay"], ["delay=ms*2"])
    *_, table = tables(comparison, naming)
    assert table.header[1:4] == ["Delay:p95 (ms)", "Delay:p99 (ms)", "Delay:fairness"]
    assert [float(cell.split()[0]) for cell in table.rows[0][1:4]] == pytest.approx(
        [760, 792, FAIRNESS], rel=1e-2
    )


def test_a_flag_has_no_percentiles_in_the_table(tmp_path):
    model = MODEL.replace("factor * delay,", "delay % 3 == 0,")
    cosim(tmp_path, "run", write_scenario(tmp_path, RUN, model), "--out=run")
    assert Naming(Comparison([tmp_path / "run"])).spreads == [
        "delay:fairness", "level:p95", "level:p99",
    ]  # fmt: skip


def test_the_report_draws_each_methods_cdf(run):
    need_modules("matplotlib")
    comparison = Comparison([run])
    charts = draw_charts(comparison, Naming(comparison), Size())
    delay, level = next(c for c in charts if c.name.startswith("distributions")).figure.axes
    for line, most in zip(delay.lines, (400, 800), strict=True):
        xs, ys = line.get_data()
        assert ys == pytest.approx(np.array(xs) / most, abs=0.006)
    assert level.lines[0].get_xydata() == pytest.approx(
        np.array([[-5, 0], [-5, 0.05], [0, 0.25], [4, 1]])
    )
