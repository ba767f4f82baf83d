"""The layout of a request, by which later ones that ask the same are read without parsing.

A simulator that asks for the same nodes tick after tick sends the same bytes but for the number,
the time, the observations and the rewards. If all other bytes equal those of a request that has
passed every check, only these four are left to check.
"""

import struct

from cosimbridge.wire import simulator_pb2 as pb
from cosimbridge.wire.codec import Codec


class Stencil:
    def __init__(self, request: pb.Request, codec: Codec) -> None:
        """Takes a DECIDE with no details, all of whose observations have this codec."""
        self.codec = codec
        self.nodes, self.reward_nodes = request.nodes[:], request.reward_nodes[:]
        self.credited = request.reward_decisions[:] or [-1] * len(self.reward_nodes)
        size, count = len(request.observations), len(self.reward_nodes)
        # Messages that are joined make one message, and each of these ends with what may change.
        parts = [
            (pb.Request(verb=pb.VERB_DECIDE, time=1), 8),
            (pb.Request(nodes=self.nodes, observations=bytes(size)), size),
            (pb.Request(reward_nodes=self.reward_nodes, reward_values=[0] * count), 8 * count),
            (pb.Request(reward_decisions=request.reward_decisions[:]), 0),
        ]
        marks = [part.SerializeToString()[: -open_end or None] for part, open_end in parts]
        head = len(pb.Request(number=request.number).SerializeToString())
        a, b, c, d = map(len, marks)
        layout = struct.Struct(f"<{head}s{a}sd{b}s{size}x{c}s{count}d{d}s")
        #: Gives the head, a mark, the time, two marks, each reward, and a mark.
        self.unpack, self.size, self.marks = layout.unpack, layout.size, tuple(marks)
        #: Where in a request its observations begin.
        self.start = head + a + 8 + b
