"""The one thread that keeps a served master running.

It is the engine's reader for as long as the master has a server, and waits for the simulator and
the agents in one poll. So a remote step passes through no second Python thread.
"""

import logging
import weakref
from typing import Protocol

from cosimbridge.envs.engine import Engine
from cosimbridge.links.threads import ServiceThread

log = logging.getLogger("cosimbridge")


class Served(Protocol):
    """A server, as its thread sees it."""

    #: It asks to be shut.
    _closing: bool

    def _turn(self) -> bool:
        """Does what is at hand, and returns whether there may be more."""

    def _shut(self) -> None: ...


# While a master is served. Each list is under its engine's lock.
_servers: weakref.WeakKeyDictionary[Engine, list[Served]] = weakref.WeakKeyDictionary()


def attach(engine: Engine, server: Served) -> None:
    with engine.lock:
        servers = _servers.get(engine)
        if servers:
            servers.append(server)
            engine.coordinator.wake()
            return
        _servers[engine] = servers = [server]
    ServiceThread("server", lambda: _run(engine, servers))


def _run(engine: Engine, servers: list[Served]) -> None:
    def shut(server: Served) -> None:
        with engine.lock:
            servers.remove(server)
        server._shut()

    def turn() -> bool:
        busy = False
        for server in servers[:]:
            try:
                busy = server._turn() or busy
            except Exception:
                log.exception("the server has failed; this is a fault in cosimbridge")
                server._closing = True
            if server._closing or engine.coordinator.closed:
                shut(server)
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
