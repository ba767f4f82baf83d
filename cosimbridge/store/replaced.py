"""Keeps a run that `--overwrite` replaces, until the new one has finished.

It moves to `.replaced/N`, where it is a whole run folder. Its run.json leaves last and comes back
first, so a folder there that has none is a move that a kill has cut short.
"""

import contextlib
import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from cosimbridge.files import remove

REPLACED = ".replaced"


def set_aside(run: Path, entries: Iterable[Path], record: str) -> Path:
    """`entries` are the run's own files and folders, and `record` is the name of its run.json."""
    places = (run / REPLACED / str(number) for number in itertools.count(1))
    (aside := next(place for place in places if not place.exists())).mkdir(parents=True)
    try:
        for path in [*entries, run / record]:
            (target := aside / path.relative_to(run)).parent.mkdir(exist_ok=True)
            path.rename(target)
    except BaseException:
        repair(run, record)
        raise
    return aside


def put_back(run: Path, aside: Path, record: str) -> None:
    """The run folder must have nothing in the way but its run.json."""
    with contextlib.suppress(FileNotFoundError):
        (aside / record).replace(run / record)
    _move_into(aside, run)
    with contextlib.suppress(OSError):
        aside.parent.rmdir()


def repair(run: Path, record: str) -> None:
    """Undoes a replacement that was killed before the new run had written anything."""
    found = [path for path in (run / REPLACED).glob("*") if path.name.isdigit()]
    if last := max(found, key=lambda path: int(path.name), default=None):
        if not ((last / record).exists() and (run / record).exists()):
            put_back(run, last, record)


def _move_into(source: Path, folder: Path) -> None:
    for path in list(source.iterdir()):
        if os.path.lexists(target := folder / path.name) and path.is_dir():
            _move_into(path, target)
        else:
            path.replace(target)
    remove(source)
