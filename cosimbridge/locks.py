"""The one lock: between threads, processes and hosts. It ends with its process, however that dies.

It is a POSIX record lock. Unlike `flock`, a forked worker does not inherit one, and NFS and GPFS
pass it on to other hosts. Its file is never removed: a process that had opened it already would
lock a file that nobody else sees.

Some file systems keep such a lock to one host, or have none. There the holder also makes a file
with its name, which only one can make. That file outlives a kill. The same host can tell that its
holder is dead. Another host cannot tell death from suspension, so it never takes the lock away.
"""

import contextlib
import errno
import os
import socket
import threading
import time
from pathlib import Path
from typing import Self

import psutil

from cosimbridge.errors import UsageError
from cosimbridge.links.threads import ServiceThread

#: The holder's file has the lock's name, with this added.
HOLDER = ".holder"

_BUSY = (errno.EACCES, errno.EAGAIN)
# The file systems and mount options with which each host may have locks of its own.
_LOCAL_SYSTEMS = ("beegfs", "fuse", "afs", "pvfs2", "9p")
_LOCAL_OPTIONS = {"nolock", "local_lock=all", "local_lock=posix", "localflock", "nobrl"}
# In seconds: how often a holder touches its file, after how long without that it is given up
# (with room for clocks that differ), and how often a waiter tries again.
_TOUCH, _SILENCE, _RETRY = 10.0, 300.0, 0.05

# The system does not keep a process from its own lock, and drops that lock when the process
# closes any descriptor of the file. So the files that we hold must not be opened again.
_held: set[Path] = set()
_guard = threading.RLock()
os.register_at_fork(
    before=_guard.acquire, after_in_parent=_guard.release, after_in_child=_guard.release
)
os.register_at_fork(after_in_child=_held.clear)


class SilentHolder(UsageError):
    """Another host has a lock and gives no sign of life. To wait for it could take for ever."""


class Lock:
    """A lock that is held. `holder` is the file with our name, where one is needed."""

    def __init__(self, path: Path, descriptor: int, holder: Path | None) -> None:
        self._path, self._descriptor, self._holder = path, descriptor, holder
        self._pid, self._released = os.getpid(), threading.Event()
        _held.add(path)
        if holder:
            ServiceThread("lock", lambda: self._show_life(holder))

    def _show_life(self, holder: Path) -> None:
        while not self._released.wait(_TOUCH):
            with contextlib.suppress(OSError):
                os.utime(holder)

    def release(self) -> None:
        with _guard:
            if self._released.is_set() or os.getpid() != self._pid:
                return
            self._released.set()
            _held.discard(self._path)
            if self._holder:
                with contextlib.suppress(OSError):
                    self._holder.unlink()
            os.close(self._descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def try_lock(path: Path) -> Lock | None:
    """Makes the file if need be, and locks it. None if it is held, also by this process."""
    path = path.resolve()
    with _guard, contextlib.ExitStack() as stack:
        if path in _held:
            return None
        descriptor, has_locks = os.open(path, os.O_RDWR | os.O_CREAT, 0o666), True
        stack.callback(os.close, descriptor)
        try:
            os.lockf(descriptor, os.F_TLOCK, 0)
        except OSError as error:
            if error.errno in _BUSY:
                return None
            has_locks = False
        with contextlib.suppress(OSError):  # Whoever may write to the folder may also lock it.
            os.fchmod(descriptor, path.parent.stat().st_mode & 0o666)
        holder = None if has_locks and _reaches_other_hosts(path) else Path(f"{path}{HOLDER}")
        if holder and not _become_holder(holder, alone_on_host=has_locks):
            return None
        stack.pop_all()
        return Lock(path, descriptor, holder)


def wait_for_lock(path: Path) -> Lock:
    while not (lock := try_lock(path)):
        time.sleep(_RETRY)
    return lock


def is_locked(path: Path) -> bool:
    """It holds a free lock for a moment, so ask only about one that others wait for."""
    if lock := try_lock(path):
        lock.release()
    return not lock


def _reaches_other_hosts(path: Path) -> bool:
    above = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    return not any(
        mount.fstype.startswith(_LOCAL_SYSTEMS) or _LOCAL_OPTIONS & set(mount.opts.split(","))
        for mount in sorted(above, key=lambda mount: len(mount.mountpoint))[-1:]
    )


def _become_holder(path: Path, *, alone_on_host: bool) -> bool:
    here = socket.gethostname()
    with contextlib.suppress(FileNotFoundError):
        host, _, pid = path.read_text(errors="replace").strip().partition(" ")
        silence = time.time() - path.stat().st_mtime
        if host == here and (alone_on_host or (pid.isdigit() and not psutil.pid_exists(int(pid)))):
            path.unlink()
        elif silence < _SILENCE:
            return False
        else:
            raise SilentHolder(
                f"the process {pid} on {host or 'another host'} has a lock, and has been silent "
                f"for {silence / 60:,.0f} minutes. This file system cannot tell whether it is "
                f"dead or suspended. If it is dead, delete {path}"
            )
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        return False
    try:
        with open(descriptor, "w") as file:
            file.write(f"{here} {os.getpid()}\n")
    except BaseException:
        path.unlink()
        raise
    return True
