"""What a script that was written for ns3-gym imports instead."""

import gymnasium

from cosimbridge.adapters._old_api import OldApi
from cosimbridge.adapters.ns3_gym import ns3env
from cosimbridge.adapters.ns3_gym.env import Ns3Env

__all__ = ["Ns3Env", "OldApi", "ns3env"]

gymnasium.register("ns3-v0", f"{__name__}:Ns3Env")
