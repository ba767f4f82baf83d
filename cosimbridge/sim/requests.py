"""Builds a simulator's requests. What breaks the protocol raises ValueError."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

from cosimbridge.wire import simulator_pb2 as pb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.codec import refuse
from cosimbridge.wire.extras import write_info, write_mask
from cosimbridge.wire.spaces import Space, write_space


class RequestBuilder:
    """One episode's declarations and decision counts, and the request that goes out next."""

    def __init__(self) -> None:
        self.catalog = Catalog(plain=True)
        self.request = pb.Request()
        #: The number of decisions in each node's latest life.
        self.decisions: dict[str, int] = {}
        self.alive: set[str] = set()
        self._time: float | None = None
        self._number = 0

    def take(self, verb: Any) -> pb.Request:
        request, self.request = self.request, pb.Request()
        self._number += 1
        request.number, request.verb, request.time = self._number, verb, self._time or 0.0
        return request

    def set_time(self, time: float | None) -> None:
        if time is None:
            return
        time = _real("time", time)
        if not math.isfinite(time) or (self._time is not None and time < self._time):
            raise ValueError(f"time went from {self._time} to {time}; it must not go back")
        self._time = time

    def declare(self, nodes: str, observation_space: Space, action_space: Space) -> None:
        declaration = pb.Declaration(
            nodes=nodes,
            observation_space=write_space(observation_space),
            action_space=write_space(action_space),
        )
        self.catalog.declare(declaration)
        if not self.catalog.closed:
            self.request.declarations.append(declaration)

    def declare_state(self, space: Space) -> None:
        message = write_space(space)
        self.catalog.declare_state(message)
        self.request.state_space.CopyFrom(message)

    def state(self, value: Any) -> None:
        if self.catalog.state is None:
            raise ValueError("`state` needs `declare_state` first")
        self.request.state = self.catalog.state.encode(value)

    def reward(self, node: str, value: float, decision: int | None) -> None:
        self.catalog.find(_node(node))
        value = _real(f"the reward of {node}", value)
        if not math.isfinite(value):
            raise ValueError(f"the reward of {node} is {value}, expected a finite number")
        made = self.decisions.get(node, 0)
        if decision is not None and not (
            isinstance(decision, numbers.Integral) and 0 <= decision < made
        ):
            raise ValueError(
                f"a reward is credited to decision {decision} of {node}, which has made {made} "
                "(they count from 0)"
            )
        self.request.reward_nodes.append(node)
        self.request.reward_values.append(value)
        self.request.reward_decisions.append(-1 if decision is None else int(decision))

    def metric(self, name: str, value: float, node: str | None) -> None:
        if not isinstance(name, str) or not name:
            raise ValueError(f"a metric's name is {name!r}, expected some text")
        node = "" if node is None else _node(node)
        self.request.metrics.add(name=name, value=_real(f"the metric {name}", value), node=node)

    def observe(
        self,
        observations: Mapping[str, Any],
        infos: Mapping[str, Mapping[str, Any]],
        masks: Mapping[str, Any],
        forced: Mapping[str, Any],
        *,
        last: bool = False,
    ) -> None:
        """Fills in the request's nodes. With `last`, an observation may be None."""
        for name, given in (("info", infos), ("action_mask", masks), ("forced", forced)):
            if stray := given.keys() - observations.keys():
                raise ValueError(f"{name} is keyed by node, but {min(stray)} is not asked for")
        encoded = []
        for index, (node, observation) in enumerate(observations.items()):
            spaces = self.catalog.find(_node(node))
            unseen = last and observation is None
            try:
                if not unseen:
                    encoded.append(spaces.observation.encode(observation))
                if unseen or node in infos or node in masks or node in forced:
                    detail = self.request.details.add(index=index, no_observation=unseen)
                    if infos.get(node) is not None:
                        detail.info.extend(write_info(infos[node]))
                    if masks.get(node) is not None:
                        detail.action_mask = write_mask(masks[node], spaces.action_space)
                    if forced.get(node) is not None:
                        detail.forced = spaces.action.encode(forced[node], refuse)
            except ValueError as error:
                raise ValueError(f"for {node}, {error}") from None
        self.request.nodes.extend(observations)
        self.request.observations = b"".join(encoded)

    def count_decisions(self, nodes: Mapping[str, Any]) -> None:
        self.catalog.closed = True
        for node in nodes:
            self.decisions[node] = self.decisions[node] + 1 if node in self.alive else 1
        self.alive.update(nodes)

    def actions(self, nodes: list[str], reply: pb.Reply) -> list[Any]:
        own_rule, data, at = set(reply.own_rule), reply.actions, 0
        codecs = [
            None if i in own_rule else self.catalog.find(n).action for i, n in enumerate(nodes)
        ]
        expected = sum(codec.size for codec in codecs if codec)
        if len(data) != expected:
            raise ValueError(f"the master sent {len(data)} bytes of actions, expected {expected}")
        actions = []
        for codec in codecs:
            actions.append(codec.decode(data, at) if codec else None)
            at += codec.size if codec else 0
        return actions


def _node(node: Any) -> str:
    if not isinstance(node, str):
        raise ValueError(f"a node id is {node!r}, expected a string such as 'rsu[2]'")
    return node


def _real(name: str, value: Any) -> float:
    try:
        if not isinstance(value, str | bytes) and not getattr(value, "ndim", 0):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{name} is {value!r}, expected a number")
