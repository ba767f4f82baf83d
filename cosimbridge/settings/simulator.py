"""[simulator]: the keys that all kinds share."""

import dataclasses
import importlib
import importlib.util
from dataclasses import dataclass

from cosimbridge.errors import ScenarioError
from cosimbridge.settings import values
from cosimbridge.settings.syntax import Section
from cosimbridge.settings.values import key

KINDS = ("python", "command", "omnetpp", "ns3", "veins-gym", "ns3-gym", "external", "replay")


@dataclass(frozen=True, kw_only=True)
class SimulatorSettings:
    """The keys of [simulator] that all kinds have."""

    kind: str = key(values.choice(*KINDS))
    command: tuple[str, ...] = key(values.words, ())
    build: tuple[str, ...] = key(values.words, ())
    address: str | None = key(values.text, None)
    keys: str | None = key(values.text, None)
    insecure: bool = key(values.flag, False)
    link: str = key(values.choice("auto", "zmq"), "auto")
    standby: bool = key(values.flag, False)
    timeout: float | None = key(values.duration, 60.0)
    stop_timeout: float | None = key(values.duration, 10.0)
    echo: bool = key(values.flag, False)
    record: bool = key(values.flag, False)
    on_crash: str = key(values.choice("raise", "truncate"), "raise")
    max_crashes: int = key(values.integer(0), 3)
    max_absences: int = key(values.integer(1), 20)

    @property
    def lists_conditions(self) -> bool:
        """Whether it stands for conditions that are not known from the scenario alone."""
        return False

    @property
    def runs_alone(self) -> bool:
        """Whether its ports are fixed, so that no two simulations can run side by side."""
        return False

    def waiting_at(self, address: str) -> str:
        """What to tell someone who starts the simulator."""
        return f"waiting for a simulator; start it with COSIM_ADDRESS={address}"

    def check(self, section: Section) -> None:
        """Raises ScenarioError for keys that do not go together."""
        if self.kind in ("python", "command", "ns3") and not self.command:
            raise ScenarioError(f"{section.origin}: kind = {self.kind} needs the key command")
        if self.standby and (self.address or self.kind == "external"):
            origin = section.values["standby"].origin
            raise ScenarioError(f"{origin}: a standby needs a launch and an address of its own")
        if self.keys and self.kind != "external":
            origin = section.values["keys"].origin
            raise ScenarioError(f"{origin}: only the simulators of kind = external bring keys")
        if self.kind == "external" and self.command:
            origin = section.values["command"].origin
            raise ScenarioError(f"{origin}: kind = external launches nothing, so it has no command")


def read_simulator(section: Section) -> SimulatorSettings:
    known = {field.name for field in dataclasses.fields(SimulatorSettings)}
    # Without a kind, all keys are read, since one of them may be its misspelling.
    shared = {k: v for k, v in section.values.items() if k in known or "kind" not in section.values}
    kind = values.read_section(SimulatorSettings, "simulator", Section(section.origin, shared)).kind
    module = f"cosimbridge.settings.kinds.{kind.replace('-', '_')}"
    cls = SimulatorSettings
    if importlib.util.find_spec(module):
        cls = getattr(importlib.import_module(module), f"{kind.title().replace('-', '')}Settings")
    settings = values.read_section(cls, "simulator", section)
    settings.check(section)
    return settings
