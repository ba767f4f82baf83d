"""The CSV files of a run folder. They only grow, so a checkpoint need only know their sizes."""

import contextlib
import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.errors import ScenarioError

COLUMNS = {
    "episodes": "episode,phase,seed,node,steps,return,end,declared,agent,policy,baseline,trained,"
    "sim_time,condition,episode_end",
    "metrics": "episode,phase,seed,node,name,count,mean,sum,min,max,last,condition,episode_end",
    "learning": "trained,agent,unit,name,value",
    "rounds": "round,trained,agent,client,status,samples,bytes_up,bytes_down,drift,age,"
    "eval_return,reason,episode,sim_time,aggregator,staleness",
    "transfers": "episode,kind,source,destination,bytes,sent,ended,status",
    "timeline": "episode,sim_time,node,decision,action,reward",
}
#: The columns whose cells may carry a guard.
TEXT = {"node", "declared", "agent", "policy", "baseline", "name", "unit", "client", "reason"}
TEXT |= {"condition", "episode_end", "aggregator", "source", "destination"}
#: The last columns, which older tables lack. A run that goes on in such a table leaves them out.
ADDED = {
    "episodes": ("condition", "episode_end"),
    "metrics": ("condition", "episode_end"),
    "rounds": ("episode", "sim_time", "aggregator", "staleness"),
}

# A spreadsheet takes text that starts with one of these for a formula. The last is the guard.
_GUARDED = tuple("=+-@\t\r\n '")


def guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_GUARDED) else cell


def unguard(cell: str) -> str:
    return cell.removeprefix("'")


def to_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    # Text is always quoted: in some countries a spreadsheet also splits cells at a semicolon.
    writer = csv.writer(text, lineterminator="\n")
    quoting = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        risky = any(isinstance(cell, str) and (";" in cell or "\t" in cell) for cell in row)
        (quoting if risky else writer).writerow(map(guard, row))
    return text.getvalue().encode(errors="backslashreplace")


class Tables:
    """Adds rows to a run's tables, and cuts them back to a checkpoint."""

    def __init__(self, folder: Path) -> None:
        self._paths = {name: folder / f"{name}.csv" for name in COLUMNS}

    def append(self, rows: Mapping[str, Sequence[Sequence[Any]]]) -> None:
        """Adds to several tables. If that fails or is interrupted, none of them has changed."""
        before = self.sizes()
        try:
            for name, some in rows.items():
                header = b"" if before[name] else f"{COLUMNS[name]}\n".encode()
                if some or name in ("episodes", "metrics"):
                    with naming(self._paths[name]), self._paths[name].open("a+b") as file:
                        file.seek(0)
                        width = (header or file.readline()).count(b",") + 1
                        file.write(header + to_csv(row[:width] for row in some))
        except BaseException:
            with contextlib.suppress(OSError):
                self.cut(before)
            raise

    def sizes(self) -> dict[str, int]:
        return {name: p.stat().st_size if p.exists() else 0 for name, p in self._paths.items()}

    def sync(self) -> None:
        for path in filter(Path.exists, self._paths.values()):
            sync(path)

    def cut(self, sizes: Mapping[str, int]) -> None:
        now = self.sizes()
        for name, path in self._paths.items():
            if now[name] < sizes.get(name, 0):
                raise ScenarioError(f"{path} has lost rows that the checkpoint counts on")
        for name, path in self._paths.items():
            if not sizes.get(name):
                path.unlink(missing_ok=True)
            elif now[name] > sizes[name]:
                os.truncate(path, sizes[name])


def read_rows(folder: Path, name: str) -> Iterator[dict[str, str]]:
    path = folder / f"{name}.csv"
    if not path.exists():
        return
    with path.open(newline="", encoding="utf-8-sig") as file:
        # A last line with no end is being written, or was cut off by a kill.
        reader = csv.DictReader(line for line in file if line.endswith("\n"))
        added = ADDED.get(name, ())
        if lacking := set(COLUMNS[name].split(",")) - {*added, *(reader.fieldnames or ())}:
            if reader.fieldnames:
                raise ScenarioError(f"{path} lacks the column {min(lacking)}")
        for row in reader:
            if None in row or None in row.values():
                raise ScenarioError(f"{path}, line {reader.line_num}: it does not fit the header")
            cells = {key: unguard(cell) if key in TEXT else cell for key, cell in row.items()}
            yield dict.fromkeys(added, "") | cells


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write names no file by itself."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with naming(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
