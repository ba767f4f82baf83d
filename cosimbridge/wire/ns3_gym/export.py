"""What a policy file says of an ns3-gym simulation, so that our C++ layer finds the same nodes."""

from cosimbridge.wire import policy_pb2 as pb
from cosimbridge.wire.ns3_gym.dialect import PortCatalog


def describe_ports(catalog: PortCatalog) -> pb.Ns3GymLayout:
    settings, first = catalog.settings, catalog.ports[0].layout
    id_place, action_id_place = first.id_places
    message = pb.Ns3GymLayout(
        first_port=settings.ports[0] if settings.ports else 0,
        id_place=id_place,
        action_id_place=action_id_place,
        names=first.names if settings.node_id else None,
        reward_for_previous=settings.reward_for == "previous",
        doubles=settings.action_as == "double",
    )
    for at, offset in enumerate(settings.port_offsets):
        port = catalog.ports[at]
        message.ports.add(
            offset=offset,
            opening=port.opening.SerializeToString(),
            declaration=port.layout.declaration,
            default_action=port.layout.default_action,
        )
    return message
