"""From episodes to figures, against values worked out by hand."""

import pytest
from support.needs import need_modules
from support.stored_runs import AGENTS, episode, evaluated, store

from cosimbridge.analysis.comparison import Comparison, compare
from cosimbridge.analysis.estimates import Estimate, estimate
from cosimbridge.analysis.naming import Naming
from cosimbridge.analysis.report.page import draw_charts
from cosimbridge.analysis.report.size import Size
from cosimbridge.analysis.result_tables import footnotes, tables, to_json, to_rows
from cosimbridge.errors import UsageError
from cosimbridge.store.tables import COLUMNS


def returns(comparison):
    return {r.name: r.figures()["return"].mean for r in comparison.results}


def charts(comparison, size=None, **naming):
    need_modules("matplotlib")
    drawn = draw_charts(comparison, Naming(comparison, **naming), size or Size())
    return {chart.name.strip(): chart.figure for chart in drawn}


def intervals(panel):
    """Each error bar of a panel whose values run along x, as (low, high)."""
    bars = [container.lines[2][0].get_segments()[0] for container in panel.containers]
    return [pytest.approx((low[0], high[0]), abs=1e-3) for low, high in bars]


@pytest.fixture
def two_methods(tmp_path):
    """Seeds differ far more than methods do: b is better by 1, 2 and 3."""
    for seed, level in enumerate((0, 100, 200)):
        store(tmp_path / f"a{seed}", evaluated(level - 5, level + 5), method="a", seed=seed)
        better = evaluated(level - 4 + seed, level + 6 + seed)
        store(tmp_path / f"b{seed}", better, method="b", seed=seed)
    return tmp_path


@pytest.mark.parametrize(
    ("count", "student"),
    [(2, 12.706), (3, 4.303), (5, 2.776), (11, 2.228), (12, 2.201), (31, 2.042), (121, 1.980)],
)
def test_intervals_follow_students_table(count, student):
    found = Estimate.of([0.0] * (count - 1) + [float(count)])
    assert (found.mean, found.margin) == (1, pytest.approx(student, abs=1e-3))


def test_a_small_margin_is_not_rounded_to_nothing():
    assert estimate(Estimate(1000.0, 0.04, 3)) == "1,000.00 ± 0.04"
    assert estimate(Estimate(1000.0, 41.2, 3)) == "1,000 ± 41"


def test_pairing_finds_a_difference_that_the_means_hide(two_methods):
    comparison = compare([two_methods], None)
    a, b = map(to_json, comparison.results)
    assert b["figures"]["return"]["by_seed"] == {"0": 1, "1": 102, "2": 203}
    assert b["figures"]["return"]["margin"] == pytest.approx(4.303 * 101 / 3**0.5)
    margin = pytest.approx(4.303 / 3**0.5)
    assert b["differences"]["return"] == {"mean": 2, "margin": margin, "count": 3}
    assert (a["reference"], a["differences"], b["reference"]) == (None, {}, "a")
    header, _, row = to_rows(comparison)
    assert header[:6] == ["scenario", "method", "figure", "mean", "margin", "seeds"]
    assert row[3:] == [102, b["figures"]["return"]["margin"], 3, "eval", "", "a", 2, margin, 3]
    assert list(tables(comparison, Naming(comparison)))[1].rows == [["b", "3", "2.00 ± 2.48"]]
    assert intervals(charts(comparison)["differences"].axes[0]) == [(2 - 2.484, 2 + 2.484)]


def test_the_reference_can_be_chosen(two_methods):
    assert compare([two_methods], "b").results[0].differences()["return"].mean == -2
    with pytest.raises(UsageError, match="the reference c is none of the methods; known: a, b"):
        compare([two_methods], "c")


def test_pairs_are_the_seeds_and_episodes_that_both_have_finished(tmp_path):
    store(tmp_path / "a0", evaluated(10, 1000), method="a")
    store(tmp_path / "a1", evaluated(5000), method="a", seed=1)
    crashed = episode("eval", 101, 3, episode_end="crashed")
    store(tmp_path / "b0", [*evaluated(11), crashed], method="b")
    store(tmp_path / "b2", evaluated(-7000), method="b", seed=2)
    comparison = compare([tmp_path], None)
    assert comparison.results[1].differences() == {"return": Estimate(1, None, 1)}
    assert comparison.notes == ["Left out: 1 crashed or stopped episode (1 eval)"]


