"""Does the runs of a benchmark that are still missing."""

import select
import shutil
from collections import deque
from collections.abc import Generator, Sequence
from pathlib import Path

from cosimbridge.adapters._ray import map_on_ray
from cosimbridge.experiment.benchmark import cell as one
from cosimbridge.experiment.benchmark.plan import Cell
from cosimbridge.experiment.folder import RECORD, read_record
from cosimbridge.launch.process import Process

#: Each run as it ends, with the reason if it has failed.
Endings = Generator[tuple[Cell, str | None], None, None]


def is_done(cell: Cell, out: Path) -> bool:
    if not (out / cell.place / RECORD).exists():
        return False
    record = read_record(out / cell.place)
    same = record["scenario"] == cell.scenario.to_dict() and record["labels"] == cell.labels
    return bool(same and record["status"] == "finished")


def run_here(cells: Sequence[Cell], out: Path, processes: int) -> Endings:
    waiting = deque(cells)
    running: dict[Process, Cell] = {}
    try:
        while waiting or running:
            while waiting and len(running) < processes:
                cell = waiting.popleft()
                running[one.start(one.describe(cell), out / cell.place)] = cell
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
