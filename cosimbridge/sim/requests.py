"""Builds a simulator's requests. What breaks the protocol raises ValueError."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from cosimbridge.wire import simulator_pb2 as pb
from cosimbridge.wire.catalog import Catalog, Spaces
from cosimbridge.wire.codec import refuse
from cosimbridge.wire.extras import write_info, write_mask
from cosimbridge.wire.spaces import Space, write_space

_PLAIN = (float, bool)

#: The infos, action masks and forced actions of a decision, each by node.
Details = tuple[Mapping[str, Any], Mapping[str, Any], Mapping[str, Any]]


class RequestBuilder:
    """One episode's declarations and decision counts, and the request that goes out next."""

    def __init__(self, *, takes_weights: bool = True) -> None:
        self._takes_weights = takes_weights
        self.catalog = Catalog(plain=True)
        self.request = pb.Request()
        #: The number of decisions in each node's latest life.
        self.decisions: dict[str, int] = {}
        self.alive: set[str] = set()
        #: Living nodes of which the master has said that no agent holds them.
        self.unheld: set[str] = set()
        #: The rewards, metrics and unasked decisions in `request`.
        self.backlog = 0
        self._time: float | None = None
        self._number = 0

    def take(self, verb: Any) -> pb.Request:
        request, self.request, self.backlog = self.request, pb.Request(), 0
        request.number = self._number = self._number + 1
        request.verb, request.time = verb, self._time or 0.0
        return request

    def set_time(self, time: float | None) -> None:
        if time is None:
            return
        if type(time) is not float:
            time = _real("time", time)
        if not -math.inf < time < math.inf or (self._time is not None and time < self._time):
            raise ValueError(f"time went from {self._time} to {time}; it must not go back")
        self._time = time

    @property
    def time(self) -> float:
        return self._time or 0.0

    def declare_reporting(self, nodes: str, *, granted: bool) -> None:
        is_new = nodes not in self.catalog.reporting
        self.catalog.declare(declaration := pb.Declaration(nodes=nodes))
        if is_new and granted:
            self.request.declarations.append(declaration)

    def check_facts(self, node: str, facts: Mapping[str, Any]) -> list[pb.Entry]:
        self.catalog.check_declared(_node(node))
        try:
            values = write_info(facts, "facts")
        except ValueError as error:
            raise ValueError(f"for {node}, {error}") from None
        if "time" in facts:
            raise ValueError(f"for {node}, a fact is named time, which is that of the report")
        return values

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
        if type(node) is not str or node not in self.catalog.known:
            self.catalog.find(_node(node))
        if type(value) is not float:
            value = _real(f"the reward of {node}", value)
        if not -math.inf < value < math.inf:
            raise ValueError(f"the reward of {node} is {value}, expected a finite number")
        if decision is not None:
            made = self.decisions.get(node, 0)
            whole = type(decision) is int or isinstance(decision, numbers.Integral)
            if not (whole and 0 <= decision < made):
                raise ValueError(
                    f"a reward is credited to decision {decision} of {node}, which has made {made} "
                    "(they count from 0)"
                )
        request = self.request
        request.reward_nodes.append(node)
        request.reward_values.append(value)
        request.reward_decisions.append(-1 if decision is None else int(decision))
        self.backlog += 1

    def metric(self, name: str, value: float, node: str | None, weight: float) -> None:
        if not isinstance(name, str) or not name:
            raise ValueError(f"a metric's name is {name!r}, expected some text")
        if type(value) not in _PLAIN:
            value = _real(f"the metric {name}", value)
        if type(weight) is not int or weight != 1:
            weight = self._weight(name, weight)
        sample = self.request.metrics.add()
        sample.name, sample.value = name, value
        if weight != 1:
            sample.weight = weight
        if node is not None:
            sample.node = node if type(node) is str else _node(node)
        self.backlog += 1

    def _weight(self, name: str, given: Any) -> float:
        what = f"the weight of the metric {name}"
        if not 0 <= (weight := _real(what, given)) < math.inf:
            raise ValueError(f"{what} is {weight:g}, expected a finite number from 0 up")
        if not self._takes_weights:
            raise ValueError(f"the master cannot take {what}; update its cosimbridge")
        return weight

    def ask(self, observations: Mapping[str, Any], details: Details | None) -> list[Spaces]:
        """Fills in the nodes of a decision, counts it, and returns their spaces."""
        self.catalog.closed = True
        found, decisions, alive = self.observe(observations), self.decisions, self.alive
        for node in observations:
            if node in alive:
                decisions[node] += 1
            else:
                decisions[node] = 1
                alive.add(node)
        if details and any(details):
            self.add_details(self.request, *details)
        return found

    def leave_unasked(self, observations: Mapping[str, Any], details: Details | None) -> bool:
        """Only counts a decision of unheld nodes, unless something is wrong with it."""
        known = self.catalog.known
        try:
            for node, observation in observations.items():
                (known.get(node) or self.catalog.find(node)).observation.encode(observation, refuse)
            if details and any(details):
                self.add_details(pb.Request(nodes=list(observations)), *details)
        except ValueError:
            return False
        for node in observations:
            self.decisions[node] += 1
            self.request.unasked.append(node)
        self.backlog += len(observations)
        return True

    def observe(self, observations: Mapping[str, Any], *, last: bool = False) -> list[Spaces]:
        """Fills in the request's nodes. With `last`, an observation may be None."""
        request, known = self.request, self.catalog.known
        nodes, encoded = request.nodes, []
        found: list[Spaces] = []
        for node, observation in observations.items():
            spaces = known.get(node) or self.catalog.find(_node(node))
            if last and observation is None:
                request.details.add(index=len(found), no_observation=True)
            else:
                try:
                    encoded.append(spaces.observation.encode(observation))
                except ValueError as error:
                    raise ValueError(f"for {node}, {error}") from None
            found.append(spaces)
            nodes.append(node)
        request.observations = b"".join(encoded)
        return found

    def leave(self, node: str, observation: Any, info: Any, truncated: bool) -> None:
        if node in self.alive:
            self.alive.remove(node)
            self.unheld.discard(node)
            self.observe({node: observation}, last=True)
            self.add_details(self.request, {node: info} if info else {}, {}, {})
            self.request.truncated = bool(truncated)
        else:
            self.request.nodes.append(node)
            self.request.details.add(index=0, no_observation=True)

    def add_details(
        self,
        request: pb.Request,
        infos: Mapping[str, Any],
        masks: Mapping[str, Any],
        forced: Mapping[str, Any],
    ) -> None:
        """Call it once the request's nodes are filled in."""
        nodes, details = request.nodes[:], request.details
        for name, given in (("info", infos), ("action_mask", masks), ("forced", forced)):
            if stray := given.keys() - nodes:
                raise ValueError(f"{name} is keyed by node, but {min(stray)} is not asked for")
        begun = {detail.index: detail for detail in details[:]}
        for index, node in enumerate(nodes):
            if node in infos or node in masks or node in forced:
                spaces = self.catalog.find(node)
                detail = begun[index] if index in begun else details.add(index=index)
                try:
                    if infos.get(node) is not None:
                        detail.info.extend(write_info(infos[node]))
                    if masks.get(node) is not None:
                        detail.action_mask = write_mask(masks[node], spaces.action_space)
                    if forced.get(node) is not None:
                        detail.forced = spaces.action.encode(forced[node], refuse)
                except ValueError as error:
                    raise ValueError(f"for {node}, {error}") from None


def read_actions(asked: Iterable[Spaces], reply: pb.Reply) -> list[Any]:
    """One for each node that was asked for. None is the simulator's own rule."""
    data, at = reply.actions, 0
    own_rule = set(reply.own_rule[:])
    actions: list[Any] = []
    for spaces in asked:
        if len(actions) in own_rule:
            actions.append(None)
        else:
            start, at = at, at + spaces.action.size
            actions.append(spaces.action.decode(data, start) if at <= len(data) else None)
    if at != len(data):
        raise ValueError(f"the master sent {len(data)} bytes of actions, expected {at}")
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
