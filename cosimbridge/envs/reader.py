"""What the reader does: it carries the router's orders out, and the simulator's events in."""

import contextlib
import logging
import select
import selectors
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.core.router import Answer, AskFallback, Order, Phase, Router, Start, Stop, Warn
from cosimbridge.envs.holdups import Holdups
from cosimbridge.envs.seat import encode_action
from cosimbridge.errors import (
    CosimError,
    CosimWarning,
    InvalidAction,
    ProtocolError,
    SimulatorError,
)
from cosimbridge.launch.conditions import Conditions
from cosimbridge.launch.conversation import Conversation, Plan
from cosimbridge.launch.kinds.base import Kind
from cosimbridge.launch.supervisor import Declared, Event, Failed, Finished, Supervisor
from cosimbridge.links.spin import Spinner
from cosimbridge.links.wake import WakePipe
from cosimbridge.messages import EpisodeResult, Report, Verb
from cosimbridge.wire.catalog import Catalog

log = logging.getLogger("cosimbridge")

Fallback = Callable[[str, Any], Any]

# How often deadlines are looked at while nothing happens, in seconds.
_TICK = 0.05
# How long `close` waits for a simulator in a long stretch to come and hear the stop.
_PATIENCE = 2.0
# After this many messages that needed no agent, `turn` gets a look at everything else.
_HURRIED = range(255, -1, -1)
_END = Verb.END


