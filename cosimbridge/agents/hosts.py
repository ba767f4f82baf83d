"""Reaches a policy that runs inline, in a thread, or in a process of its own."""

import logging
import os
import queue
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from cosimbridge.agents import calls
from cosimbridge.agents.checked_policy import CheckedPolicy
from cosimbridge.clock import awake_time
from cosimbridge.errors import ConnectionLost, ScenarioError
from cosimbridge.launch.process import Process
from cosimbridge.links.address import private_folder
from cosimbridge.links.heartbeat import heartbeat_timeout
from cosimbridge.links.stream import Stream, StreamServer
from cosimbridge.policies.packing import pack, unpack
from cosimbridge.settings import objects
from cosimbridge.settings.agent import AgentSettings

log = logging.getLogger("cosimbridge")

_TICK = 0.2
_FIRST_LOG_SECONDS = 10.0


class PolicyHost:
    """Runs the policy inline. A call comes in two halves, so that several can work at once."""

    def __init__(self) -> None:
        self.checked = CheckedPolicy()
        self._call: tuple[str, tuple[Any, ...]] = "", ()

    def begin(self, verb: str, *arguments: Any) -> None:
        self._call = verb, arguments

    def finish(self) -> Any:
        verb, arguments = self._call
        return getattr(self.checked, verb)(*arguments)

    def call(self, verb: str, *arguments: Any) -> Any:
        self.begin(verb, *arguments)
        return self.finish()

    def close(self) -> None:
        pass


class WorkerThread:
    """A thread that runs what it is given. It is a daemon, so stuck code cannot hold up an exit."""

    def __init__(self, name: str, done: "queue.SimpleQueue[tuple[Any, Any, Any]]") -> None:
        self._todo: queue.SimpleQueue[tuple[Any, Callable[[], Any]] | None] = queue.SimpleQueue()
        self._done = done
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def give(self, tag: Any, task: Callable[[], Any]) -> None:
        """Later, `done` gets (tag, its result, its exception)."""
        self._todo.put((tag, task))

    def _run(self) -> None:
        while item := self._todo.get():
            try:
                self._done.put((item[0], item[1](), None))
            except BaseException as error:
                self._done.put((item[0], None, error))

    def close(self) -> None:
        self._todo.put(None)


class ThreadHost(PolicyHost):
    """Runs the policy in a thread of its own."""

    def __init__(self, who: str) -> None:
        super().__init__()
        self._done: queue.SimpleQueue[tuple[Any, Any, Any]] = queue.SimpleQueue()
        self._thread = WorkerThread(who, self._done)

    def begin(self, verb: str, *arguments: Any) -> None:
        self._thread.give(None, lambda: getattr(self.checked, verb)(*arguments))

    def finish(self) -> Any:
        _, result, error = self._done.get()
        if error:
            raise error
        return result

    def close(self) -> None:
        self._thread.close()


class ProcessHost(PolicyHost):
    """Runs the policy in a process. Calls raise ConnectionLost once that is dead or frozen."""

    def __init__(self, who: str, python: str, policy: str) -> None:
        environment = {**os.environ, objects.VARIABLE: objects.pack({"agent": {"policy": policy}})}
        self._who, self._python = who, python
        self._pipe: Stream | None = None
        self._lost: str | None = None
        self._lock = threading.Lock()
        #: Called when a function policy is about to close its proxy.
        self.on_closing: Callable[[], None] | None = None
        private = private_folder()
        self._server = StreamServer(path := os.path.join(private, "pipe"), calls.MOST_BYTES)
        # -P keeps the current folder off the path, where a user's random.py would do harm.
        command = [python, "-P", "-u", "-m", "cosimbridge.agents.worker", path]
        self._process = Process(command, environment=environment, echo=True, remove=[private])

    def _connect(self) -> Stream:
        try:
            self._wait(self._accept)
        except ConnectionLost as error:
            raise ScenarioError(
                f"{error}\nIt needs Python 3.11 or later, with this cosimbridge installed"
            ) from None
        if self.finish() != calls.VERSION:
            raise ScenarioError(f"{self._python} has another version of cosimbridge; install this")
        assert self._pipe
        return self._pipe

    def _accept(self, timeout: float) -> bool:
        self._pipe = self._server.accept(timeout)
        return self._pipe is not None

    def begin(self, verb: str, *arguments: Any) -> None:
        if verb == "exchange":
            arguments = tuple(calls.write_exchange(*arguments))
        self._send([verb, *arguments])

    def _send(self, message: list[Any]) -> None:
        if not self._lost:
            pipe = self._pipe or self._connect()
            # The answer's wait tells what has happened.
            pipe.send_all(pack(message), self._wait)

    def finish(self) -> Any:
        while True:
            if self._lost:
                raise ConnectionLost(self._lost)
            assert self._pipe
            try:
                status, value = unpack(self._pipe.next_message(self._wait))
            except ConnectionError:
                with self._lock:
                    self._process.wait(2)
                raise self._lose(None) from None
            if status == "done":
                return value
            if status == "failed":
                raise calls.read_error(*value)
            assert self.on_closing
            self.on_closing()
            self._send([])

    def _wait(self, ready: Callable[[float], bool]) -> None:
        if ready(_TICK):
            return
        began = awake = awake_time()
        due = _FIRST_LOG_SECONDS
        while not ready(_TICK):
            with self._lock:
                self._process.update()
            now = awake_time()
            if self._process.status is not None:
                raise self._lose(None)
            if not self._is_frozen():
                awake = now
            elif now - awake > heartbeat_timeout():
                raise self._lose(f"was frozen for {now - awake:.0f} s, and has been ended")
            if now - began > due and not self.on_closing:
                log.warning("waiting for %.0f s now for %s", due, self._who)
                due *= 2

    def _is_frozen(self) -> bool:
        try:
            pid = self._process.pid
            return bool(pid) and psutil.Process(pid).status() == psutil.STATUS_STOPPED
        except psutil.Error:
            return False

    def _lose(self, how: str | None) -> ConnectionLost:
        process = self._process
        how = how or (process.fate() if process.status is not None else "has hung up")
        with self._lock:
            process.close()
        self._lost = f"the process of {self._who} {how}{process.last_output()}"
        return ConnectionLost(self._lost)

    def close(self) -> None:
        if self._pipe:
            self._pipe.hang_up()
        with self._lock:
            # It ends by itself unless it is in the user's code, and may have files to flush.
            self._process.wait(1 if self._pipe else 0)
            self._process.close()
        self._server.close()
        if self._pipe:
            self._pipe.close()


def open_host(agent: AgentSettings, folder: Path, who: str) -> PolicyHost:
    if agent.in_process:
        return ProcessHost(who, _interpreter(agent, folder), agent.policy)
    return ThreadHost(who) if agent.isolation == "thread" else PolicyHost()


def _interpreter(agent: AgentSettings, folder: Path) -> str:
    if agent.python is None:
        return sys.executable
    # Not resolved: a virtual environment's python is a link, and works only by that name.
    path = folder / os.path.expanduser(agent.python)
    if (path / "bin" / "python").is_file():
        path = path / "bin" / "python"
    found = shutil.which(path if path.is_file() or "/" in agent.python else agent.python)
    if not found:
        raise ScenarioError(f"python = {agent.python} in [agent.{agent.name}] is no program")
    return str(found)
