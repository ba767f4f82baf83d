"""The master's side of cosimbridge's own wire format."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError

from cosimbridge.errors import ProtocolError, SimulatorError
from cosimbridge.messages import Report, Verb
from cosimbridge.wire import simulator_pb2 as pb
from cosimbridge.wire.catalog import Catalog, Spaces
from cosimbridge.wire.codec import Misfit, refuse
from cosimbridge.wire.dialect import Greeting, Terms, WarnOnce
from cosimbridge.wire.extras import read_info, read_mask
from cosimbridge.wire.stencil import Stencil

VERSION = 1
RESTART = "restart"

_VERBS = {
    pb.VERB_DECIDE: Verb.DECIDE,
    pb.VERB_LEAVE: Verb.LEAVE,
    pb.VERB_END: Verb.END,
    pb.VERB_ALIVE: Verb.ALIVE,
}
_DECIDE, _GO_ON, _INFINITY = Verb.DECIDE, pb.OUTCOME_GO_ON, math.inf

_FIELDS = pb.Request.DESCRIPTOR.fields_by_name
_NODES, _OBSERVATIONS, _DETAILS = _FIELDS["nodes"], _FIELDS["observations"], _FIELDS["details"]
_REWARD_NODES, _REWARD_VALUES = _FIELDS["reward_nodes"], _FIELDS["reward_values"]
_CREDITED, _METRICS = _FIELDS["reward_decisions"], _FIELDS["metrics"]
_RARE = {_FIELDS[name] for name in ("truncated", "declarations", "state_space", "state", "info")}


class _Outside(Exception):
    """Some value of a batch is out of bounds, so it is read again node by node."""


def _give_up(path: str, text: str) -> None:
    raise _Outside


def before_action(size: int) -> bytes:
    """What stands in a reply between its `head` and its one action of this many bytes."""
    return pb.Reply(outcome=_GO_ON, actions=bytes(size)).SerializeToString()[:-size]


class NativeDialect:
    def __init__(self, warn: WarnOnce) -> None:
        self.catalog = Catalog()
        self._warn = warn
        self._number = 0
        self._time = -sys.float_info.max
        self._capabilities: frozenset[str] = frozenset()
        self.stencil: Stencil | None = None
        #: The latest request's number as it is written, in a reply too, if the stencil read it.
        self.head = b""
        self._counter = pb.Request()
        # The length of the latest request that was parsed, and how many in a row have had it.
        self._length = self._streak = 0

    def greeting(self, data: bytes) -> Greeting:
        request = self._parse(data)
        if request.verb != pb.VERB_HELLO:
            raise ProtocolError("the simulator's first message must be HELLO")
        if request.hello.version != VERSION:
            raise ProtocolError(
                f"the simulator speaks protocol version {request.hello.version}, expected "
                f"{VERSION}; update whichever of the two is older"
            )
        self._capabilities = frozenset(request.hello.capabilities) & {RESTART}
        return Greeting(request.hello.token, self._capabilities)

    def welcome(self, terms: Terms) -> bytes:
        welcome = pb.Welcome(
            version=VERSION,
            capabilities=sorted(self._capabilities),
            seed=terms.seed,
            parameters=terms.parameters,
            options=terms.options,
            result_dir=terms.result_dir,
        )
        return self._reply(outcome=pb.OUTCOME_WELCOME, welcome=welcome)

    def go_on(self, actions: Sequence[bytes | None]) -> bytes:
        if None not in actions:
            # A new message each time: one that is reused keeps all bytes that it ever held.
            joined = b"".join(actions)  # type: ignore[arg-type]
            return pb.Reply(number=self._number, outcome=_GO_ON, actions=joined).SerializeToString()
        given = b"".join([action for action in actions if action is not None])
        own_rule = [i for i, action in enumerate(actions) if action is None]
        return self._reply(outcome=pb.OUTCOME_GO_ON, actions=given, own_rule=own_rule)

    def stop(self) -> bytes:
        return self._reply(outcome=pb.OUTCOME_STOP)

    def refusal(self, reason: str) -> bytes:
        return self._reply(outcome=pb.OUTCOME_REFUSED, reason=reason)

    def _reply(self, **fields: Any) -> bytes:
        return pb.Reply(number=self._number, **fields).SerializeToString()

    def _parse(self, data: bytes) -> pb.Request:
        try:
            request = pb.Request.FromString(data)
        except (DecodeError, UnicodeDecodeError):
            raise ProtocolError(
                f"the simulator sent {len(data)} bytes that are no cosimbridge request"
            ) from None
        self._number = request.number
        return request

    def read(self, data: bytes) -> Report:
        stencil = self.stencil
        if stencil and (found := self.read_again(data, stencil, self.next_head())):
            time, observations, values = found
            rewards = list(zip(stencil.reward_nodes, values, stencil.credited))  # noqa: B905
            return Report(_DECIDE, time, stencil.nodes, observations, None, rewards)
        self._streak = self._streak + 1 if len(data) == self._length else 1
        expected, self._length, self.head = self._number + 1, len(data), b""
        request = self._parse(data)
        verb = _VERBS.get(request.verb)
        if verb is None and request.verb == pb.VERB_FAILURE:
            if request.failure.protocol:
                raise ProtocolError(f"the simulator broke the protocol: {request.failure.text}")
            raise SimulatorError(request.failure.text)
        try:
            if self._number != expected:
                raise ValueError(f"its request has the number {self._number}, not {expected}")
            if verb is None:
                raise ValueError(f"verb {request.verb} is not possible within an episode")
            report = self._report(request, verb)
        except ValueError as error:
            raise ProtocolError(f"the simulator broke the protocol: {error}") from None
        # Ever less often, since a stencil that does not fit is a waste.
        if self._streak > 2 and self._streak.bit_count() == 1 and verb is _DECIDE:
            kinds = set(map(self.catalog.find, report.nodes))
            if len(kinds) == 1 and not (report.details or report.metrics):
                self.stencil = Stencil(request, kinds.pop().observation)
        return report

    def next_head(self) -> bytes:
        self._counter.number = self._number + 1
        return self._counter.SerializeToString()

    def read_again(
        self, data: bytes, stencil: Stencil, head: bytes
    ) -> tuple[float, list[Any], tuple[float, ...]] | None:
        """The time, observations and rewards of a request that fits, and is in no way amiss.

        After None nothing has changed, and `read` takes the request or says what is wrong.
        """
        if len(data) != stencil.size:
            return None
        fields = stencil.unpack(data)
        if fields[0] != head or (fields[1], fields[3], fields[4], fields[-1]) != stencil.marks:
            return None
        time, rewards = fields[2], fields[5:-1]
        if not (self._time <= time < _INFINITY and math.isfinite(sum(rewards))):
            return None
        codec, count, at = stencil.codec, len(stencil.nodes), stencil.start
        try:
            if count == 1:
                observations = [codec.decode(data, at, _give_up)]
            else:
                observations = codec.decode_many(data[at:], count, _give_up)
        except (_Outside, Misfit):
            return None
        self._number, self._time, self.head = self._number + 1, time, head
        return time, observations, rewards

    def _report(self, request: pb.Request, verb: Verb) -> Report:
        time, catalog = request.time, self.catalog
        if not self._time <= time < _INFINITY:
            if not math.isfinite(time):
                raise ValueError(f"its time is {time}, expected a finite number")
            raise ValueError(f"time went from {self._time} to {time}; it must not go back")
        self._time = time
        report = Report(verb, time)
        # To look at a field costs as much whether or not it is there, and most are not.
        fields: dict[Any, Any] = dict(request.ListFields())
        if not _RARE.isdisjoint(fields):
            self._read_rare(request, report)
        if verb is _DECIDE:
            catalog.closed = True
        if _REWARD_VALUES in fields or _REWARD_NODES in fields:
            report.rewards = self._rewards(fields)
        if _METRICS in fields:
            report.metrics = [(m.node, m.name, m.value) for m in fields[_METRICS]]
        nodes = report.nodes = fields[_NODES][:] if _NODES in fields else []
        data = fields.get(_OBSERVATIONS, b"")
        if verb is _DECIDE and len(nodes) == 1 and _DETAILS not in fields:
            codec = catalog.find(nodes[0]).observation
            try:
                if len(data) == codec.size:
                    report.observations = [codec.decode(data, 0, _give_up)]
                    return report
            except (_Outside, Misfit):
                pass
        if verb is _DECIDE and not nodes:
            raise ValueError("it asks for a decision of no node")
        if verb is not Verb.ALIVE:
            self._read_nodes(request, report, nodes, data)
        return report

    def _read_rare(self, request: pb.Request, report: Report) -> None:
        report.truncated = request.truncated
        for declaration in request.declarations:
            self.catalog.declare(declaration)
        if request.HasField("state_space"):
            self.catalog.declare_state(request.state_space)
        if request.HasField("state"):
            report.state = self._state(request.state)
        if report.verb is Verb.END and request.info:
            report.info = read_info(request.info)

    def _rewards(self, fields: dict[Any, Any]) -> list[tuple[str, float, int]]:
        nodes, values = fields.get(_REWARD_NODES, ())[:], fields.get(_REWARD_VALUES, ())[:]
        decisions = fields[_CREDITED][:] if _CREDITED in fields else [-1] * len(nodes)
        if not len(nodes) == len(values) == len(decisions):
            raise ValueError("the columns of its rewards differ in length")
        catalog = self.catalog
        # Before the first decision, the node's declaration may be still to come.
        for node in nodes if catalog.closed else ():
            if node not in catalog.fixed:
                catalog.find(node)
        if not math.isfinite(sum(values)):
            for node, value in zip(nodes, values, strict=True):
                if not math.isfinite(value):
                    raise ValueError(f"the reward of {node} is {value}, expected a finite number")
        return list(zip(nodes, values, decisions))  # noqa: B905

    def _state(self, data: bytes) -> Any:
        codec = self.catalog.state
        if codec is None:
            raise ValueError("it sent a state without declaring its space")
        if len(data) != codec.size:
            raise ValueError(f"its state has {len(data)} bytes, expected {codec.size}")
        return codec.decode(
            data, 0, lambda path, text: self._warn("state", f"the simulator's {path} {text}")
        )

    def _read_nodes(
        self, request: pb.Request, report: Report, nodes: list[str], data: bytes
    ) -> None:
        if len(nodes) > 1 and len(set(nodes)) != len(nodes):
            twice = Counter(nodes).most_common(1)[0][0]
            raise ValueError(f"{twice} is twice in one request")
        unseen: set[int] = set()
        if report.verb is not Verb.DECIDE:
            unseen = {detail.index for detail in request.details if detail.no_observation}
        # Leaving is harmless for any node, even one that was never declared.
        spaces: list[Spaces | None] = list(map(self.catalog.fixed.get, nodes))
        if unseen or None in spaces:
            spaces = [None if i in unseen else self.catalog.find(n) for i, n in enumerate(nodes)]
        size = sum([s.observation.size for s in spaces if s])
        if len(data) != size:
            names = ", ".join(nodes[:5]) + (", ..." if len(nodes) > 5 else "")
            raise ValueError(f"the observations of {names} have {len(data)} bytes, expected {size}")
        report.observations = self._observations(nodes, spaces, data)
        if request.details:
            report.details = {d.index: self._detail(d, nodes, spaces) for d in request.details}

    def _observations(
        self, nodes: list[str], spaces: list[Spaces | None], data: bytes
    ) -> list[Any]:
        if len(nodes) > 1 and spaces[0] and spaces.count(spaces[0]) == len(spaces):
            try:
                return spaces[0].observation.decode_many(data, len(nodes), _give_up)
            except (_Outside, Misfit):
                pass
        values: list[Any] = []
        at = 0

        def outside(path: str, text: str) -> None:
            self._warn(
                f"bounds {hash(own and own.key)} {path.rstrip('[0123456789, ]')}",
                f"the simulator's {path} of {node} {text}; such values are passed on as they are",
            )

        for node, own in zip(nodes, spaces, strict=True):
            if own is None:
                values.append(None)
                continue
            try:
                values.append(own.observation.decode(data, at, outside))
            except Misfit as error:
                raise ValueError(f"for {node}, {error}") from None
            at += own.observation.size
        return values

    def _detail(
        self, detail: pb.Detail, nodes: list[str], spaces: list[Spaces | None]
    ) -> dict[str, Any]:
        if detail.index >= len(nodes):
            raise ValueError(f"a detail is for node {detail.index} of only {len(nodes)}")
        extra: dict[str, Any] = {}
        own = spaces[detail.index]
        try:
            if detail.info:
                extra["simulator"] = read_info(detail.info)
            if own and detail.action_mask:
                extra["action_mask"] = read_mask(detail.action_mask, own.action_space)
            if own and detail.HasField("forced"):
                if len(detail.forced) != own.action.size:
                    raise ValueError(
                        f"the forced action has {len(detail.forced)} bytes, "
                        f"expected {own.action.size}"
                    )
                extra["forced_action"] = own.action.decode(detail.forced, 0, refuse)
        except ValueError as error:
            raise ValueError(f"for {nodes[detail.index]}, {error}") from None
        return extra
