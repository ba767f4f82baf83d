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
from cosimbridge.messages import Transfer
from cosimbridge.policies.interface import Decision, DenseNetwork, Policy, Transition
from cosimbridge.remote.client import RemoteMaster, connect, connect_group
from cosimbridge.remote.server import serve
from cosimbridge.scenario import Scenario
from cosimbridge.store.loading import load_run

__all__ = [
    "AgentTimeout",
    "ConnectionLost",
    "CosimError",
    "CosimWarning",
    "Decision",
    "DenseNetwork",
    "Group",
    "InvalidAction",
    "MasterEnv",
    "Policy",
    "ProtocolError",
    "Proxy",
    "RemoteMaster",
    "Scenario",
    "ScenarioError",
    "SimulatorError",
    "Transfer",
    "Transition",
    "UsageError",
    "__version__",
    "connect",
    "connect_group",
    "load_run",
    "serve",
]

gymnasium.register(
    "cosimbridge/Turn-v0",
    "cosimbridge.envs.turn:TurnEnv",
    vector_entry_point="cosimbridge.envs.vector:TurnVectorEnv",
)
gymnasium.register(
    "cosimbridge/Joint-v0",
    "cosimbridge.envs.joint:JointEnv",
    vector_entry_point="cosimbridge.envs.vector:JointVectorEnv",
)
