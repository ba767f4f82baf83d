"""How one pair of declared spaces, and the scenario's keys, become nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from cosimbridge.errors import ScenarioError
from cosimbridge.nodes import Pattern
from cosimbridge.settings.kinds.foreign import ForeignSettings
from cosimbridge.wire import simulator_pb2
from cosimbridge.wire.codec import SpaceMismatch, make_codec, refuse
from cosimbridge.wire.dialect import WarnOnce
from cosimbridge.wire.foreign.ids import IdPlace
from cosimbridge.wire.spaces import Space, write_space

#: The name of the only node, and of numbered ones, unless the scenario has `nodes`.
NODE = "node"
# An id with more values than this is a serial number rather than one of a fixed set of nodes.
_FIXED_IDS = 1024


def _place(word: str, path: str | None, space: Space) -> tuple[IdPlace | None, Space]:
    """Where the id is, and the space as agents see it."""
    if path is None:
        return None, space
    try:
        place = IdPlace(space, path.split("."))
        if place.rest is None:
            raise ValueError(f"without the id, nothing is left of {space}")
    except ValueError as error:
        raise ScenarioError(f"{word} = {path} in [simulator]: {error}") from None
    return place, place.rest


def _nearest_to_zero(space: Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nearest_to_zero(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_nearest_to_zero, space.spaces))
    zero = np.zeros(space.shape or (), space.dtype)
    if isinstance(space, spaces.Box):
        return np.clip(zero, space.low, space.high)
    if isinstance(space, spaces.Discrete):
        return min(max(0, int(space.start)), int(space.start) + int(space.n) - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return np.clip(zero, space.start, space.start + space.nvec - 1)
    return zero


def _flat(value: Any) -> NDArray[np.float64]:
    if isinstance(value, dict | tuple):
        return np.concatenate([*map(_flat, value.values() if isinstance(value, dict) else value)])
    return np.ravel(value).astype(np.float64)


def _flat_place(place: IdPlace | None) -> int | None:
    if place is None or place.rest is None:
        return None
    rest = _nearest_to_zero(place.rest)
    return int(np.argmax(_flat(place.insert(rest, 1)) - _flat(place.insert(rest, 0))))


class NodeLayout:
    """The nodes behind one connection: which of them asks, what it sees, and what goes back."""

    def __init__(
        self,
        observations: Space,
        actions: Space,
        settings: ForeignSettings,
        nodes: str | None,
        warn: WarnOnce,
    ) -> None:
        #: As the simulator has declared them, with any id.
        self.observations, self.actions = observations, actions
        self._settings, self._warn = settings, warn
        self._observation_codec = make_codec(observations, "observation")
        self._id, observation = _place("node_id", settings.node_id, observations)
        self._action_id, action = _place("action_node_id", settings.action_node_id, actions)
        self._action_codec = codec = make_codec(action, "action")
        self._nodes = Pattern(nodes or self._all_nodes())
        self.declaration = simulator_pb2.Declaration(
            nodes=self._nodes.text,
            observation_space=write_space(observation),
            action_space=write_space(action),
        )
        terms = [*self._nodes.names, *self._nodes.wildcards]
        #: By what is in the brackets: an id, or * for all others.
        self.names = {term.partition("[")[2][:-1]: term.partition("[")[0] for term in terms}
        default = settings.default_action
        try:
            data = codec.encode(_nearest_to_zero(action) if default is None else default, refuse)
        except SpaceMismatch as error:
            raise ScenarioError(
                f"default_action in [simulator] is not in {action}: {error}"
            ) from None
        self._default = codec.decode(data, 0)
        #: The node that asked last.
        self.node: str | None = None
        self._previous: str | None = None
        self._number = 0

    @property
    def default_action(self) -> NDArray[np.float64]:
        """As agents would give it, flat."""
        return _flat(self._default)

    @property
    def id_places(self) -> tuple[int | None, int | None]:
        """Where the id is among all numbers of an observation, and of an action."""
        return _flat_place(self._id), _flat_place(self._action_id)

    def _all_nodes(self) -> str:
        if self._id is None:
            return NODE
        ids = self._id.ids
        if ids is None or ids.stop - ids.start > _FIXED_IDS:
            return f"{NODE}[*]"
        return ", ".join(f"{NODE}[{number}]" for number in ids)

    def identify(self, sent: Any) -> str:
        """Takes a request's observation before the cast to its dtype, which could round the id."""
        node = self._nodes.text
        if self._id:
            value = self._id.read(sent)
            if not float(value).is_integer():
                raise SpaceMismatch(
                    f"node id is {value}, expected a whole number (node_id in [simulator])"
                )
            number = self._number = int(value)
            name = self.names.get(str(number)) or self.names.get("*")
            if name is None:
                raise SpaceMismatch(f"node id is {number}, which is none of {node[:200]}")
            node = f"{name}[{number}]"
        self._previous, self.node = self.node, node
        return node

    @property
    def rewarded(self) -> str | None:
        """Whom the latest request's reward is for. Before any action, it means nothing."""
        if self._previous is None or self._settings.reward_for == "previous":
            return self._previous
        return self.node

    def observe(self, sent: Any) -> Any:
        """What the agent of the node that asked sees. Raises SpaceMismatch."""
        codec = self._observation_codec
        try:
            observation = codec.decode(codec.encode(sent), 0, self._warn_of_bounds)
        except SpaceMismatch as error:
            raise SpaceMismatch(f"{error} (for {self.node})") from None
        return self._id.remove(observation) if self._id else observation

    def _warn_of_bounds(self, path: str, text: str) -> None:
        self._warn(
            f"bounds {path.rstrip('[0123456789, ]')}",
            f"the simulator's {path} of {self.node} {text}; such values are passed on as they are",
        )

    def action(self, encoded: Sequence[bytes | None]) -> Any:
        """What the simulator gets for the node that asked: its agent's action, or the default."""
        action = self._default
        if encoded and encoded[0] is not None:
            action = self._action_codec.decode(encoded[0], 0)
        elif encoded and self._settings.default_action is None:
            self._warn(
                "own rule",
                f"no agent acts for {self.node}, and with kind = {self._settings.kind} the "
                f"simulator cannot be told to use its own rule, so it gets the action {action}; "
                "choose one with default_action in [simulator]",
            )
        return self._action_id.insert(action, self._number) if self._action_id else action
