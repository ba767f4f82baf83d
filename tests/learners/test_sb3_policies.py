"""The policy classes on Stable-Baselines3, driven as the runner drives them."""

import dataclasses

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import cosimbridge as cb
from cosimbridge.federated import Federation
from cosimbridge.policies.interface import Decision, Transition

torch = pytest.importorskip("torch")
pytest.importorskip("stable_baselines3")
from cosimbridge.adapters.sb3 import DQN, PPO, SAC  # noqa: E402

SMALL = {"policy_kwargs": {"net_arch": [16]}, "learning_rate": 0.01, "gamma": 0.5}
SMALL |= {"play": "likeliest"}
RAW = {"scale_rewards": False, "normalize": False}
OPTIONS = {
    PPO: SMALL | {"n_steps": 64, "batch_size": 32, "n_epochs": 4},
    DQN: SMALL
    | {"learning_starts": 20, "target_update_interval": 25, "total_timesteps": 3000}
    | {"train_freq": 4},
    SAC: SMALL | {"learning_starts": 20, "batch_size": 32, "train_freq": 4, "ent_coef": "auto_0.1"},
}
ACTIONS = {PPO: Discrete(2, start=5), DQN: Discrete(2, start=5), SAC: Box(5, 6, (1,))}
each = pytest.mark.parametrize("cls", [PPO, DQN, SAC])


def make(cls, action_space=None, seed=0, **options):
    return cls(Discrete(2), action_space or ACTIONS[cls], seed=seed, **OPTIONS[cls] | options)


def decide(policy, observations, explore=True, episode=0, **info):
    decisions = [
        Decision(episode=episode, node=f"n[{i}]", observation=observation, info=info)
        for i, observation in enumerate(observations)
    ]
    return policy.act(decisions, explore=explore)


def step(node, observation, action, reward, after, end=None, episode=0, **info):
    return Transition(
        episode=episode,
        node=node,
        observation=observation,
        action=action,
        reward=reward,
        next_observation=after,
        terminated=end == "terminated",
        truncated=end == "truncated",
        info={},
        decision_info=info,
    )


def train(policy, episodes, forced=None):
    """Four nodes, for two steps an episode. The best action is 5 + the observation."""
    figures = None
    for episode in episodes:
        seen = np.random.default_rng(episode).integers(2, size=(3, 4))
        for t, end in enumerate([None, "truncated"]):
            transitions = []
            for i, action in enumerate(decide(policy, seen[t], episode=episode)):
                info = {"forced_action": forced()} if forced else {}
                action = info.get("forced_action", action)
                reward = -abs(np.sum(action) - 5 - seen[t, i])
                parts = seen[t, i], action, reward, seen[t + 1, i], end, episode
                transitions.append(step(f"n[{i}]", *parts, **info))
            figures = policy.observe(transitions) or figures
    return figures


def distance(first, second):
    trained = (name for name in first if "normalizer" not in name)
    return sum(np.abs(first[name] - second[name]).sum() for name in trained)


@pytest.mark.parametrize(
    ("cls", "space"), [*ACTIONS.items(), (PPO, Box(5, 6, (1,))), (PPO, MultiDiscrete([4, 4]))]
)
def test_it_learns(cls, space):
    policy = make(cls, space)
    figures = train(policy, range(120))
    assert figures["n_updates"] > 0
    best = [np.sum(action) for action in decide(policy, [0, 1], explore=False)]
    assert best == pytest.approx([5, 6], abs=0.25)


@each
def test_instances_keep_their_random_numbers_apart(cls):
    alone, first, other = make(cls), make(cls), make(cls, seed=1)
    train(alone, range(10))
    for episode in range(10):
        np.random.seed(episode)
        torch.manual_seed(episode)
        train(first, [episode])
        train(other, [episode])
        decide(first, [0], explore=False)
        assert np.random.random() == np.random.RandomState(episode).random()
    assert distance(alone.get_weights(), first.get_weights()) == 0
    assert distance(alone.get_weights(), other.get_weights()) > 0
    assert torch.get_num_threads() == 1


