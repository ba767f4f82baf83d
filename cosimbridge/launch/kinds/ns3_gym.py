"""kind = ns3-gym: a simulation that was written for ns3-gym, launched as that launches it."""

from cosimbridge.core.seeds import MODULUS
from cosimbridge.errors import ScenarioError
from cosimbridge.launch.kinds import ns3
from cosimbridge.launch.kinds.base import Launch
from cosimbridge.links.address import port_of
from cosimbridge.scenario import Scenario
from cosimbridge.settings.kinds.ns3_gym import Ns3GymSettings
from cosimbridge.settings.omnetpp_ini import without_dashes
from cosimbridge.wire.dialect import Dialect, WarnOnce
from cosimbridge.wire.ns3_gym.dialect import Ns3GymDialect
from cosimbridge.wire.ns3_gym_pb2 import Opening


class Ns3GymLauncher(ns3.Ns3Launcher):
    """Runs a simulation as ns3-gym does."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        assert isinstance(scenario.simulator, Ns3GymSettings)
        self.settings = settings = scenario.simulator
        self.launches, self.port_offsets = settings.launch, settings.port_offsets
        # 5555 is the default in the simulations' C++.
        first = settings.ports[0] if settings.ports else 0 if self.launches else 5555
        self.default_address = f"tcp://127.0.0.1:{first}"
        #: The first message at each of several ports, once a launch has shown them.
        self.openings: dict[int, Opening] | None = {} if self.launches else None
        self._parameters = without_dashes(scenario.parameters)
        if self.launches and "simSeed" in self._parameters:
            raise ScenarioError("simSeed in [simulator.parameters]: each episode gets its own")
        if self.launches and "openGymPort" in self._parameters and not settings.ports:
            raise ScenarioError(
                "openGymPort in [simulator.parameters]: each launch gets a free one; for a fixed "
                "port, say ports in [simulator]"
            )

    def seed_of(self, launch: Launch) -> int:
        """Never 0, which ns3-gym does not give either: ns-3's SetSeed aborts on it."""
        return launch.seed or MODULUS

    def flags(self, launch: Launch) -> list[str]:
        ours = {} if self.settings.ports else {"openGymPort": port_of(launch.address)}
        given = ours | {"simSeed": self.seed_of(launch)} | self._parameters
        return [f"--{key}={value}" for key, value in given.items()]

    def environment(self, launch: Launch) -> dict[str, str]:
        """Our C++ layer takes the local link for these ports. ns3-gym's own ignores both."""
        ports = (port_of(launch.address) + offset for offset in self.port_offsets)
        return super().environment(launch) | {"COSIM_NS3_GYM_PORTS": " ".join(map(str, ports))}

    def dialect(self, warn: WarnOnce) -> Dialect:
        return Ns3GymDialect(self.settings, warn, self.openings)

    def advice(self, dialect: Dialect | None, status: int | None) -> str:
        steps = getattr(dialect, "situations", 0)
        if status is None and steps <= len(self.port_offsets):
            return (
                "If it waits at another port, list all its ports with ports in [simulator], or "
                "count those from --openGymPort on with port_count."
            )
        if status == 0:
            return (
                "After Simulator::Run, its C++ must call NotifySimulationEnd for each port. To "
                "do without the last step, set on_crash in [simulator] to truncate."
            )
        if status and steps == 1:
            return (
                "That was after its first action. A Box goes as the declared integers, or else as "
                "floats; if the C++ casts it to doubles, say action_as = double in [simulator]."
            )
        return ""
