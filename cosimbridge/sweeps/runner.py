"""One job of a benchmark: it does each missing or outdated run that no other job has taken."""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cosimbridge.errors import UsageError
from cosimbridge.locks import SilentHolder
from cosimbridge.store.folder import RUNS, refuse_single_run, slug
from cosimbridge.sweeps import state
from cosimbridge.sweeps.cluster import RayExecutor
from cosimbridge.sweeps.execute import Executor, LocalExecutor
from cosimbridge.sweeps.locks import JobLocks
from cosimbridge.sweeps.plan import BenchmarkPlan
from cosimbridge.text import listed, plural, printable
from cosimbridge.training.job import Job

log = logging.getLogger("cosimbridge")

#: How often a job with room looks whether another has finished or died.
_LOOK_SECONDS = 0.25


@dataclass(frozen=True)
class FinishedBenchmark:
    """Where a benchmark's runs are, and why some of them have failed."""

    plan: BenchmarkPlan
    out: Path
    failed: dict[str, str]
    #: No other job is left, so this one writes the summary.
    last: bool
    warnings: Sequence[str]


def default_folder(file: Path) -> Path:
    return RUNS / slug(file.resolve().parent.name if file.stem == "benchmark" else file.stem)


@contextlib.contextmanager
def run_benchmark(
    plan: BenchmarkPlan, out: Path, processes: int | None, ray: str | None, callbacks: Sequence[Any]
) -> Iterator[FinishedBenchmark]:
    """Within the block, no other job writes a summary."""
    if processes and ray:
        raise UsageError("--processes and --ray do not go together")
    if callbacks and ray:
        raise UsageError("callbacks cannot follow runs on a Ray cluster; use processes= instead")
    if out.is_file():
        raise UsageError(f"{out} is a file; a benchmark needs a folder")
    refuse_single_run(out)
    out.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(JobLocks(out, "".join(map(Job.to_json, plan.runs)))) as locks:
        executor = RayExecutor(out, ray) if ray else LocalExecutor(out, processes or 1, callbacks)
        share = _Share(plan, out, locks, executor)
        with contextlib.closing(executor):
            share.survey()
            share.work()
        yield share.result()


