"""kind = python: a script, or `-m module`, under the master's own interpreter."""

import os
import sys
from collections.abc import Sequence

from cosimbridge.launch.kinds.base import Launch, Launcher


class PythonLauncher(Launcher):
    """Runs a script or a module with the master's interpreter."""

    def command(self, launch: Launch) -> Sequence[str]:
        script, *arguments = self.unquote(self.scenario.simulator.command)
        script = os.path.expanduser(script)
        if not script.startswith("-") and not (self.scenario.folder / script).exists():
            raise self.missing("command", script)
        return [sys.executable, script, *arguments, *self.parameter_flags()]
