"""The keys of `kind = replay`."""

from dataclasses import dataclass

from cosimbridge.settings import values
from cosimbridge.settings.simulator import SimulatorSettings
from cosimbridge.settings.values import key


@dataclass(frozen=True, kw_only=True)
class Settings(SimulatorSettings):
    recording: str = key(values.text)
    on_difference: str = key(values.choice("raise", "warn"), "raise")

    @property
    def lists_conditions(self) -> bool:
        return True
