"""The keys of `kind = external`."""

from dataclasses import dataclass

from cosimbridge.settings import values
from cosimbridge.settings.simulator import SimulatorSettings
from cosimbridge.settings.values import key


@dataclass(frozen=True, kw_only=True)
class ExternalSettings(SimulatorSettings):
    """[simulator], for simulators that connect by themselves."""

    #: How many of the simulators that connect may be in an episode at once.
    max_concurrent: int = key(values.integer(1), 1)