class Reader:
    """One thread at a time calls `turn`, without the lock. Public fields are under the lock."""

    def __init__(
        self,
        kind: Kind,
        conditions: Conditions,
        output: Path | None,
        fallback: Fallback | None,
        router: Router,
        holdups: Holdups,
        lock: threading.RLock,
    ) -> None:
        self._router, self._holdups, self._lock, self._fallback = router, holdups, lock, fallback
        self.catalog: Catalog | None = None
        #: How many calls wait for the catalog, and why the launches made for them have failed.
        self.probing = 0
        self.probe_failures = 0
        self.probe_error: Exception | None = None
        #: The master is closing, and has closed.
        self.closing = self.closed = False
        #: Called with each finished episode, before any claim's call returns.
        self.listeners: list[Callable[[EpisodeResult], None]] = []
        #: An episode has finished, but the listeners have yet to hear of it.
        self.reporting = False
        #: The latest that it has given.
        self.warnings: deque[str] = deque(maxlen=50)
        self._stopped_for_close = False
        self._pipe = WakePipe()
        # One file descriptor that is readable when the pipe or a server's socket is.
        self._bell = selectors.DefaultSelector()
        self._bell.register(self._pipe.fd, selectors.EVENT_READ)
        self._spinner, self._ringing = Spinner(), select.poll()
        try:
            bell = self._bell.fileno()  # type: ignore[attr-defined,unused-ignore]
            self._ringing.register(bell, select.POLLIN)
            self._supervisor = Supervisor(kind, conditions, output, self._warn, bell)
        except BaseException:
            self._bell.close()
            self._pipe.close()
            raise
        self.address = self._supervisor.address
        self.in_full_swing = self._supervisor.in_full_swing

    @property
    def waited(self) -> float:
        """The seconds spent waiting for the simulator."""
        return self._supervisor.waited

    def wake(self) -> None:
        if not self.closed:
            self._pipe.wake()

    def adopt(self, catalog: Catalog) -> None:
        """Takes the nodes and spaces from another master, unless it is finding them out itself."""
        with self._lock:
            if self.catalog is None and self._router.phase is Phase.BETWEEN and not self.probing:
                self.catalog = catalog
                self._router.declared(catalog.fixed)
                self._supervisor.adopt(catalog)

    @contextlib.contextmanager
    def listening_to(self, fds: Sequence[int]) -> Iterator[None]:
        """Meanwhile, `turn` also returns when one of these is readable."""
        for fd in fds:
            self._bell.register(fd, selectors.EVENT_READ)
        try:
            yield
        finally:
            with self._lock:
                for fd in () if self.closed else fds:
                    self._bell.unregister(fd)

    def linger(self) -> None:
        """Spins for a moment until a server's socket or the pipe stirs, if agents have the turn."""
        if self._router.awaits_agents:
            self._spinner.spin(self._ringing.poll)

    def _warn(self, key: str, text: str) -> None:
        with self._lock:
            if key:
                self._router.warn_once(key, text)
            else:
                self._router.orders.append(Warn(text))

    def turn(self, *, hurry: bool = False) -> None:
        """Carries out the orders at hand, or else waits a moment for an event."""
        supervisor = self._supervisor
        try:
            if self._carry_out_orders() or self._tend():
                return
        except BaseException as error:
            self.abort(error)
            raise
        rang = supervisor.wait(0 if hurry else _TICK)
        try:
            if rang:
                self._pipe.clear()
            event = supervisor.poll()
            if event is not None:
                self._feed(event)
                return
        except BaseException as error:
            self.abort(error)
            raise
        with self._lock:
            line = self._holdups.check()
        if line:
            log.warning("%s", line)

    def hurry(self, talk: Conversation, data: bytes | None) -> None:
        """Takes the place of `turn` while the simulator is quick and only needs answers.

        It starts with what `talk.ask` has returned, and stops as soon as there is mail, any other
        order, or a wait; `turn` does the rest. If it raises, call `abort`.
        """
        router = self._router
        try:
            for left in _HURRIED:
                report = talk.hear(data)
                if report is None:
                    return
                if report.verb is _END:
                    talk.answer(())
                with self._lock:
                    router.report(report)
                    orders = router.orders
                    if router.woken or len(orders) != 1 or not isinstance(orders[0], Answer):
                        return
                    actions = orders[0].actions
                    orders.clear()
                if left:
                    data = talk.ask(actions)
            talk.answer(actions)
        except CosimError as error:
            self._supervisor.fail(error)

    def _carry_out_orders(self) -> bool:
        """Returns whether the caller may have something to return now."""
        router, notable = self._router, False
        while router.orders:
            with self._lock:
                order = router.orders.pop(0)
            notable = self._carry_out(order) or notable
        if self.reporting:
            with self._lock:
                self.reporting = any(isinstance(o, EpisodeResult | Warn) for o in router.orders)
            return True
        return notable

    def _carry_out(self, order: Order) -> bool:
        if isinstance(order, Answer):
            self._supervisor.answer(order.actions)
        elif isinstance(order, Start):
            plan = Plan(order.index, order.seed, order.options, order.condition, order.likely_next)
            self._supervisor.start(plan)
        elif isinstance(order, Stop):
            self._supervisor.stop(_PATIENCE if self.closing else None)
        elif isinstance(order, AskFallback):
            self._run_fallback(order)
            return True
        elif isinstance(order, Warn):
            self.warnings.append(order.text)
            warnings.warn(order.text, CosimWarning, stacklevel=2)
        else:
            for listener in self.listeners:
                listener(order)
        return False

    def _run_fallback(self, order: AskFallback) -> None:
        assert self._fallback and self.catalog
        actions = []
        try:
            for place, node, observation in order.decisions:
                action = self._fallback(node, observation)
                try:
                    actions.append((place, encode_action(self.catalog, node, action)))
                except InvalidAction as error:
                    raise InvalidAction(f"from the fallback, {error}") from None
        except Exception as error:
            # It belongs to no claim, so all that play must hear of it.
            self._supervisor.abort()
            self._feed(Failed(error))
            return
        with self._lock:
            self._router.fill(actions)

    def _tend(self) -> bool:
        """Launches early for those who ask for the spaces, and closes down. True once closed."""
        supervisor, router = self._supervisor, self._router
        if self.closing:
            if not self._stopped_for_close:
                self._stopped_for_close = True
                supervisor.stop(_PATIENCE)
            if supervisor.idle and router.phase is Phase.BETWEEN:
                self._close()
                return True
        elif self.probing and self.catalog is None and supervisor.idle:
            with self._lock:
                if router.phase is Phase.BETWEEN and self.probing:
                    condition = router.conditions.at(router.seeds.count)
                    supervisor.probe(Plan(router.episodes, router.seeds.peek(), "{}", condition))
        return False

    def _close(self) -> None:
        if self.closed:
            return
        try:
            self._supervisor.close()
        finally:
            with self._lock:
                self.closed = True
                self._bell.close()
                self._pipe.close()

    def _feed(self, event: Event) -> None:
        router = self._router
        if isinstance(event, Report):
            try:
                with self._lock:
                    router.report(event)
                return
            except ProtocolError as error:
                self._supervisor.abort()
                event = Failed(error)
        with self._lock:
            if isinstance(event, Declared):
                self.catalog = event.catalog
                router.declared(event.catalog.fixed)
                return
            if isinstance(event, Failed) and self.catalog is None:
                self.probe_error, self.probing = event.error, 0
                self.probe_failures += 1
            # If the start is still among the orders, it was only an early launch that failed.
            if router.phase is Phase.BETWEEN or any(isinstance(o, Start) for o in router.orders):
                return
            self.reporting = True
            if isinstance(event, Finished):
                router.finished()
            else:
                router.failed(event.error, truncate=event.truncate)

    def abort(self, cause: BaseException) -> None:
        """After an exception in mid-turn a message may be lost, so the episode cannot go on."""
        if self.closed:
            return
        with self._lock:
            router = self._router
            if any(isinstance(order, Start) for order in router.orders) and not self.closing:
                return  # It came between two episodes, from a listener or a warning.
        self._supervisor.abort()
        with self._lock:
            if router.phase is not Phase.BETWEEN:
                told = router.phase is Phase.RUNNING
                why = f"{type(cause).__name__} interrupted the master: {cause}".rstrip(": ")
                router.failed(SimulatorError(f"the episode was given up, since {why}"))
                if not told:
                    router.orders = [o for o in router.orders if not isinstance(o, Warn)]
        if self.closing:
            self._close()

    def force_close(self) -> None:
        """For a `close` that was itself interrupted."""
        self.abort(KeyboardInterrupt())
