"""One agent's connection, as the server sees it: its calls, turned into the engine's."""

from collections.abc import Callable
from typing import Any

from cosimbridge import limits
from cosimbridge.core.claim import Status
from cosimbridge.envs.handle import expected_nodes, select
from cosimbridge.envs.local import LocalBackend
from cosimbridge.envs.local_claim import LocalClaim
from cosimbridge.errors import CosimError, SimulatorError, UsageError
from cosimbridge.remote.access import Access, check_options, check_pattern
from cosimbridge.wire import remote_pb2 as pb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.codec import SpaceMismatch, refuse
from cosimbridge.wire.remote import write_catalog, write_fault, write_step


class BadCall(Exception):
    """No proper client sends this, so the connection is dropped."""


class AgentSession:
    """Carries one agent's calls out, and never waits. `send(number, **body)` answers one."""

    def __init__(self, backend: LocalBackend, access: Access, send: Callable[..., None]) -> None:
        self._backend, self._engine, self.send = backend, backend.engine, send
        self.access = access
        self.handle: LocalClaim | None = None
        self.watching = False
        #: The number of the reset or step that is under way.
        self.calling: int | None = None
        #: Other calls that are under way: (number, whether it can go on, how it does).
        self.deferred: list[tuple[int, Callable[[], object], Callable[[], None]]] = []

    def take(self, call: pb.Call) -> None:
        verb = call.WhichOneof("verb")
        if verb is None or verb == "hello":
            raise BadCall("a call has no known verb" if verb is None else "it said hello twice")
        try:
            getattr(self, f"_{verb}")(call.number, getattr(call, verb))
        except CosimError as error:
            self._fail(call.number, error)

    def resume(self) -> None:
        """Answers the calls whose wait is over."""
        engine = self._engine
        if self.handle and self.calling is not None:
            self._deliver(self.handle, self.calling)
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

    def _deliver(self, handle: LocalClaim, number: int) -> None:
        try:
            with self._engine.lock:
                if not handle.done():
                    return
                self.calling = None
                result = handle.take()
        except Exception as error:
            self._fail(number, error)
        else:
            self.send(number, news=write_step(result, self._view()))

    def release(self) -> None:
        """The connection is gone, so its nodes are free for the agent's next one."""
        self.calling, self.deferred = None, []
        if self.handle:
            self.handle.leave(Status.CLOSED)

    def _fail(self, number: int, error: Exception) -> None:
        if self.access.restricted and isinstance(error, SimulatorError):
            # The simulator's output may tell of other nodes.
            error = SimulatorError(str(error).partition("\n")[0])
        self.send(number, fault=write_fault(error))

    def _view(self) -> Catalog:
        assert self._engine.coordinator.catalog
        return self.access.view(self._engine.coordinator.catalog)

    def _defer(self, number: int, ready: Callable[[], object], go_on: Callable[[], None]) -> None:
        if len(self.deferred) >= limits.OPEN_CALLS:
            raise BadCall(f"it has more than {limits.OPEN_CALLS} calls under way")
        self.deferred.append((number, ready, go_on))

    def _once_declared(self, number: int, go_on: Callable[[], None]) -> None:
        coordinator = self._engine.coordinator

        def once_probed() -> None:
            coordinator.probed()
            go_on()

        if coordinator.catalog:
            go_on()
            return
        with coordinator.lock:
            self._engine.check_open()
            self._defer(number, coordinator.probe(), once_probed)

    def _held(self) -> LocalClaim:
        if self.handle is None:
            raise BadCall("it acts without a claim")
        return self.handle

    def _idle(self) -> LocalClaim:
        if self.calling is not None:
            raise BadCall("it calls again before it has its answer")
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
            if self.handle:
                raise BadCall("it claims twice on one connection")
            pattern = asked
            if self.access.restricted:
                pattern = self.access.narrow(asked, self._view())
                select(self._view(), pattern)  # So that no error suggests another's nodes.
            until_end = request.until_end or bool(asked.wildcards)
            self.handle = self._backend.claim(pattern, until_end=until_end, remote=True)
            self.send(number)

        if self.access.restricted or self._backend.needs_catalog(asked):
            self._once_declared(number, claim)
        else:
            claim()

    def _reset(self, number: int, request: pb.Call.Reset) -> None:
        handle = self._idle()
        seed = request.seed if request.HasField("seed") else None
        options = check_options(request.options) if request.HasField("options") else None
        handle.submit_reset(seed, options)
        self.calling = number

    def _step(self, number: int, request: pb.Call.Step) -> None:
        handle, nodes, values = self._idle(), request.nodes[:], request.actions[:]
        if len(nodes) != len(values):
            raise BadCall(f"it gives {len(values)} actions for {len(nodes)} nodes")
        actions = {node: value or None for node, value in zip(nodes, values, strict=True)}
        with self._engine.lock:
            # After a crash or a timeout nothing is owed, and the inbox says why.
            if handle.claim.owed:
                if len(nodes) != len(actions) or actions.keys() != handle.claim.owed.keys():
                    raise BadCall("it does not act for exactly the nodes that are due")
                self._check(actions)
            handle.submit_step(actions)
        self.calling = number

    def _check(self, actions: dict[str, bytes | None]) -> None:
        catalog = self._view()
        for node, data in actions.items():
            codec = catalog.find_life(node).action
            try:
                if data is not None:
                    if len(data) != codec.size:
                        raise SpaceMismatch(f"action has {len(data)} bytes, expected {codec.size}")
                    codec.decode(data, 0, refuse)
            except SpaceMismatch as error:
                raise BadCall(f"for {node}, its {error}") from None

    def _away(self, number: int, _: Any) -> None:
        self._leave(number, Status.AWAY, "sent away")

    def _close(self, number: int, _: Any) -> None:
        self._leave(number, Status.CLOSED, "closed")

    def _leave(self, number: int, status: Status, done: str) -> None:
        handle = self._held()
        played = handle.leave(status)
        if self.calling is not None:
            waiting, self.calling = self.calling, None
            text = f"the claim on {handle.pattern} was {done} while this call waited"
            self._fail(waiting, UsageError(text))
        if played and number:
            self._defer(number, self._engine.settled, lambda: self.send(number))
        else:
            self.send(number)
