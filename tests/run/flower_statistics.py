"""Flower's own strategies and our ClientApp in one process. Prints the normalizer's statistics."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from flwr.app import Context, RecordDict
from flwr.serverapp.strategy import FedAdam, FedAvg
from flwr.supercore.task_identity import TaskIdentity

import cosimbridge as cb
from cosimbridge.adapters.flower import SharedEpisodes, client_app


class Grid:
    """Hands each message to its client in a thread."""

    def __init__(self, address):
        self.app = client_app("actor-critic")
        configs = [{"master": address, "node": f"n[{i}]"} for i in range(4)]
        self.contexts = {
            number: Context(1, number, config, RecordDict(), {})
            for number, config in enumerate(configs, 10)
        }

    def get_node_ids(self):
        return list(self.contexts)

    def send_and_receive(self, messages, *, timeout=None):
        def answer(message):
            return self.app(message, self.contexts[message.metadata.dst_node_id])

        with ThreadPoolExecutor(4) as threads:
            return list(threads.map(answer, messages))


def statistics(arrays):
    mean, variance, rate = (arrays[f"normalizer.{n}"].numpy() for n in ("mean", "variance", "rate"))
    return [mean.item(), variance.item(), 1 / rate.item() - 1]


TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
found = []
with cb.MasterEnv(sys.argv[1]) as master, cb.serve(master) as server:
    for cls in (FedAvg, FedAdam):
        with cb.RemoteMaster(server.address) as remote:
            shared = SharedEpisodes(Grid(server.address), remote)
            result = cls(fraction_evaluate=0).start(shared, shared.initial_arrays(), num_rounds=2)
            found.append(statistics(result.arrays))
            found.append(statistics(shared.with_statistics(result.arrays)))
print(json.dumps(found))
