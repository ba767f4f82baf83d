"""`serve`: lets agents in other processes claim a master's nodes."""

import contextlib
import functools
import logging
import os
import threading
import weakref
from typing import Any, Self

from google.protobuf.message import DecodeError

from cosimbridge import limits
from cosimbridge.core.claim import Status
from cosimbridge.envs.backend import backend_of
from cosimbridge.envs.engine import Engine
from cosimbridge.envs.master import MasterEnv
from cosimbridge.errors import (
    ConnectionLost,
    CosimError,
    ProtocolError,
    UsageError,
    add_hint,
    with_hint,
)
from cosimbridge.launch.process import Process
from cosimbridge.links.accounts import OTHER_ACCOUNT
from cosimbridge.links.address import check_address, private_folder
from cosimbridge.links.agent_listener import AgentConnection, AgentListener
from cosimbridge.links.keys import Holder, KeyPath, is_owner_only, keys_to_listen
from cosimbridge.links.threads import ServiceThread
from cosimbridge.messages import EpisodeResult
from cosimbridge.remote.access import Access
from cosimbridge.remote.session import AgentSession, BadCall
from cosimbridge.wire import remote_pb2 as pb
from cosimbridge.wire.remote import VERSION, write_fault, write_result

log = logging.getLogger("cosimbridge")

_HINT = (
    "name master.key with --keys or keys=. On a network that you trust, --insecure or "
    "insecure=True allows it with no key"
)


def serve(
    master: MasterEnv,
    address: str | None = None,
    *,
    keys: KeyPath | None = None,
    insecure: bool = False,
) -> "Server":
    """Serves the master in the background, until the server or the master is closed.

    Args:
        address: tcp://HOST:PORT, where port 0 is a free one, or ipc://PATH. By default a socket
            in a private folder, or with `keys` or `insecure` a free port on loopback.
        keys: The master's file from `cosim keys`. Only the agents that it lists can connect.
        insecure: Let other accounts and other hosts in without keys.
    """
    return Server(master, address, keys, insecure)


def _default_address(stack: contextlib.ExitStack, keys: KeyPath | None, insecure: bool) -> str:
    if keys or insecure:
        return "tcp://127.0.0.1:0"
    folder = private_folder()
    stack.callback(Process(remove=[folder]).close)
    return f"ipc://{folder}/agents"


