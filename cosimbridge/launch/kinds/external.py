"""kind = external: someone else starts the simulator, and the master waits at `address`."""

from cosimbridge.launch.kinds.base import Launcher


class ExternalLauncher(Launcher):
    """Runs nothing, since someone else starts the simulator."""

    launches = False
    default_address = "tcp://127.0.0.1:5555"
