"""One module for each `kind` of simulator. Each holds a class `Launcher`, derived from `Kind`."""

import importlib

from cosimbridge.launch.kinds.base import Kind
from cosimbridge.scenario import Scenario


def load_kind(scenario: Scenario) -> Kind:
    module = importlib.import_module(f"{__name__}.{scenario.simulator.kind.replace('-', '_')}")
    kind: Kind = module.Launcher(scenario)
    return kind
