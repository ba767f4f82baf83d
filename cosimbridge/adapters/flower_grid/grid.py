"""The `Grid` that a ServerApp gets. Its messages travel through the simulator."""

import itertools
from collections.abc import Iterable
from typing import Any

from flwr.app import Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from cosimbridge.adapters.flower_grid import packets
from cosimbridge.adapters.flower_grid.threads import AppThreads

# The simulated seconds that pass for a loop that asks again and again, and never sleeps.
_POLL = 0.1
# So many looks at the nodes, for each that there is, are taken for such a loop.
_LOOKS = 10


class SimulatedGrid(Grid):
    """Its nodes are the clients that are present. To wait for replies passes simulated time."""

    def __init__(self, threads: AppThreads, run: Run) -> None:
        self._threads, self._run = threads, run
        self.nodes: list[int] = []
        # What the master has yet to hear of.
        self._requests: list[dict[str, Any]] = []
        self._contents: list[bytes] = []
        self._given_up: list[str] = []
        # By the id of the request.
        self._heads: dict[str, bytes] = {}
        self._replies: dict[str, Message] = {}
        self._numbers, self.round = itertools.count(), 0
        #: Those of the strategies that the app has started before the present one.
        self.rounds_before = 0
        #: A strategy has started, and has yet to send its first round.
        self.may_count_anew = False
        # Since the app has last heard anything new.
        self._looks = 0
        self._pulled: set[frozenset[str]] = set()

    # What the app calls

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        self._threads.require_turn()
        self._looks += 1
        if self._looks > _LOOKS * (len(self.nodes) + 1):
            self._threads.sleep(_POLL)
            self._looks = _LOOKS * (len(self.nodes) + 1)
        return list(self.nodes)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        self._threads.require_turn()
        messages, ids, self._looks = list(messages), [], 0
        places: dict[int, int] = {}
        next_round = self.round + 1
        for message in messages:
            metadata = message.metadata
            # Flower's own grids set it so.
            vars(metadata)["_message_id"] = id_ = f"{next(self._numbers):016x}"
            if id(message.content) not in places:
                places[id(message.content)] = len(self._contents)
                self._contents.append(packets.write_content(message))
            trains = metadata.message_type.partition(".")[0] == "train"
            said = int(metadata.group_id) if metadata.group_id.isdecimal() else None
            said = said or packets.find_number(message, "server-round")
            if said and trains and self.may_count_anew:
                self.rounds_before = max(self.rounds_before, next_round - said)
                self.may_count_anew = False
            self.round = said + self.rounds_before if said else next_round if trains else self.round
            self._heads[id_] = packets.write_head(message)
            self._requests.append(
                {
                    "id": id_,
                    "node": metadata.dst_node_id,
                    "round": self.round,
                    "trains": trains,
                    "has_model": packets.has_model(message),
                    "ttl": float(metadata.ttl),
                    "head": self._heads[id_],
                    "content": places[id(message.content)],
                }
            )
            ids.append(id_)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        self._threads.require_turn()
        ids = frozenset(message_ids)
        if ids in self._pulled:
            self._threads.wait(lambda: not ids.isdisjoint(self._replies), _POLL)
        self._pulled.add(ids)
        return self._take(ids)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        ids = self.push_messages(messages)
        self._threads.wait(lambda: self._heads.keys().isdisjoint(ids), timeout)
        # Nobody will ask for the others, so their packets stop.
        self._given_up += [id_ for id_ in ids if self._heads.pop(id_, None)]
        return self._take(frozenset(ids))

    def _take(self, ids: frozenset[str]) -> list[Message]:
        """In the order of their arrival."""
        return [self._replies.pop(id_) for id_ in [i for i in self._replies if i in ids]]

    # What the master calls

    def receive(self, nodes: list[int], replies: Iterable[dict[str, Any]]) -> None:
        self.nodes, self._looks = nodes, 0
        self._pulled.clear()
        for reply in replies:
            if (asked := self._heads.pop(reply["id"], None)) is None:
                continue
            if "head" in reply:
                message = packets.read_message(reply["head"], reply["content"])
            else:
                code = (
                    ErrorCode.NODE_UNAVAILABLE if reply["gone"] else ErrorCode.MESSAGE_UNAVAILABLE
                )
                message = Message(
                    Error(code, reply["reason"]), reply_to=packets.read_message(asked)
                )
            self._replies[reply["id"]] = message

    def take_news(self) -> dict[str, Any]:
        news = {"requests": self._requests, "contents": self._contents, "given_up": self._given_up}
        self._requests, self._contents, self._given_up = [], [], []
        return news
