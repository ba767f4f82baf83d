"""Whether a run of a benchmark is done, can go on, or belongs to files and keys that are gone."""

import datetime
from collections.abc import Collection, Iterator
from pathlib import Path

from cosimbridge.store import checkpoints, inputs
from cosimbridge.store.checkpoints import is_tested
from cosimbridge.store.folder import RECORD, TEST, read_record
from cosimbridge.store.keys import changed_keys
from cosimbridge.sweeps.plan import PlannedRun
from cosimbridge.text import listed


def is_trained(planned: PlannedRun, folder: Path) -> bool:
    if not (folder / RECORD).exists():
        return False
    record = read_record(folder)
    same = record["scenario"] == planned.scenario.to_dict() and record["labels"] == planned.labels
    return bool(same and record["status"] == "finished")


def is_done(planned: PlannedRun, folder: Path) -> bool:
    return is_trained(planned, folder) and (not planned.test or is_tested(folder))


def is_stopped(folder: Path) -> bool:
    """Whether a callback has ended the run, or its test, early."""
    parts = [part for part in (folder, folder / TEST) if (part / RECORD).exists()]
    return any(read_record(part)["status"] == "stopped" for part in parts)


def has_begun(folder: Path) -> bool:
    """What has failed before its first episode has nothing to keep."""
    last = checkpoints.latest(folder)
    if last and checkpoints.read_progress(last).episodes:
        return True
    return (folder / RECORD).exists() and read_record(folder)["status"] == "finished"


def changes(planned: PlannedRun, folder: Path) -> list[str]:
    """The files and keys for whose sake the stored run must be done again from its start."""
    if not has_begun(folder):
        return []
    record, last = read_record(folder), checkpoints.latest(folder)
    keys = list(changed_keys(record, planned.scenario))
    if record["scenario"] != planned.scenario.to_dict():
        wanted, stored = planned.scenario.run.episodes, record["scenario"]["run"].get("episodes")
        if wanted is None and stored is not None:
            keys.append("run.episodes")
        elif wanted is not None and (not last or wanted < checkpoints.read_progress(last).trained):
            keys += ["run.episodes"] if str(wanted) != stored else []
    return [*inputs.changed(record, planned.scenario), *keys]


def possible_changes(planned: PlannedRun, folder: Path) -> list[str]:
    """The first release kept no checksums, so only a file's time can hint at an edit."""
    if has_begun(folder) and "files" not in (record := read_record(folder)):
        return inputs.newer(record, planned.scenario)
    return []


def doubts(names: Collection[str]) -> Iterator[str]:
    if names:
        files = listed(sorted(names))
        yield f"{files} may have changed since runs that kept no checksums; if so, name a new --out"


def outdated_folder(out: Path) -> Path:
    """Where outdated runs are kept. Reports pass hidden folders over."""
    return out / ".outdated" / f"{datetime.datetime.now():%Y%m%d-%H%M%S-%f}"
