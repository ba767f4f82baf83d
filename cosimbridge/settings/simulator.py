"""[simulator]"""

import dataclasses
from dataclasses import dataclass

from cosimbridge.errors import ScenarioError
from cosimbridge.settings import values
from cosimbridge.settings.syntax import Section
from cosimbridge.settings.values import key

KINDS = ("python", "command", "external")
_NEED_COMMAND = ("python", "command")
_LAUNCHED = tuple(kind for kind in KINDS if kind != "external")


@dataclass(frozen=True, kw_only=True)
class SimulatorSettings:
    kind: str = key(values.choice(*KINDS))
    command: tuple[str, ...] = key(values.words, (), kinds=_LAUNCHED)
    build: tuple[str, ...] = key(values.words, ())
    address: str | None = key(values.text, None)
    timeout: float | None = key(values.duration, 60.0)
    stop_timeout: float | None = key(values.duration, 10.0)
    on_crash: str = key(values.choice("raise", "truncate"), "raise")
    max_crashes: int = key(values.integer(0), 3)
    max_absences: int = key(values.integer(1), 20)


def read_simulator(section: Section) -> SimulatorSettings:
    settings = values.read_section(SimulatorSettings, "simulator", section)
    for field in dataclasses.fields(settings):
        kinds = field.metadata.get("kinds", KINDS)
        if field.name in section.values and settings.kind not in kinds:
            raise ScenarioError(
                f"{section.values[field.name].origin}: {field.name} has no meaning for "
                f"kind = {settings.kind}, only for {', '.join(kinds)}"
            )
    if settings.kind in _NEED_COMMAND and not settings.command:
        raise ScenarioError(f"{section.origin}: kind = {settings.kind} needs the key command")
    return settings
