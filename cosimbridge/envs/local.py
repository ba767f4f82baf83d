"""The seat of an agent in the master's own process."""

from collections.abc import Mapping

from cosimbridge.core.claim import Status
from cosimbridge.envs.express import ExpressEngine
from cosimbridge.envs.seat import expected_nodes
from cosimbridge.errors import UsageError
from cosimbridge.messages import News
from cosimbridge.nodes import Pattern
from cosimbridge.wire.catalog import Catalog


class LocalSeat:
    def __init__(
        self, engine: ExpressEngine, pattern: Pattern, *, until_end: bool, owner: object
    ) -> None:
        self.pattern = pattern
        self._engine = engine
        # A master that is collected closes, so it must live as long as its claims.
        self._owner = owner
        self._claim = engine.claim(pattern, until_end=until_end)
        # Holds the token of the call under way. Unlike a lock, Ctrl-C cannot leave it taken.
        self._calls: dict[int, object] = {}

    def catalog(self) -> Catalog:
        return self._engine.reader.catalog or self._engine.catalog()

    def reset(self, seed: int | None, options: str | None) -> News:
        token = object()
        try:
            if self._calls.setdefault(0, token) is not token:
                raise self._busy()
            self._engine.submit_reset(self._claim, seed, options)
            return self._engine.receive(self._claim)
        finally:
            if self._calls.get(0) is token:
                del self._calls[0]

    def step(self, actions: Mapping[str, bytes | None]) -> News:
        token = object()
        try:
            if self._calls.setdefault(0, token) is not token:
                raise self._busy()
            return self._engine.step(self._claim, actions)
        finally:
            if self._calls.get(0) is token:
                del self._calls[0]

    def _busy(self) -> UsageError:
        return UsageError(f"{self.pattern} is in another call; it serves one thread")

    def expect(self, nodes: Pattern) -> None:
        self._engine.expect(expected_nodes(self.catalog(), nodes))

    def away(self) -> None:
        self._leave(Status.AWAY)

    def close(self) -> None:
        self._leave(Status.CLOSED)

    def _leave(self, status: Status) -> None:
        engine, claim = self._engine, self._claim
        with engine.lock:
            played = claim.status is Status.PLAYING
            done = "closed" if status is Status.CLOSED else "sent away"
            error = UsageError(f"the claim on {self.pattern} was {done} while this call waited")
            # Only a call that another thread has under way is told.
            engine.withdraw(claim, status, error if self._calls else None)
        if played:
            engine.settle()
