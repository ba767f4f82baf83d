"""One agent's connection, as the server sees it: its calls, turned into the engine's."""

from collections.abc import Callable
from typing import Any

from cosimbridge import limits
from cosimbridge.core.claim import Claim, Status
from cosimbridge.envs.master import MasterEnv
from cosimbridge.envs.seat import expected_nodes, select
from cosimbridge.errors import CosimError, SimulatorError, UsageError
from cosimbridge.remote.access import Access, check_options, check_pattern
from cosimbridge.wire import remote_pb2 as pb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.codec import Misfit, refuse
from cosimbridge.wire.remote import write_catalog, write_fault, write_news


class Nonsense(Exception):
    """No proper client sends this, so the connection is dropped."""


class Session:
    """Nothing here waits. `send(number, **body)` answers a call."""

    def __init__(self, master: MasterEnv, access: Access, send: Callable[..., None]) -> None:
        self._master, self._engine, self.send = master, master._engine, send
        self.access = access
        self.claim: Claim | None = None
        self.watching = False
        #: The number of the reset or step that is under way.
        self.calling: int | None = None
        #: Other calls that are under way: (number, whether it can go on, how it does).
        self.deferred: list[tuple[int, Callable[[], object], Callable[[], None]]] = []

    def take(self, call: pb.Call) -> None:
        verb = call.WhichOneof("verb")
        if verb is None or verb == "hello":
            raise Nonsense("a call has no known verb" if verb is None else "it said hello twice")
        try:
            getattr(self, f"_{verb}")(call.number, getattr(call, verb))
        except CosimError as error:
            self._fail(call.number, error)

    def resume(self) -> None:
        """Answers the calls whose wait is over."""
        engine, claim = self._engine, self.claim
        if claim and self.calling is not None and claim.mail:
            self._deliver(claim, self.calling)
        for entry in self.deferred[:]:
            number, ready, go_on = entry
            try:
                with engine.lock:
                    if not ready():
                        continue
                go_on()
            except CosimError as error:
                self._fail(number, error)
            if entry in self.deferred:
                self.deferred.remove(entry)

    def _deliver(self, claim: Claim, number: int) -> None:
        engine = self._engine
        try:
            with engine.lock:
                if not engine.has_mail(claim):
                    return
                self.calling = None
                news = engine.take(claim)
        except Exception as error:
            self._fail(number, error)
        else:
            self.send(number, news=write_news(news, self._view()))

    def release(self) -> None:
        """The connection is gone, so its nodes are free for the agent's next one."""
        self.calling, self.deferred = None, []
        if self.claim:
            self._engine.withdraw(self.claim, Status.CLOSED)

    def _fail(self, number: int, error: Exception) -> None:
        if self.access.restricted and isinstance(error, SimulatorError):
            # The simulator's output may tell of other nodes.
            error = SimulatorError(str(error).partition("\n")[0])
        self.send(number, fault=write_fault(error))

    def _view(self) -> Catalog:
        assert self._engine.reader.catalog
        return self.access.view(self._engine.reader.catalog)

    def _defer(self, number: int, ready: Callable[[], object], go_on: Callable[[], None]) -> None:
        if len(self.deferred) >= limits.OPEN_CALLS:
            raise Nonsense(f"it has more than {limits.OPEN_CALLS} calls under way")
        self.deferred.append((number, ready, go_on))

    def _once_declared(self, number: int, go_on: Callable[[], None]) -> None:
        if self._engine.reader.catalog:
            go_on()
        else:
            self._defer(number, self._engine.probe(), go_on)

    def _held(self) -> Claim:
        if self.claim is None:
            raise Nonsense("it acts without a claim")
        return self.claim

    def _idle(self) -> Claim:
        if self.calling is not None:
            raise Nonsense("it calls again before it has its answer")
        return self._held()

    # The verbs

    def _describe(self, number: int, _: Any) -> None:
        self._once_declared(number, lambda: self.send(number, catalog=write_catalog(self._view())))

    def _watch(self, number: int, _: Any) -> None:
        self.watching = True
        self.send(number)

    def _expect(self, number: int, text: str) -> None:
        asked = check_pattern(text)

        def expect() -> None:
            view = self._view()
            self._engine.expect(expected_nodes(view, self.access.narrow(asked, view)))
            self.send(number)

        self._once_declared(number, expect)

    def _claim(self, number: int, request: pb.Call.Claim) -> None:
        asked = check_pattern(request.nodes)

        def claim() -> None:
            if self.claim:
                raise Nonsense("it claims twice on one connection")
            pattern = asked
            if self.access.restricted:
                pattern = self.access.narrow(asked, self._view())
                select(self._view(), pattern)  # So that no error suggests another's nodes.
            self._master._prepare(pattern)
            until_end = request.until_end or bool(asked.wildcards)
            self.claim = self._engine.claim(pattern, until_end=until_end, local=False)
            self.send(number)

        if self.access.restricted or self._master._needs_catalog(asked):
            self._once_declared(number, claim)
        else:
            claim()

    def _reset(self, number: int, request: pb.Call.Reset) -> None:
        claim = self._idle()
        seed = request.seed if request.HasField("seed") else None
        options = check_options(request.options) if request.HasField("options") else None
        self._engine.submit_reset(claim, seed, options)
        self.calling = number

    def _step(self, number: int, request: pb.Call.Step) -> None:
        claim, nodes, values = self._idle(), request.nodes[:], request.actions[:]
        if len(nodes) != len(values):
            raise Nonsense(f"it gives {len(values)} actions for {len(nodes)} nodes")
        actions = {node: value or None for node, value in zip(nodes, values, strict=True)}
        with self._engine.lock:
            # After a crash or a timeout nothing is owed, and the mail says why.
            if claim.owed:
                if len(nodes) != len(actions) or actions.keys() != claim.owed.keys():
                    raise Nonsense("it does not act for exactly the nodes that are due")
                self._check(actions)
            self._engine.submit_step(claim, actions)
        self.calling = number

    def _check(self, actions: dict[str, bytes | None]) -> None:
        catalog = self._view()
        for node, data in actions.items():
            codec = catalog.find_life(node).action
            try:
                if data is not None:
                    if len(data) != codec.size:
                        raise Misfit(f"action has {len(data)} bytes, expected {codec.size}")
                    codec.decode(data, 0, refuse)
            except Misfit as error:
                raise Nonsense(f"for {node}, its {error}") from None

    def _away(self, number: int, _: Any) -> None:
        self._leave(number, Status.AWAY, "sent away")

    def _close(self, number: int, _: Any) -> None:
        self._leave(number, Status.CLOSED, "closed")

    def _leave(self, number: int, status: Status, done: str) -> None:
        engine, claim = self._engine, self._held()
        with engine.lock:
            played = claim.status is Status.PLAYING
            engine.withdraw(claim, status)
        if self.calling is not None:
            waiting, self.calling = self.calling, None
            text = f"the claim on {claim.pattern} was {done} while this call waited"
            self._fail(waiting, UsageError(text))
        if played and number:
            self._defer(number, engine.settled, lambda: self.send(number))
        else:
            self.send(number)
