"""Tells files and checkpoints apart by their content. A file is read once, until it is written."""

import hashlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

#: What the file system changes with each write: a file's inode, its size and its two times.
Stamp = tuple[int, ...]

# Two writes within one tick of a file system's clock may leave one stamp. So a file that is this
# new is read again, unless it is so large that writing it takes longer.
_TICK_SECONDS, _LARGE_BYTES = 2, 1 << 20

_known: dict[str, tuple[Stamp, str]] = {}


def stamp(path: Path) -> Stamp | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def of_file(path: Path) -> str | None:
    """None if it cannot be read."""
    name, now = os.path.realpath(path), stamp(path)
    if now is None:
        return None
    if name in _known and _known[name][0] == now:
        return _known[name][1]
    _, size, _, written = now
    is_settled = size > _LARGE_BYTES or time.time() - written / 1e9 > _TICK_SECONDS
    try:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return None
    if is_settled:
        _known[name] = now, checksum
    return checksum


def of_texts(texts: Iterable[str]) -> str:
    """Their order does not matter."""
    return hashlib.sha256(os.fsencode("\0".join(sorted(texts)))).hexdigest()[:16]


def of_folder(folder: Path) -> str:
    """Of the names and contents of its files. A file manager's hidden ones do not count."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.name[0] != "."]
    return of_texts(f"{path.relative_to(folder).as_posix()} {of_file(path)}" for path in files)


def hand_over(paths: Iterable[Path]) -> dict[str, tuple[Stamp, str]]:
    """For `take_over` in another process, which then need not read these files."""
    names = [os.path.realpath(path) for path in paths if of_file(path)]
    return {name: _known[name] for name in names if name in _known}


def take_over(known: Mapping[str, tuple[Sequence[int], str]]) -> None:
    _known.update({name: (tuple(then), checksum) for name, (then, checksum) in known.items()})
