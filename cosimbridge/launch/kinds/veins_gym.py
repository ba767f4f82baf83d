"""kind = veins-gym: a simulation that was written for veins-gym, launched as that launches it."""

from collections.abc import Sequence

from cosimbridge.launch.kinds.base import Kind, Launch
from cosimbridge.scenario import Scenario
from cosimbridge.settings.kinds.veins_gym import Settings
from cosimbridge.wire.dialect import Dialect, WarnOnce
from cosimbridge.wire.veins_gym import VeinsGymDialect


class Launcher(Kind):
    local_link = False

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        assert isinstance(scenario.simulator, Settings)
        self.settings = scenario.simulator
        self.launches = self.settings.launch
        # 5555 is the default in the simulators' NED files.
        self.default_address = f"tcp://127.0.0.1:{0 if self.launches else 5555}"

    def command(self, launch: Launch) -> Sequence[str]:
        return [
            *self.find_program(self.settings.command),
            f"-u{self.settings.ui}",
            f"-c{self.settings.config}",
            f"--seed-set={launch.seed}",
            f"--*.manager.seed={launch.seed}",
            f"--*.gym_connection.port={launch.address.rpartition(':')[2]}",
            *self.parameter_flags(),
        ]

    def parameter_flags(self) -> list[str]:
        # The keys of veins_kwargs bring their own dashes.
        pairs = self.scenario.parameters.items()
        return [f"{'' if key.startswith('-') else '--'}{key}={value}" for key, value in pairs]

    def dialect(self, warn: WarnOnce) -> Dialect:
        return VeinsGymDialect(self.settings, warn)
