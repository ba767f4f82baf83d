"""[simulator] with kind = veins-gym."""

from dataclasses import dataclass

from cosimbridge.settings import values
from cosimbridge.settings.kinds.foreign import ForeignSettings
from cosimbridge.settings.values import key


@dataclass(frozen=True, kw_only=True)
class VeinsGymSettings(ForeignSettings):
    """[simulator], for a simulation that was written for veins-gym."""

    command: tuple[str, ...] = key(values.words, ("./run",))
    ini: str = key(values.text, "omnetpp.ini")
    config: str = key(values.text, "General")
    ui: str = key(values.text, "Cmdenv")
    shutdown: str = key(values.choice("terminated", "truncated"), "terminated")
    action_as: str | None = key(values.choice("box", "discrete", "multi_discrete"), None)