class _Share:
    """This command's share of the runs. It tries each once, unless another gets it done."""

    def __init__(self, plan: BenchmarkPlan, out: Path, locks: JobLocks, executor: Executor) -> None:
        self._plan, self._out, self._locks, self._executor = plan, out, locks, executor
        self._aside = state.outdated_folder(out)
        self._untried: deque[Job] = deque()
        #: Other jobs had these at the last look.
        self._elsewhere: list[Job] = []
        self._outdated: set[Path] = set()
        self._stopped: set[Path] = set()
        self._failed: dict[Path, str] = {}
        self._warnings = list(plan.warnings)
        self._all_of_old_release = False
        self._missing = self._running = self._ended = 0

    def survey(self) -> None:
        changed: set[str] = set()
        unsure: set[str] = set()
        self._all_of_old_release = all(map(self._is_of_old_release, self._plan.runs))
        for planned in self._plan.runs:
            if not self._take(planned):
                continue
            folder = self._out / planned.out
            unsure.update(state.possible_changes(planned, folder))
            if names := self._changes(planned):
                changed.update(names)
                self._outdated.add(planned.out)
            if names or not state.is_done(planned, folder):
                self._untried.append(planned)
            self._locks.release(planned.out)
        self._warnings += state.doubts(unsure)
        for text in self._warnings:
            _say(text, logging.WARNING)
        self._missing = len(self._untried) + len(self._elsewhere)
        others = f"; other jobs are working on {len(self._elsewhere):,}" if self._elsewhere else ""
        count = plural(len(self._plan.runs), "run")
        _say(f"{count}, of which {self._missing:,} are still to do{others}")
        if changed:
            self._say_changed(sorted(changed), plural(len(self._outdated), "run"))

    def _take(self, planned: Job) -> bool:
        """If it cannot be had, it is noted as with another job, or as failed."""
        try:
            if self._locks.take(planned.out):
                return True
            self._elsewhere.append(planned)
        except SilentHolder as error:
            self._failed[planned.out] = str(error)
            _say(f"{planned.out} failed: {error}", logging.WARNING)
        return False

    def _is_of_old_release(self, planned: Job) -> bool:
        try:
            return state.is_of_old_release(self._out / planned.out)
        except FileNotFoundError:  # Another job is changing it right now.
            return False

    def _changes(self, planned: Job) -> list[str]:
        folder = self._out / planned.out
        return state.changes(planned, folder, keep_old_release=self._all_of_old_release)

    def _say_changed(self, names: Sequence[str], runs: str) -> None:
        _say(f"{listed(names)} changed since {runs}; the old results go to {self._aside}")

    def work(self) -> None:
        standing_by = False
        while True:
            self._start_runs()
            if self._running:
                standing_by = False
                for planned, problem in self._executor.wait(_LOOK_SECONDS):
                    self._end(planned, problem)
            elif self._locks.may_leave(others_have_runs=bool(self._elsewhere)):
                return
            else:
                if not standing_by:
                    count = plural(len(self._elsewhere), "run")
                    _say(f"waiting for {count} of other jobs, to take over if a job dies")
                standing_by = True
                time.sleep(_LOOK_SECONDS)

    def _start_runs(self) -> None:
        self._untried.extendleft(reversed(self._elsewhere))
        self._elsewhere.clear()
        while self._untried and self._executor.has_room():
            planned = self._untried.popleft()
            if not self._take(planned):
                continue
            self._move_if_outdated(planned)
            if state.is_done(planned, self._out / planned.out):
                self._ended += 1
                self._locks.release(planned.out)
            else:
                self._locks.end_standby()
                self._executor.start(planned)
                self._running += 1

    def _move_if_outdated(self, planned: Job) -> None:
        # One by one, so that Ctrl-C after an edit by mistake leaves the other runs in place.
        if names := self._changes(planned):
            if planned.out not in self._outdated:
                self._say_changed(names, str(planned.out))
            (self._aside / planned.out).parent.mkdir(parents=True, exist_ok=True)
            (self._out / planned.out).rename(self._aside / planned.out)

    def _end(self, planned: Job, problem: str | None) -> None:
        self._running, self._ended = self._running - 1, self._ended + 1
        line = f"{self._ended}/{self._missing}  {planned.out}"
        if not problem and self._is_done(planned):
            _say(line)
        elif not problem and state.is_stopped(self._out / planned.out):
            self._stopped.add(planned.out)
            _say(f"{line} was stopped by a callback")
        else:
            self._failed[planned.out] = problem or "it exited before the run had finished"
            _say(f"{line} failed: {self._failed[planned.out]}", logging.WARNING)
        self._locks.release(planned.out)

    def result(self) -> FinishedBenchmark:
        last, failed = not self._elsewhere and self._locks.is_last(), {}
        # Another job may since have done a run that failed here, or changed one that was done.
        for planned in self._plan.runs:
            in_doubt = planned.out not in self._stopped if last else planned.out in self._failed
            if in_doubt and not self._is_done(planned):
                other = "another job has started it again with other settings"
                failed[planned.out.as_posix()] = self._failed.get(planned.out, other)
        if not last:
            _say("nothing is left for this job; the last job will write the summary")
        failed = dict(sorted(failed.items()))
        return FinishedBenchmark(self._plan, self._out, failed, last, self._warnings)

    def _is_done(self, planned: Job) -> bool:
        try:
            return state.is_done(planned, self._out / planned.out)
        except FileNotFoundError:  # Another job is changing it right now.
            return False


def _say(text: str, level: int = logging.INFO) -> None:
    log.log(level, "%s", "\n".join(map(printable, text.splitlines())))
