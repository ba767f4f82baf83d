"""Whether a run of a benchmark is done, can go on, or belongs to files and keys that are gone."""

import datetime
import logging
from collections.abc import Iterable
from pathlib import Path

from cosimbridge.experiment import checkpoints, inputs
from cosimbridge.experiment.benchmark.plan import Cell
from cosimbridge.experiment.digest import is_tested
from cosimbridge.experiment.folder import RECORD, read_record
from cosimbridge.experiment.resume import changed_keys
from cosimbridge.experiment.text import listed

log = logging.getLogger("cosimbridge")


def is_trained(cell: Cell, folder: Path) -> bool:
    if not (folder / RECORD).exists():
        return False
    record = read_record(folder)
    same = record["scenario"] == cell.scenario.to_dict() and record["labels"] == cell.labels
    return bool(same and record["status"] == "finished")


def is_done(cell: Cell, folder: Path) -> bool:
    return is_trained(cell, folder) and (not cell.test or is_tested(folder))


def has_begun(folder: Path) -> bool:
    """What has failed before its first episode has nothing to keep."""
    last = checkpoints.latest(folder)
    if last and checkpoints.read_progress(last).episodes:
        return True
    return (folder / RECORD).exists() and read_record(folder)["status"] == "finished"


def changes(cell: Cell, folder: Path) -> list[str]:
    """The files and keys for whose sake the stored run must be done again from its start."""
    if not has_begun(folder):
        return []
    record, last = read_record(folder), checkpoints.latest(folder)
    keys = list(changed_keys(record, cell.scenario))
    if record["scenario"] != cell.scenario.to_dict():
        wanted, stored = cell.scenario.run.episodes, record["scenario"]["run"].get("episodes")
        if wanted is None and stored is not None:
            keys.append("run.episodes")
        elif wanted is not None and (not last or wanted < checkpoints.read_progress(last).trained):
            keys += ["run.episodes"] if str(wanted) != stored else []
    return [*inputs.changed(record, cell.scenario), *keys]


def warn_of_unknown_changes(cells: Iterable[Cell], out: Path) -> None:
    names: set[str] = set()
    for cell in cells:
        if has_begun(out / cell.place) and "files" not in (record := read_record(out / cell.place)):
            names.update(inputs.newer(record, cell.scenario))
    if names:
        log.warning(
            "%s may have changed since runs that kept no checksums; if so, name a new --out",
            listed(sorted(names)),
        )


def outdated_folder(out: Path) -> Path:
    """Where outdated runs are kept. Reports pass hidden folders over."""
    return out / ".outdated" / f"{datetime.datetime.now():%Y%m%d-%H%M%S-%f}"
