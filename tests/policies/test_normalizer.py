"""The statistics of observations: exact in one learner, and pooled exactly in a federation."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from cosimbridge import Transition
from cosimbridge.federated import FedAvg, Federation, Uplink
from cosimbridge.policies.actor_critic import ActorCritic


def learner(seed=0):
    """Only its statistics change."""
    return ActorCritic(
        Box(-np.inf, np.inf, (1,), np.float64), Discrete(2), seed=seed, learning_rate=0
    )


def show(policy, values):
    rest = {"action": 0, "reward": 0, "terminated": True, "truncated": False, "info": {}}
    for value in values:
        seen = {"observation": [value], "next_observation": [value]}
        policy.observe([Transition(episode=0, node="a", **seen, **rest)])


def nudge(policy):
    """An update that holds no learning would be left out."""
    name, array = next(iter((weights := policy.get_weights()).items()))
    array.flat[0] += 1e-9
    policy.set_weights(weights | {name: array})


def statistics(weights):
    mean, variance, rate = (weights[f"normalizer.{n}"].item() for n in ("mean", "variance", "rate"))
    return mean, variance, 1 / rate - 1


def exactly(values):
    return pytest.approx((np.mean(values), np.var(values), len(values)), rel=1e-9)


@pytest.mark.parametrize("count", [1, 2, 3, 32, 96])
def test_each_observation_counts_from_the_first_on(count):
    policy, values = learner(), np.random.default_rng(0).normal(1000, 2, count)
    show(policy, values)
    assert statistics(policy.get_weights()) == exactly(values)


@pytest.mark.parametrize(
    ("variance", "rate"),
    [(1, 0.5), (-3, 0.01), (1, -0.2)],
    ids=["starting values", "noise", "rate"],
)
def test_stored_statistics_of_no_samples_count_for_none(variance, rate):
    policy = learner()
    stored = {"normalizer.variance": np.full(1, variance), "normalizer.rate": np.array(rate)}
    policy.set_weights(policy.get_weights() | stored)
    show(policy, [1000, 1002])
    assert statistics(policy.get_weights()) == (1001, 1, 2)


class Noisy:
    """Like FedAdam, it takes a step of one size in each entry that differs. It also adds noise."""

    def aggregate(self, model, updates):
        mean = FedAvg().aggregate(model, updates)
        assert all(np.allclose(mean[name], model[name]) for name in model)
        assert "normalizer.mean" in model
        return {name: model[name] + np.sign(mean[name] - model[name]) - 3 for name in model}


def play(federation, clients, rounds, metrics=None):
    """The clients' means are 0, 10, 20 and 30. Yields the parts, and what each client saw."""
    dice = np.random.default_rng(0)
    for _ in range(rounds):
        seen = {n: dice.normal(10 * int(n), 1, 32 + 32 * int(n)) for n in federation.begin_round()}
        for name, values in seen.items():
            show(clients[name], values)
            nudge(clients[name])
        counts = {name: len(values) for name, values in seen.items()}
        yield federation.end_round(counts, metrics=metrics).parts, seen


def four():
    return {str(i): learner(i) for i in range(4)}


def test_four_clients_with_deviation_1_have_a_variance_of_126():
    federation = Federation(clients := four())
    for name in federation.begin_round():
        show(clients[name], 10 * int(name) + np.tile([-1, 1], 32))
        nudge(clients[name])
    parts = federation.end_round(dict.fromkeys(clients, 64)).parts
    assert statistics(federation.model) == pytest.approx((15, 126, 256))
    assert [part.drift for part in parts] == pytest.approx([1e-9] * 4, rel=1e-3)


@pytest.mark.parametrize("strategy", [FedAvg(), Noisy()], ids=type)
def test_what_is_merged_counts_once_whatever_the_strategy(strategy):
    federation = Federation(clients := four(), strategy, fraction=0.75, uplink=Uplink(loss=0.3))
    merged, statuses = [], set()
    for parts, seen in play(federation, clients, 3):
        merged += [x for part in parts if part.status == "merged" for x in seen[part.client]]
        statuses |= {part.status for part in parts}
    assert statuses == {"merged", "lost", "unsampled"}
    assert statistics(federation.model) == exactly(merged)


def test_a_late_updates_observations_count_in_full_after_a_resume_too(tmp_path):
    uplink, slow = Uplink(deadline=1, late="merge"), {"3": {"federation.upload_delay": 1.5}}
    clients, merged, on_its_way = four(), [], []
    for number in range(4):
        federation = Federation(clients, uplink=uplink)
        if number:
            federation.load(tmp_path)
        ((_, seen),) = play(federation, clients, 1, slow)
        merged += [*seen["0"], *seen["1"], *seen["2"], *on_its_way]
        on_its_way = [] if number % 2 else seen["3"]
        assert statistics(federation.model) == exactly(merged)
        federation.save(tmp_path)


@pytest.mark.parametrize("pattern", ["normalizer*", "*.mean"])
def test_personal_statistics_stay_whole(pattern):
    federation = Federation(clients := four(), personal=[pattern])
    seen = [x for _, own in play(federation, clients, 2) for x in own["1"]]
    with federation.global_model():
        assert statistics(clients["1"].get_weights()) == exactly(seen)