@pytest.mark.parametrize(
    ("cls", "options"), [(PPO, {}), (DQN, {}), (DQN, {"buffer_size": 50}), (SAC, {})]
)
def test_a_resumed_run_equals_an_unbroken_one(cls, options, tmp_path):
    unbroken, resumed = make(cls, **options), make(cls, seed=9, **options)
    train(unbroken, range(11))
    unbroken.save(tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".npz", ".bin"}
    resumed.load(tmp_path)
    saved = resumed.get_weights()
    for policy in (unbroken, resumed):
        train(policy, range(11, 20))
    assert distance(unbroken.get_weights(), resumed.get_weights()) == 0
    assert distance(saved, resumed.get_weights()) > 0


@each
def test_a_checkpoint_that_does_not_fit_is_refused(cls, tmp_path):
    make(cls).save(tmp_path)
    make(cls).load(tmp_path)
    with pytest.raises(cb.ScenarioError, match="do not fit"):
        make(cls, policy_kwargs={"net_arch": [8]}).load(tmp_path)
    np.savez(tmp_path / "weights.npz", pickled=np.array([{}]))
    with pytest.raises(cb.ScenarioError, match="is damaged"):
        make(cls).load(tmp_path)


@pytest.mark.long
@each
def test_the_proximal_term_holds_the_weights(cls):
    moved = []
    for terms in ([], [50, 0], [50]):
        policy = make(cls, learning_rate=0.003)
        start = policy.get_weights()
        for mu in terms:
            policy.set_proximal(mu)
        train(policy, range(30))
        moved.append(distance(start, policy.get_weights()))
    assert moved[0] == moved[1] > 3 * moved[2]


def test_advantages_follow_each_trajectory():
    policy = make(PPO, n_steps=6, batch_size=6, gae_lambda=1, **RAW)
    weights = policy.get_weights()
    weights["value_net.weight"][:], weights["value_net.bias"][:] = 0, 8  # All states are worth 8.
    policy.set_weights(weights)
    policy.observe(
        [
            step("a", 0, 5, 1, 0),
            step("b", 0, 5, 10, 0),
            step("a", 0, 5, 100, 0, episode=1),
            step("b", 0, 5, 20, 0, "truncated"),
            step("a", 0, 5, 2, 0, "terminated"),
            step("a", 0, 5, 200, 0, episode=1),
        ]
    )
    assert policy.model.rollout_buffer.returns.ravel().tolist() == [2, 22, 202, 24, 2, 204]


@pytest.mark.long
@pytest.mark.parametrize("cls", [DQN, SAC])
def test_off_policy_learners_learn_from_forced_actions(cls):
    policy, space = make(cls), ACTIONS[cls]
    space.seed(0)
    train(policy, range(120), forced=space.sample)
    best = [np.sum(action) for action in decide(policy, [0, 1], explore=False)]
    assert best == pytest.approx([5, 6], abs=0.25)


def test_forced_actions_teach_ppo_only_values():
    policy = make(PPO, ent_coef=0.1)
    before = policy.get_weights()
    train(policy, range(10), forced=lambda: 5)
    changed = [name for name, w in policy.get_weights().items() if (w != before[name]).any()]
    changed = [name for name in changed if "normalizer" not in name]
    assert changed == [name for name in before if "value_net" in name]


@pytest.mark.parametrize("explore", [False, True])
def test_masks_are_honoured(explore):
    for policy in (make(PPO), make(DQN), make(DQN, learning_starts=0, exploration_initial_eps=0)):
        for allowed in (0, 1):
            mask = np.eye(2, dtype=np.int8)[allowed]
            assert set(decide(policy, [0, 1] * 20, explore, action_mask=mask)) == {5 + allowed}
    masks = np.int8([0, 1]), np.int8([1, 0, 0])
    actions = decide(make(PPO, MultiDiscrete([2, 3])), [0] * 20, explore, action_mask=masks)
    assert {tuple(action) for action in actions} == {(1, 0)}


@pytest.mark.parametrize(
    ("cls", "space"),
    [
        (PPO, MultiDiscrete([3, 3, 3])),
        (PPO, MultiBinary(3)),
        (PPO, Box(0, 1e6, (2, 2))),
        (PPO, Tuple([Discrete(2), Discrete(3, start=-1)])),
        (SAC, Dict(k=Discrete(3), p=Box(0.1, 0.3, (2,), np.float64))),
    ],
)
def test_any_space_fits(cls, space):
    seen = Dict(observations=Box(0, 1, (3, 2)), due=MultiBinary(3), more=Tuple([Discrete(2)]))
    seen.seed(0)
    policy, figures = cls(seen, space, seed=0, **OPTIONS[cls]), None
    for _ in range(64):
        (action,) = decide(policy, [observation := seen.sample()])
        assert action in space
        figures = policy.observe([step("n[0]", observation, action, 1.0, seen.sample())])
    assert figures["n_updates"]


