"""The keys of `kind = replay`."""

from dataclasses import dataclass

from cosimbridge.settings import values
from cosimbridge.settings.simulator import SimulatorSettings
from cosimbridge.settings.values import key


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(SimulatorSettings):
    """[simulator], for a recording."""

    recording: str = key(values.text)
    on_difference: str = key(values.choice("raise", "warn"), "raise")
    # Like `command`, these may stay as they were in the recorded scenario.
    ini: str | None = key(values.text, None)
    config: str | None = key(values.text, None)
    run: str | None = key(values.text, None)
    ui: str | None = key(values.text, None)

    @property
    def lists_conditions(self) -> bool:
        return True
