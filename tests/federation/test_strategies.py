"""Each strategy and each compression against a case worked out by hand, and against Flower."""

import dataclasses
import json
import sys

import numpy as np
import pytest
from support.confined import run_confined
from support.needs import need_modules

from cosimbridge import Scenario, ScenarioError
from cosimbridge.federated import FedAdam, FedAsync, FedBuff, Federation, Median, Update
from cosimbridge.federated.compression import Compression
from cosimbridge.policies.normalizer import Moments


def w(*values):
    return {"w": np.array(values, float)}


def update(*values, samples=1, staleness=0, start=(0, 0)):
    return Update(
        client="", weights=w(*values), samples=samples, staleness=staleness, start=w(*start)
    )


def test_the_median_ignores_samples_and_an_outlier():
    updates = [update(1, 9), update(2, 7), update(1000, 8, samples=50), update(4, -1000)]
    assert Median().aggregate(w(0, 0), updates)["w"].tolist() == [3, 7.5]


def test_fedadam_by_hand():
    adam = FedAdam(eta=1, beta_1=0.5, beta_2=0.75, tau=1)
    # The mean is 4, so the first moment is 2 and the second 4.
    first = adam.aggregate(w(0), [update(2, samples=3), update(10)])
    assert first["w"] == pytest.approx((1 - 0.75**2) ** 0.5 / (1 - 0.5**2) * 2 / (2 + 1))
    # A step of 2 makes them 2 and 4 again.
    second = adam.aggregate(w(5), [update(7)])
    assert second["w"] == pytest.approx(5 + (1 - 0.75**3) ** 0.5 / (1 - 0.5**3) * 2 / (2 + 1))


def test_fedasync_by_hand():
    assert FedAsync().aggregate(w(2, 2), [update(10, 0)])["w"].tolist() == [6, 1]
    stale = update(10, 0, staleness=3)
    assert FedAsync(0.25, staleness=0.5).aggregate(w(2, 2), [stale])["w"].tolist() == [3, 1.75]


def test_an_option_out_of_range_is_refused():
    with pytest.raises(ScenarioError, match="alpha is 2, expected a number from 0 to 1"):
        FedAsync(alpha=2)


def test_fedbuff_by_hand():
    buffered = FedBuff(buffer=2)
    for _ in range(2):
        assert buffered.aggregate(w(5, 5), [update(7, 5, start=(5, 5))]) is None
        model = buffered.aggregate(w(5, 5), [update(9, -7, staleness=3, start=(1, 1))])
        assert model["w"].tolist() == [5 + (2 + 8 / 4) / 2, 5 + (0 - 8 / 4) / 2]


@pytest.mark.long
def test_fedadam_and_the_median_match_flowers_whose_client_refuses_vehicles():
    need_modules("flwr")
    arrays, samples = np.random.default_rng(0).normal(size=(3, 4, 5)), [7, 1, 12, 3]
    code = f"""
import numpy as np
from cosimbridge import ScenarioError
from cosimbridge.adapters.flower import _master
from flwr.app import Array, ArrayRecord, Context, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAdam, FedMedian

def reply(w, n):
    content = RecordDict()
    content["a"] = ArrayRecord({{"w": Array(np.array(w))}})
    content["m"] = MetricRecord({{"num-examples": n}})
    return Message(content=content, metadata=Metadata(1, "", 1, 1, "", "", 0, 9, "train"))

found = []
for strategy in (FedAdam(), FedMedian()):
    model = np.zeros(5)
    for number, weights in enumerate({arrays.tolist()}, 1):
        strategy.current_arrays = {{"w": model}}
        arrays, _ = strategy.aggregate_train(number, list(map(reply, weights, {samples})))
        found.append((model := arrays["w"].numpy()).tolist())

try:
    _master(Context(1, 1, dict(master="", node="car[*]"), RecordDict(), dict()))
except ScenarioError as error:
    assert "plays one node" in str(error)
    print(found)
"""
    theirs, ours = json.loads(run_confined([sys.executable, "-c", code]).splitlines()[-1]), []
    for strategy in (FedAdam(), Median()):
        model = w(0, 0, 0, 0, 0)
        for weights in arrays:
            updates = [update(*own, samples=n) for own, n in zip(weights, samples, strict=True)]
            ours.append((model := strategy.aggregate(model, updates))["w"])
    assert np.array(ours) == pytest.approx(np.array(theirs), rel=1e-12)


