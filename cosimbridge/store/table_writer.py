"""Adds rows to a run's tables, and takes them back to a checkpoint.

Users open these files, and save them again. So a checkpoint has a `TableChecksum` of each, which
tells a file that is only written differently from one that says something else.
"""

import contextlib
import dataclasses
import itertools
import logging
import math
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from cosimbridge.errors import ScenarioError
from cosimbridge.files import naming, replacing, sync
from cosimbridge.store.progress import Progress
from cosimbridge.store.tables import COLUMNS, REAL, TEXT, WHOLE, TableFile, to_csv

log = logging.getLogger("cosimbridge")

# A spreadsheet may keep only nine decimals. Over n numbers, such errors add up as sqrt(n) does.
_ROUNDING = 1e-8
_INEXACT = REAL | {"action"}
_CHUNK_BYTES, _CHUNK_ROWS = 1 << 20, 10_000


@dataclass
class TableChecksum:
    """What a table holds up to some row."""

    rows: int = 0
    #: The bytes as we have written them: their count and their checksum.
    size: int = 0
    crc: int = 0
    #: A checksum of all cells but the real numbers, which cannot have one as they get rounded.
    text: int = 0
    #: How many those are, and their sum, each on a log scale and with a weight of its own.
    numbers: int = 0
    total: float = 0.0

    def add(self, columns: Sequence[str], rows: Iterable[Sequence[Any]], data: bytes = b"") -> None:
        self.size, self.crc = self.size + len(data), zlib.crc32(data, self.crc)
        inexact = [place for place, column in enumerate(columns) if column in _INEXACT]
        whole = [place for place, column in enumerate(columns) if column in WHOLE]
        for row in rows:
            cells = ["" if cell is None else str(cell) for cell in row]
            for place in whole:
                cells[place] = cells[place].removesuffix(".0")
            for place in inexact:
                try:
                    number = float(cells[place] or "nan")
                except ValueError:
                    continue  # An action may be a list.
                cells[place] = str(number) if math.isinf(number) else ""
                if math.isfinite(number):
                    self.numbers += 1
                    self.total += math.asinh(number) * math.cos(self.text + place)
            self.text = zlib.crc32("\0".join(cells).encode(errors="backslashreplace"), self.text)
            self.rows += 1

    def says_the_same(self, other: "TableChecksum") -> bool:
        exact = [(each.rows, each.text, each.numbers) for each in (self, other)]
        near = abs(self.total - other.total) <= _ROUNDING * math.sqrt(self.numbers)
        return near and exact[0] == exact[1]


