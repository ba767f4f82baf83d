"""The keys of `kind = omnetpp`."""

from dataclasses import dataclass

from cosimbridge.settings import values
from cosimbridge.settings.simulator import SimulatorSettings
from cosimbridge.settings.values import key


@dataclass(frozen=True, kw_only=True)
class Settings(SimulatorSettings):
    ini: str = key(values.text, "omnetpp.ini")
    config: str = key(values.text, "General")
    run: int = key(values.integer(0), 0)
    ui: str = key(values.choice("cmdenv", "qtenv"), "cmdenv")
