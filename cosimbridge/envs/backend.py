"""A master as the runner and the adapters use it, whether it is in this process or another.

None of this is offered to users, so it lies beside a master's public methods, not among them.
"""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from cosimbridge.envs.handle import ClaimHandle
from cosimbridge.messages import EpisodeResult
from cosimbridge.nodes import Pattern
from cosimbridge.wire.catalog import Catalog


class Backend(Protocol):
    """What both kinds of master can do. `LocalBackend` has more."""

    def catalog(self) -> Catalog:
        """The nodes and spaces. If need be, the simulator is launched to learn them."""

    def claim(self, pattern: Pattern, *, until_end: bool = False) -> ClaimHandle:
        """A new claim. With `until_end` it plays on after its nodes have left."""

    def results(self) -> list[EpisodeResult]:
        """The episodes that have finished since the previous call. The first call returns none.

        It does not wait. But when the simulator's end or crash makes a call of one of its
        claims return or raise, that episode's result is here already.
        """


_Kind = TypeVar("_Kind", bound=Backend, covariant=True)


class _HasBackend(Protocol[_Kind]):
    """Lets `backend_of` say which kind of backend a master has."""

    @property
    def _backend(self) -> _Kind: ...


class Master(_HasBackend[Backend], Protocol):
    """A `MasterEnv` or a `RemoteMaster`."""

    def expect(self, nodes: str | Sequence[str]) -> None: ...

    def close(self) -> None:
        """Closes all its claims. Any thread may call it."""


def backend_of(master: _HasBackend[_Kind]) -> _Kind:
    return master._backend