class Tables:
    """The tables of one run folder, for the process that holds it."""

    def __init__(self, folder: Path) -> None:
        self._paths = {name: folder / f"{name}.csv" for name in COLUMNS}
        self._marks = {name: TableChecksum() for name in COLUMNS}
        # Those that another program has saved, and that are to be written again.
        self._saved_again: set[str] = set()
        # The bytes of each table once more, in a file with no name, which no program can save over.
        self._copies: dict[str, IO[bytes]] = {}

    def append(self, rows: Mapping[str, Sequence[Sequence[Any]]]) -> None:
        """Adds to several tables. If that fails or is interrupted, none of them has changed."""
        rows = {n: some for n, some in rows.items() if some or n in ("episodes", "metrics")}
        self.take_back(rows)
        before, marks = {name: self._size(name) for name in rows}, dict(self._marks)
        try:
            for name, some in rows.items():
                header = b"" if before[name] else f"{COLUMNS[name]}\n".encode()
                with naming(self._paths[name]), self._paths[name].open("a+b") as file:
                    file.seek(0)
                    columns = COLUMNS[name].split(",")[
                        : (header or file.readline()).count(b",") + 1
                    ]
                    cells = [row[: len(columns)] for row in some]
                    file.write(data := header + to_csv(cells))
                    self._copy(name, before[name], data)
                marks[name] = dataclasses.replace(marks[name])
                marks[name].add(columns, cells, data)
            self._marks = marks
        except BaseException:
            for name, size in before.items():
                with contextlib.suppress(OSError):
                    self._cut(name, size)
            raise

    def _copy(self, name: str, at: int, data: bytes) -> IO[bytes]:
        if name not in self._copies:
            folder = self._paths[name].parent
            self._copies[name] = tempfile.TemporaryFile(dir=folder, prefix=".")  # noqa: SIM115
        (copy := self._copies[name]).seek(at)
        copy.write(data)
        copy.flush()
        return copy

    def take_back(self, names: Iterable[str] = COLUMNS) -> None:
        """Writes those tables again that another program has saved while the run goes on."""
        for name in names:
            if name not in self._copies or self._size(name) == self._marks[name].size:
                continue
            path, copy = self._paths[name], self._copies[name]
            with replacing(path) as draft:
                with draft.open("wb") as file:
                    copy.seek(0)
                    shutil.copyfileobj(copy, file)
                    file.truncate(self._marks[name].size)
                if path.exists():
                    places = (path.with_stem(f"{name}-edited-{n}") for n in itertools.count(1))
                    theirs = path.rename(next(place for place in places if not place.exists()))
                    log.info("another program has saved %s; its version is now %s", path, theirs)

    def close(self) -> None:
        while self._copies:
            with contextlib.suppress(OSError):  # A full disk has been reported already.
                self._copies.popitem()[1].close()

    def note_in(self, progress: Progress) -> None:
        """For a checkpoint, which must not reach the disk before the rows that it counts on."""
        self.take_back(self._copies)
        for path in filter(Path.exists, self._paths.values()):
            sync(path)
        progress.tables = {name: self._size(name) for name in COLUMNS}
        progress.marks = {n: dataclasses.asdict(m) for n, m in self._marks.items() if m.size}

    def check(self, progress: Progress, status: str) -> None:
        """Raises unless the tables hold what they did at the checkpoint. It changes no file."""
        for name, path in self._paths.items():
            stored = progress.marks.get(name)
            mark = TableChecksum(**stored) if stored else None
            if mark and _begins_with(path, mark):
                self._marks[name] = mark
                if status != "finished" or self._size(name) == mark.size:
                    continue
            if mark or progress.tables.get(name):
                try:
                    self._marks[name] = self._scan(name, mark, progress, status == "running")
                except ScenarioError as error:
                    raise ScenarioError(
                        f"{error}. Nothing was changed. Put the table back as it was, or begin a "
                        "new run from this one's policies with --recover-from"
                    ) from None
                self._saved_again.add(name)

    def _scan(
        self, name: str, mark: TableChecksum | None, progress: Progress, killed: bool
    ) -> TableChecksum:
        """The rows up to the checkpoint. One of an earlier release has no mark, only a size."""
        path, found, episodes, later = self._paths[name], TableChecksum(), set(), False
        with self._open(name, to_end=bool(mark) or not killed) as table:
            if mark:
                found.add(table.columns, itertools.islice(table, mark.rows))
                _compare(path, found, mark)
            for row in () if mark and killed else table:
                cells = dict(zip(table.columns, row, strict=True))
                if _is_later(cells, progress):
                    later = True
                elif mark or later:
                    raise ScenarioError(f"{path}, line {table.line}: the run has not written this")
                else:
                    found.add(table.columns, [row])
                    episodes.add(cells.get("episode"))
        if not mark and name == "episodes" and len(episodes) != progress.episodes:
            raise ScenarioError(f"{path} has lost rows that the checkpoint counts on")
        found.size = 0 if mark else progress.tables[name]
        return found

    @contextlib.contextmanager
    def _open(self, name: str, *, to_end: bool) -> Iterator[TableFile]:
        if not self._size(name):
            raise ScenarioError(f"{self._paths[name]} is missing or empty")
        with TableFile(self._paths[name], to_end=to_end) as table:
            if table.added:
                raise ScenarioError(f"{self._paths[name]} has a new column, {table.added[0]}")
            yield table

    def rewind(self) -> None:
        """After `check`: drops the rows that came after the checkpoint."""
        for name, path in self._paths.items():
            size = self._marks[name].size
            if name in self._saved_again:
                self._write_again(name)
            else:
                self._cut(name, size)
            if self._marks[name].size:
                with path.open("rb") as file:
                    shutil.copyfileobj(file, self._copy(name, 0, b""))
            if size and size != self._marks[name].size:
                log.warning(
                    "%s was saved by another program, and its checkpoint is too old to tell "
                    "whether the values are still the same",
                    path,
                )

    def _write_again(self, name: str) -> None:
        """In our own form, so that further rows fit."""
        path, mark = self._paths[name], TableChecksum()
        with replacing(path) as draft:
            with self._open(name, to_end=True) as table, draft.open("wb") as file:
                columns, rows = table.columns, itertools.islice(table, self._marks[name].rows)
                file.write(data := to_csv([columns]))
                mark.add(columns, [], data)
                while some := list(itertools.islice(rows, _CHUNK_ROWS)):
                    file.write(data := to_csv([*map(_typed, columns, row)] for row in some))
                    mark.add(columns, some, data)
        self._marks[name] = mark

    def _size(self, name: str) -> int:
        try:
            return self._paths[name].stat().st_size
        except FileNotFoundError:
            return 0

    def _cut(self, name: str, size: int) -> None:
        if not size:
            self._paths[name].unlink(missing_ok=True)
        elif self._size(name) > size:
            os.truncate(self._paths[name], size)


def _begins_with(path: Path, mark: TableChecksum) -> bool:
    crc, left = 0, mark.size
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        while data := file.read(min(left, _CHUNK_BYTES)):
            crc, left = zlib.crc32(data, crc), left - len(data)
    return (crc, left) == (mark.crc, 0)


def _compare(path: Path, found: TableChecksum, mark: TableChecksum) -> None:
    if found.rows < mark.rows:
        raise ScenarioError(f"{path} has lost rows: it has {found.rows} of {mark.rows}")
    if not found.says_the_same(mark):
        raise ScenarioError(f"{path} is not as the run wrote it: rows or values have changed")


def _is_later(cells: Mapping[str, str], progress: Progress) -> bool:
    if cells.get("episode"):
        return float(cells["episode"]) >= progress.episodes
    return float(cells.get("trained") or 0) > progress.trained


def _typed(column: str, cell: str) -> Any:
    """Or `to_csv` would guard a negative number as it does text."""
    for kind in () if column in TEXT else (int, float):
        with contextlib.suppress(ValueError):
            return kind(cell)
    return cell
