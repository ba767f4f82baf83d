"""Who sends its update to whom, and where the models go from there."""

from collections.abc import Callable

from cosimbridge.federated.timed import TimedFederation
from cosimbridge.federated.topologies.gossip import Gossip
from cosimbridge.federated.topologies.hierarchy import Hierarchy
from cosimbridge.federated.topologies.star import Star
from cosimbridge.federated.topology import Topology

TOPOLOGIES: dict[str, Callable[[TimedFederation], Topology]] = {
    "star": Star,
    "hierarchy": Hierarchy,
    "gossip": Gossip,
}
