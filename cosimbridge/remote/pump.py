"""The one thread that keeps a served master running.

It is the engine's reader for as long as the master has a server, and waits for the simulator and
the agents in one poll. So a remote step passes through no second Python thread.
"""

import logging
import threading
import weakref
from typing import Protocol

from cosimbridge.envs.engine import Engine
from cosimbridge.links.gate import THREAD_PREFIX

log = logging.getLogger("cosimbridge")


class Guest(Protocol):
    #: It asks to be shut.
    _closing: bool

    def _turn(self) -> bool:
        """Does what is at hand, and returns whether there may be more."""

    def _shut(self) -> None: ...


# While a master is served. Each list is under its engine's lock.
_guests: weakref.WeakKeyDictionary[Engine, list[Guest]] = weakref.WeakKeyDictionary()


def attach(engine: Engine, guest: Guest) -> None:
    with engine.lock:
        guests = _guests.get(engine)
        if guests:
            guests.append(guest)
            engine.reader.wake()
            return
        _guests[engine] = guests = [guest]
    name = f"{THREAD_PREFIX}server"
    threading.Thread(target=_run, args=(engine, guests), name=name, daemon=True).start()


def _run(engine: Engine, guests: list[Guest]) -> None:
    def shut(guest: Guest) -> None:
        with engine.lock:
            guests.remove(guest)
        guest._shut()

    def turn() -> bool:
        busy = False
        for guest in guests[:]:
            try:
                busy = guest._turn() or busy
            except Exception:
                log.exception("the server has failed; this is a fault in cosimbridge")
                guest._closing = True
            if guest._closing or engine.reader.closed:
                shut(guest)
                busy = True
        return busy

    while guests:
        try:
            engine.wait(lambda: not guests or engine.reader.closed, resident=turn)
        except BaseException as error:
            # From a listener, the fallback or a warning. The playing claims have been told.
            log.error("%s interrupted the master: %s", type(error).__name__, error)
        if engine.reader.closed:
            turn()
