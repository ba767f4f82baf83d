"""Simulators between their first message and their episode."""

import contextlib
import time
from collections import deque

from cosimbridge import limits
from cosimbridge.clock import awake_time
from cosimbridge.errors import ProtocolError
from cosimbridge.launch.kinds.base import Launcher
from cosimbridge.links.accounts import OTHER_ACCOUNT
from cosimbridge.links.simulator_listener import Peer, SimulatorListener, ZmqPeer
from cosimbridge.wire.dialect import Dialect, Greeting, WarnOnce

# How long simulators that have just ended an episode get to greet again or go, in seconds.
_GRACE = 1.0


def ignore_warning(key: str, text: str) -> None:
    pass


def send(peer: Peer, reply: bytes | None) -> bool:
    """A dialect gives None for what it cannot say."""
    return reply is not None and peer.send(reply)


class PendingSimulators:
    """The simulators that have greeted a listener and wait. Several masters may share them."""

    def __init__(self, listener: SimulatorListener, launcher: Launcher, token: str | None) -> None:
        self.listener = listener
        self.waiting: deque[tuple[Peer, bytes]] = deque()
        self._launcher, self._token = launcher, token

    def admit(self, peer: Peer, data: bytes, warn: WarnOnce) -> None:
        """Takes a first message. One that is no proper greeting is refused and raises."""
        dialect = self._launcher.dialect(warn)
        if isinstance(peer, ZmqPeer) and peer.is_stranger:
            send(peer, dialect.refusal(OTHER_ACCOUNT))
            warn("account", f"a simulator was turned away, since {OTHER_ACCOUNT}")
            return
        try:
            greeting = dialect.greeting(data)
        except ProtocolError as error:
            send(peer, dialect.refusal(str(error)))
            raise
        for gone in [entry for entry in list(self.waiting) if entry[0].closed]:
            with contextlib.suppress(ValueError):  # Another master may have taken it.
                self.waiting.remove(gone)
        if self._token and greeting.token not in (None, self._token):
            send(peer, dialect.refusal("this master waits for another launch (COSIM_TOKEN)"))
            warn("token", "a simulator that this master did not launch was turned away")
        elif len(self.waiting) >= limits.WAITING_SIMULATORS:
            send(peer, dialect.refusal("too many simulators are waiting already"))
        else:
            self.waiting.append((peer, data))
            self.listener.wake_others()

    def take(self, warn: WarnOnce) -> tuple[Peer, Dialect, Greeting, bytes] | None:
        """The one that has waited longest, with a dialect that has read its first message."""
        try:
            peer, data = self.waiting.popleft()
        except IndexError:
            return None
        dialect = self._launcher.dialect(warn)
        return peer, dialect, dialect.greeting(data), data

    def dismiss(self) -> None:
        """Tells all that wait that no episode follows."""
        while found := self.take(ignore_warning):
            send(found[0], found[1].stop())

    def dismiss_all(self) -> None:
        """As `dismiss`, but also for those that are about to greet.

        One that has just ended an episode asks for the next. With no reply, it would take the
        end of the connection for a crash of the master.
        """
        deadline = awake_time() + _GRACE
        while self._may_greet() and awake_time() < deadline:
            if message := self.listener.receive():
                with contextlib.suppress(ProtocolError):
                    self.admit(*message, ignore_warning)
            else:
                time.sleep(0.005)
        self.dismiss()

    def _may_greet(self) -> bool:
        """Whether some simulator is connected that does not wait here yet."""
        return self.listener.connections > sum(not peer.closed for peer, _ in list(self.waiting))
