"""A claim as groups and proxies use it, whether its master is in this process or another."""

from collections.abc import Mapping
from typing import Any, Protocol

from cosimbridge.envs.network import NetworkAccess
from cosimbridge.errors import ScenarioError
from cosimbridge.messages import StepResult
from cosimbridge.nodes import Pattern
from cosimbridge.wire.catalog import Catalog, Spaces


class ClaimHandle(Protocol):
    """An agent's side of a claim. A call has two halves: submit it, then `receive` its result."""

    pattern: Pattern

    @property
    def network(self) -> NetworkAccess:
        """Raises UsageError if the master is in another process."""

    def catalog(self) -> Catalog: ...

    def submit_reset(self, seed: int | None, options: str | None) -> None:
        """`options` is a JSON object."""

    def submit_step(self, actions: Mapping[str, bytes | None]) -> None:
        """Takes an encoded action for exactly the nodes that are due."""

    def receive(self) -> StepResult: ...

    def expect(self, nodes: Pattern) -> None: ...

    def away(self) -> None: ...

    def close(self) -> None: ...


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
