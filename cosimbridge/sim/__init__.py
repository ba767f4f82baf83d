"""The simulator's side, in Python."""

from cosimbridge.messages import TransferOrder
from cosimbridge.sim.connection import EpisodeStopped, GymConnection

__all__ = ["EpisodeStopped", "GymConnection", "TransferOrder"]
