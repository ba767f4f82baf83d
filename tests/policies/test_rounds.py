"""A federation's rounds: late updates, slow links, and what is warned about."""

import numpy as np
import pytest

from cosimbridge.federated import FedAvg, Federation, FedProx, Uplink
from cosimbridge.policies.packing import pack

DELAY = "federation.upload_delay"


class Client:
    def __init__(self):
        self.weights, self.mus = {"w": np.zeros(1)}, []

    def get_weights(self):
        return self.weights

    def set_weights(self, weights):
        self.weights = dict(weights)

    def set_proximal(self, mu):
        self.mus.append(mu)


class Median:
    def aggregate(self, model, updates):
        return {name: np.median([u.weights[name] for u in updates], axis=0) for name in model}


def play(steps, rounds, *strategy, delays=(), samples=10, **arguments):
    """Each client adds its step in each round. Returns the model, and all parts."""
    clients = {name: Client() for name in steps}
    federation, parts = Federation(clients, *strategy, **arguments), []
    for _ in range(rounds):
        for name in federation.begin_round():
            clients[name].weights["w"] += steps[name]
        metrics = {name: {DELAY: delay} for name, delay in dict(delays).items()}
        parts += federation.end_round(dict.fromkeys(clients, samples), metrics=metrics).parts
    return federation.model["w"].item(), parts


@pytest.mark.parametrize("strategy", [FedAvg(), Median()], ids=type)
@pytest.mark.parametrize(
    ("late", "staleness"), [("drop", 1), ("merge", 0), ("merge", 1), ("merge", 50)]
)
def test_late_updates_do_not_hold_the_others_back(strategy, late, staleness):
    uplink, delays = Uplink(deadline=1, late=late, staleness=staleness), dict.fromkeys("bcd", 1.5)
    reached, _ = play(dict.fromkeys("abcd", 1), 20, strategy, delays=delays, uplink=uplink)
    assert reached == pytest.approx(20)


@pytest.mark.parametrize(("staleness", "share"), [(0, 1), (1, 1 / 3), (2, 1 / 9), (50, 0)])
def test_a_late_update_has_a_smaller_share_of_the_mean(staleness, share):
    arguments = {
        "delays": {"b": 3},
        "uplink": Uplink(deadline=1, late="merge", staleness=staleness),
    }
    # The model is at 2, and b goes no further than its own 19.
    third_step = (1 - share / 2) * 1 + share / 2 * 17
    assert play({"a": 1, "b": 19}, 3, **arguments)[0] == pytest.approx(2 + third_step)
    assert play({"b": 19}, 3, **arguments)[0] == pytest.approx(share * 19)


def test_a_link_carries_one_upload_at_a_time():
    # 8 bytes take 5 s.
    uplink = Uplink(bandwidth=12.8, deadline=1, late="merge", staleness=0)
    reached, parts = play({"a": 1}, 50, uplink=uplink)
    assert [part.status for part in parts] == ["late", *["busy"] * 4, "merged"] * 10
    assert (reached, sum(part.bytes_up for part in parts)) == (10, 80)


def test_the_clients_get_their_own_weights_back_after_an_exception():
    federation = Federation({"a": Client(), "b": (client := Client())})
    client.weights["w"] += 5
    with pytest.raises(ZeroDivisionError), federation.global_model():
        1 / client.weights["w"].item()
    assert client.weights["w"] == 5


def test_a_strategy_that_is_an_empty_list_is_a_strategy():
    class Buffered(FedAvg, list):
        pass

    assert play({"a": 1, "b": 3}, 1, Buffered())[0] == 2


def test_a_strategy_may_change_its_mu():
    strategy = FedProx(0)
    federation = Federation({"a": (client := Client())}, strategy)
    for strategy.mu in (0, 2, 0):
        federation.begin_round()
        federation.end_round({"a": 1})
    assert client.mus == [2, 0]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"uplink": Uplink(bandwidth=1)}, "bandwidth has no effect"),
        ({"delays": {"a": 9}}, f"the metric {DELAY} has no effect"),
        ({"uplink": Uplink(deadline=1)}, "deadline has no effect"),
    ],
)
def test_half_an_uplink_is_warned_about_once(caplog, arguments, text):
    play({"a": 1}, 3, **arguments)
    assert [text in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("step", "arguments", "text"),
    [
        (0, {}, "no client has changed its weights"),
        (1, {"samples": 0}, "no update was merged (2 idle)"),
        (1, {"uplink": Uplink(loss=1)}, "no update was merged (2 lost)"),
        (1, {"uplink": Uplink(bandwidth=1, deadline=1)}, "no update was merged (2 dropped)"),
    ],
)
def test_rounds_that_change_nothing_are_warned_about_ever_less_often(caplog, step, arguments, text):
    play({"a": step, "b": step}, 5, **arguments)
    assert [text in message for message in caplog.messages] == [True] * 3
    assert caplog.messages[-1].endswith("That makes 4 such rounds")


