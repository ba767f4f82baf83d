"""The process of a ServerApp. The master calls it whenever the app has something to hear."""

from typing import Any

from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import ServerApp
from flwr.supercore.run import Run

from cosimbridge.adapters.flower_grid.app import RUN_ID, App
from cosimbridge.adapters.flower_grid.clocks import AppCode, replace_clocks
from cosimbridge.adapters.flower_grid.figures import AppFigures
from cosimbridge.adapters.flower_grid.grid import SimulatedGrid
from cosimbridge.adapters.flower_grid.pools import replace_pools
from cosimbridge.adapters.flower_grid.threads import AppThreads
from cosimbridge.agents.parent import Parent
from cosimbridge.policies.user import UserErrors

# Seconds. A shorter sleep might not move the simulator's clock.
_SHORTEST = 1e-6


class AppServer:
    """The object of a worker process."""

    def __init__(self, parent: Parent) -> None:
        self._done = False

    def load(self, folder: str, overrides: dict[str, Any], seed: int) -> int | None:
        """Returns how many clients the app is written for, if it says."""
        app = App(folder, overrides)
        threads = self._threads = AppThreads()
        code = AppCode(app.folder)
        replace_pools(threads, code)
        replace_clocks(
            lambda frame: threads.has_turn and frame in code,
            sleep=lambda seconds: threads.sleep(max(seconds, _SHORTEST)),
            read=lambda start, _: start + threads.now,
        )
        self._grid = SimulatedGrid(threads, Run.create_empty(RUN_ID))
        self._figures = AppFigures(self._grid)
        server_app = app.load("serverapp", ServerApp, SUPERLINK_NODE_ID, seed)

        def main() -> None:
            server_app(grid=self._grid, context=app.context(0, {}))
            self._done = True

        threads.start(main)
        return app.supernodes

    def advance(
        self, now: float, nodes: list[int], replies: list[dict[str, Any]]
    ) -> dict[str, Any]:
        """Runs the app until it waits again. `now` counts from its start, over all episodes."""
        self._grid.receive(nodes, replies)
        with UserErrors("the ServerApp"):
            self._threads.run(now)
        state = {"wake_at": self._threads.wake_at, "done": self._done}
        return self._grid.take_news() | state | {"figures": self._figures.take()}

    def close(self) -> None:
        """An app that still waits ends with this process."""
