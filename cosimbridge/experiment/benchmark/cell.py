"""One run of a benchmark, in a process of its own, so that nothing it does can stop the rest."""

import io
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from cosimbridge.errors import CosimError
from cosimbridge.experiment import checkpoints
from cosimbridge.experiment.benchmark.plan import Cell
from cosimbridge.experiment.folder import RECORD, read_record, write_json
from cosimbridge.experiment.job import Job
from cosimbridge.experiment.runner import run
from cosimbridge.launch.process import Process
from cosimbridge.scenario import Scenario


def describe(cell: Cell) -> str:
    scenario = cell.scenario
    return json.dumps([scenario.to_dict(), str(scenario.folder), scenario.name, cell.labels])


def start(description: str, out: Path) -> Process:
    # The cores are for other runs, and the number of threads must not change a result.
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **os.environ}
    command = [sys.executable, "-P", "-u", "-m", __spec__.name, description, str(out.absolute())]
    return Process(command, environment=environment)


def failure(process: Process) -> str | None:
    """Why a process that has exited has failed, if it has."""
    process.close()
    return f"it {process.fate()}{process.last_output()}" if process.status else None


def run_elsewhere(order: tuple[str, bytes]) -> tuple[str | None, bytes]:
    """For a cluster: the run folder comes, as far as it has got, and goes back as an archive."""
    description, archive = order
    with tempfile.TemporaryDirectory(prefix="cosim-") as scratch:
        unpack_folder(archive, out := Path(scratch, "run"))
        process = start(description, out)
        try:
            process.wait()
        finally:
            problem = failure(process)
        return problem, pack_folder(out)


def pack_folder(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        if folder.is_dir():
            archive.add(folder, ".")
    return buffer.getvalue()


def unpack_folder(data: bytes, folder: Path, scenario: Scenario | None = None) -> None:
    """With `scenario`, the run is made to point at it from its new place."""
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(folder, filter="data")
    if scenario and (folder / RECORD).exists():
        home = os.path.relpath(scenario.folder, folder.resolve())
        write_json(folder / RECORD, read_record(folder) | {"scenario_folder": home})


def _main(description: str, place: str) -> None:
    labels: dict[str, Any]
    sections, home, name, labels = json.loads(description)
    out, scenario = Path(place), Scenario.from_dict(sections, home)._named(name)
    last = checkpoints.latest(out)
    # What has failed before its first episode has nothing to keep, and may have been mended.
    begun = bool(last and checkpoints.read_progress(last).episodes)
    done = (out / RECORD).exists() and read_record(out)["status"] == "finished"
    keep = begun or done
    run(Job(scenario=scenario, out=out, recover=keep, overwrite=not keep, labels=labels))


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    except (CosimError, OSError) as error:
        sys.exit(f"{getattr(error, 'trace', '')}error: {error}")
