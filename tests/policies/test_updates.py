"""Single updates of the built-in learners, against their formulas."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from cosimbridge import Decision, LateReward, ScenarioError, Transition
from cosimbridge.policies.actor_critic import ActorCritic
from cosimbridge.policies.parts.experience import Experience
from cosimbridge.policies.parts.features import Features
from cosimbridge.policies.parts.heads import make_head
from cosimbridge.policies.parts.memory import Memory
from cosimbridge.policies.parts.network import Adam, Network
from cosimbridge.policies.parts.objective import Objective
from cosimbridge.policies.q_learning import QLearning

# With one-hot observations, such a network is a table.
TABLE = {"hidden": [], "normalize": False, "gamma": 0.5, "scale_rewards": False}
BY_SAMPLES = {"memory": "on-policy", "critic": "value"}


def step(state=0, action=0, reward=0.0, after=0, *, episode=0, over=False, info=None, **before):
    return Transition(
        episode=episode, node="a", observation=state, action=action, reward=reward,
        next_observation=after, terminated=over, truncated=False, info=info or {},
        decision_info=before,
    )  # fmt: skip


def act(policy, state, episode=0, **info):
    decision = Decision(episode=episode, node="a", observation=state, info=info)
    return policy.act([decision], explore=True)[0]


def set_table(policy, network, table):
    table = np.array(table, float)
    own = {f"{network}.0.weight": table, f"{network}.0.bias": np.zeros(table.shape[1])}
    policy.set_weights(policy.get_weights() | own)


@pytest.fixture
def gradients(monkeypatch):
    """What reaches Adam, which then changes nothing."""
    found = []
    monkeypatch.setattr(Adam, "step", lambda _, weights, gradient, rate: found.append(gradient))
    return found


def test_actor_critics_gradient(gradients):
    options = BY_SAMPLES | {"batch_size": 4, "epochs": 3, "entropy": 0}
    policy = ActorCritic(Discrete(4), Discrete(3), seed=0, **TABLE, **options)
    set_table(policy, "actor", np.zeros((4, 3)))
    set_table(policy, "critic", [[8], [0], [-4], [2]])
    mask = np.int8([1, 1, 0])
    actions = [act(policy, i, i, action_mask=mask) for i in range(4)]
    # Since they were drawn, all had a chance of a half, and now have these.
    chances, rewards = np.array([0.55, 0.45, 0.9, 0.1]), np.array([1.0, 2, 3, -9])
    logits = np.zeros((4, 3))
    logits[range(4), actions] = np.log(chances / (1 - chances))
    set_table(policy, "actor", logits)
    policy.observe(
        [step(i, actions[i], rewards[i], 3, episode=i, action_mask=mask) for i in range(4)]
    )

    errors = rewards + 0.5 * 2 - [8, 0, -4, 2]
    advantages = (errors - errors.mean()) / errors.std()
    pulls = chances / 0.5 * advantages * [1, 1, 0, 0]  # The last two have moved far enough.
    expected = np.zeros((4, 3))
    expected[range(4), actions] = -pulls * (1 - chances) / 4
    expected[range(4), 1 - np.array(actions)] = pulls * (1 - chances) / 4
    assert len(gradients) == 3
    assert gradients[0]["actor.0.weight"] == pytest.approx(expected)
    assert gradients[0]["critic.0.weight"].ravel() == pytest.approx(-errors / 4)


def test_a_forced_action_is_learned_in_place_of_the_chosen_one_even_if_masked(gradients):
    options = TABLE | BY_SAMPLES | {"batch_size": 1, "entropy": 0}
    policy = ActorCritic(Discrete(1), Discrete(2), seed=0, **options)
    set_table(policy, "actor", [[0, 0]])
    set_table(policy, "critic", [[0]])
    info = {"action_mask": np.int8([1, 0]), "forced_action": 1}
    assert act(policy, 0, **info) == 0
    policy.observe([step(0, 1, 4.0, over=True, **info)])
    assert gradients[0]["actor.0.weight"].tolist() == [pytest.approx([2, -2])]


def test_q_learning_lets_its_network_choose_and_its_target_network_judge(gradients):
    options = TABLE | {"memory": "on-policy", "batch_size": 1, "temperature": 0}
    policy = QLearning(Discrete(2), Discrete(2), seed=0, **options)
    set_table(policy, "q", [[0, 0], [10, 6]])
    policy.observe([step(0, 0, 1.0, 1)])
    set_table(policy, "q", [[0, 0], [20, 30]])
    policy.observe([step(0, 0, 1.0, 1)])
    assert [gradient["q.0.weight"][0, 0] for gradient in gradients] == [-6, -4]


def test_q_learning_expects_the_next_choice_to_follow_its_softmax(gradients):
    """The network's values give the chances 1/4 and 3/4, and the target's then a mean of 7."""
    options = TABLE | {"memory": "on-policy", "batch_size": 1, "temperature": 10 / np.log(3)}
    policy = QLearning(Discrete(2), Discrete(2), seed=0, **options)
    for following in ([10, 6], [20, 30]):
        set_table(policy, "q", [[0, 0], following])
        policy.observe([step(0, 0, 1.0, 1)])
    assert gradients[1]["q.0.weight"][0, 0] == pytest.approx(-(1 + 7 / 2))


def test_the_proximal_term_pulls_towards_the_weights_as_they_were(gradients):
    policy = QLearning(Discrete(2), Discrete(1), seed=0, **TABLE, memory="on-policy", batch_size=1)
    set_table(policy, "q", [[0], [3]])
    policy.set_proximal(0.5)
    set_table(policy, "q", [[0], [7]])
    policy.observe([step(over=True)])
    assert gradients[0]["q.0.weight"].tolist() == [[0], [2]]


def test_an_option_of_the_replay_memory_is_refused_without_one():
    policy = QLearning(Discrete(1), Discrete(2), seed=0, memory="on-policy", train_every=2)
    with pytest.raises(ScenarioError, match="train_every has no effect without memory = replay"):
        policy.observe([step()])


def test_epsilon_falls_to_its_end_and_stays():
    policy = QLearning(Discrete(1), Discrete(2), seed=0, explore_steps=4, epsilon_end=0.2)
    seen = []
    for _ in range(6):
        policy.observe([step()])
        seen.append(policy.epsilon)
    assert seen == pytest.approx([0.8, 0.6, 0.4, 0.2, 0.2, 0.2])


@pytest.mark.parametrize("cls", [ActorCritic, QLearning])
def test_a_resumed_learner_equals_an_unbroken_one(cls, tmp_path):
    def play(policy, episodes):
        for episode in episodes:
            for t in range(7):
                action = act(policy, t % 3, episode)
                info = {"credits": [(1, 1.0)]} if t == 4 else {}
                rest = {"episode": episode, "over": t == 6, "info": info, "decision": t}
                policy.observe([step(t % 3, action, action + t, (t + 1) % 3, **rest)])

    unbroken, resumed = (cls(Discrete(3), Discrete(2), seed=seed, batch_size=8) for seed in (0, 1))
    play(unbroken, range(5))
    unbroken.save(tmp_path)
    resumed.load(tmp_path)
    for policy in (unbroken, resumed):
        play(policy, range(5, 10))
    np.testing.assert_equal(resumed.get_weights(), unbroken.get_weights())


def remembered(steps, gamma=1, window=np.inf, by="step", capacity=100):
    objective = Objective(gamma, by, scale=False, surprises=0)
    experience = Experience(Memory(capacity), objective, window)
    for each in steps:
        experience.add(each, {}, np.zeros(0))
    return experience


def rewards(experience, n_step=1):
    return experience.batch(np.arange(experience.memory.count), n_step)["reward"].tolist()


@pytest.mark.parametrize(("window", "right"), [(0, [1, 0, 0, 0, 8]), (2, [1, 8, 0, 0, 0])])
def test_a_credit_reaches_its_decision_beyond_the_window_too_unless_that_is_0(window, right):
    steps = [step(reward=1, decision=0, info={"credits": [(0, 1)]})]
    steps += [step(decision=number) for number in (1, 2, 3)]
    steps.append(step(reward=8, decision=4, info={"credits": [(1, 8)]}, over=True))
    assert rewards(remembered(steps, window=window)) == right


def test_a_reward_after_the_end_of_a_life_reaches_its_decision():
    experience = remembered([step(decision=0), step(decision=1, over=True), step(episode=1)])
    experience.add_late([LateReward(episode=0, node="a", decision=0, reward=8)])
    assert rewards(experience) == [8, 0, 0]


def test_a_step_is_not_learned_from_while_its_reward_may_still_come():
    steps = [step(decision=number) for number in range(10)]
    steps[3] = step(reward=1, decision=3, info={"credits": [(0, 1)]})
    assert remembered(steps).unused(1).tolist() == list(range(7))


def test_discounts_can_follow_the_clock():
    steps = [
        step(reward=1, decision=0, info={"elapsed": 2}),
        step(reward=8, decision=1, info={"elapsed": 1}),
        step(reward=4, decision=2, info={"elapsed": 1}, over=True),
    ]
    batch = remembered(steps, 0.5, by="elapsed").batch(np.arange(3), 2)
    assert (batch["reward"].tolist(), batch["discount"].tolist()) == ([3, 10, 4], [0.125, 0, 0])


def test_returns_span_n_steps_of_one_episode():
    steps = [step(reward=r, episode=e, over=r >= 40) for r, e in [(1, 0), (2, 1), (40, 0), (80, 1)]]
    assert rewards(remembered(steps, 0.5), 2) == [21, 42, 40, 80]


@pytest.mark.parametrize(("recency", "newest"), [(1, 0.1), (2, 0.1**0.5)])
def test_replay_draws_from_the_latest_samples(recency, newest):
    experience = remembered([step()] * 300, capacity=10)
    numbers = experience.draw(5000, np.random.default_rng(0), recency)
    assert set(numbers) == set(range(290, 300))
    assert np.mean(numbers == 299) == pytest.approx(newest, abs=0.02)


def test_a_networks_gradient_is_that_of_its_outputs():
    network, dice = Network("n", [2, 3, 3, 2]), np.random.default_rng(0)
    weights, inputs, slope = network.initial(dice), *dice.normal(size=(2, 5, 2))
    gradient = network.backward(weights, network.forward(weights, inputs), slope)
    for name, array in weights.items():
        way = 1e-6 * dice.normal(size=array.shape)
        up, down = (network.forward(weights | {name: array + w}, inputs)[-1] for w in (way, -way))
        assert np.sum(gradient[name] * way) == pytest.approx(np.sum((up - down) * slope) / 2, 1e-5)


def test_under_a_steady_gradient_each_of_adams_steps_is_its_rate():
    adam = Adam(weights := {"w": np.zeros(2)})
    for _ in range(3):
        adam.step(weights, {"w": np.array([5, -0.1])}, 0.1)
    assert weights["w"] == pytest.approx([-0.3, 0.3], rel=1e-4)


def test_choices_are_drawn_as_likely_as_they_are_judged():
    head, chances = make_head(Discrete(3)), [0.05, 0.25, 0.7]
    outputs = np.tile(np.log(chances), (20_000, 1))
    drawn = head.draw(outputs, np.ones(3, bool), np.random.default_rng(0))
    assert np.bincount(drawn.ravel()) / 20_000 == pytest.approx(chances, abs=0.01)


@pytest.mark.parametrize(("dtype", "action"), [(np.float64, 17.75), (np.int64, 18)])
def test_a_number_from_minus_one_to_one_spans_a_box(dtype, action):
    head = make_head(Box(10, 20, (1,), dtype))
    assert head.to_action(np.array([0.55])) == pytest.approx([action])
    assert head.to_code([18]) == pytest.approx([0.6])


def test_features_count_deviations_up_to_three():
    features = Features(Box(0, 999, (1,)), normalize=True)
    for steps, value in enumerate([97.0, 103.0], 1):
        features.learn(np.array([value]), steps)
    assert features.scaled(np.array([[106.0], [999], [0]])).ravel() == pytest.approx([2, 3, -3])


@pytest.mark.parametrize("options", [{"temperature": 0}, {"defaults": "0.1"}])
def test_a_cold_q_learner_honours_a_mask_where_all_values_are_negative(options):
    policy = QLearning(Box(0, 1, (1,)), Discrete(3), seed=0, epsilon_start=0, **options)
    weights = policy.get_weights()
    policy.set_weights(weights | {"q.1.bias": np.array([-1.0, -3.0, -2.0])})
    info = {"action_mask": np.array([0, 1, 1])}
    asked = Decision(episode=0, node="n", observation=np.zeros(1), info=info)
    assert policy.act([asked], explore=True) == policy.act([asked], explore=False) == [2]
