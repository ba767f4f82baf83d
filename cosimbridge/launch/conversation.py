"""One episode's exchange with one simulator, from its greeting until it has wound up."""

import contextlib
import enum
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from cosimbridge.errors import CosimError, ProtocolError, SimulatorError
from cosimbridge.launch.process import Process
from cosimbridge.launch.site import Lobby, Site
from cosimbridge.links.listener import Peer
from cosimbridge.links.local import LocalListener
from cosimbridge.messages import Report, Verb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.dialect import Dialect, Terms

log = logging.getLogger("cosimbridge")

# How long a simulator that has reported its own failure gets to exit, in seconds.
_FAILING = 0.6
# The most that a deaf simulator gets to act on SIGTERM, in seconds. It may never do so.
_SIGNALLED = 10.0
# How long that signal is held back for a good moment, in seconds.
_WAKING = 0.1
_END = Verb.END


class Stage(enum.Enum):
    CONNECTING = "connecting"
    TALKING = "talking"
    ENDED = "ended"  # Its END is answered. It writes its files, then exits or greets again.
    OVER = "over"


@dataclass(frozen=True)
class Plan:
    index: int
    seed: int
    options: str
    condition: str = ""
    #: The condition that a standby is started with.
    likely_next: str = field(default="", compare=False)


