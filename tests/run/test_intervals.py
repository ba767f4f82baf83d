"""An interval means what it says, and the summary hides nothing."""

import json
import math
import random
import shutil

import pytest
from support.cli import write_scenario
from support.needs import need_modules
from support.stored_runs import episode, evaluated, store

import cosimbridge as cb
from cosimbridge.analysis.comparison import Comparison, compare
from cosimbridge.analysis.estimates import Estimate
from cosimbridge.analysis.naming import Naming
from cosimbridge.analysis.report.page import write_report
from cosimbridge.analysis.report.size import Size
from cosimbridge.analysis.result_tables import footnotes, tables, to_json, to_rows
from cosimbridge.sweeps.plan import read_plan


def shown(comparison):
    """The cells of the return in the table of differences."""
    _, paired = tables(comparison, Naming(comparison))
    return [row[paired.header.index("return")] for row in paired.rows]


def claims(cells):
    pairs = [cell.replace(",", "").split(" ± ") for cell in cells if "±" in cell]
    return sum(abs(float(mean)) > float(margin) for mean, margin in pairs)


def page(comparison, folder):
    need_modules("matplotlib")
    return write_report(comparison, Naming(comparison), Size(), folder, "png").read_text()


@pytest.mark.parametrize(
    ("trainings", "tests", "least", "most"),
    [(1, 1, 0, 0), (1, 3, 0, 0), (2, 2, 1, 11), (5, 1, 1, 11)],
)
def test_two_copies_of_one_method_differ_in_5_percent_of_comparisons(
    tmp_path, trainings, tests, least, most
):
    """A training's luck is far above an episode's. Of 100, chance gives over 11 once in 200."""
    dice, cells = random.Random(0), []
    for trial in range(100):
        for method in "ab":
            for training in range(trainings):
                luck = dice.gauss(0, 10)
                for seed in range(training * tests, (training + 1) * tests):
                    values = [100 * (seed + i) + luck + dice.gauss(0, 1) for i in range(4)]
                    store(
                        tmp_path / f"{trial}/{method}{seed}",
                        evaluated(*values, phase="test", trained=0),
                        method=method, seed=seed, mode="test", source="x", source_seed=training,
                    )  # fmt: skip
        cells += shown(compare([tmp_path / str(trial)], None))
    assert sum("±" in cell for cell in cells) == (100 if trainings > 1 else 0)
    assert least <= claims(cells) <= most


# Each decision picks one of three servers, and the reward is noisy.
SERVERS = """
gym.declare("n", Box(0, 1, (3,)), Discrete(3))
random = np.random.default_rng(gym.seed)
for t in range(50):
    load, noise = random.random(3), random.normal(0, 0.5)
    gym.reward("n", 1 - load[gym.decide("n", load, time=t)] + noise)
gym.end_episode(time=50, truncated=True)
"""
SALTED = """
from cosimbridge.policies.actor_critic import ActorCritic

class Salted(ActorCritic):
    def __init__(self, observation_space, action_space, *, seed, salt):
        super().__init__(observation_space, action_space, seed=seed + salt)
"""


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_real_learner_does_not_differ_from_itself(tmp_path):
    """Five copies with other first weights, each with the default of five seeds, make ten pairs."""
    agent = "[agent.a]\nnodes = n\npolicy = salted.py:Salted\n"
    write_scenario(
        tmp_path, agent + "[run]\nepisodes = 2\neval_episodes = 10", SERVERS, salted=SALTED
    )
    (tmp_path / "b.ini").write_text("[benchmark]\nscenarios = .")
    methods = {f"m{i}": {"agent.a.options.salt": i} for i in range(5)}
    done = cb.benchmark(tmp_path / "b.ini", tmp_path / "b", methods=methods, report=False)
    cells = [c for i in range(5) for c in shown(compare([done.folder], f"m{i}"))[i:]]
    assert sum("±" in cell for cell in cells) == 10
    assert claims(cells) <= 2


def test_a_benchmark_trains_five_runs_by_default(tmp_path):
    write_scenario(tmp_path)
    (tmp_path / "b.ini").write_text("[benchmark]\nscenarios = .")
    assert [run.scenario.run.seed for run in read_plan(tmp_path / "b.ini").runs] == [0, 1, 2, 3, 4]


def test_one_trained_run_has_no_interval_against_a_rule_and_says_why(tmp_path):
    chance = evaluated(0, 1, 2.5, phase="baseline", baseline="random")
    comparison = Comparison([store(tmp_path / "a", [*evaluated(10, 11, 12), *chance])])
    assert shown(comparison) == ["-9.83"]
    assert "One trained run of m cannot show" in " ".join(footnotes(comparison, Naming(comparison)))


