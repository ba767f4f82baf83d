"""What a merge must give, on generated schedules. The clients' training is a known function."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support.rounds import Client, World

from cosimbridge.federated import FedAvg, Federation, Uplink
from cosimbridge.federated.run_rounds import make_strategy
from cosimbridge.policies.normalizer import Moments
from cosimbridge.policies.packing import pack

GOAL = np.array([1.0, -0.3, 0.7, 0.011, -1.9, 0.25])
VARIANCE = "bn.running_var"
NEVER_PASS, SETTLE = ["fedavg", "fedprox", "median", "fedasync"], ["fedadam", "fedbuff"]
TOPOLOGIES = ["star", "hierarchy", "gossip"]
COMPRESSIONS = ["none", "float16", "int8", "topk:0.5"]
CASES = [
    (topology, strategy, compress)
    for topology in TOPOLOGIES
    for strategy in (NEVER_PASS[:3] if topology == "gossip" else NEVER_PASS + SETTLE)
    for compress in COMPRESSIONS
]
# These strategies take hundreds of rounds. In CI, each meets a compression in one topology only.
STEPS = {"fedasync": 200, "fedbuff": 200, "fedadam": 500}
ALSO = {"star": ("float16", "topk:0.5"), "hierarchy": ("none", "int8")}
AGREEING = [
    pytest.param(t, s, c, marks=[pytest.mark.slow] if s in STEPS and c in ALSO[t] else [])
    for t, s, c in CASES
]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))]


class Model(Client):
    """Trained weights, and each kind of array that is not trained."""

    def __init__(self):
        super().__init__()
        self.weights = {
            VARIANCE: np.ones(2, np.float32),
            "bn.num_batches_tracked": np.array(0),
            **self.weights,
            "w": np.zeros(len(GOAL)),
            "keras/moving_variance:0": np.ones(1, np.float32),
            "scale": np.ones(1),
            "indexes": np.arange(3, dtype=np.int16),
        }
        self.layout = layout(self.weights)

    def statistic_weights(self):
        return ["scale"]

    def set_weights(self, weights):
        assert layout(weights) == self.layout
        super().set_weights(weights)

    def train(self, goal, rate, seen):
        """Goes `rate` of the way to the goal. Each variance becomes 0.01."""
        own = self.weights
        moments = Moments.read(own, "normalizer") + Moments(1, np.full(1, seen), np.zeros(1))
        self.weights = own | moments.arrays("normalizer")
        self.weights["w"] = own["w"] + rate * (goal - own["w"])
        self.weights["bn.num_batches_tracked"] = own["bn.num_batches_tracked"] + 1
        for name in (VARIANCE, "keras/moving_variance:0", "scale"):
            self.weights[name] = np.full_like(own[name], 0.01)


def layout(weights):
    return [(name, array.dtype, array.shape) for name, array in weights.items()]


def variances(weights):
    return np.concatenate([weights[n] for n in (VARIANCE, "keras/moving_variance:0", "scale")])


def random_world(dice, topology, **keys):
    """With one of several ways to time a round."""
    keys |= dice.choice(
        [
            {},
            {"deadline": "3s", "late": "merge", "server_every": 2},
            {"deadline": "6s", "compute_time": "1s", "fraction": 0.7},
            {"late": "merge", "staleness": 0.5},
        ]
    )
    return World("a", client=Model, topology=topology, aggregators="R*", **keys)


def schedule(world, dice, train, *, episodes=2, steps=60, perfect=False):
    """Arrivals, departures, handovers, delays and losses. Yields the living after each step."""
    for episode in range(episodes):
        living = list(world.fixed)
        world.near = dict.fromkeys(living, "R1")
        for step in range(steps):
            if len(living) < 3 or dice.random() < 0.12:
                living.append(name := f"car{episode}.{step}")
                world.near[name] = dice.choice(["R1", "R2", "R3", *([] if perfect else [""])])
                world.join(name)
            elif dice.random() < 0.15:
                world.leave(living.pop(dice.randrange(len(world.fixed), len(living))))
            if perfect:
                world.deliver()
            elif dice.random() < 0.01:
                world.leave("R2")
            for name in living:
                if dice.random() < 0.25:
                    world.near[name] = " ".join([f"R{dice.randint(1, 3)}", *dice.sample(living, 2)])
                if dice.random() < 0.7:
                    train(name)
            world.at(world.now + 2.5)
            if perfect:
                world.deliver()
            for _ in range(0 if perfect else 2):
                for key in list(world.flying):
                    if dice.random() < 0.35 and key in world.flying:
                        world.end(key, status="lost" if dice.random() < 0.2 else "delivered")
            yield living
        world.finish()
        if episode < episodes - 1:
            world.begin()


def towards_the_goal(world, dice):
    rate = dice.choice([1, 0.5])

    def train(name):
        world.clients[name].train(GOAL, rate, 5.0)
        world.federation.learned(name, dice.randint(1, 9), None)

    return train


def held(world, living):
    """All models of the server, the aggregators and the clients."""
    federation = world.federation
    holders = [federation.server, *federation.receivers.values()]
    clients = [world.clients[name].weights for name in living]
    return [*(holder.version.weights for holder in holders), *clients]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("topology", "strategy", "compress"), AGREEING)
def test_rules_26_and_29_clients_that_agree_give_their_model_with_sound_statistics(
    topology, strategy, compress, seed
):
    dice = random.Random(f"{topology} {strategy} {compress} {seed}")
    options = {"fedbuff": {"buffer": 2}}.get(strategy)
    world = random_world(dice, topology, strategy=strategy, compress=compress, options=options)
    steps = STEPS.get(strategy, 60) * (2 if topology == "gossip" else 1)
    misses = []
    for living in schedule(world, dice, towards_the_goal(world, dice), steps=steps):
        if strategy in SETTLE and world.now % 20:
            continue
        models = held(world, living)
        misses.append(np.abs(models[0]["w"] - GOAL).max())
        shares = np.array([model["w"] for model in models]) / GOAL
        if strategy in NEVER_PASS:
            assert -1e-12 <= shares.min() <= shares.max() <= 1 + 1e-12
        least = np.array([variances(model) for model in models])
        assert 0.00999 < least.min() <= least.max() <= 1
    model = world.clients["a"].weights if topology == "gossip" else world.federation.model
    if strategy == "fedadam":  # It swings around the goal by about its rate, 0.1.
        assert np.median(misses[-len(misses) // 4 :]) < 0.1
    else:
        assert model["w"] == pytest.approx(GOAL, abs=0.05)
    # Once the model is at the goal, updates are empty. That may be so after a single merge.
    assert variances(model).max() < (0.3 if model["bn.num_batches_tracked"] > 1 else 1)
    assert (layout(model), model["indexes"].tolist()) == (Model().layout, [0, 1, 2])


def test_rule_26_twenty_vehicles_that_each_train_to_1_give_1():
    world = World("")
    for number in range(20):
        world.at(10 * number + 4).join(car := f"car{number}")
        world.deliver()
        world.learn(**{car: 1 - world.values([car])[0]})
        world.at(10 * number + 10).deliver()
        world.leave(car)
    assert world.model == 1


@pytest.mark.parametrize("compress", COMPRESSIONS)
@pytest.mark.parametrize("strategy", [*NEVER_PASS[:3], "fedadam"])
def test_rules_26_and_29_hold_for_late_updates_between_episodes(strategy, compress):
    dice, clients = random.Random(strategy + compress), {name: Model() for name in "abcde"}
    options = {"beta_1": 0.5} if strategy == "fedadam" else None
    federation = Federation(
        clients,
        make_strategy(World(strategy=strategy, options=options).settings, None),
        uplink=Uplink(loss=0.2, deadline=1, late="merge", staleness=0.3),
        compress=compress,
    )
    for _ in range(100 if options else 30):
        for name in federation.begin_round():
            clients[name].train(GOAL, dice.choice([1, 0.5]), 5.0)
        delays = {name: {"federation.upload_delay": dice.uniform(0, 4)} for name in clients}
        federation.end_round(dict.fromkeys(clients, 3), metrics=delays)
        assert options or (federation.model["w"] / GOAL).max() <= 1 + 1e-12
        assert variances(federation.model).min() > 0.00999
    assert federation.model["w"] == pytest.approx(GOAL, abs=0.05)


def noting(strategy, seen, **methods):
    """Makes a built-in strategy whose objects note all the updates that they get."""
    base = type(make_strategy(World(strategy=strategy).settings, None))

    def aggregate(self, model, updates):
        seen.extend((self, update) for update in updates)
        return base.aggregate(self, model, updates)

    return type("Noting", (base,), {"aggregate": aggregate, **methods})


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("topology", "strategy", "compress"), CASES)
def test_rule_27_no_sample_counts_twice_and_an_empty_update_has_no_weight(
    topology, strategy, compress, seed
):
    dice, seen, samples = random.Random(f"{topology} {strategy} {compress} {seed}"), [], Counter()
    world = random_world(dice, topology, own=noting(strategy, seen), compress=compress)
    federation, lazy = world.federation, set()

    def train(name):
        if name not in samples and name != "a" and len(samples) % 3 == 1:
            lazy.add(name)
        if name not in lazy:
            world.clients[name].train(dice.random() * GOAL, 0.5, 1.0)
        samples[name] += 1
        federation.learned(name, 1, None)

    for _ in schedule(world, dice, train, episodes=1, steps=100):
        pass
    # In gossip each neighbour counts for itself.
    counted, passed_on = Counter(), Counter()
    for holder, update in seen:
        if topology == "hierarchy" and holder is federation.strategy and strategy == "fedprox":
            continue  # It only looks on, in case that it adapts its mu.
        if update.client in samples:
            counted[holder if topology == "gossip" else None, update.client] += update.samples
            passed_on[holder] -= update.samples
        elif holder is federation.server.aggregator.strategy:
            passed_on[holder] += update.samples
    assert counted
    assert all(count <= samples[client] for (_, client), count in counted.items())
    assert passed_on.total() <= 0
    rows = world.rows("samples")
    assert lazy.isdisjoint(update.client for _, update in seen)
    assert lazy & {client for client, status, _ in rows if status == "empty"}
    if topology != "gossip":
        merged = sum(n for client, status, n in rows if status == "merged" and client in samples)
        assert merged == counted.total()
        # The normalizer has seen one number for each sample.
        assert Moments.read(federation.model, "normalizer").count <= merged


@pytest.mark.parametrize("strategy", ["fedavg", "median", "fedadam", "fedasync"])
@pytest.mark.parametrize("keys", [{}, {"topology": "hierarchy", "aggregators": "R*"}], ids=len)
@pytest.mark.parametrize("every", [1, 3])
def test_rule_27_on_a_perfect_network_every_sample_reaches_the_server(strategy, keys, every):
    dice, seen, total = random.Random(every), [], 0
    world = World("abc", own=noting(strategy, seen), server_every=every, **keys)
    for number in range(1, 13):
        world.near = {name: f"R{dice.randint(1, 3)}" for name in "abc"}
        for name in "abc" if number < 7 else ():
            # c fills a batch only in every third round.
            step = 0 if name == "c" and number % 3 else dice.uniform(1, 2)
            world.learn(count := dice.randint(1, 9), **{name: step})
            total += count
        world.at(10 * number).deliver()
    server = world.federation.server.aggregator.strategy
    assert sum(update.samples for holder, update in seen if holder is server) == total


class WorstFirst(FedAvg):
    """Chooses by the losses of the last round, and weighs each update by its loss."""

    def __init__(self):
        self.losses, self.merges = {}, 0

    def aggregate(self, model, updates):
        self.losses, self.merges = {u.client: u.figures["loss"] for u in updates}, self.merges + 1
        return super().aggregate(model, updates)

    def choose_clients(self, clients, rng):
        return sorted(clients, key=lambda name: -self.losses.get(name, 0.5))[: 2 + self.merges % 2]

    def change_update(self, update, rng):
        return replace(update, samples=1 + int(100 * update.figures["loss"]))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("compress", COMPRESSIONS)
@pytest.mark.parametrize("own", [None, WorstFirst], ids=["fedavg", "own"])
def test_rule_28_a_hierarchy_on_a_perfect_network_equals_a_star(own, compress, seed):
    def course(topology):
        dice, models = random.Random(seed), []
        keys = {"topology": topology, "aggregators": "R*", "fraction": 1 if own else 0.7}
        world = World("a", own=own, client=Model, compress=compress, **keys)

        def train(name):
            world.clients[name].train(np.array([dice.random() for _ in GOAL]), 0.5, dice.random())
            world.federation.learned(name, dice.randint(1, 9), {"loss": dice.random()})

        for living in schedule(world, dice, train, perfect=True):
            for model in [world.federation.model, *(world.clients[n].weights for n in living)]:
                # Each tier rounds a counter to whole numbers.
                models += [np.ravel(a) for name, a in model.items() if "tracked" not in name]
        rows = [row for row in world.rows("round", "samples") if row[0][0] != "R"]
        return sorted(rows), np.concatenate(models)

    (rows, models), (star_rows, star_models) = course("hierarchy"), course("star")
    assert rows == star_rows
    assert {"merged", "unsampled"} <= {row[1] for row in rows}
    assert models == pytest.approx(star_models, abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("topology", "strategy", "compress"), CASES)
def test_rule_30_what_leaves_a_client_depends_on_its_data_only_through_change_update(
    topology, strategy, compress, seed
):
    def change_update(self, update, rng):
        noise = {name: rng.normal(size=array.shape) for name, array in update.weights.items()}
        return replace(update, weights=noise, samples=1, figures={})

    def seen_by_others(secret):
        dice, seen = random.Random(f"{topology} {strategy} {compress} {seed}"), []
        own = noting(strategy, seen, change_update=change_update)
        world = random_world(dice, topology, own=own, compress=compress)

        def train(name):
            world.clients[name].train(secret * GOAL, 0.5, secret)
            world.federation.learned(name, 1, {"position": secret})

        for _ in schedule(world, dice, train, steps=20):
            pass
        assert seen
        return pack([[vars(update) for _, update in seen], world.federation.model, world.sent])

    assert seen_by_others(1234.5) == seen_by_others(4321.25)
