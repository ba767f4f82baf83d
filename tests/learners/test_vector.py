"""`gymnasium.make_vec`."""

import contextlib

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from support.models import ROUNDS
from support.traffic import TRAFFIC

import cosimbridge as cb


def make(name, scenario, count=2, **keys):
    env = gymnasium.make_vec(f"cosimbridge/{name}", count, scenario=scenario, **keys)
    return contextlib.closing(env)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "body", "nodes"),
    [("Turn-v0", TRAFFIC, "car[*]"), ("Joint-v0", ROUNDS, None)],
    ids=["turn", "joint"],
)
def test_it_does_what_gymnasiums_own_vector_env_does(model, name, body, nodes):
    scenario, episodes = model(body, restart=True), 0
    with (
        make(name, scenario, nodes=nodes) as ours,
        make(name, scenario, nodes=nodes, vectorization_mode="sync") as theirs,
    ):
        assert type(ours).__module__ == "cosimbridge.envs.vector"
        assert data_equivalence(ours.reset(seed=3), theirs.reset(seed=3), exact=True)
        ours.action_space.seed(0)
        for _ in range(70):
            actions = ours.action_space.sample()
            step = ours.step(actions)
            np.testing.assert_equal(step, theirs.step(actions))
            episodes += (step[2] | step[3]).sum()
    assert episodes >= 4


def test_the_simulators_work_at_the_same_time(model):
    # Neither gets past its first step unless the other has had its action too.
    scenario = model("""
        gym.declare("a", OBS, ACT)
        Path(str(gym.decide("a", [0]))).touch()
        while not (Path("1").exists() and Path("2").exists()):
            time.sleep(0.01)
        gym.end_episode()
    """)
    with make("Turn-v0", scenario, seed=0) as envs:
        envs.reset()
        with pytest.raises(cb.InvalidAction):
            envs.step([3, 9])
        assert envs.step([1, 2])[2].all()
    assert not (model.folder / "3").exists()


@pytest.mark.long
def test_after_a_crash_the_batch_needs_a_reset(model):
    scenario = model("""
        gym.declare("a", OBS, ACT)
        while not gym.decide("a", [0]):
            pass
        os._exit(3)
    """)
    with make("Turn-v0", scenario, seed=0) as envs:
        envs.reset()
        with pytest.raises(cb.SimulatorError, match="3"):
            envs.step([0, 1])
        with pytest.raises(cb.UsageError, match="reset"):
            envs.step([0, 0])
        assert envs.reset(seed=[7, 5])[1]["seed"].tolist() == [7, 5]
