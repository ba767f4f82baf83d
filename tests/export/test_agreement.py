"""A policy, the two clients and ONNX Runtime choose the same actions."""

import copy

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from support.cli import ROOT
from support.exports import file_of, in_sorted_order, numbers, play_in_python, run_onnx
from support.needs import need_modules

from cosimbridge import Decision
from cosimbridge.policies.export import check_agreement
from cosimbridge.policies.loading import load_policy
from cosimbridge.policies.onnx_model import write_onnx
from cosimbridge.wire.elements import leaves, rebuild
from cosimbridge.wire.policy_file import PolicyFile, write_policy_file

# No Dict has its keys sorted, whereas the models declare them so.
OBSERVATIONS = {
    "Box": Box(-2, 3, (2, 3)),
    "unbounded": Box(-np.inf, np.inf, (4,), np.float64),
    "integers": Box(0, 5, (3,), np.uint8),
    "Discrete": Discrete(7, start=-2),
    "MultiDiscrete": MultiDiscrete([[2, 3], [4, 3]], start=[[0, 1], [-1, 5]]),
    "MultiBinary": MultiBinary((2, 3)),
    "nested": Dict(
        [
            ("z", Box(0, 1, (2,), np.float16)),
            ("a", Tuple([Discrete(3), Dict([("y", MultiBinary(2)), ("x", Box(-1, 1, ()))])])),
        ]
    ),
}
ACTIONS = {
    "Discrete": Discrete(5, start=-1),
    "MultiDiscrete": MultiDiscrete([3, 2, 3], start=[1, 0, -4]),
    "MultiBinary": MultiBinary((2, 2)),
    "choices": Dict([("q", MultiDiscrete([[2, 3]])), ("p", Tuple([MultiBinary(1), Discrete(4)]))]),
    "Box": Box(np.float32([[-1, 0], [500, 2]]), np.float32([[1, 9], [2000, 2]])),
    "unbounded": Box(-np.inf, np.inf, (2,), np.float64),
    "integers": Box(-3, 40, (2,), np.int32),
    "mixed": Dict([("z", Box(10, 20, (1,))), ("a", Tuple([Discrete(3, start=1), MultiBinary(2)]))]),
}
BOUNDED = ["Box", "integers", "mixed"]


def sb3(activation):
    return {"policy_kwargs": {"net_arch": [12, 8], "activation_fn": activation}}


#: Each with its options, and the actions that it can take.
KINDS = [
    ("actor-critic", {}, ACTIONS),
    ("actor-critic", {"hidden": [9, 7], "normalize": False}, ["Discrete", "Box"]),
    ("q-learning", {}, ["Discrete"]),
    ("constant", {"action": 2}, ["Discrete", "unbounded", "integers"]),
    ("sb3-ppo", {}, ACTIONS),
    ("sb3-dqn", {"buffer_size": 9}, ["Discrete"]),
    ("sb3-sac", {"buffer_size": 9, **sb3("ReLU")}, BOUNDED),
    *[("sb3-ppo", sb3(name), ["unbounded"]) for name in ("LeakyReLU", "ELU", "Sigmoid", "SiLU")],
]


def cases(kind, options, actions):
    """Each of its actions and, unless it only varies another kind, each observation."""
    seen, taken = list(OBSERVATIONS), list(actions)
    first = next(given for name, given, _ in KINDS if name == kind)
    for i in range(max(len(seen) if options is first else 0, len(taken))):
        yield kind, options, seen[i % len(seen)], taken[i % len(taken)]


def scrambled(kind, options, observation_space, action_space, dice):
    """Its weights are large enough for its actions to vary."""
    policy = load_policy(kind, ROOT)(observation_space, action_space, seed=0, **options)
    if hasattr(policy, "get_weights"):
        weights = policy.get_weights()
        for name, array in weights.items():
            spread = 2 / np.sqrt(max(array.shape)) if array.ndim == 2 else 0.1
            weights[name] = dice.normal(0, spread, array.shape)
            if name.endswith("variance"):  # The smallest of these bring inputs to their limits.
                weights[name] = 10 ** dice.uniform(0 if "sac" in kind else -3, 1, array.shape)
            if name.endswith("rate"):  # Or the statistics would be of no samples.
                weights[name] = np.array(0.01)
        policy.set_weights(weights)
        policy.set_drawing(False)
    return policy


def draw_mask(space, dice):
    if not isinstance(space, Discrete | MultiDiscrete) or dice.random() < 0.5:
        return {}
    counts = [space.n] if isinstance(space, Discrete) else space.nvec
    parts = [(dice.random(n) < 0.5) | (np.arange(n) == dice.integers(n)) for n in counts]
    return {"action_mask": np.concatenate(parts).astype(np.int8)}