class Server:
    """What `serve` returns. Closing it closes its agents' claims, but not the master."""

    #: What agents connect to.
    address: str

    @with_hint()
    def __init__(
        self, master: MasterEnv, address: str | None, keys: KeyPath | None, insecure: bool
    ) -> None:
        if not isinstance(master, MasterEnv):
            raise UsageError(f"serve takes a MasterEnv, not a {type(master).__name__}")
        self._backend = backend_of(master)
        self._engine = self._backend.engine
        self._sessions: dict[AgentConnection, AgentSession] = {}
        self._accesses: dict[Holder | None, Access] = {}
        # Those with a call under way.
        self._waiting: dict[AgentConnection, AgentSession] = {}
        self._finished = self._dropped = 0
        self._closing, self._closed = False, threading.Event()
        self._pid, named = os.getpid(), bool(address)
        with contextlib.ExitStack() as stack, self._engine.lock:
            self._engine.check_open()
            try:
                address = check_address(address or _default_address(stack, keys, insecure))
                found = keys_to_listen(address, keys, insecure, "agent", _HINT)
                owner_only = is_owner_only(found, insecure)
                self._listener = AgentListener(address, found, owner_only, self._take, self._lose)
            except (ValueError, OSError) as error:
                raise UsageError(str(add_hint(error))) from None
            stack.callback(self._listener.close)
            self.address = self._listener.address
            if named and self.address.startswith("ipc://"):
                stack.callback(Process(remove=[os.path.abspath(self.address[6:])]).close)
            coordinator = self._engine.coordinator
            stack.enter_context(coordinator.listening_to(self._listener.fds))
            coordinator.listeners.append(self._publish)
            stack.callback(coordinator.listeners.remove, self._publish)
            _attach(self._engine, self)
            self._cleanup = stack.pop_all()

    def close(self) -> None:
        """Its agents get `ConnectionLost`. Any thread may call it, at any time."""
        if os.getpid() != self._pid:
            return
        with self._engine.lock:
            self._closing = True
            self._engine.coordinator.wake()
        if not isinstance(threading.current_thread(), ServiceThread):
            self._closed.wait()
            self._engine.settle()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # All below runs in the thread of `_run`.

    def _turn(self) -> bool:
        """Does what is at hand, and returns whether there may be more."""
        calls = len(self._waiting)
        if calls:
            self._resume()
        busy = self._listener.turn()
        if not busy and len(self._waiting) < calls:
            # The agent that has just been answered may be back before a sleep would pay.
            self._engine.coordinator.spin_for_agents()
            busy = self._listener.turn()
        return busy

    def _resume(self) -> None:
        for connection, session in list(self._waiting.items()):
            if session.deferred or (session.handle and session.handle.claim.inbox):
                try:
                    session.resume()
                except BadCall as error:
                    self._drop(connection, str(error))
            if session.calling is None and not session.deferred:
                self._waiting.pop(connection, None)

    def _take(self, connection: AgentConnection, data: bytes | None) -> None:
        session = self._sessions.get(connection)
        try:
            if connection.is_stranger:
                raise BadCall(OTHER_ACCOUNT)
            if data is None:
                raise BadCall("a message has several frames")
            try:
                call = pb.Call.FromString(data)
            except (DecodeError, UnicodeDecodeError):
                raise BadCall("a message is no cosimbridge call") from None
            if session is None:
                self._greet(connection, call)
                return
            session.take(call)
            if session.calling is not None or session.deferred:
                self._waiting[connection] = session
        except BadCall as error:
            self._drop(connection, str(error))

    def _greet(self, connection: AgentConnection, call: pb.Call) -> None:
        if call.WhichOneof("verb") != "hello":
            raise BadCall("its first message is not an agent's hello")
        if call.hello.version != VERSION:
            raise BadCall(
                f"it speaks protocol version {call.hello.version}, and the master {VERSION}; "
                "install the same cosimbridge on both sides"
            )
        if len(self._sessions) >= limits.CONNECTIONS:
            text = f"the master has {limits.CONNECTIONS} connections already; use groups"
            self._dismiss(connection, ConnectionLost(text))
            return
        access = self._accesses.setdefault(connection.holder, Access(connection.holder))
        send = functools.partial(self._answer, connection)
        self._sessions[connection] = AgentSession(self._backend, access, send)
        self._listener.admit(connection)
        send(call.number)

    def _answer(self, connection: AgentConnection, number: int, **body: Any) -> None:
        if number:
            self._send(connection, pb.Answer(number=number, finished=self._finished, **body))

    def _send(self, connection: AgentConnection, answer: pb.Answer) -> None:
        if not self._listener.send(connection, answer.SerializeToString()):
            self._lose(connection, "does not take its answers")
            self._listener.dismiss(connection)

    def _publish(self, result: EpisodeResult) -> None:
        self._finished += 1
        for connection, session in list(self._sessions.items()):
            if session.watching:
                message = write_result(result, session.access.sees)
                self._send(connection, pb.Answer(finished=self._finished, result=message))
        # A send may have taken the signal of a message that has come.
        self._engine.coordinator.wake()

    def _drop(self, connection: AgentConnection, why: str) -> None:
        self._dropped += 1
        if self._dropped.bit_count() == 1:  # Ever less often, or a stranger fills the log.
            log.warning("an agent%s was dropped, since %s", _origin(connection), why)
        self._dismiss(connection, ProtocolError(f"the master dropped this agent, since {why}"))

    def _dismiss(self, connection: AgentConnection, error: CosimError) -> None:
        fault = write_fault(error)
        fault.last = True
        self._listener.send(connection, pb.Answer(fault=fault).SerializeToString())
        self._listener.dismiss(connection)
        self._lose(connection, None)

    def _lose(self, connection: AgentConnection, what: str | None = "is gone") -> None:
        self._waiting.pop(connection, None)
        if session := self._sessions.pop(connection, None):
            claim = session.handle and session.handle.claim
            if what and claim and claim.status is not Status.CLOSED:
                who = f"the agent of {claim.pattern}{_origin(connection)}"
                log.warning("%s %s; its nodes are free again", who, what)
            session.release()

    def _shut(self) -> None:
        try:
            with self._cleanup, self._engine.lock:
                # The ready ones first, or the others' going would open the barrier for them.
                ready = {c: s for c, s in self._sessions.items() if _is_ready(s)}
                error = ConnectionLost(f"the master at {self.address} has closed")
                for connection in list(ready | self._sessions):
                    self._dismiss(connection, error)
        finally:
            self._closed.set()


# While a master is served. Each list is under its engine's lock.
_servers: weakref.WeakKeyDictionary[Engine, list[Server]] = weakref.WeakKeyDictionary()


def _attach(engine: Engine, server: Server) -> None:
    with engine.lock:
        servers = _servers.get(engine)
        if servers:
            servers.append(server)
            engine.coordinator.wake()
            return
        _servers[engine] = servers = [server]
    ServiceThread("server", lambda: _run(engine, servers))


def _run(engine: Engine, servers: list[Server]) -> None:
    """The one thread of a served master. It waits for the simulator and the agents in one poll."""

    def turn() -> bool:
        busy = False
        for server in servers[:]:
            try:
                busy = server._turn() or busy
            except Exception:
                log.exception("the server has failed; this is a fault in cosimbridge")
                server._closing = True
            if server._closing or engine.coordinator.closed:
                with engine.lock:
                    servers.remove(server)
                server._shut()
                busy = True
        return busy

    while servers:
        try:
            engine.serve(lambda: not servers or engine.coordinator.closed, turn)
        except BaseException as error:
            # From a listener, the fallback or a warning. The playing claims have been told.
            log.error("%s interrupted the master: %s", type(error).__name__, error)
        if engine.coordinator.closed:
            turn()


def _is_ready(session: AgentSession) -> bool:
    return bool(session.handle and session.handle.claim.status is Status.READY)


def _origin(connection: AgentConnection) -> str:
    key = f" with the key {connection.holder.name}" if connection.holder else ""
    is_address = connection.host and not connection.host.startswith("localhost")
    return (f" at {connection.host}" if is_address else "") + key
