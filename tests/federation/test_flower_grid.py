"""An unchanged Flower app over a simulator, with times and models that are known beforehand."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import supervised
from support.cli import cosim
from support.needs import need_modules
from support.pages import SHELL
from support.supervised import cells, scores

import cosimbridge as cb
from cosimbridge.analysis.comparison import Comparison

APP = Path(__file__).with_name("flower_app")
# With the weights 1, 2 and 3, a round adds (0 + 2 + 6) / 6 to the model.
THREE = {"a": {"link": 1}, "b": {"link": 2}, "c": {"link": 3}}

pytestmark = pytest.mark.long


@pytest.fixture
def play(tmp_path, monkeypatch):
    need_modules("flwr", "pandas", "matplotlib")
    monkeypatch.chdir(tmp_path)

    def run(plan, length=1000, *, config=None, more=None, **keys):
        more = {"federation.flower": config or {}, **(more or {})}
        return supervised.run(tmp_path, plan, length, task=None, flower=str(APP), more=more, **keys)

    return run


def test_a_round_takes_the_time_of_its_slowest_client_and_gives_the_weighted_mean(play):
    plan = THREE | {"c": {"link": 3, "come": 4.5}}
    run = play(plan, compute_time="2s", compute_power="5W", target="w >= 2", processes=2)
    # Flower looks for its third node each second. A round is 3 + 2 + 3 s, an evaluation 3 + 3 s.
    expected = [(0, 0, 0), (1, 13, pytest.approx(4 / 3)), (2, 27, pytest.approx(8 / 3))]
    assert scores(run) == expected
    assert scores(run, "clients.calls") == [(1, 13, 2), (2, 27, 4)]
    assert scores(run, "training.partitions") == [(1, 13, 3), (2, 27, 3)]
    columns = "client", "status", "samples", "started", "ended", "sim_time", "joules"
    assert cells(run.rounds[run.rounds["round"] == 0], *columns) == [
        ("a", "merged", 1, 5, 13, 9, 10),
        ("b", "merged", 2, 5, 13, 11, 10),
        ("c", "merged", 3, 5, 13, 13, 10),
    ]
    sizes = run.transfers.groupby("kind")["bytes"]
    assert sizes.count().to_dict() == {"model": 6, "update": 6, "request": 6, "reply": 6}
    assert 8000 < sizes.min()["update"] < 8400
    assert run.evaluations["episode"].unique().tolist() == [0]


def test_the_rounds_count_on_when_an_app_starts_a_second_strategy(play):
    run = play(THREE, config={"server": "twice"})
    # A round is 3 + 1 + 3 s, and an evaluation 3 + 3 s.
    assert scores(run) == [(n, max(13 * n - 6, 0), pytest.approx(n * 4 / 3)) for n in range(5)]
    assert run.rounds["round"].tolist() == sorted([0, 1, 2, 3] * 3)


def test_an_episodes_end_costs_fixed_clients_time_but_no_round(play):
    """It cuts off requests, work and replies. A client still gets each message once."""
    run = play(THREE, 9, compute_time="2s")
    figures = run.evaluations.groupby("name")["value"].agg(list)
    assert figures["w"] == pytest.approx([0, 4 / 3, 8 / 3])
    assert figures["clients.calls"] == [2, 4]
    assert run.evaluations["episode"].max() > 1
    assert (run.rounds["status"] == "merged").sum() == 6


def test_the_old_api_asks_all_its_clients_at_once_and_its_timeout_is_simulated(play):
    """A pool of real threads would ask at most 32."""
    plan = {f"n{k}": {"link": 1, "come": 0 if k < 39 else 2.5} for k in range(40)}
    config = {"server": "old", "nodes": 40, "slow": 39, "timeout": 30}
    run = play(plan, config=config, model_size="1MB")
    step = sum(k * (k + 1) for k in range(39)) / sum(range(1, 40))
    assert scores(run) == [
        (0, 0, 0),
        (1, 33, pytest.approx(step)),
        (2, 63, pytest.approx(2 * step)),
    ]
    assert (
        cells(run.rounds[run.rounds["status"] != "merged"], "client", "status")
        == [("n39", "dropped")] * 2
    )
    assert run.rounds[run.rounds["status"] == "merged"]["sim_time"].unique().tolist() == [6, 36]
    assert set(run.transfers["bytes"]) == {1_000_000}


def test_an_app_that_polls_by_its_own_clock_hears_of_replies_losses_and_departures(play, tmp_path):
    plan = {"car1": {"link": 2}, "car2": {"link": None}, "car3": {"link": 20, "come": 5, "go": 12}}
    # The app's last sleep goes on in a second episode.
    run = play(plan, 120, config={"server": "by_hand"}, partitions=3)
    seen = json.loads((tmp_path / "seen.json").read_text())
    times = {name: each[0] if isinstance(each, list) else each for name, each in seen.items()}
    expected = {"nodes": 5, "999": 5, "3": 5.25, "2": 10, "4": 12, "end": 165}
    assert times == pytest.approx(expected, abs=0.11)
    # Flower's codes for a message and for a node that are not available.
    assert [seen[node][1] for node in ("2", "3", "4", "999")] == [None, 3, 5, 5]
    assert cells(run.rounds, "client", "status") == [
        ("car2", "lost"),
        ("car1", "merged"),
        ("car3", "left"),
    ]
    assert len(run.episodes) == 2
    # It has no figures, and no return either.
    cosim(tmp_path, "report", "run")
    assert "updates a round" in (run.folder / "report/report.html").read_text()


def test_one_seed_gives_one_run_and_clients_do_not_seed_the_servers_choice(play):
    plan = {f"n{k}": {} for k in range(8)} | {"far": {"in_reach": False}}
    config = {"num-server-rounds": 5, "fraction": 0.25, "nodes": 2, "slow": 0, "timeout": 10}
    baseline = {"run": {"baselines": "perfect"}}
    run = play(plan, config=config, more=baseline)
    # This network is perfect too, and the baseline's app runs in new processes.
    for name in ("w", "clients.noise"):
        assert scores(run, name, episode=1) == scores(run, name)
    rounds = run.rounds[run.rounds["episode"] == 0]
    asked = rounds[rounds["status"].isin(["merged", "dropped"])].groupby("round")["client"]
    assert asked.count().tolist() == [2] * 5
    assert asked.agg(frozenset).nunique() > 3
    assert set(rounds[rounds["client"] == "far"]["status"]) == {"unreachable"}


def test_the_model_that_an_app_saves_is_that_of_the_run_and_no_input(play, tmp_path):
    (tmp_path / "model.txt").write_text("of an earlier run")
    # Only on the perfect network does the update of c arrive in time.
    plan, more = THREE | {"c": {"link": None}}, {"run": {"baselines": "perfect"}}
    run = play(plan, 6, more=more)
    assert len(run.episodes) > 3
    assert float((tmp_path / "model.txt").read_text()) == pytest.approx(2 * 2 / 3)
    assert not run.record["warnings"]
    found = {r.name: r.figures()["w"].mean for r in Comparison([run.folder]).results}
    assert sorted(found.values()) == pytest.approx([4 / 3, 8 / 3])
    assert found["perfect"] == pytest.approx(8 / 3)


def test_the_page_runs_an_app_over_the_street(tmp_path, examples):
    need_modules("flwr", "pandas", "matplotlib")
    (script,) = examples
    shutil.copytree(APP, tmp_path / "my-app")
    subprocess.run([*SHELL, script], cwd=tmp_path, check=True)
    (folder,) = tmp_path.glob("runs/*/run.json")
    run = cb.load_run(folder.parent)
    merged = run.rounds[run.rounds["status"] == "merged"]
    steps = merged.groupby("round")["samples"].agg(lambda n: (n * (n - 1)).sum() / n.sum())
    assert [w for _, _, w in scores(run)] == pytest.approx([0, *steps.cumsum()])
    assert len(steps) == 5
    partitions = [value for _, _, value in scores(run, "training.partitions")]
    assert partitions == pytest.approx([20] * 5)


def test_a_client_that_raises_ends_the_run_with_its_name_and_traceback(play):
    with pytest.raises(cb.CosimError, match="ClientApp of b raised ZeroDivisionError") as caught:
        play(THREE, config={"fails": 1})
    assert "known/client.py" in caught.value.trace


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"server": "own_thread"}, "from a thread of its own"),
        ({}, "a message to c and its reply take longer than a whole episode"),
        ({"nodes": 4}, "has sent nothing for a whole episode"),
        ({"node": 4}, "node in .* is not in the app's run config; did you mean nodes"),
    ],
)
def test_what_could_never_end_is_an_error(play, config, words):
    with pytest.raises(cb.CosimError, match=words):
        play(THREE, 5, config=config)


def test_the_split_of_the_data_is_not_guessed_for_clients_that_come_and_go(play):
    with pytest.raises(cb.ScenarioError, match=r"set partitions in \[federation\]"):
        play({f"car{k}": {} for k in range(3)})


def test_keys_that_the_app_decides_are_refused(play, tmp_path):
    with pytest.raises(cb.ScenarioError, match=r"deadline in \[federation\]: .*the app decides"):
        play(THREE, deadline="5s")
    with pytest.raises(cb.ScenarioError, match="sends each client its own copy"):
        play(THREE, broadcast=True)
    with pytest.raises(cb.ScenarioError, match="cannot train alone"):
        play(THREE, more={"run": {"baselines": "alone"}})
    with pytest.raises(cb.ScenarioError, match=r"there is no pyproject\.toml in .*nowhere"):
        supervised.run(tmp_path, THREE, task=None, flower="nowhere")