@pytest.mark.parametrize(
    ("cls", "options", "text"),
    [
        (PPO, {"learnig_rate": 1}, "no option learnig_rate; did you mean learning_rate"),
        (PPO, {"gamma": "high"}, "gamma .* from 0 to 1"),
        (PPO, {"policy_kwargs": {"layers": 2}}, "layers"),
        (PPO, {"policy_kwargs": {"activation_fn": "Relu"}}, "no activation Relu"),
        (DQN, {"n_steps": 3}, "cannot take n_steps"),
        (DQN, {"train_freq": [1, "episode"]}, "whole number"),
        (DQN, {"action_space": Box(0, 1)}, "needs a Discrete action"),
        (SAC, {"action_space": Box(0, np.inf)}, "finite bounds"),
    ],
)
def test_bad_options_name_their_cause(cls, options, text):
    with pytest.raises(cb.ScenarioError, match=text):
        make(cls, **options)


@pytest.mark.parametrize(("cls", "personal"), [(DQN, "q_net.q_net.2*"), (SAC, "critic.qf0.2*")])
def test_target_networks_stay_with_their_clients(cls, personal):
    clients = {"a": make(cls), "b": make(cls, seed=1)}
    federation = Federation(clients, personal=[personal])
    for name in federation.begin_round():
        train(clients[name], range(5))
    parts = federation.end_round(dict.fromkeys(clients, 40)).parts
    before = clients["b"].get_weights()
    shared = [name for name in before if "target" not in name and personal[:-1] not in name]
    assert list(federation.model) == shared
    assert parts[0].bytes_up == sum(before[name].nbytes for name in shared)
    federation.begin_round()
    changed = [n for n, w in clients["b"].get_weights().items() if (w != before[n]).any()]
    assert {n for n in shared if "normalizer" not in n} <= set(changed) <= set(shared)


def test_a_clients_first_target_network_is_the_global_model():
    clients = {"a": make(DQN), "b": make(DQN, seed=1)}
    Federation(clients).begin_round()
    train(clients["b"], [0])
    assert distance(clients["a"].get_weights(), clients["b"].get_weights()) == 0


def test_keys_in_another_order_are_refused(tmp_path):
    make(PPO, Dict([("b", Discrete(2)), ("a", Discrete(2))])).save(tmp_path)
    with pytest.raises(cb.ScenarioError, match=r"in the order action\.b, action\.a"):
        make(PPO, Dict(a=Discrete(2), b=Discrete(2))).load(tmp_path)


@pytest.mark.parametrize(("end", "value"), [("truncated", 2), ("terminated", 1)])
def test_dqn_counts_the_future_after_a_time_limit_and_not_after_an_end(end, value):
    policy = make(DQN, train_freq=2, **RAW)
    policy.observe([step("a", 0, 5, 1, 0, end)] * 300)
    row = torch.tensor([[1.0, 0, 1, 1, 1]])
    assert policy.model.q_net(row)[0, 0].item() == pytest.approx(value, abs=0.1)


def test_gae_lambda_shortens_the_advantages():
    policy = make(PPO, n_steps=2, batch_size=2, gae_lambda=0.25, **RAW)
    policy.set_weights({name: 0 * array for name, array in policy.get_weights().items()})
    policy.observe([step("a", 0, 5, 1, 0), step("a", 0, 5, 16, 0, "terminated")])
    assert policy.model.rollout_buffer.returns.ravel().tolist() == [3, 16]


def test_dqn_keeps_both_masks_and_allows_what_was_forced():
    policy = make(DQN, Discrete(3))
    forced = step("a", 0, 1, 0, 0, action_mask=np.int8([1, 0, 0]), forced_action=1)
    policy.observe([dataclasses.replace(forced, info={"action_mask": np.int8([0, 0, 1])})])
    sample = policy.model.replay_buffer.sample(1)
    assert sample.observations[0, 2:5].tolist() == [1, 1, 0]
    assert sample.next_observations[0, 2:5].tolist() == [0, 0, 1]