def test_each_seed_counts_once_however_many_episodes_it_has(tmp_path):
    store(tmp_path / "a", evaluated(0, 0, 0))
    store(tmp_path / "b", evaluated(8), seed=1)
    store(tmp_path / "c", evaluated(1000), seed=1)
    comparison = compare([tmp_path], None)
    assert returns(comparison) == {"m": 4}
    assert comparison.notes == ["Left out: 1 run with the settings and the seed of another"]


def test_a_single_run_of_a_rule_has_intervals_over_its_episodes(tmp_path):
    chance = evaluated(0, 1, 5, phase="baseline", baseline="random")
    comparison = Comparison([store(tmp_path / "a", [*evaluated(1, 2, 3), *chance], learns=False)])
    drawn = charts(comparison)
    assert intervals(drawn["results"].axes[0]) == [(2 - 2.484, 2 + 2.484), (2 - 6.573, 2 + 6.573)]
    assert intervals(drawn["differences"].axes[0]) == [(-4.303, 4.303)]
    assert next(tables(comparison, Naming(comparison))).title.startswith("Means over episodes")


def test_a_failed_runs_training_is_not_mixed_with_evaluations(tmp_path):
    store(tmp_path / "a", evaluated(10))
    store(tmp_path / "b", [episode("train", 1, -90)], seed=1, status="failed")
    store(tmp_path / "c", evaluated(-50), seed=2, status="running")
    comparison = compare([tmp_path], None)
    assert (returns(comparison), comparison.notes) == ({"m": 10}, ["Left out: 2 unfinished runs"])
    alone = Comparison([tmp_path / "b"])
    assert (returns(alone), alone.notes) == ({"m": -90}, ["These are from 1 unfinished run"])


def test_methods_of_different_phases_are_not_paired(tmp_path):
    store(tmp_path / "a", evaluated(10), method="a")
    store(tmp_path / "b", [episode("train", 100, 3)], method="b")
    comparison = compare([tmp_path], None)
    (table,) = tables(comparison, Naming(comparison))
    assert [row[:2] for row in table.rows] == [["evaluation", "a"], ["end of training", "b"]]
    assert "Some rows of b have no episodes to pair with a" in " ".join(
        footnotes(comparison, Naming(comparison))
    )


def test_a_result_is_the_last_evaluation_or_the_end_of_training(tmp_path):
    training = [episode("train", i, i, trained=i + 1) for i in range(100)]
    early, late = evaluated(-1, trained=50), evaluated(7, trained=100)
    crashed = evaluated(7, trained=100, episode_end="crashed")
    cases = [
        ([*training, *early, *late], {"m": 7}),
        ([*training, *early], {"m": 94.5}),
        (training[:20], {"m": 17}),
        ([*training, *early, *crashed], {}),
    ]
    for place, (episodes, expected) in enumerate(cases):
        assert returns(Comparison([store(tmp_path / str(place), episodes)])) == expected


def test_an_episode_that_was_played_twice_counts_once(tmp_path):
    episodes = [episode("eval", 1, 0), episode("eval", 2, 6), episode("eval", 2, 6)]
    comparison = Comparison([store(tmp_path / "a", episodes)])
    assert (returns(comparison), len(comparison.runs[0].final())) == ({"m": 3}, 2)


@pytest.mark.parametrize("end", ["crashed", "stopped"])
def test_an_episode_that_was_cut_short_is_in_no_mean(tmp_path, end):
    episodes = [episode("train", 1, -20), episode("train", 2, -3, trained=2, end=end)]
    assert returns(Comparison([store(tmp_path / "a", episodes)])) == {"m": -20}


def test_agents_that_always_stop_early_still_have_a_result(tmp_path):
    episodes = [episode("train", 2, -3, end="stopped")]
    assert returns(Comparison([store(tmp_path / "a", episodes)])) == {"m": -3}


