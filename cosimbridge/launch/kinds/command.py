"""kind = command: any program."""

from collections.abc import Sequence

from cosimbridge.launch.kinds.base import Launch, Launcher


class CommandLauncher(Launcher):
    """Runs any program."""

    def command(self, launch: Launch) -> Sequence[str]:
        return [*self.find_program(self.scenario.simulator.command), *self.parameter_flags()]