def compare(folder, cpp_player, chosen, count):
    need_modules("stable_baselines3", "onnx", "onnxruntime")
    import onnx

    dice, lines, expected = np.random.default_rng(0), [], []
    for i, (kind, options, seen, taken) in enumerate(chosen):
        spaces = copy.deepcopy(OBSERVATIONS[seen]), ACTIONS[taken]
        spaces[0].seed(i)
        policy = scrambled(kind, options, *spaces, dice)
        message = file_of(policy, *spaces)
        (dense,) = PolicyFile(message).policies
        (folder / f"{i}.cosim").write_bytes(write_policy_file(message))
        (folder / f"{i}.onnx").write_bytes(write_onnx(dense))
        onnx.checker.check_model(folder / f"{i}.onnx", full_check=True)
        asked = [(spaces[0].sample(), draw_mask(spaces[1], dice)) for _ in range(count)]
        lines += [["open", str(folder / f"{i}.cosim")], ["declare", "n", *spaces]]
        lines += [["decide", "n", *pair] for pair in asked]
        np.savez(
            folder / f"{i}.npz",
            observation=np.array([numbers(spaces[0], o) for o, _ in asked], np.float64),
            action_mask=np.array(
                [extras.get("action_mask", np.ones(len(dense.scale))) for _, extras in asked]
                if kind != "constant"
                else [],
                bool,
            ),
        )
        decisions = [Decision(episode=0, node="n", observation=o, info=e) for o, e in asked]
        expected.append(policy.act(decisions, explore=False))
        if count > 1000:
            check_agreement(dense, lambda some, p=policy: p.act(some, explore=False), ["n"])
    run_onnx(folder)
    in_cpp, in_python, largest = cpp_player(lines), play_in_python(lines), 0.0
    for i, case in enumerate(chosen):
        space, own = ACTIONS[case[3]], slice(i * (count + 2) + 2, (i + 1) * (count + 2))
        order, acted = in_sorted_order(space), [a is not None for a in expected[i]]
        assert [bool(a) for a in in_cpp[own]] == [bool(a) for a in in_python[own]] == acted, case
        by_onnx = [rebuild(space, iter(row)) for row in np.load(folder / f"{i}.npy")[acted]]
        by_policy = [action for action in expected[i] if action is not None]
        python, cpp = (np.array(list(filter(None, each[own]))) for each in (in_python, in_cpp))
        runtime, trained = (
            np.array([numbers(order, action) for action in each]) for each in (by_onnx, by_policy)
        )
        assert case[0] == "constant" or len(np.unique(python, axis=0)) > 1, case
        apart = np.ptp([python, cpp, runtime], axis=0).max()
        assert apart <= 1e-5, case
        largest = max(largest, apart)
        # The library computes in float32, so it may break a tie the other way.
        close = np.isclose(trained, python, rtol=1e-5, atol=1e-5).all(axis=1)
        has_ties = case[0].startswith("sb3") and any(x.dtype.kind != "f" for x in leaves(space))
        assert (~close).sum() <= (count // 5000 if has_ties else 0), case
    print(f"{len(chosen)} cases of {count} observations differ by at most {largest:.3g}")


@pytest.mark.long
@pytest.mark.timeout(400)
def test_all_evaluators_agree_in_each_space(tmp_path, cpp_player):
    pairs = [(kind, options, taken) for kind, options, actions in KINDS for taken in actions]
    seen = list(OBSERVATIONS)
    chosen = [(k, o, seen[i % len(seen)], taken) for i, (k, o, taken) in enumerate(pairs)]
    compare(tmp_path, cpp_player, chosen, 40)


@pytest.mark.long
@pytest.mark.timeout(400)
def test_a_policy_that_draws_takes_the_same_actions_in_both_clients_and_as_often_in_onnx(
    tmp_path, cpp_player
):
    need_modules("stable_baselines3", "onnx", "onnxruntime")
    kinds = {"actor-critic": "mixed", "q-learning": "Discrete", "sb3-dqn": "Discrete"}
    kinds = [*kinds.items(), ("sb3-ppo", "choices"), ("sb3-ppo", "Box"), ("sb3-sac", "Box")]
    dice, seen, lines, expected, many = np.random.default_rng(0), np.float32([0.5]), [], [], []
    for i, (kind, taken) in enumerate(kinds):
        spaces = Box(0, 1, (1,)), ACTIONS[taken]
        policy = load_policy(kind, ROOT)(*spaces, seed=0)
        weights = policy.get_weights()
        tilted = {
            name: dice.normal(0, 0.2, w.shape) for name, w in weights.items() if "bias" in name
        }
        policy.set_weights(weights | tilted)
        message = file_of(policy, *spaces)
        (folder := tmp_path / f"{i}.cosim").write_bytes(write_policy_file(message))
        (tmp_path / f"{i}.onnx").write_bytes(write_onnx(PolicyFile(message).policies[0]))
        masks = np.ones((2000, 5), bool)
        np.savez(tmp_path / f"{i}.npz", observation=np.full((2000, 1), 0.5), action_mask=masks)
        lines += [
            ["open", str(folder)],
            ["declare", "n", *spaces],
            *[["decide", "n", seen, {}]] * 9,
        ]
        asked = [Decision(episode=0, node="n", observation=seen, info={})] * 2000
        actions = policy.act(asked, explore=False)
        expected += [[], [], *(numbers(in_sorted_order(spaces[1]), a) for a in actions[:9])]
        many.append(np.array([numbers(spaces[1], action) for action in actions], float))
    for played in (cpp_player(lines), play_in_python(lines)):
        assert played == [pytest.approx(each, rel=1e-5, abs=1e-5) for each in expected]
    run_onnx(tmp_path)
    for i, own in enumerate(many):
        runtime, spread = np.load(tmp_path / f"{i}.npy"), own.std(axis=0)
        assert spread.max() > 0.1
        # The runtime's generator has no seed, so these are six standard errors.
        for figure in (np.mean, np.std):
            assert (abs(figure(runtime, axis=0) - figure(own, axis=0)) <= 0.2 * spread).all()


@pytest.mark.slow
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("place", range(len(KINDS)))
def test_all_evaluators_agree_on_ten_thousand_observations(tmp_path, fast_player, place):
    compare(tmp_path, fast_player, list(cases(*KINDS[place])), 10_000)
