"""kind = ns3: a program whose CommandLine takes the parameters, and refuses unknown ones."""

from cosimbridge.errors import ScenarioError
from cosimbridge.launch.kinds import command
from cosimbridge.launch.kinds.base import Launch
from cosimbridge.scenario import Scenario


class Ns3Launcher(command.CommandLauncher):
    """Runs an ns-3 program."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        if "RngRun" in scenario.parameters:
            raise ScenarioError("RngRun in [simulator.parameters]: each episode gets its own")

    def environment(self, launch: Launch) -> dict[str, str]:
        # This reaches even the random variables that are made before the connection is.
        environment = super().environment(launch)
        given = environment.get("NS_GLOBAL_VALUE", "").split(";")
        kept = [pair for pair in given if pair and not pair.startswith("RngRun=")]
        return environment | {"NS_GLOBAL_VALUE": ";".join([*kept, f"RngRun={launch.seed}"])}
