"""One run of a benchmark, in a process of its own, so that nothing it does can stop the rest."""

import contextlib
import io
import json
import os
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cosimbridge.agents.parent import Parent
from cosimbridge.agents.workers import ONE_THREAD, Worker, WorkerProcess
from cosimbridge.errors import ConnectionLost, CosimError
from cosimbridge.scenario import Scenario
from cosimbridge.store import checksums, inputs
from cosimbridge.store.folder import RECORD, TEST, read_record, write_json
from cosimbridge.sweeps.locks import lock_for_writing
from cosimbridge.sweeps.relay import CallbackRelay, relaying_callback
from cosimbridge.sweeps.state import has_begun, is_trained
from cosimbridge.training.callbacks import Callbacks
from cosimbridge.training.job import Job
from cosimbridge.training.runner import run


def describe(job: Job, *, with_checksums: bool = False) -> str:
    """With the checksums of its inputs, a process on this machine need not read those again."""
    known = checksums.hand_over(inputs.files_of(job.scenario)) if with_checksums else {}
    return json.dumps([job.to_json(), known])


def start(
    description: str, classes: str, out: Path, place: Path, callbacks: Sequence[Any] = ()
) -> Worker:
    """The run's folder is `place` within `out`. `classes` is from `objects.pack`."""
    target = f"{__name__}:{RunWorker.__name__}"
    worker = WorkerProcess("it", target, classes=classes, environment=ONE_THREAD, echo=False)
    listening = Callbacks(callbacks, out.absolute() / place)
    worker.listener = CallbackRelay(listening)
    worker.begin("carry_out", description, str(out.absolute()), str(place), listening.heard)
    return worker


def follow(worker: Worker) -> tuple[bool, str | None]:
    """Takes its next message. Returns whether the run has ended, and why it failed, if it has."""
    try:
        is_over = worker.take_message() == "done"
    except ConnectionLost as error:
        if not worker.is_lost:
            raise
        return True, str(error)
    return is_over, worker.result


def run_elsewhere(description: str, classes: str, archive: bytes) -> tuple[str | None, bytes]:
    """For a cluster: the run folder comes, as far as it has got, and goes back as an archive."""
    with tempfile.TemporaryDirectory(prefix="cosim-") as scratch:
        unpack_folder(archive, out := Path(scratch, "run"))
        with contextlib.closing(start(description, classes, out.parent, Path(out.name))) as worker:
            while not (ending := follow(worker))[0]:
                pass
        return ending[1], pack_folder(out) if (out / RECORD).exists() else b""


def pack_folder(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        if folder.is_dir():
            archive.add(folder, ".")
    return buffer.getvalue()


def unpack_folder(data: bytes, folder: Path, scenario: Scenario | None = None) -> None:
    """With `scenario`, the run is made to point at it from its new place."""
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        # Python has it from 3.11.4 on. Ray's nodes can run each other's code in any case.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    for each in (folder, folder / TEST):
        if scenario and (each / RECORD).exists():
            home = os.path.relpath(scenario.folder, each.resolve())
            write_json(each / RECORD, read_record(each) | {"scenario_folder": home})


class RunWorker:
    """The other end of `start`."""

    def __init__(self, parent: Parent) -> None:
        self._parent = parent

    def carry_out(
        self, description: str, benchmark: str, place: str, heard: list[str]
    ) -> str | None:
        """Returns why the run has failed, if it has."""
        callbacks = [relaying_callback(self._parent, heard)]
        try:
            with lock_for_writing(Path(benchmark), Path(place)):
                _carry_out(description, Path(benchmark, place), callbacks)
        except (CosimError, OSError) as error:
            return f"{error}\n{getattr(error, 'trace', '')}".rstrip()
        return None

    def close(self) -> None:
        """A run leaves nothing open."""


def _carry_out(description: str, out: Path, callbacks: Sequence[Any]) -> None:
    text, known = json.loads(description)
    checksums.take_over(known)
    job, is_stopped = Job.from_json(text), False
    if not is_trained(job, out):
        keep = has_begun(out)
        is_stopped = run(replace(job, out=out, recover=keep, overwrite=not keep), callbacks)
    if job.then_test and not is_stopped:
        run(replace(job, out=out / TEST, test=True, source=out, overwrite=True), callbacks)
