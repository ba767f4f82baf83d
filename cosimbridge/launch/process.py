"""A process tree that cannot outlive the process that started it."""

import contextlib
import json
import logging
import os
import re
import select
import shlex
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from cosimbridge import limits
from cosimbridge.clock import TICK, awake_time

_GUARDIAN = str(Path(__file__).with_name("guardian.py"))
#: The module that builds our own libraries. It works in the cache, which has its own lock.
LIBRARY_BUILDER = "cosimbridge.onboarding.library"
_TAIL_LINES = 15
# The most characters of a line. An error may list names, and end with its cure.
_LINE, _ERROR_LINE = 300, 4000
# How OMNeT++, ns-3, compilers, sanitizers and our client begin to tell of a fatal error.
_CAUSE = re.compile(
    r'^<!> |^(assert failed|aborted)\. |^msg="|: (fatal )?error: |^==\d+==ERROR|two protobufs'
    r"|^Invalid command-line argument"
)
# The guardian needs 2 s at the most. Longer means that it is stopped, or a process is unkillable.
_CLOSE_SECONDS = 10.0


class Process:
    """Runs `command` under a guardian. `remove` lists paths to delete once all is over.

    With no command, it only guards those paths. Wait on `fd`, then call `update`.
    """

    def __init__(
        self,
        command: Sequence[str] = (),
        *,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        log: Path | None = None,
        echo: bool = False,
        remove: Sequence[str] = (),
    ) -> None:
        self.command = shlex.join(command)
        self.pid: int | None = None
        #: Why the command could not start.
        self.error: str | None = None
        #: The exit status, or the negative number of a signal. None while the command runs.
        self.status: int | None = None
        self.tail = ""
        #: No process of the tree is left.
        self.gone = False
        self._inbox = b""
        self._log_begun = False
        self._control, theirs = socket.socketpair()
        self.fd = self._control.fileno()
        job = {
            "command": list(command),
            "folder": str(folder or "."),
            "environment": dict(os.environ if environment is None else environment),
            "log": str(log) if log else None,
            "log_limit": limits.LOG_BYTES,
            "echo": echo,
            "remove": list(remove),
            "master": os.getpid(),
            "psutil": str(Path(psutil.__file__).parent.parent),
        }
        with theirs:
            try:
                # In a session of its own, so that Ctrl-C reaches the master alone.
                self._guardian = subprocess.Popen(
                    [sys.executable, "-I", "-S", _GUARDIAN, str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=None if echo else subprocess.DEVNULL,
                    start_new_session=True,
                )
            except BaseException:
                self._control.close()
                raise
        self._say(job)

    def _say(self, message: Mapping[str, object]) -> None:
        with contextlib.suppress(OSError):
            self._control.sendall(json.dumps(message).encode() + b"\n")

    def update(self, timeout: float = 0) -> None:
        """Takes in what the guardian has said, waiting up to `timeout` seconds for it."""
        poll = select.poll()
        poll.register(self.fd, select.POLLIN)
        while not self.gone and poll.poll(max(timeout, 0) * 1000):
            timeout = 0
            try:
                data = self._control.recv(65536)
            except ConnectionError:
                data = b""
            *lines, self._inbox = (self._inbox + data).split(b"\n")
            for message in map(json.loads, lines):
                self._log_begun = self._log_begun or not message
                self.pid = message.get("pid", self.pid)
                self.error = message.get("error", self.error)
                self.status = message.get("status", self.status)
                self.tail = message.get("tail", self.tail)
            if not data:
                self._note_end()

    def _note_end(self) -> None:
        self.gone = True
        if self._guardian.wait() and self.pid:
            # The guardian was killed, so the rest of the tree is ours to end.
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        if self.status is None:
            self.status = self._guardian.returncode

    def is_alive(self) -> bool:
        """Asks the system too, since the guardian's word of a death comes a moment later."""
        self.update()
        if self.status is not None or self.pid is None:
            return self.status is None
        try:
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return not isinstance(error, psutil.NoSuchProcess)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for the command itself to exit, and returns whether it has."""
        deadline = awake_time() + (timeout if timeout is not None else float("inf"))
        while self.status is None and (left := deadline - awake_time()) > 0:
            self.update(min(left, TICK))
        return self.status is not None

    def begin_log(self, log: Path | None) -> None:
        """Output from now on goes to a new log."""
        self._log_begun = False
        self._say({"log": str(log) if log else None})
        deadline = awake_time() + _CLOSE_SECONDS
        while not self._log_begun and not self.gone and awake_time() < deadline:
            self.update(TICK)

    def close(self) -> None:
        """Ends the tree with SIGTERM, then SIGKILL, and waits until it is gone."""
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
        deadline = awake_time() + _CLOSE_SECONDS
        while not self.gone:
            if awake_time() > deadline:
                self._guardian.kill()
            self.update(TICK)
        self._control.close()

    def fate(self) -> str:
        """As in "the simulator exited with status 3"."""
        if self.error:
            return f"could not start ({self.error})"
        if self.status is None or self.status >= 0:
            # A wrapper script passes its child's signal on as 128 + its number.
            via_shell = _signal_name((self.status or 0) - 128)
            return f"exited with status {self.status}" + (f" ({via_shell})" if via_shell else "")
        return f"was killed by {_signal_name(-self.status) or f'signal {-self.status}'}"

    def last_output(self) -> str:
        """The end of a message: the last lines of output, made safe for a terminal."""
        every = [line.rstrip() for line in self.tail.splitlines() if line.strip()]
        lines = every[-_TAIL_LINES:]
        # A stack trace, or what is left of a build, may have come after the cause.
        if cause := next(filter(_CAUSE.search, every[:-_TAIL_LINES]), None):
            lines = [cause, "...", *lines]
        cut = [line[: _ERROR_LINE if _CAUSE.search(line) else _LINE] for line in lines]
        safe = ["".join(c if c.isprintable() else " " for c in line) for line in cut]
        return "\nIts last output:\n" + "\n".join(f"  | {s}" for s in safe) if safe else ""


def start_build(
    words: Sequence[str], folder: Path, environment: Mapping[str, str], log: Path | None = None
) -> Process:
    """Builds in one folder take turns."""
    lock = [] if LIBRARY_BUILDER in words else [sys.executable, "-P", "-m", f"{__package__}.locked"]
    process = Process([*lock, *words], folder=folder, environment=environment, log=log)
    process.command = shlex.join(words)
    logging.getLogger("cosimbridge").info("building with `%s`", process.command)
    return process


def _signal_name(number: int) -> str | None:
    try:
        return signal.Signals(number).name
    except ValueError:
        return None
