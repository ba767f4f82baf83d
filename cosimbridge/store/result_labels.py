"""Writes an episode's number, phase, policy and condition into OMNeT++'s result files.

They become run attributes, by which the IDE and opp_scavetool show and filter results. A simulator
cannot write them itself, since it may be launched before they are known.
"""

import contextlib
import logging
import re
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from cosimbridge.files import replacing

log = logging.getLogger("cosimbridge")

_SQLITE = b"SQLite format 3\0"
_COPY_BYTES = 1 << 20


def label_results(folder: Path, *, episode: int, phase: str, policy: str, condition: str) -> None:
    """Labels every .sca and .vec file under the folder. One that cannot be changed stays whole."""
    labels = {"episode": str(episode), "phase": phase, "policy": policy, "condition": condition}
    for path in [*folder.rglob("*.sca"), *folder.rglob("*.vec")]:
        try:
            with path.open("rb") as file:
                start = file.read(len(_SQLITE))
            if start == _SQLITE:
                _label_database(path, labels)
            elif start.startswith(b"version "):
                _label_text(path, labels)
        except (OSError, sqlite3.Error) as error:
            log.warning("%s does not name its episode, as it cannot be changed: %s", path, error)


def _attributes(labels: Mapping[str, str], measurement: str) -> dict[str, str]:
    """The IDE lists runs by measurement and replication, so those get the labels too."""
    ours = [f"${key}={labels[key]}" for key in ("phase", "policy", "condition") if labels[key]]
    return {
        **labels,
        "measurement": ", ".join(filter(None, [measurement, *ours])),
        "replication": f"#{labels['episode']}",
    }


def _label_database(path: Path, labels: Mapping[str, str]) -> None:
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        query = "SELECT runId, attrValue FROM runAttr WHERE attrName = 'measurement'"
        for run, measurement in database.execute(query).fetchall():
            for name, value in _attributes(labels, measurement).items():
                database.execute("DELETE FROM runAttr WHERE runId=? AND attrName=?", (run, name))
                database.execute("INSERT INTO runAttr VALUES (?, ?, ?)", (run, name, value))


def _label_text(path: Path, labels: Mapping[str, str]) -> None:
    """The data are copied as bytes, and never parsed. So the index only has to be shifted."""
    before = path.stat()
    with _rewriting(path) as (old, new):
        _copy_header(old, new, labels)
        shutil.copyfileobj(old, new, _COPY_BYTES)
    index, after = path.with_suffix(".vci"), path.stat()
    if path.suffix != ".vec" or not index.exists():
        return
    with index.open("rb") as file:
        fingerprint = file.readline().split()
    if fingerprint != [b"file", b"%d" % before.st_size, b"%d" % before.st_mtime]:
        index.unlink()  # The simulator did not finish it. OMNeT++'s tools make a new one.
        return
    with _rewriting(index) as (old, new):
        old.readline()
        new.write(b"file %d %d\n" % (after.st_size, after.st_mtime))
        _copy_header(old, new, labels)
        for line in old:
            if line[:1].isdigit():  # A block of data: its vector, its offset, and more.
                vector, offset, rest = line.split(maxsplit=2)
                line = b"%s\t%d %s" % (vector, int(offset) + after.st_size - before.st_size, rest)
            new.write(line)


@contextlib.contextmanager
def _rewriting(path: Path) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    with replacing(path) as draft, path.open("rb") as old, draft.open("wb") as new:
        yield old, new


def _copy_header(old: BinaryIO, new: BinaryIO, labels: Mapping[str, str]) -> None:
    """Copies the run's attributes with ours added, and the line that follows them."""
    found: dict[bytes, bytes] = {}
    while (line := old.readline()).startswith((b"version ", b"run ", b"attr ")):
        if line.startswith(b"attr "):
            name, _, value = line.removeprefix(b"attr ").rstrip().partition(b" ")
            found[name] = value
        else:
            new.write(line)
    # The file's own text is escaped already, and stays as it is.
    own = found.get(b"measurement", b"").removeprefix(b'"').removesuffix(b'"').decode("latin-1")
    escaped = {name: _escape(value) for name, value in labels.items()}
    for key, text in _attributes(escaped, own).items():
        found[key.encode()] = f'"{text}"'.encode("latin-1")
    new.writelines(b"attr %s %s\n" % entry for entry in found.items())
    new.write(line)


def _escape(text: str) -> str:
    """As it stands between quotes in a result file, with a character for each byte."""
    raw = text.encode(errors="replace").decode("latin-1")
    return re.sub(r'["\\]', r"\\\g<0>", re.sub(r"[\x00-\x1f]", " ", raw))
