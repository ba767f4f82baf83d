"""The capability "transfers" on the wire. What breaks the protocol raises ValueError."""

from collections.abc import Sequence

from cosimbridge import limits
from cosimbridge.messages import NetworkAnswer, NetworkReport
from cosimbridge.nodes import check_id
from cosimbridge.wire import simulator_pb2 as pb

TRANSFERS = "transfers"


def check_neighbours(node: str, others: Sequence[str]) -> list[str]:
    """Returns the others once each, and without the node itself."""
    if len(others) > limits.NEIGHBOURS:
        raise ValueError(
            f"a node has at most {limits.NEIGHBOURS:,} neighbours, not {len(others):,}"
        )
    for each in (node, *others):
        if not isinstance(each, str):
            raise ValueError(f"a node id is {each!r}, expected a string such as 'rsu[2]'")
        check_id(each)
    return [other for other in dict.fromkeys(others) if other != node]


def read_network(message: pb.Request.Network) -> NetworkReport:
    endings = [(id_, "delivered") for id_ in message.delivered[:]]
    endings += [(id_, "lost") for id_ in message.lost[:]]
    lists = {n.node: check_neighbours(n.node, n.others[:]) for n in message.neighbours[:]}
    return NetworkReport(message.has_handler, endings, lists)


def write_network(answer: NetworkAnswer, message: pb.Reply.Network) -> None:
    message.SetInParent()
    for order in answer.orders:
        message.transfers.add(
            id=order.id,
            source=order.source,
            destination=order.destination,
            size=order.size,
            kind=order.kind,
        )
    if answer.wake_at is not None:
        message.wake_at = answer.wake_at