class Conversation:
    """`advance` raises SimulatorError or ProtocolError when it goes wrong, with the tree gone."""

    def __init__(self, site: Site, plan: Plan, previous: "Conversation | None") -> None:
        self.plan = plan
        self.stage = Stage.CONNECTING
        self._site, self._scenario = site, site.kinds[plan.condition].scenario
        self._settings = self._scenario.simulator
        self._peer: Peer | None = None
        self.dialect: Dialect | None = None
        self._owes_reply = self._stopping = self._may_restart = self._is_end = False
        # It was in a long stretch when the master closed, and has not heard the stop yet.
        self._unheard = False
        self._deaf = self._signalled = False
        self._signal_by: float | None = None
        self.process: Process | None = None
        #: Its process has served an earlier episode.
        self.reused = False
        #: It is on the local link, so `ask`, or `tell` and `glance`, may give an owed answer.
        self.is_direct = False
        self.folder: Path = site.episode_folder(plan.index)
        if site.lobby:
            self.lobby: Lobby = site.lobby
            if not self.lobby.waiting:
                log.info("waiting for a simulator at %s", self.lobby.listener.address)
        elif previous and (process := previous.hand_over(plan)):
            self.lobby, self.process, self.reused = previous.lobby, process, True
            process.begin_log(site.log_in(self.folder))
        else:
            self.lobby, self.process = site.launch(plan.seed, plan.condition, self.folder)
        self._set_deadline(self._settings.timeout)

    @property
    def catalog(self) -> Catalog:
        assert self.dialect
        return self.dialect.catalog

    @property
    def suits_any_plan(self) -> bool:
        """Whether the simulator was neither launched for its plan nor told of it."""
        return self._deaf and not self.process

    def _set_deadline(self, seconds: float | None) -> None:
        self._deadline = None if seconds is None else time.monotonic() + seconds

    def wait(self, wake: int, timeout: float) -> bool:
        """Blocks until there may be something to do. Returns whether `wake` is readable."""
        fds = [wake, self.process.fd] if self.process else [wake]
        if self.stage is Stage.CONNECTING and self.lobby.waiting:
            timeout = 0
        ready = self.lobby.listener.wait(fds, timeout)
        if self.process and self.process.fd in ready:
            self.process.update()
        return wake in ready

    def advance(self) -> Report | None:
        """Takes in at most one message, and checks on the simulator's health."""
        try:
            message = self.lobby.listener.receive()
            report = self._take(*message) if message else None
            if self.stage is Stage.CONNECTING and self.lobby.waiting:
                self._welcome()
            elif self.stage is not Stage.OVER and (report is None or self._stopping):
                self._check_health(quiet=message is None)
        except CosimError:
            self.close()
            raise
        return report

    def _take(self, peer: Peer, data: bytes) -> Report | None:
        if self.stage is Stage.TALKING and peer == self._peer:
            return self._read(data)
        if self.stage is Stage.ENDED and peer == self._peer and self._deaf:
            # It may say goodbye once for each node, and would wait for ever for a reply.
            assert self.dialect
            self.dialect.read(data)
            self.lobby.send(peer, self.dialect.go_on(()))
            return None
        try:
            self.lobby.admit(peer, data)
        except ProtocolError as error:
            if self.process and self.stage is Stage.CONNECTING:
                raise
            self._site.warn("stray", f"a stray message was refused: {error}")
        if self.process and self.lobby.waiting and self.stage is not Stage.CONNECTING:
            if self.stage is Stage.ENDED and self._may_restart and peer == self._peer:
                self.stage = Stage.OVER
            else:
                _, dialect, _ = self.lobby.waiting.pop()
                text = "the simulator connected twice; one launch is one run, with one connection"
                self.lobby.send(peer, dialect.refusal(text))
                raise ProtocolError(text)
        return None

    def _welcome(self) -> None:
        peer, dialect, greeting = self.lobby.waiting.popleft()
        plan, parameters = self.plan, self._scenario.parameters
        terms = Terms(plan.seed, parameters, plan.options, str(self.folder), plan.condition)
        self.lobby.listener.follow(peer)
        if self.lobby.listener.lost() or not self.lobby.send(peer, dialect.welcome(terms)):
            self.lobby.release()
            return  # It gave up while it waited.
        self._peer, self.dialect, self.stage = peer, dialect, Stage.TALKING
        self._may_restart = "restart" in greeting.capabilities
        self._deaf = greeting.deaf
        listener = self.lobby.listener
        if isinstance(listener, LocalListener) and listener.stream and peer is listener.first_peer:
            self.tell, self.glance = listener.stream.send, listener.stream.receive_at_once
            self._listen, self.is_direct = listener.listen, True
        self._set_deadline(self._settings.timeout)

    def _read(self, data: bytes) -> Report:
        assert self.dialect and self._peer
        try:
            if self._owes_reply:
                raise ProtocolError("the simulator sent a request before it had the last reply")
            report = self.dialect.read(data)
        except (ProtocolError, SimulatorError) as error:
            refused = self.lobby.send(self._peer, self.dialect.refusal(str(error)))
            if self.process and refused:
                self.process.wait(_FAILING)
            if isinstance(error, ProtocolError):
                raise
            exited = self.process and self.process.status is not None
            fate = f"; it {self.process.fate()}" if self.process and exited else ""
            raise self._crash(f"failed: {error}{fate}") from None
        self._owes_reply, self._is_end = True, report.verb is _END
        if not self._stopping:
            self._deadline = None
        elif self._is_end:
            self.answer(())
        else:
            self._send_stop()
        return report

    def answer(self, actions: Sequence[bytes | None]) -> None:
        if not self._owes_reply or self.stage is not Stage.TALKING:
            return
        assert self.dialect and self._peer
        self._owes_reply = False
        self.lobby.send(self._peer, self.dialect.go_on(actions))
        if self._is_end:
            self.stage = Stage.ENDED if self.process else Stage.OVER
            self.lobby.release()
        self._set_deadline(self._settings.stop_timeout if self._is_end else self._settings.timeout)

    def ask(self, actions: Sequence[bytes | None]) -> bytes | None:
        """`answer`, and then the next message if it comes at once. Either goes to `hear`."""
        if not self._owes_reply or self._is_end or self._stopping:
            self.answer(actions)
            return None
        assert self.dialect
        self.tell(self.dialect.go_on(actions))
        return self.listen()

    def listen(self) -> bytes | None:
        """The second half of `ask`, after the reply that was owed has gone to `tell`."""
        began = time.perf_counter()
        data = self._listen()
        self._site.waited += time.perf_counter() - began
        return data

    def hear(self, data: bytes | None) -> Report | None:
        """After None, `advance` will bring the report."""
        owed, self._owes_reply = self._owes_reply, False
        if data is not None:
            return self._read(data)
        if owed:
            self._set_deadline(self._settings.timeout)
        return None

    def stop(self, patience: float | None = None) -> None:
        """Asks the simulator to wind up. It gets `patience` seconds to come and hear that."""
        if self.stage is Stage.CONNECTING:
            self.close()
        elif self.stage is Stage.TALKING and self._owes_reply and self._is_end:
            self.answer(())
        elif self.stage is Stage.TALKING and not self._stopping:
            self._stopping = True
            self._set_deadline(self._settings.stop_timeout)
            if self._owes_reply:
                self._send_stop()
            elif patience is not None:
                self._set_deadline(min(patience, self._settings.stop_timeout or patience))
                self._unheard = True

    def _send_stop(self) -> None:
        assert self.dialect and self._peer
        self._owes_reply = False
        if self._unheard:
            self._unheard = False
            self._set_deadline(self._settings.stop_timeout)
        stop = self.dialect.stop()
        if stop is not None:
            self.lobby.send(self._peer, stop)
        elif self.process:
            # Cmdenv looks at the signal between events, so this one must come to its end.
            self.lobby.send(self._peer, self.dialect.go_on(()))
            if not self._signalled:
                self._signal(self.process)
        else:
            log.warning("the simulator cannot be told that its episode is over; end it by hand")
            self.close()

    def _signal(self, process: Process) -> None:
        """Sends SIGTERM to the command alone, which may need its SUMO to wind up.

        Within ZeroMQ's recv the signal becomes an exception, after which OMNeT++ writes no
        results. So it waits for a moment at which the simulator is awake.
        """
        process.update()
        if process.pid and process.status is None:
            self._signal_by = self._signal_by or time.monotonic() + _WAKING
            with contextlib.suppress(psutil.Error):
                target = psutil.Process(process.pid)
                while target.status() == "sleeping" and time.monotonic() < self._signal_by:
                    if self.lobby.listener.wait([], 0):
                        return  # It is asking again, so the reply to that is the next chance.
                target.terminate()
        self._signalled = True
        self._set_deadline(min(_SIGNALLED, self._settings.stop_timeout or _SIGNALLED))

    def _check_health(self, *, quiet: bool) -> None:
        process = self.process
        if self.stage is Stage.CONNECTING and self.lobby.busy_elsewhere:
            self._set_deadline(self._settings.timeout)
        late = self._deadline is not None and time.monotonic() > self._deadline
        winding_up = self._stopping or self.stage is Stage.ENDED
        if process and self._signalled and (process.status is not None or late):
            self.close()  # However it took the signal, that is no fault of its own.
        elif process and process.status is not None and winding_up:
            if process.gone or late:
                self.close()
                if process.status:
                    raise self._crash(f"{process.fate()} after its episode had ended")
        elif process and process.status is not None and quiet:
            if self.stage is Stage.CONNECTING and not process.error:
                raise self._crash(f"{process.fate()} before it connected to the master")
            raise self._crash(f"{process.fate()}{'' if process.error else ' in mid-episode'}")
        elif not process and self.lobby.listener.lost() and self.stage is Stage.TALKING and quiet:
            if not winding_up:
                raise self._crash("hung up in mid-episode")
            self.close()
        elif late and self._unheard:
            self.close()
        elif late:
            raise self._crash(self._lateness(winding_up))

    def _lateness(self, winding_up: bool) -> str:
        ended = ", and was ended" if self.process else ""
        if winding_up:
            limit = self._settings.stop_timeout
            return f"did not wind up within {limit:g} s{ended} (stop_timeout in [simulator])"
        limit = self._settings.timeout
        if self.stage is Stage.CONNECTING:
            address = self.lobby.listener.address
            return (
                f"did not connect to {address} within {limit:g} s{ended} (timeout in [simulator])"
            )
        return (
            f"was silent for {limit:g} s{ended}; if it was only busy, raise timeout in "
            f"[simulator]{'' if self._deaf else ', or have it call alive()'}"
        )

    def _crash(self, what: str) -> SimulatorError:
        self.close()
        condition = f", condition {self.plan.condition}" if self.plan.condition else ""
        text = f"the simulator (seed {self.plan.seed}{condition}) {what}"
        if self.process:
            text += f"\nIts command: {self.process.command}{self.process.last_output()}"
        return SimulatorError(text)

    @property
    def resting(self) -> bool:
        return bool(self.process and not self.process.gone and self.lobby.waiting)

    def can_serve(self, plan: Plan) -> bool:
        """Whether it has greeted again. Another condition needs another command line."""
        return self.resting and plan.condition == self.plan.condition

    def hand_over(self, plan: Plan) -> Process | None:
        """The process, if it can serve the plan and is still there. Else all is closed."""
        if self.process and self.can_serve(plan) and self.process.is_alive():
            process, self.process = self.process, None
            return process
        self.dismiss()
        return None

    def dismiss(self) -> None:
        """Lets a simulator that waits for another episode exit by itself, then closes."""
        try:
            if self.process and self.stage is Stage.OVER and self.resting:
                self.lobby.dismiss()
                self.process.wait(self._settings.stop_timeout or 10)
        finally:
            self.close()

    def close(self) -> None:
        """Ends whatever is left, at once."""
        talking, self.stage, self.is_direct = self.stage is Stage.TALKING, Stage.OVER, False
        if self.process:
            self.process.close()
            self.lobby.listener.close()
        elif talking and self._owes_reply and self.dialect and self._peer:
            self.lobby.send(self._peer, self.dialect.refusal("the master gave this episode up"))
        self.lobby.release()
