"""kind = replay: a process that says again what a recorded simulator said."""

import os
import sys
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from cosimbridge.errors import ScenarioError
from cosimbridge.launch.kinds import veins_gym
from cosimbridge.launch.kinds.base import Kind, Launch
from cosimbridge.links.recording import FILE, read_header
from cosimbridge.nodes import natural_key
from cosimbridge.scenario import Scenario
from cosimbridge.settings.kinds.replay import Settings
from cosimbridge.wire.dialect import Dialect, WarnOnce


class Launcher(Kind):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        assert isinstance(scenario.simulator, Settings)
        self.settings = scenario.simulator
        home = scenario.folder / os.path.expanduser(self.settings.recording)
        found = [home] if home.is_file() else home.rglob(FILE)
        paths = sorted(found, key=lambda path: natural_key(str(path)))
        if not paths:
            raise ScenarioError(f"there is no recording at {home}; `cosim run --record` makes them")
        self._by_seed: dict[int, deque[Path]] = defaultdict(deque)
        for path in paths:
            self._by_seed[read_header(path)["seed"]].append(path)
        keys = read_header(paths[0])["simulator"]
        self._foreign: Kind | None = None
        if str(keys.get("kind")).strip("\"'").lower() == "veins-gym":
            self._foreign = veins_gym.Launcher(Scenario.from_dict({"simulator": keys}))

    def command(self, launch: Launch) -> Sequence[str]:
        """Several recordings with one seed, as of an evaluation and its baselines, take turns."""
        paths = self._by_seed.get(launch.seed) or next(iter(self._by_seed.values()))
        paths.rotate(-1)
        how = ["foreign" if self._foreign else "native", self.settings.on_difference]
        return [sys.executable, "-P", "-m", "cosimbridge.sim.replay", str(paths[-1]), *how]

    def dialect(self, warn: WarnOnce) -> Dialect:
        return self._foreign.dialect(warn) if self._foreign else super().dialect(warn)
