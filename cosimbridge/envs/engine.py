"""Lets any number of threads share one router and one simulator.

Waking a thread costs more than all else in a step, so there is no thread of our own. A call
submits to the router, then waits for its mail. If nobody is reading, the waiter becomes the
reader; when it leaves, it hands that job to another waiter. One lock guards the router, and no
user code runs under it. Only a served master has a thread, which then does all the reading.
"""

import copy
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from cosimbridge.core.claim import Claim, Status
from cosimbridge.core.conditions import ConditionPicker
from cosimbridge.core.router import Phase, Router
from cosimbridge.envs.holdups import Holdups, Presence
from cosimbridge.envs.reader import Fallback, Reader
from cosimbridge.envs.streams import StreamUse
from cosimbridge.errors import UsageError
from cosimbridge.launch.conditions import list_conditions
from cosimbridge.launch.kinds.base import Kind
from cosimbridge.messages import News
from cosimbridge.nodes import Pattern
from cosimbridge.wire.catalog import Catalog


class Waiter:
    __slots__ = "claim", "done", "signal", "thread"

    def __init__(self, done: Callable[[], object], claim: Claim | None) -> None:
        self.done, self.claim = done, claim
        self.thread = threading.get_ident()
        self.signal: threading.Condition | None = None


class Engine:
    def __init__(
        self,
        kind: Kind,
        seed: int,
        *,
        fallback: Fallback | None = None,
        agent_timeout: float | None = None,
        output: Path | None = None,
    ) -> None:
        # Reentrant, so that a signal handler can call `close`.
        self.lock = threading.RLock()
        absences = kind.scenario.simulator.max_absences
        self.router = Router(seed, max_absences=absences, has_fallback=fallback is not None)
        self.conditions = conditions = list_conditions(kind)
        self.router.conditions = ConditionPicker(conditions.kinds, conditions.names("train"))
        self.stream = StreamUse(self.router.seeds, kind.scenario.folder)
        self._presence: dict[Claim, Presence] = {}
        self._holdups = Holdups(self.router, self._presence, agent_timeout)
        self.reader = Reader(
            kind, conditions, output, fallback, self.router, self._holdups, self.lock
        )
        self._reading: Waiter | None = None
        self._resident: Waiter | None = None
        # Those that wait for one claim's mail, and those that wait for anything else.
        self._sleepers: dict[Claim, Waiter] = {}
        self._watchers: list[Waiter] = []
        self._was_settled = True
        self._has_timeout = agent_timeout is not None
        self._pid = os.getpid()

    # Calls that do not wait. A server uses these, with one thread in `wait` for all its claims.

    def claim(self, pattern: Pattern, *, until_end: bool = False, local: bool = True) -> Claim:
        with self.lock:
            self.check_open()
            claim = self.router.claim(pattern, until_end=until_end)
            self._presence[claim] = Presence(threading.current_thread() if local else None)
            return claim

    def submit_reset(self, claim: Claim, seed: int | None, options: str | None) -> None:
        with self.lock:
            self._enter(claim)
            # An error that it has not seen yet comes first, and in place of the reset.
            error = next((item for item in claim.mail if isinstance(item, Exception)), None)
            if error:
                claim.mail.clear()
                raise error
            self.stream.begin(seed)
            self.router.ready(claim, seed, options)
            self.dispatch()

    def submit_step(self, claim: Claim, actions: Mapping[str, bytes | None]) -> None:
        with self.lock:
            self._enter(claim)
            if not claim.owed and not claim.mail:
                raise UsageError(f"{claim.pattern} is not playing; call reset first")
            self.router.act(claim, actions)
            self.dispatch()

    def withdraw(self, claim: Claim, status: Status, error: Exception | None = None) -> None:
        with self.lock:
            self.router.withdraw(claim, status, error)
            if status is Status.CLOSED:
                self._presence.pop(claim, None)
            self.dispatch()

    def expect(self, nodes: Iterable[str]) -> None:
        with self.lock:
            self.check_open()
            self.router.expect(nodes)

    def probe(self) -> Callable[[], bool]:
        """Has the simulator launched to learn its nodes, unless they are known.

        Returns a test, to be run under the lock, of whether they are. It raises if they cannot be.
        """
        reader = self.reader
        with self.lock:
            self.check_open()
            failures = reader.probe_failures
            reader.probing += 1
            self.dispatch()

        def known() -> bool:
            if reader.catalog:
                return True
            if reader.closed or reader.probe_failures > failures:
                self.check_open()
                assert reader.probe_error
                raise copy.copy(reader.probe_error)
            return False

        return known

    def has_mail(self, claim: Claim) -> bool:
        """Under the lock. Mail waits while a simulator winds up, since someone must see to that."""
        return bool(claim.mail) and self.settled()

    def settled(self) -> bool:
        """Under the lock. Whether the simulator can be left alone."""
        reader = self.reader
        if reader.closing:
            return reader.closed
        return self.router.phase is not Phase.ENDING and not reader.reporting

    def take(self, claim: Claim) -> News:
        """Under the lock. Returns or raises the claim's oldest mail."""
        item = claim.mail.popleft()
        if presence := self._presence.get(claim):
            presence.since = time.monotonic()
        if isinstance(item, Exception):
            raise item
        return item

    def _enter(self, claim: Claim) -> None:
        self.check_open()
        if claim.status is Status.CLOSED:
            raise UsageError(f"the claim on {claim.pattern} is closed")
        presence = self._presence[claim]
        if presence.thread and presence.thread.ident != threading.get_ident():
            presence.thread = threading.current_thread()
        self._holdups.check_decision(claim)

    def check_open(self) -> None:
        if self.reader.closing:
            raise UsageError("the master is closed")
        if os.getpid() != self._pid:
            raise UsageError(
                "a master does not survive a fork; make it in the process that uses it"
            )

    # Calls that wait

    def catalog(self) -> Catalog:
        """The nodes and spaces. If need be, the simulator is launched to learn them."""
        reader = self.reader
        with self.lock:
            if reader.catalog:
                return reader.catalog
            self.check_open()
            failures = reader.probe_failures
            reader.probing += 1
            self.dispatch()
        try:
            self.wait(lambda: reader.catalog or reader.probe_failures > failures or reader.closed)
        finally:
            with self.lock:
                if reader.probe_failures == failures:
                    reader.probing -= 1
        if reader.catalog:
            return reader.catalog
        self.check_open()
        assert reader.probe_error
        raise copy.copy(reader.probe_error)

    def receive(self, claim: Claim) -> News:
        """Waits for the claim's mail. If that wait is interrupted, the claim gives way."""
        try:
            self.wait(lambda: self.has_mail(claim), claim)
        except BaseException as error:
            # After a reset that could never return, it may try again from another thread.
            idle = isinstance(error, UsageError) and claim.status is Status.READY
            self.withdraw(claim, Status.IDLE if idle else Status.AWAY)
            raise
        with self.lock:
            return self.take(claim)

    def settle(self) -> None:
        """Sees a simulator out that no claim plays any more."""
        if os.getpid() == self._pid and not self._inside_call():
            self.wait(self.settled)

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self.lock:
            self.reader.closing = True
            self.stream.end()
            # All at once, or the first to close could open the barrier for the rest.
            self.router.limit = 0, UsageError("the master was closed")
            for claim in list(self.router.barrier.claims):
                error = UsageError(f"the master was closed under the agent of {claim.pattern}")
                self.withdraw(claim, Status.CLOSED, error)
            self.reader.wake()
        self.settle()

    def _inside_call(self) -> bool:
        """Whether a signal handler or the fallback has come in; the call beneath then goes on."""
        with self.lock:
            waiters = [self._reading, *self._sleepers.values(), *self._watchers]
            return any(waiter and waiter.thread == threading.get_ident() for waiter in waiters)

    def wait(
        self,
        done: Callable[[], object],
        claim: Claim | None = None,
        *,
        resident: Callable[[], bool] | None = None,
    ) -> None:
        """Returns once `done`, which runs under the lock, is true. See `dispatch`.

        A waiter with `resident` does all the reading, and calls that before each turn, without
        the lock. It returns whether it has more to do, so that the turn must not block.
        """
        waiter = Waiter(done, claim)
        if resident:
            with self.lock:
                self._resident = waiter
                self.reader.wake()
        try:
            while True:
                with self.lock:
                    if self._reading is waiter:
                        self.dispatch()
                    if done():
                        return
                    if self.reader.closed:
                        raise UsageError("the master is closed")
                    if self._resident not in (None, waiter) and self._reading in (None, waiter):
                        self._reading = self._resident
                        if self._resident and self._resident.signal:
                            self._resident.signal.notify()
                    if self._reading is None:
                        self._reading = waiter
                    elif self._reading is not waiter:
                        self._sleep(waiter)
                        continue
                self.reader.turn(hurry=bool(resident and resident()))
        except BaseException:
            if self._reading is waiter and self.reader.closing:
                self.reader.force_close()
            raise
        finally:
            with self.lock:
                if self._resident is waiter:
                    self._resident = None
                if self._reading is waiter:
                    self._reading = None
                    self.dispatch()
                if self._reading is None:
                    self._hand_over()

    def _hand_over(self) -> None:
        heir = next(iter(self._watchers or self._sleepers.values()), None)
        if heir and heir.signal:
            heir.signal.notify()

    def _sleep(self, waiter: Waiter) -> None:
        assert self._reading
        if self._reading.thread == waiter.thread:
            raise UsageError("a fallback cannot wait for the master that it answers for")
        signal = waiter.signal = waiter.signal or threading.Condition(self.lock)
        try:
            if waiter.claim:
                self._sleepers[waiter.claim] = waiter
            else:
                self._watchers.append(waiter)
            # The resident never finds itself alone, so a sleeper has to look for that.
            if not signal.wait(1.0 if self._resident and waiter.claim else None):
                self._holdups.check_alone()
        finally:
            if waiter.claim:
                self._sleepers.pop(waiter.claim, None)
            else:
                self._watchers.remove(waiter)

    def dispatch(self) -> None:
        """Under the lock, after any change that a waiter's `done` may depend on."""
        router, reading = self.router, self._reading
        settled = self.settled()
        if settled and not self._was_settled:
            waiters = [w for w in self._sleepers.values() if w.done()]
        elif settled:
            waiters = [self._sleepers[claim] for claim in router.woken if claim in self._sleepers]
        else:
            waiters = []
        self._was_settled = settled
        router.woken.clear()
        if self._watchers:
            waiters += [w for w in self._watchers if w.done()]
        for waiter in waiters:
            assert waiter.signal
            waiter.signal.notify()
        if reading and reading.thread != threading.get_ident():
            if router.orders or self.reader.probing or reading.done():
                self.reader.wake()
