"""`dataset = yes`, read back by Minari itself."""

import shutil

import numpy as np
import pytest
from support.cli import LEARNERS, ROOT, rows, write_scenario
from support.needs import need_modules
from support.uneven import RUN, uneven

import cosimbridge as cb

KEPT = {"overrides": {"run.dataset": True}, "progress": False}


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Gives a run's data sets by name: each life's metadata and episode."""
    need_modules("minari", "pandas")
    import minari

    monkeypatch.chdir(tmp_path)

    def read(run):
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(run.folder / "datasets"))
        found = {name: minari.load_dataset(name) for name in minari.list_local_datasets()}
        return {
            name: list(zip(each.storage.get_episode_metadata(range(len(each))), each, strict=True))
            for name, each in found.items()
        }

    return read


def lives(datasets):
    every = [(facts, life) for each in datasets.values() for facts, life in each]
    return sorted((f["episode"], f["node"], f["seed"], len(e), e.rewards.sum()) for f, e in every)


def in_the_table(run, keep=lambda row: row["agent"]):
    return sorted(
        (int(r["episode"]), r["node"], int(r["seed"]), int(r["steps"]), float(r["return"]))
        for r in filter(keep, rows(run.folder))
    )


def test_the_simulators_forced_choices_make_a_data_set(tmp_path, read):
    scenario = uneven(tmp_path, "[simulator.parameters]\nforced = 1\nlate = 1\n")
    run = cb.run(scenario, episodes=2, **KEPT)
    datasets = read(run)
    assert list(datasets) == ["all-train-v0"]
    assert lives(datasets) == in_the_table(run)
    for facts, life in datasets["all-train-v0"]:
        times, is_car = life.infos["sim_time"], facts["node"].startswith("car")
        assert (life.actions == (life.observations[:-1].argmax(1) + times[:-1] % 2) % 4).all()
        assert life.infos["forced"][:-1].all()
        assert (life.infos["state"][:-1, 0] == times[:-1]).all()
        assert life.terminations.tolist() == [False] * (len(life) - 1) + [is_car]
        assert life.truncations[-1] != is_car
        assert facts["late_reward"] == 0.25 * is_car
        assert facts["early_reward"] == 0.125 * (facts["node"] == "n[1]")


@pytest.mark.long
def test_a_resumed_run_has_each_life_once(tmp_path, read, caplog):
    class Failing:
        def on_episode(self, episode):
            if episode.number == 5:
                raise KeyboardInterrupt

    scenario = uneven(tmp_path, f"{LEARNERS}{RUN}baselines = random, simulator\n")
    assert (before := lives(read(first := cb.run(scenario, "a", episodes=2, **KEPT))))
    assert "nodes-baseline-simulator-v0 leaves out each life" in caplog.text
    with pytest.raises(KeyboardInterrupt):
        cb.run(scenario, "a", recover=True, callbacks=[Failing()], **KEPT)
    assert lives(read(first)) == before
    run = cb.run(scenario, "a", recover=True, **KEPT)
    datasets = read(run)
    assert list(datasets) == ["nodes-baseline-random-v0", "nodes-eval-v0", "nodes-train-v0"]
    assert lives(datasets) == in_the_table(run, lambda row: row["policy"] != "simulator")
    assert len(datasets["nodes-train-v0"]) == 4 * 3
    with pytest.raises(cb.UsageError, match=r"run\.dataset was true"):
        cb.run(scenario, "a", recover=True)
    import minari

    # One that the user has made beside them is not the run's to remove.
    minari.combine_datasets([minari.load_dataset("nodes-train-v0")], "mine-v0")
    assert list(read(cb.run(scenario, "a", episodes=0, overwrite=True))) == ["mine-v0"]


def test_a_stored_run_goes_on_and_its_data_set_has_the_old_episode_too(tmp_path, read):
    shutil.copytree(ROOT / "tests/stored/with-transitions", tmp_path, dirs_exist_ok=True)
    # With the defaults that it began with, its first update needs 64 transitions.
    run = cb.run(out="run", recover=True, episodes=13, progress=False)
    assert lives(read(run)) == in_the_table(run)
    assert [life[0] for life in lives(read(run))] == sorted([*range(13)] * 2)


NESTED = """
seen = Dict([("z", Box(0, 255, (32, 32), np.uint8)), ("a", Tuple([Discrete(9), MultiBinary(2)]))])
gym.declare("big", seen, MultiDiscrete([2, 3]))
gym.declare("small[0..1]", OBS, ACT)
gym.declare_state(Dict({"t": Discrete(9)}))
for t in range(3):
    image = np.random.default_rng(t).integers(256, size=(32, 32), dtype=np.uint8)
    mask = {"action_mask": ([0, 1], [0, 0, 1])} if t == 1 else {}
    gym.decide("big", {"z": image, "a": (t, [0, 1])}, time=t, **mask)
    gym.state({"t": t + 1})
    gym.reward("big", 1 + t, decision=0)
    gym.reward("small[1]", gym.decide("small[1]", [t], time=t + 0.5))
if gym.seed == 0:
    os._exit(3)
gym.end_episode(time=3)
"""


def test_nested_spaces_masks_credits_and_a_crash_on_two_simulators(tmp_path, read):
    rest = "on_crash = truncate\n[run]\nsimulators = 2\nepisodes = 2\nseed = 0\n"
    with pytest.warns(cb.CosimWarning, match="exited with status 3"):
        run = cb.run(write_scenario(tmp_path, rest, NESTED), policy="random", **KEPT)
    datasets = read(run)
    assert list(datasets) == ["all-big-train-v0", "all-small_0-train-v0"]
    assert lives(datasets) == in_the_table(run)
    (crashed, _), (facts, life) = datasets["all-big-train-v0"]
    assert (crashed["end"], facts["end"]) == ("crashed", "terminated")
    image = np.random.default_rng(1).integers(256, size=(32, 32), dtype=np.uint8)
    assert (life.observations["z"][1] == image).all()
    assert life.observations["a"][0].tolist() == [0, 1, 2, 2]
    assert life.infos["action_mask"][:2].tolist() == [[1] * 5, [0, 1, 0, 0, 1]]
    assert life.actions[1].tolist() == [1, 2]
    assert life.rewards.tolist() == [1, 2, 3]
    assert life.infos["credited_reward"].tolist() == [0, 6, 0, 0]
    assert life.infos["has_state"].tolist() == [False, True, True, True]
    assert life.infos["state"]["t"].tolist() == [0, 1, 2, 3]


def test_a_key_that_minari_cannot_store_is_refused_at_once(tmp_path, read):
    scenario = write_scenario(tmp_path, "", NESTED.replace('"t"', '"Mb/s"'))
    with pytest.raises(cb.ScenarioError, match="cannot store the key 'Mb/s'"):
        cb.run(scenario, "a", **KEPT)
    assert not (tmp_path / "a/episodes/00000").exists()


@pytest.mark.slow
def test_a_function_that_owns_its_loop_is_refused(tmp_path, read):
    with pytest.raises(cb.ScenarioError, match=r"dataset in \[run\] cannot work"):
        cb.run(uneven(tmp_path, ""), policy=lambda env: None, nodes="n[0]", **KEPT)
