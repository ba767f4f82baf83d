"""Flower's own strategies and our ClientApp in one process. Prints what their models have."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from flwr.app import Context, Error, Message, RecordDict
from flwr.serverapp.strategy import DifferentialPrivacyServerSideFixedClipping, FedAdam, FedAvg
from flwr.supercore.task_identity import TaskIdentity

import cosimbridge as cb
from cosimbridge.adapters.flower import SharedEpisodes, client_app

found = {"errors": []}


class Grid:
    """Hands each message to its client in a thread. As in a SuperNode, an error is a reply."""

    def __init__(self, address, app):
        self.app = app
        configs = [{"master": address, "node": f"n[{i}]"} for i in range(4)]
        self.contexts = {
            number: Context(1, number, config, RecordDict(), {})
            for number, config in enumerate(configs, 10)
        }

    def get_node_ids(self):
        return list(self.contexts)

    def send_and_receive(self, messages, *, timeout=None):
        def answer(message):
            try:
                return self.app(message, self.contexts[message.metadata.dst_node_id])
            except cb.ScenarioError as error:
                found["errors"].append(str(error))
                return Message(Error(0, str(error)), reply_to=message)

        with ThreadPoolExecutor(4) as threads:
            return list(threads.map(answer, messages))


class Stepper:
    """Its weight grows by 1 in each round, but that of `diverges` becomes NaN."""

    def __init__(self, observation_space, action_space, *, seed, diverges=None):
        self.weights = {"w": np.zeros(1), "indexes": np.arange(10), "bn.running_mean": np.zeros(1)}
        self.diverges = diverges

    def act(self, decisions, *, explore):
        return [0] * len(decisions)

    def observe(self, transitions):
        self.weights["bn.running_mean"] = np.full(1, -90.0)
        if transitions[-1].terminated or transitions[-1].truncated:
            step = np.nan if transitions[0].node == self.diverges else 1
            self.weights["w"] = self.weights["w"] + step

    def get_weights(self):
        return self.weights

    def set_weights(self, weights):
        assert weights["indexes"].dtype == np.int64
        assert weights["indexes"].tolist() == list(range(10))
        self.weights = dict(weights)


def train(strategy, app):
    """Returns the strategy's own model, and that of `with_statistics`."""
    with cb.RemoteMaster(server.address) as remote:
        shared = SharedEpisodes(Grid(server.address, app), remote)
        arrays = strategy.start(shared, shared.initial_arrays(), num_rounds=2).arrays
        models = arrays, shared.with_statistics(arrays)
        return [{name: array.numpy() for name, array in model.items()} for model in models]


def statistics(model):
    mean, variance, rate = (model[f"normalizer.{n}"].item() for n in ("mean", "variance", "rate"))
    return [mean, variance, 1 / rate - 1]


def plain(model):
    return {name: array.tolist() for name, array in model.items()}


TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
with cb.MasterEnv(sys.argv[1]) as master, cb.serve(master) as server:
    learner, fedavg = client_app("actor-critic"), FedAvg(fraction_evaluate=0)
    found["fedavg"] = statistics(train(fedavg, learner)[0])
    found["fedadam"] = statistics(train(FedAdam(fraction_evaluate=0), learner)[1])
    found["diverged"] = plain(train(fedavg, client_app(Stepper, {"diverges": "n[1]"}))[1])
    clipping = DifferentialPrivacyServerSideFixedClipping(fedavg, 0.0, 2.0, 4)
    found["clipped"] = plain(train(clipping, client_app(Stepper))[1])
print(json.dumps(found))