def test_a_metric_is_the_networks_or_else_pooled_over_the_nodes(tmp_path):
    nodes = [("n[0]", "delay", 1, 10), ("n[1]", "delay", 3, 2), ("n[0]", "load", 1, 9)]
    metrics = [*nodes, ("", "load", 2, 1), ("", "return", 1, 5)]
    run = store(tmp_path / "a", [episode("eval", 1, 4, metrics=metrics)])
    assert Comparison([run]).results[0].samples == {
        0: {"return": 4, "delay": 3, "load": 0.5, "return (metric)": 5}
    }


def test_the_common_team_is_whoever_learns_in_any_method(tmp_path):
    def agents(**policies):
        own = {f"agent.{k}": {"nodes": f"{k}[*]", "policy": v} for k, v in policies.items()}
        return {"sections": own, "team": list(policies)}

    episodes = evaluated({"a[0]": 1, "b[7]#2": 10, "c[0]": 100})
    store(tmp_path / "1", episodes, method="first", **agents(a="q-learning"))
    store(tmp_path / "2", episodes, method="second", **agents(b="q-learning"))
    store(tmp_path / "3", episodes, method="none", **agents(a="random", c="random"))
    assert returns(compare([tmp_path], None)) == {"first": 11, "second": 11, "none": 11}
    store(tmp_path / "4", episodes, method="named", sections={"run": {"team": "c[*]"}})
    assert set(returns(compare([tmp_path], None)).values()) == {100}


@pytest.mark.parametrize(
    "sections",
    [{"simulator.parameters": {"load": "9"}}, {"agent.b": {"nodes": "*", "policy": "random"}}],
)
def test_baselines_of_other_settings_stay_apart(tmp_path, sections):
    def played(own, chance):
        return [*evaluated(own), *evaluated(chance, phase="baseline", baseline="random")]

    store(tmp_path / "a", played(5, 1), method="a")
    store(tmp_path / "b", played(6, 1), method="b", sections={"agent.a.options": {"x": "1"}})
    store(tmp_path / "c", played(-40, -50), method="c", sections=sections)
    comparison = compare([tmp_path], "random")
    assert returns(comparison) == {
        "a": 5, "b": 6, "c": -40, "random (beside a, b)": 1, "random (beside c)": -50
    }  # fmt: skip
    assert [r.differences()["return"].mean for r in comparison.results[:3]] == [4, 5, 10]


def test_baselines_of_a_test_and_of_an_evaluation_stay_apart(tmp_path):
    for name, phase, value in (("train", "eval", 1), ("test", "test", 9)):
        chance = evaluated(value, phase="baseline", baseline="random")
        store(tmp_path / name, [*evaluated(0, phase=phase), *chance], method=None, mode=name)
    found = {(r.point.phase, r.samples[0]["return"]) for r in compare([tmp_path], None).results}
    assert found == {("eval", 0), ("eval", 1), ("test", 0), ("test", 9)}


def test_baselines_are_drawn_with_evaluations_and_not_with_training(tmp_path):
    episodes = []
    for trained in (1, 2):
        episodes += [episode("train", trained, trained, trained=trained)]
        episodes += evaluated(10 * trained, 30 * trained, trained=trained)
    episodes += evaluated(7, 9, phase="baseline", baseline="random", trained=2)
    drawn = charts(Comparison([store(tmp_path / "a", episodes)]))
    lines = {n: [list(x.get_ydata()) for x in drawn[n].axes[0].lines] for n in drawn}
    assert (lines["learning"], lines["evaluation"]) == ([[1, 2]], [[20, 40], [8, 8]])


def test_a_long_runs_curve_pools_its_episodes_and_has_a_band_over_seeds(tmp_path):
    for seed in (0, 1):
        episodes = [episode("train", i, i + 2 * seed, trained=i) for i in range(1, 401)]
        store(tmp_path / str(seed), episodes, seed=seed)
    panel = charts(compare([tmp_path], None))["learning"].axes[0]
    assert panel.lines[0].get_xydata()[[0, -1]].tolist() == [[2, 2.5], [400, 400.5]]
    band = panel.collections[0].get_paths()[0].vertices
    assert (band[:, 1].min(), band[:, 1].max()) == pytest.approx((2.5 - 12.706, 400.5 + 12.706))


