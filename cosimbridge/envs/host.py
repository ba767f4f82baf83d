"""A master as the runner and the adapters use it, whether it is in this process or another."""

from collections.abc import Sequence
from typing import Protocol

from cosimbridge.envs.seat import Seat
from cosimbridge.messages import EpisodeResult
from cosimbridge.nodes import Pattern
from cosimbridge.wire.catalog import Catalog


class Host(Protocol):
    def _catalog(self) -> Catalog:
        """The nodes and spaces. If need be, the simulator is launched to learn them."""

    def _seat(self, pattern: Pattern, *, until_end: bool = False) -> Seat:
        """A new claim. With `until_end` it plays on after its nodes have left."""

    def _results(self) -> list[EpisodeResult]:
        """The episodes that have finished since the previous call. The first call returns none.

        It does not wait. But when the simulator's end or crash makes a call of one of this
        host's claims return or raise, that episode's result is here already.
        """

    def expect(self, nodes: str | Sequence[str]) -> None: ...

    def close(self) -> None:
        """Closes all its claims. Any thread may call it."""
