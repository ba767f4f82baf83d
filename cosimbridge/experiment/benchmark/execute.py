"""Does the runs of a benchmark that are still missing."""

import itertools
import select
import shutil
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from cosimbridge.adapters._ray import map_on_ray
from cosimbridge.experiment.benchmark import cell as one
from cosimbridge.experiment.benchmark.plan import Cell
from cosimbridge.experiment.folder import RECORD
from cosimbridge.launch.process import Process

#: Each run as it ends, with the reason if it has failed.
Endings = Generator[tuple[Cell, str | None], None, None]


def run_here(cells: Iterator[Cell], out: Path, processes: int) -> Endings:
    running: dict[Process, Cell] = {}
    try:
        while True:
            for cell in itertools.islice(cells, processes - len(running)):
                running[one.start(one.describe(cell), out / cell.place)] = cell
            if not running:
                return
            poll = select.poll()
            for process in running:
                poll.register(process.fd, select.POLLIN)
            poll.poll()
            for process in list(running):
                process.update()
                if process.status is not None:
                    yield running.pop(process), one.failure(process)
    finally:
        for process in running:
            process.close()


def run_on_ray(cells: Sequence[Cell], out: Path, address: str) -> Endings:
    orders = [(one.describe(cell), one.pack_folder(out / cell.place)) for cell in cells]
    for place, result in map_on_ray(address, one.run_elsewhere, orders) if cells else ():
        cell = cells[place]
        if isinstance(result, Exception):
            yield cell, f"Ray could not run it: {result}"
            continue
        problem, archive = result
        folder = out / cell.place
        # What was there is given up only once the new is whole.
        draft = folder.with_name(f".{folder.name}.new")
        shutil.rmtree(draft, ignore_errors=True)
        one.unpack_folder(archive, draft, cell.scenario)
        if (draft / RECORD).exists():
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
        yield cell, problem