def test_each_condition_has_its_result_and_its_curve(tmp_path):
    turn = [("low", 1), ("high", 11)]
    episodes = [
        episode("train", i, turn[i % 2][1] + i, trained=i + 1, condition=turn[i % 2][0])
        for i in range(4)
    ]
    episodes += [episode("eval", 9, value, trained=4, condition=name) for name, value in turn]
    comparison = Comparison([store(tmp_path / "a", episodes)])
    found = {r.point.condition: r.samples[0]["return"] for r in comparison.results}
    assert found == {"": 6, "low": 1, "high": 11}
    drawn = charts(comparison)
    curves = {p.get_title(): p.lines[0].get_xydata().tolist() for p in drawn["learning"].axes}
    assert curves == {"low": [[2, 1], [4, 3]], "high": [[2, 12], [4, 14]]}
    assert list(drawn["conditions"].axes[0].lines[0].get_ydata()) == [1, 11]


def test_a_sweep_is_drawn_in_order_and_one_that_changes_nothing_is_noticed(tmp_path):
    for name, load, value in (("a", "10Hz", 3), ("b", "9Hz", 5), ("c", "2Hz", 5)):
        store(tmp_path / name, evaluated(value), values={"simulator.parameters.load": load})
    comparison = compare([tmp_path], None)
    panel = charts(comparison)["sweep load"].axes[0]
    assert panel.lines[0].get_xydata().tolist() == [[2, 5], [9, 5], [10, 3]]
    assert panel.get_xlabel() == "load (Hz)"
    assert comparison.notes == [
        "m has exactly the same results for several values of simulator.parameters.load"
    ]


def test_sizes_labels_and_units(two_methods):
    comparison = compare([two_methods], None)
    naming = {"labels": ["b=Ours", "return=Reward"], "units": ["return=k*0.001"]}
    figure = charts(comparison, Size.read("8.89 x 5.08 cm"), **naming)["results"]
    (panel,) = figure.axes
    assert figure.get_size_inches() == pytest.approx([3.5, 2])
    assert [label.get_text() for label in panel.get_yticklabels()] == ["a", "Ours"]
    assert (panel.get_title(), intervals(panel)[0]) == ("Reward (k)", (0.1 - 0.248, 0.1 + 0.248))
    assert Size.read("column").width == 3.5


@pytest.mark.parametrize(
    ("naming", "complaint"),
    [({"labels": ["retrun=x"]}, "did you mean return"), ({"labels": ["a"]}, "expected NAME=TEXT"),
     ({"units": ["a=s"]}, "nothing is called a"), ({"units": ["return=s*0,5"]}, "a comma"),
     ({"figures": "delay"}, "no figure delay")],
)  # fmt: skip
def test_a_name_that_fits_nothing_is_refused(two_methods, naming, complaint):
    with pytest.raises(UsageError, match=complaint):
        Naming(compare([two_methods], None), **naming)


def test_the_end_of_training_has_every_condition(tmp_path):
    episodes = [episode("train", i, i, trained=i + 1, condition=f"c{i}") for i in range(7)]
    assert Comparison([store(tmp_path / "a", episodes)]).results[0].samples[0]["return"] == 3


def test_a_runs_own_team_has_only_the_nodes_that_its_learners_played(tmp_path):
    episodes = evaluated({"n[0]": 1, "n[1]": 10, "n[2]": 100})
    first = {"agent.a": {"nodes": "n[0]", "policy": "random"}, "agent.b": AGENTS["agent.a"]}
    run = store(tmp_path / "a", episodes, sections=first, team=["b"], nodes="n[0..1]")
    assert returns(Comparison([run])) == {"m": 10}


def test_intervals_are_over_episodes_only_if_no_method_has_more_seeds(two_methods):
    store(two_methods / "c", evaluated(1, 2), method="c")
    comparison = compare([two_methods], None)
    table = next(tables(comparison, Naming(comparison)))
    assert [row[1:] for row in table.rows] == [
        ["3", "100 ± 248"],
        ["3", "102 ± 251"],
        ["1", "1.50"],
    ]


