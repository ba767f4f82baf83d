"""Federated learning: rounds in which only weights, sample counts and figures leave a client."""

from cosimbridge.federated.rounds import Federation, Round
from cosimbridge.federated.strategies import FedAvg, FedProx, Update
from cosimbridge.federated.uplink import Uplink

__all__ = ["FedAvg", "FedProx", "Federation", "Round", "Update", "Uplink"]
