"""A claim as groups and proxies use it, whether its master is in this process or another."""

from collections.abc import Mapping
from typing import Any, Protocol

from cosimbridge.errors import InvalidAction, ScenarioError
from cosimbridge.messages import News
from cosimbridge.nodes import Pattern
from cosimbridge.wire.catalog import Catalog, Spaces
from cosimbridge.wire.codec import Misfit, refuse


class Seat(Protocol):
    pattern: Pattern

    def catalog(self) -> Catalog: ...

    def reset(self, seed: int | None, options: str | None) -> News:
        """`options` is a JSON object."""

    def step(self, actions: Mapping[str, bytes | None]) -> News:
        """Takes an encoded action for exactly the nodes that are due."""

    def expect(self, nodes: Pattern) -> None: ...

    def away(self) -> None: ...

    def close(self) -> None: ...


def encode_action(catalog: Catalog, node: str, action: Any) -> bytes | None:
    if action is None:
        return None
    spaces = catalog.fixed.get(node) or catalog.find_life(node)
    try:
        return spaces.action.encode(action, refuse)
    except Misfit as error:
        raise InvalidAction(
            f"the agent of {node} gave an action that is not in {spaces.action_space}: {error}"
        ) from None


def read_pattern(nodes: Any) -> Pattern:
    """Takes a pattern, or a list of them."""
    try:
        return Pattern(nodes)
    except (ValueError, TypeError) as error:
        raise ScenarioError(f"the nodes {nodes!r} cannot be read: {error}") from None


def select(catalog: Catalog, pattern: Pattern) -> dict[str, Spaces]:
    try:
        return catalog.select(pattern)
    except ValueError as error:
        raise ScenarioError(str(error)) from None


def find(catalog: Catalog, node: str) -> Spaces:
    try:
        return catalog.open_ended.get(node) or catalog.find_life(node)
    except ValueError as error:
        raise ScenarioError(str(error)) from None


def expected_nodes(catalog: Catalog, pattern: Pattern) -> list[str]:
    nodes = [node for node in select(catalog, pattern) if node in catalog.fixed]
    if not nodes:
        raise ScenarioError(f"only fixed nodes can be waited for, and {pattern} matches none")
    return nodes