@pytest.mark.parametrize(
    ("sections", "count"), [({"agent.a": {"nodes": "n[0]", "policy": "q-learning"}}, 1), ({}, 2)]
)
def test_baselines_for_other_nodes_or_episodes_stay_apart(tmp_path, sections, count):
    for method, own, values in (("a", {}, [1]), ("b", sections, [1] * count)):
        chance = evaluated(*values, phase="baseline", baseline="random")
        store(tmp_path / method, [*evaluated(*values), *chance], method=method, sections=own)
    assert list(returns(compare([tmp_path], None)))[2:] == [
        "random (beside a)",
        "random (beside b)",
    ]


def test_runs_of_no_benchmark_are_swept_by_the_simulators_keys(tmp_path):
    for load in (1, 2):
        sections = {"simulator.parameters": {"load": str(load)}}
        store(tmp_path / str(load), evaluated(load, load + 2), method=None, sections=sections)
    (bars,) = charts(compare([tmp_path], None))["sweep load"].axes[0].containers
    ends = [segment[:, 1].tolist() for segment in bars.lines[2][0].get_segments()]
    assert ends == [pytest.approx([mean - 12.706, mean + 12.706]) for mean in (2, 3)]


def test_the_curves_of_nodes_and_rounds(tmp_path):
    episodes, lives = [], {"n[0]": 1, "n[1]": 2, "n[1]#2": 4}
    for trained in (1, 2):
        metrics = [("n[1]", "delay", 1, 1), ("n[1]#2", "delay", 1, 5)]
        episodes += [episode("train", trained, lives, trained, metrics)]
        episodes += evaluated(10 * trained, trained=trained)
    run = store(tmp_path / "a", [*episodes, *evaluated(3, phase="baseline", baseline="random")])
    (run / "rounds.csv").write_text(
        f"{COLUMNS['rounds'].partition(',episode,')[0]}\n"  # As the first release wrote it.
        "1,1,a,x,merged,1,0,0,1,0,,\n1,1,a,y,lost,1,0,0,3,0,,\n"
        "2,2,a,x,merged,1,0,0,4,0,,\n2,2,a,y,merged,1,0,0,4,0,,\n"
    )
    comparison = Comparison([run])
    assert comparison.runs[0].episodes[0].shares["n[1]"].metrics == {"delay": [6, 2]}
    drawn = charts(comparison, units=["return=x*2"])
    lines = {n: [list(x.get_ydata()) for p in drawn[n].axes for x in p.lines] for n in drawn}
    assert lines["nodes"] == [[2, 2], [6, 6]]
    assert lines["rounds"] == [[1, 2], [2, 4], [20, 40]]
    assert lines["evaluation"] == [[20, 40], [6, 6]]


@pytest.mark.parametrize(
    ("other", "names"),
    [({"files": {"model.py": "bbbb00"}}, ["m, model.py aaaa", "m, model.py bbbb"]),
     ({"sections": {"simulator.parameters": {"cost": "9"}}}, ["m", "m, cost=9"]),
     ({"seed": 0, "source": "../B/checkpoints/7"}, ["m, from A", "m, from B"])],
)  # fmt: skip
def test_runs_of_other_files_keys_or_checkpoints_are_not_seeds_of_one_method(
    tmp_path, other, names
):
    facts = {"files": {"model.py": "aaaa00"}, "source": "../A/checkpoints/7"}
    store(tmp_path / "1", evaluated(1), **facts)
    store(tmp_path / "2", evaluated(-900), **facts | {"seed": 1} | other)
    assert returns(compare([tmp_path], None)) == dict(zip(names, (1, -900), strict=True))


def test_a_users_rule_that_does_not_learn_does_not_widen_the_team(tmp_path):
    episodes = evaluated({"n[0]": 1, "x": 10})
    sections = {"agent.b": {"nodes": "x", "policy": "rule.py:Rule"}}
    store(tmp_path / "1", episodes, method="a", sections=sections, learns=True)
    store(tmp_path / "2", episodes, method="b", sections=sections, learns=False, team=["a", "b"])
    assert returns(compare([tmp_path], None)) == {"a": 1, "b": 1}
