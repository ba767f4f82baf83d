"""Flower's own FedAvg over four RSUs, half of which train in each round."""

import time
from typing import Any

from flwr.app import ConfigRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

import cosimbridge as cb
from cosimbridge.adapters.flower import SharedEpisodes, client_app

client = client_app("actor-critic")
server = ServerApp()


@server.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    while len(list(grid.get_node_ids())) < 4:
        time.sleep(0.2)
    with cb.RemoteMaster(str(config["master"]), key=str(config["key"]) or None) as master:
        shared: Any = SharedEpisodes(grid, master)
        strategy = FedAvg(fraction_train=0.5, fraction_evaluate=0.0, min_available_nodes=4)
        strategy.start(
            grid=shared,
            initial_arrays=shared.initial_arrays(),
            num_rounds=int(config["rounds"]),
            train_config=ConfigRecord({"episodes": 2}),
        )