@pytest.mark.parametrize("knows_seed", [True, False])
def test_a_trained_run_counts_once_however_often_it_was_tested(tmp_path, knows_seed):
    sources = [("a", 7, 0), ("a", 7, 2), ("a", 7, 4), ("b", 8, 10)]
    for seed, (run, training, value) in enumerate(sources):
        played = evaluated(value, phase="test", trained=0)
        played += evaluated(1, phase="baseline", baseline="random", trained=0)
        facts = {"source": f"../{run}/checkpoints/0000{seed}", "mode": "test"}
        facts |= {"source_seed": training} if knows_seed else {}
        store(tmp_path / str(seed), played, seed=seed, method=None, **facts)
    own, chance = compare([tmp_path], "random").results
    assert own.figures()["return"] == Estimate(6, pytest.approx(4 * 12.706), 2)
    assert own.differences()["return"] == Estimate(5, pytest.approx(4 * 12.706), 2)
    assert chance.figures()["return"].count == 4


def test_infinite_samples_make_the_mean_infinite(tmp_path):
    for seed in (0, 1):
        for method, total in (("sound", 2 + seed), ("lossy", math.inf if seed else 1)):
            played = [episode("eval", 1, 0, metrics=[("", "delay", 2, total)])]
            store(tmp_path / f"runs/{method}{seed}", played, method=method, seed=seed)
    comparison = compare([tmp_path / "runs"], "sound")
    means, paired = tables(comparison, Naming(comparison))
    assert [means.rows[0][-1], paired.rows[0][-1]] == ["inf", "inf"]
    assert [row[3] for row in to_rows(comparison) if row[2] == "delay"] == [math.inf, 1.25]
    lossy = json.loads(json.dumps(to_json(comparison.results[0]), allow_nan=False))
    assert lossy["figures"]["delay"]["by_seed"] == {"0": 0.5, "1": None}
    assert "Some samples of delay are infinite with lossy" in page(comparison, tmp_path / "report")


def test_a_mean_that_leaves_out_episodes_with_no_sample_says_so(tmp_path):
    for method, counts in (("sound", (2, 2)), ("lossy", (2, 0))):
        metrics = [[("", "delay", count, 1)] if count else [] for count in counts]
        played = [episode("eval", i, 0, metrics=own) for i, own in enumerate(metrics)]
        store(tmp_path / method, played, method=method)
    assert compare([tmp_path], None).notes == [
        "Some episodes of lossy have no sample of delay, so the mean is of the others"
    ]


def test_the_order_of_a_tables_rows_does_not_matter(tmp_path):
    dice = random.Random(0)
    played = [
        episode("train", i, {f"n[{n}]": dice.random() for n in range(3)}, trained=i + 1)
        for i in range(12)
    ]
    copy = shutil.copytree(store(tmp_path / "a", played), tmp_path / "b")
    header, *lines = (copy / "episodes.csv").read_text().splitlines(keepends=True)
    dice.shuffle(lines)
    (copy / "episodes.csv").write_text("".join([header, *lines]))
    assert list(to_rows(Comparison([copy]))) == list(to_rows(Comparison([tmp_path / "a"])))


def test_runs_of_two_releases_are_not_seeds_of_one_method(tmp_path):
    store(tmp_path / "a", evaluated(1))
    now = {"format": 2, "begun_with": "0.2.0", "extended": [], "warnings": [], "learns": True}
    now["trained_with"] = {}
    store(tmp_path / "b", evaluated(9), seed=1, **now)
    store(tmp_path / "c", evaluated(5), seed=2, **now | {"extended": [4]})
    comparison = compare([tmp_path], None)
    assert [result.name for result in comparison.results] == [
        "m, cosimbridge 0.1.0",
        "m, cosimbridge 0.2.0",
        "m, cosimbridge 0.2.0, extended after=4",
    ]
    assert any("1 run got more episodes than first planned" in note for note in comparison.notes)


def test_a_runs_warnings_stand_under_its_table_and_in_its_report(tmp_path):
    texts = [f"<b> is {i}\nand more" for i in range(14)]
    comparison = Comparison([store(tmp_path / "a", evaluated(1), warnings=texts)])
    notes = footnotes(comparison, Naming(comparison))
    assert notes[-2:] == [
        "Warning: <b> is 11.",
        "See `warnings` in run.json or summary.json for 2 more.",
    ]
    assert "<p>Warning: &lt;b&gt; is 0.</p>" in page(comparison, tmp_path / "report")
