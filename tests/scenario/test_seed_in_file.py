"""Envs that take their seed from [run] do not play each other's episodes."""

import contextlib

import gymnasium
import pytest
from support.needs import need_modules

import cosimbridge as cb

pytestmark = pytest.mark.long

TURN = "cosimbridge/Turn-v0"


@pytest.fixture
def scenario(model):
    plain = model('gym.declare("a", OBS, ACT)\ngym.decide("a", [0])\ngym.end_episode()')
    return cb.Scenario.from_dict(plain.to_dict() | {"run": {"seed": 5}}, plain.folder)


def first_seed(env, seed=None):
    info = env.reset(seed=seed)[1]
    return info.get("a", info)["seed"]


@pytest.mark.parametrize("way", ["Turn-v0", "proxy", "pettingzoo"])
def test_two_envs_differ_and_one_alone_has_the_seed_of_the_file(scenario, way):
    def make():
        if way == "proxy":
            return stack.enter_context(cb.MasterEnv(scenario)).proxy("a")
        if way == "Turn-v0":
            return stack.enter_context(gymnasium.make(TURN, scenario=scenario))
        need_modules("pettingzoo")
        from cosimbridge.adapters.pettingzoo import parallel_env

        return stack.enter_context(parallel_env(scenario))

    with contextlib.ExitStack() as stack:
        evaluating, training = make(), make()
        assert [first_seed(training), first_seed(evaluating)] == [5, 6]
    with contextlib.ExitStack() as stack:
        assert first_seed(make()) == 5


def test_a_seed_that_is_given_holds_and_others_avoid_it(scenario):
    with contextlib.ExitStack() as stack:
        a, b, c = (
            stack.enter_context(gymnasium.make(TURN, scenario=scenario, **given))
            for given in ({}, {}, {"seed": 5})
        )
        assert [first_seed(a, seed=5), first_seed(b), first_seed(c)] == [5, 6, 5]


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync", "async"])
def test_a_vector_env_and_an_env_beside_it_all_differ(scenario, mode):
    envs = gymnasium.make_vec(TURN, 2, vectorization_mode=mode, scenario=scenario)
    with contextlib.closing(envs), gymnasium.make(TURN, scenario=scenario) as beside:
        seeds = [*envs.reset()[1]["seed"], first_seed(beside)]
    assert len(set(seeds)) == 3
    assert mode == "async" or seeds == [5, 6, 7]
