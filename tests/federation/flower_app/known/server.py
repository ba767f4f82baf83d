import json
import threading
import time
import timeit
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerAppComponents, ServerConfig, strategy
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

app = ServerApp()


@app.main()
def main(grid, context):
    globals()[context.run_config["server"]](grid, context, context.run_config)


def fedavg(grid, context, config, model=None):
    result = FedAvg(config["fraction"], min_train_nodes=config["nodes"]).start(
        grid,
        model or ArrayRecord([np.zeros(1000)]),
        num_rounds=config["num-server-rounds"],
        timeout=config["timeout"],
        evaluate_fn=lambda _, model: MetricRecord({"w": float(model["0"].numpy()[0])}),
    )
    Path("model.txt").write_text(str(result.arrays["0"].numpy()[0]))
    return result.arrays


def twice(grid, context, config):
    fedavg(grid, context, config, fedavg(grid, context, config))


def old(grid, context, config):
    """The API from before messages, which asks each client in a thread."""
    parts = ServerAppComponents(
        config=ServerConfig(config["num-server-rounds"], round_timeout=config["timeout"]),
        strategy=strategy.FedAvg(
            min_fit_clients=config["nodes"],
            min_available_clients=config["nodes"],
            fraction_evaluate=0,
            initial_parameters=ndarrays_to_parameters([np.zeros(1000)]),
            evaluate_fn=lambda _, model, __: (0.0, {"w": float(model[0][0])}),
        ),
    )
    ServerApp(server_fn=lambda _: parts)(grid, context)


def by_hand(grid, context, config):
    """Notes by its own clock when it hears what."""
    start, timer, seen = time.monotonic(), timeit.default_timer(), {}
    while len(nodes := list(grid.get_node_ids())) < config["nodes"]:
        pass
    seen["nodes"] = time.monotonic() - start
    content = RecordDict({"arrays": ArrayRecord([np.zeros(1000)])})
    ids = grid.push_messages(Message(content, node, "train") for node in [*nodes, 999])
    end = time.time() + 60
    while time.time() < end:
        for reply in grid.pull_messages(ids):
            code = reply.error.code if reply.has_error() else None
            seen[reply.metadata.src_node_id] = [time.monotonic() - start, code]
    time.sleep(100)
    seen["end"] = timeit.default_timer() - timer
    Path("seen.json").write_text(json.dumps(seen))


def own_thread(grid, context, config):
    done = threading.Event()
    threading.Thread(target=lambda: (grid.get_node_ids(), done.set())).start()
    done.wait()