@pytest.mark.parametrize(
    ("text", "steps", "size"),
    [
        ("none", [127, -2.4, 0.1, 2049], 4 * 8),
        ("float16", [127, -2.3984375, 0.0999755859375, 2048], 4 * 2),
        ("int8", [127, -2, 0, 2049], 4 * 1 + 2 * 4),
        ("topk:0.5", [127, 0, 0, 2049], 2 * (4 + 4)),
        ("topk:0.0001", [0, 0, 0, 2049], 4 + 4),
    ],
)
def test_the_difference_is_compressed_and_whole_numbers_are_not(text, steps, size):
    start = {"a": np.full(3, 1000.0), "b": np.array(-5.0), "n": np.zeros(1, np.int32)}
    weights = {"a": start["a"] + [127, -2.4, 0.1], "b": np.array(2044.0), "n": start["n"] + 70001}
    received, sent = Compression(text).apply(weights, start)
    assert [*(received["a"] - 1000), received["b"] + 5] == pytest.approx(steps, rel=1e-7)
    assert (received["n"], sent) == (70001, size + 4)


@pytest.mark.parametrize("text", ["float16", "int8", "topk:1"])
@pytest.mark.parametrize("step", [0, 1e-300, 1e300])
def test_no_difference_is_too_small_or_too_large_to_compress(text, step):
    assert np.isfinite(Compression(text).apply(w(step, 0), w(0, 0))[0]["w"]).all()


class Client:
    def __init__(self):
        self.weights = w(0, 0) | Moments(0, np.zeros(1), np.ones(1)).arrays("normalizer")

    def get_weights(self):
        return self.weights

    def set_weights(self, weights):
        self.weights = dict(weights)


def one_round(strategy, **arguments):
    """The clients a, b and c each see two numbers, and move by (3, 4) times 1, 2 and 9."""
    clients = {name: Client() for name in "abc"}
    federation = Federation(clients, strategy, **arguments)
    for name in federation.begin_round():
        times = {"a": 1, "b": 2, "c": 9}[name]
        seen = Moments(2, np.array([times + 0.1]), np.ones(1)).arrays("normalizer")
        clients[name].weights = w(3 * times, 4 * times) | seen
    return federation.end_round(dict.fromkeys(clients, 2)).parts, federation.model


def test_compression_serves_rounds_between_episodes_and_spares_the_statistics():
    parts, model = one_round(Median(), compress="topk:0.5")
    assert (model["w"].tolist(), [part.bytes_up for part in parts]) == ([0, 8], [8 + 24] * 3)
    seen = np.array([0, 2, 1, 3, 8, 10]) + 0.1
    pooled = model["normalizer.mean"].item(), model["normalizer.variance"].item()
    assert pooled == pytest.approx((seen.mean(), seen.var()), rel=1e-14)


class Own(Median):
    private = False

    def choose_clients(self, clients, rng):
        return clients[1:]

    def change_update(self, update, rng):
        (step,) = (update.weights[name] - update.start[name] for name in update.weights)
        clipped = step * min(1, 15 / np.linalg.norm(step)) + [0, rng.random()]
        return dataclasses.replace(update, weights={"w": update.start["w"] + clipped}, size=5)


def test_a_strategy_chooses_clients_and_changes_their_updates_with_seeded_dice():
    (parts, model), again, other = (one_round(Own(), seed=seed) for seed in (0, 0, 1))
    assert [(p.status, p.bytes_up) for p in parts] == [("unsampled", 0), *[("merged", 29)] * 2]
    assert (model["w"][0], int(model["w"][1]), model["normalizer.mean"]) == (7.5, 10, 5.6)
    assert model["w"][1] == again[1]["w"][1] != other[1]["w"][1]


@pytest.mark.parametrize(
    ("methods", "text"),
    [
        ({"choose_clients": lambda *_: ["d"]}, "chose d, which is no client"),
        ({"choose_clients": lambda *_: "ab"}, "expected a list of names"),
        ({"change_update": lambda _, u, rng: u.weights}, "returned a dict; expected an Update"),
        ({"change_update": lambda *_: update(1)}, "w has the shape"),
        ({"change_update": lambda _, u, rng: dataclasses.replace(u, size=0.5)}, "size = 0.5"),
        ({"change_update": Own.change_update}, "leave compress out"),
        ({"asynchronous": True}, "needs a period"),
    ],
)
def test_a_strategy_that_goes_wrong_is_named(methods, text):
    with pytest.raises(ScenarioError, match=text):
        one_round(type("Wrong", (Median,), methods)(), compress="int8")


