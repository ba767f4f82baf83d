"""One module for each `kind` of simulator. Each holds a `Kind`, named like `Ns3Launcher`."""

import importlib

from cosimbridge.launch.kinds.base import Kind
from cosimbridge.scenario import Scenario


def load_kind(scenario: Scenario) -> Kind:
    name = scenario.simulator.kind.replace("-", "_")
    module = importlib.import_module(f"{__name__}.{name}")
    kind: Kind = getattr(module, f"{name.title().replace('_', '')}Launcher")(scenario)
    return kind
