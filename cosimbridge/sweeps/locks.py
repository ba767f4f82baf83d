"""How several jobs share one benchmark's folder: each locks the runs that it works on."""

import contextlib
import hashlib
import os
from pathlib import Path

from cosimbridge.locks import Lock, is_locked, try_lock, wait_for_lock

LOCKS = ".locks"


def _file(out: Path, kind: str, name: object) -> Path:
    (out / LOCKS).mkdir(exist_ok=True)
    return out / LOCKS / f"{kind}-{hashlib.sha256(os.fsencode(str(name))).hexdigest()[:16]}"


def lock_for_writing(out: Path, place: Path) -> Lock:
    """For a run's own process. It may outlive its job by a moment."""
    return wait_for_lock(_file(out, "writing", place))


class JobLocks:
    """The locks of one job. Jobs with the same `plan` want the same runs, and one summary."""

    def __init__(self, out: Path, plan: str) -> None:
        self._out = out.resolve()
        self._leaving_file = _file(self._out, "leaving", "")
        self._standby_file = _file(self._out, "standby", plan)
        self._runs: dict[Path, Lock] = {}
        self._leaving: Lock | None = None
        self._standby: Lock | None = None

    def take(self, place: Path) -> bool:
        """Returns False if the run is with another job."""
        with contextlib.ExitStack() as stack:
            if not (lock := try_lock(_file(self._out, "run", place))):
                return False
            stack.enter_context(lock)
            if is_locked(_file(self._out, "writing", place)):
                return False
            self._runs[place] = lock
            stack.pop_all()
        # NFS remembers for a minute what a folder held, unless the folder is opened again.
        with contextlib.suppress(OSError):
            for folder in (*reversed(place.parents), place):
                os.close(os.open(self._out / folder, os.O_RDONLY))
        return True

    def release(self, place: Path) -> None:
        self._runs.pop(place).release()

    def may_leave(self, *, others_have_runs: bool) -> bool:
        """One idle job stays while others have runs, in case they die.

        Jobs ask in turn, or the last two could each leave the summary to the other. After a yes,
        the turn lasts until `close`.
        """
        if others_have_runs and self._standby:
            return False
        self._leaving = wait_for_lock(self._leaving_file)
        self._standby = self._standby or try_lock(self._standby_file)
        if others_have_runs and self._standby:
            self._leaving.release()
            return False
        return True

    def end_standby(self) -> None:
        if self._standby:
            self._standby.release()
        self._standby = None

    def is_last(self) -> bool:
        """After leave was given. Another job that stands by will leave later than this one."""
        return self._standby is not None

    def close(self) -> None:
        for lock in filter(None, [*self._runs.values(), self._standby, self._leaving]):
            lock.release()
