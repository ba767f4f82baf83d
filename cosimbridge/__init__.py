"""A bridge between network simulators and multi-agent reinforcement learning."""

import gymnasium

from cosimbridge._version import __version__
from cosimbridge.envs.group import Group
from cosimbridge.envs.master import MasterEnv
from cosimbridge.envs.proxy import Proxy
from cosimbridge.errors import (
    AgentTimeout,
    ConnectionLost,
    CosimError,
    CosimWarning,
    InvalidAction,
    ProtocolError,
    ScenarioError,
    SimulatorError,
    UsageError,
)
from cosimbridge.scenario import Scenario

__all__ = [
    "AgentTimeout",
    "ConnectionLost",
    "CosimError",
    "CosimWarning",
    "Group",
    "InvalidAction",
    "MasterEnv",
    "ProtocolError",
    "Proxy",
    "Scenario",
    "ScenarioError",
    "SimulatorError",
    "UsageError",
    "__version__",
]

gymnasium.register("cosimbridge/Turn-v0", "cosimbridge.envs.turn:TurnEnv")
gymnasium.register("cosimbridge/Joint-v0", "cosimbridge.envs.joint:JointEnv")
