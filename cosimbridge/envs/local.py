"""The seat of an agent in the master's own process."""

from collections.abc import Callable, Mapping

from cosimbridge.core.claim import Status
from cosimbridge.envs.engine import Engine
from cosimbridge.envs.seat import expected_nodes
from cosimbridge.errors import UsageError
from cosimbridge.messages import News
from cosimbridge.nodes import Pattern
from cosimbridge.wire.catalog import Catalog


class LocalSeat:
    def __init__(self, engine: Engine, pattern: Pattern, *, until_end: bool, owner: object) -> None:
        self.pattern = pattern
        self._engine = engine
        # A master that is collected closes, so it must live as long as its claims.
        self._owner = owner
        self._claim = engine.claim(pattern, until_end=until_end)
        self._calling = False

    def catalog(self) -> Catalog:
        return self._engine.reader.catalog or self._engine.catalog()

    def reset(self, seed: int | None, options: str | None) -> News:
        return self._call(self._engine.submit_reset, seed, options)

    def step(self, actions: Mapping[str, bytes | None]) -> News:
        return self._call(self._engine.submit_step, actions)

    def _call(self, submit: Callable[..., None], *arguments: object) -> News:
        mine = False
        try:
            with self._engine.lock:
                if self._calling:
                    raise UsageError(f"{self.pattern} is in another call; it serves one thread")
                self._calling = mine = True
                submit(self._claim, *arguments)
            return self._engine.receive(self._claim)
        finally:
            if mine:
                self._calling = False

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
            engine.withdraw(claim, status, error if self._calling else None)
        if played:
            engine.settle()