def settings(keys):
    pairs = dict(pair.split("=") for pair in keys.split())
    sections = {"federation": {k: v for k, v in pairs.items() if k[0] != "."}}
    sections["federation.options"] = {k[1:]: v for k, v in pairs.items() if k[0] == "."}
    return Scenario.from_dict({"simulator": {"kind": "external"}, **sections}).federation


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("network=simulator", "network = simulator needs a period"),
        ("topology=gossip", "topology = gossip needs a period"),
        ("strategy=fedbuff", "strategy = fedbuff needs a period"),
        ("period=5s episodes_per_round=2", "rounds are inside episodes"),
        ("period=5s network=simulator loss=0.1", "the model decides the loss"),
        ("period=5s network=simulator bandwidth=1Mbps", "the model decides the bandwidth"),
        ("period=5s topology=hierarchy", "needs aggregators"),
        ("period=5s topology=gossip strategy=fedadam", "gossip has none"),
        ("period=5s deadline=1s compute_time=1s", "no update would be ready"),
        ("period=1e-9", "at least a microsecond"),
        ("server=rsu[*]", "not a pattern"),
        ("compress=topk", "as in topk:0.1"),
        ("compress=topk:0", "above 0"),
        ("compress=topk:10", "from 0 to 1"),
        ("compress=int8:2", "only topk"),
        ("compress=float61", "did you mean float16"),
        ("strategy=median .alpha=1", "median takes no options"),
        ("period=5s strategy=fedasync .staleness=1", "staleness goes in .federation."),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, text):
    with pytest.raises(ScenarioError, match=text):
        settings(keys)


@pytest.mark.parametrize(
    ("keys", "pointless"),
    [
        ("period=5s network=simulator deadline=2s late=merge staleness=2 compute_time=0s", ""),
        ("server=a compute_time=1s compress=int8 clients=a", "compute_time server"),
        ("period=5s aggregators=a server_every=2", "aggregators server_every"),
        ("period=5s topology=gossip server=a staleness=2", "server staleness"),
        ("period=5s deadline=5s bandwidth=1kbps", "deadline"),
        ("period=5s deadline=1s late=merge", "deadline late"),
        (
            "period=5s network=simulator strategy=fedasync late=drop min_clients=2",
            "late min_clients",
        ),
        ("period=5s strategy=none compress=int8", "compress"),
    ],
)
def test_keys_without_effect_are_warned_about(keys, pointless):
    assert [text.split()[0] for text in settings(keys).without_effect()] == pointless.split()


def test_a_strategy_with_change_update_keeps_the_statistics_on_the_clients():
    parts, model = one_round(type("Private", (Own,), {"private": True})())
    assert (list(model), parts[1].bytes_up) == (["w"], 5)


@pytest.mark.parametrize(("strategy", "variance"), [(FedAdam(), 334), (Median(), 2)], ids=type)
def test_batchnorms_statistics_are_averaged_but_the_median_ignores_an_outlier(strategy, variance):
    clients = {name: Client() for name in "abc"}
    clients["a"].weights["bn.running_var"] = np.ones(1)
    federation = Federation(clients, strategy)
    for name, own in zip(federation.begin_round(), [0, 2, 1000], strict=True):
        clients[name].weights |= w(1, 1) | {"bn.running_var": np.full(1, own)}
    federation.end_round(dict.fromkeys(clients, 1))
    assert federation.model["bn.running_var"] == pytest.approx(variance)


def test_rule_29_a_model_that_is_not_finite_in_its_dtype_stops_the_run_by_name():
    client = Client()
    client.weights = {"layer": np.zeros(1, np.float32)}
    federation = Federation({"a": client}, FedAdam(eta=1e39))
    federation.begin_round()
    client.weights["layer"] += 1
    with pytest.raises(ScenarioError, match="unsound model: layer holds NaN, infinity"):
        federation.end_round({"a": 1})