def test_sound_rounds_give_no_warning(caplog):
    play({"a": 1, "b": 0}, 3)
    play({"a": 0}, 3, None)
    play({"a": 1}, 3, uplink=Uplink(bandwidth=30, deadline=1, late="merge"))
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("clients", "fraction", "least", "count"), [(4, 0.3, 1, 2), (25, 0.28, 1, 7), (4, 0.3, 3, 3)]
)
def test_how_many_clients_are_sampled(clients, fraction, least, count):
    federation = Federation(
        dict.fromkeys(range(clients), Client()), fraction=fraction, min_clients=least
    )
    assert len(federation.begin_round()) == count


def test_the_sample_changes_with_the_round_and_the_seed():
    def sampled(seed):
        _, parts = play(dict.fromkeys("abcd", 1), 20, fraction=0.25, seed=seed)
        return [part.client for part in parts if part.status == "merged"]

    assert sampled(0) == sampled(0) != sampled(1)
    assert set(sampled(0)) == set("abcd")


def test_all_get_the_first_model_and_then_only_the_sampled():
    _, parts = play(dict.fromkeys("ab", 1), 2, fraction=0.5)
    assert [part.bytes_down for part in parts[:2]] == [8, 8]
    assert {part.status: part.bytes_down for part in parts[2:]} == {"merged": 8, "unsampled": 0}


def test_uploads_are_lost_independently_and_as_often_as_loss_says():
    _, parts = play({"a": 1, "b": 1}, 500, uplink=Uplink(loss=0.4))
    lost = np.reshape([part.status == "lost" for part in parts], (-1, 2))
    assert (lost.mean(), lost.all(axis=1).mean()) == pytest.approx((0.4, 0.16), abs=0.05)


def test_a_strategy_gets_the_figures_and_whole_numbers_are_rounded():
    class Given:
        def aggregate(self, model, updates):
            return {"w": np.full(2, updates[0].figures["wish"])}

    client = Client()
    client.weights = {"w": np.zeros(2, int)}
    federation = Federation({"a": client}, Given())
    federation.begin_round()
    client.weights["w"] += [3, 4]
    (part,) = federation.end_round({"a": 1}, {"a": {"wish": 1.75}}).parts
    assert (part.drift, federation.model["w"].tolist()) == (5, [2, 2])


def test_a_strategy_is_saved_and_loaded_with_its_federation(tmp_path):
    class Remembering(FedAvg):
        def save(self, folder):
            (folder / "note").write_text("kept")

        def load(self, folder):
            self.note = (folder / "note").read_text()

    Federation({"a": Client()}, Remembering()).save(tmp_path)
    Federation({"a": Client()}, strategy := Remembering()).load(tmp_path)
    assert strategy.note == "kept"


def test_two_updates_of_one_client_are_not_two_clients(tmp_path):
    """The first release could have several on their way."""
    federation = Federation({"a": Client(), "b": Client()}, min_clients=2)
    federation.save(tmp_path)
    late = [(0, {"client": "a", "weights": {"w": np.ones(1)}, "samples": 1, "age": 1})] * 2
    (tmp_path / "federation.bin").write_bytes(pack({"rounds": 0, "under_way": late}))
    federation.load(tmp_path)
    federation.begin_round()
    assert [part.status for part in federation.end_round({}).parts[2:]] == ["unused"] * 2


def test_an_empty_update_has_no_weight_and_its_samples_count_with_the_next():
    clients = {name: Client() for name in "ab"}
    federation = Federation(clients)
    for steps, statuses, model in [((4, 0), "merged empty", 4), ((3, 6), "merged merged", 9)]:
        for name, step in zip(federation.begin_round(), steps, strict=True):
            clients[name].weights["w"] += step
        parts = federation.end_round(dict.fromkeys(clients, 10)).parts
        assert [part.status for part in parts] == statuses.split()
        assert federation.model["w"] == pytest.approx(model)
