"""One loop for many nodes."""

import copy
import json
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Self

from cosimbridge.envs.seat import Seat, encode_action, find, read_pattern, select
from cosimbridge.errors import InvalidAction, UsageError
from cosimbridge.messages import NO_NEWS, News
from cosimbridge.wire.spaces import Space

Infos = dict[str, dict[str, Any]]
Step = tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], Infos]


class GroupView:
    """What a group can tell without waiting."""

    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._news = NO_NEWS

    @property
    def nodes(self) -> list[str]:
        """Its fixed nodes, sorted."""
        catalog = self._seat.catalog()
        return [node for node in select(catalog, self._seat.pattern) if node in catalog.fixed]

    @property
    def due(self) -> list[str]:
        """The nodes that need an action in the next `step`, in the order asked."""
        return list(self._news.due)

    @property
    def episode_over(self) -> bool:
        return self._news.over

    def observation_space(self, node: str) -> Space:
        return find(self._seat.catalog(), node).observation_space

    def action_space(self, node: str) -> Space:
        return find(self._seat.catalog(), node).action_space

    def state(self) -> Any:
        """The simulator's global state as of the latest return; None if it has sent none yet."""
        if self._seat.catalog().state_space is None:
            raise UsageError("the simulator has no global state; it would call declare_state")
        return copy.deepcopy(self._news.state)


class Group(GroupView):
    """A claim on a pattern of nodes. The dicts that it returns hold only nodes that have news.

    A call returns when some of its nodes are due, or when its episode is over. Last transitions
    come along with the next such return, so what it sees never depends on timing.
    """

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        """Waits at the barrier, then for the first decision. In mid-episode it gives up."""
        request = check_seed(seed), write_options(options)
        self._news = NO_NEWS
        news = self._news = self._seat.reset(*request)
        return news.observations, news.infos

    def step(self, actions: Mapping[str, Any]) -> Step:
        """Takes an action for each node in `due`. None asks for the simulator's own rule."""
        encoded = encode_actions(self._seat, self._news, actions)
        self._news = NO_NEWS
        news = self._news = self._seat.step(encoded)
        return news.observations, news.rewards, news.terminations, news.truncations, news.infos

    def expect(self, nodes: str | Sequence[str]) -> None:
        """The next episode waits until these fixed nodes are in `reset`, or have been closed."""
        self._seat.expect(read_pattern(nodes))

    def away(self) -> None:
        """Gives up its nodes and its place at the barrier, until the next `reset`."""
        self._news = NO_NEWS
        self._seat.away()

    def close(self) -> None:
        self._news = NO_NEWS
        self._seat.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def encode_actions(seat: Seat, news: News, actions: Mapping[str, Any]) -> dict[str, bytes | None]:
    due = news.due
    if news.over:
        raise UsageError(f"{seat.pattern} is not playing; call reset first")
    if type(actions) is not dict and not isinstance(actions, Mapping):
        raise InvalidAction(f"expected a dict of actions for {due}, got {type(actions).__name__}")
    if len(actions) != len(due) or not all(map(actions.__contains__, due)):
        lacking = [node for node in due if node not in actions]
        extra = [node for node in actions if node not in due]
        raise InvalidAction(
            f"the agent of {seat.pattern} must act for exactly the nodes that are due"
            + (f"; it gave no action for {lacking[:8]}" if lacking else "")
            + (f"; {extra[:8]} are not due" if extra else "")
        )
    catalog = seat.catalog()
    encoded = {}
    for node in due:
        encoded[node] = encode_action(catalog, node, actions[node])
    return encoded


def check_seed(seed: Any) -> int | None:
    if seed is None:
        return None
    if not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise UsageError(f"a seed is a whole number of at least 0, not {seed!r}")
    return int(seed)


def write_options(options: Mapping[str, Any] | None) -> str | None:
    if options is None:
        return None
    try:
        text = json.dumps(
            {**options}, sort_keys=True, allow_nan=False, default=lambda v: v.tolist()
        )
    except (TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"the options of reset must be a dict that fits JSON: {error}") from None
    return text if options else None
