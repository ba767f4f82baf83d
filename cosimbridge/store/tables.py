"""The CSV files of a run folder: their columns, and how they are written and read."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from cosimbridge.errors import ScenarioError
from cosimbridge.store.migrate import ADDED, STAND_INS

COLUMNS = {
    "episodes": "episode,phase,seed,node,steps,return,end,declared,agent,policy,baseline,trained,"
    "sim_time,condition,episode_end",
    "metrics": "episode,phase,seed,node,name,count,mean,sum,min,max,last,condition,episode_end,"
    "weight,p95,p99",
    "distributions": "episode,phase,seed,name,count,p95,p99,fairness,quantiles,condition,"
    "episode_end",
    "learning": "trained,agent,unit,name,value",
    "rounds": "round,trained,agent,client,status,samples,bytes_up,bytes_down,drift,age,"
    "eval_return,reason,episode,sim_time,aggregator,staleness,started,ended,duration,compute_time,joules",
    "transfers": "episode,kind,source,destination,bytes,sent,ended,status,bytes_sent,joules",
    "evaluations": "episode,round,sim_time,bytes,name,value,joules,seconds",
    "timeline": "episode,sim_time,node,decision,action,reward",
}
#: The columns whose cells may carry a guard.
TEXT = {"node", "declared", "agent", "policy", "baseline", "name", "unit", "client", "reason"}
TEXT |= {"condition", "episode_end", "aggregator", "source", "destination", "quantiles"}
#: The columns of numbers.
WHOLE = {"episode", "seed", "steps", "trained", "count", "round", "samples", "age", "staleness"}
WHOLE |= {"bytes", "bytes_sent", "bytes_up", "bytes_down", "decision"}
REAL = {"return", "sim_time", "mean", "sum", "min", "max", "last", "value", "drift", "eval_return"}
REAL |= {"sent", "ended", "reward", "weight", "p95", "p99", "fairness"}
REAL |= {"started", "duration", "compute_time", "joules", "seconds"}
#: The columns in which no cell is empty.
FILLED = {
    "episodes": {"episode", "phase", "seed", "steps", "return", "trained"},
    "metrics": {"episode", "phase", "seed", "count", "weight"},
    "distributions": {"episode", "phase", "seed", "count", "quantiles"},
    "learning": {"trained"},
    "rounds": {"round", "trained", "status"},
    "transfers": {"episode", "bytes", "sent", "ended", "status"},
    "evaluations": {"episode", "round", "sim_time"},
    "timeline": {"episode", "sim_time", "decision"},
}

# A spreadsheet takes text that starts with one of these for a formula. The last is the guard.
_GUARDED = tuple("=+-@\t\r\n '")
# csv would not quote these. Readers end a line at the last, and spreadsheets may split at the rest.
_RISKY = re.compile("[;\t\r]")
_SAVE_AGAIN = "save it as CSV in UTF-8, with commas between cells and points in numbers"
# The name of the column that pandas and R put in front.
_ROW_NUMBERS = re.compile(r"|Unnamed: [\d.]+")
# An action may be a long list.
_CELL_LENGTH = 1 << 30


def guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_GUARDED) else cell


def unguard(cell: str) -> str:
    return cell.removeprefix("'")


def to_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    quoting = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        texts = [cell for cell in row if isinstance(cell, str)]
        is_plain = not any(cell.startswith(_GUARDED) for cell in texts)
        chosen = quoting if _RISKY.search("".join(texts)) else writer
        chosen.writerow(row if is_plain else map(guard, row))
    return text.getvalue().encode(errors="backslashreplace")


class TableFile:
    """Reads a table, also after a spreadsheet or pandas has saved it, or says what is wrong.

    Its rows have the cells of `columns`, without guards. Unless `to_end`, a last line with no end
    is left out: it is being written, or a kill has cut it off.
    """

    def __init__(self, path: Path, *, to_end: bool) -> None:
        self._path, self._file = path, path.open(newline="", encoding="utf-8-sig")
        csv.field_size_limit(max(csv.field_size_limit(), _CELL_LENGTH))
        self._reader = csv.reader(line for line in self._file if to_end or line[-1] in "\r\n")
        #: Ours that it has, in our order, and those that a user has added.
        self.columns: list[str] = []
        self.added: list[str] = []
        self._header: list[str] = []

    def __enter__(self) -> Self:
        try:
            self._read_header()
        except BaseException:
            self._file.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def line(self) -> int:
        return self._reader.line_num

    def _fault(self, what: object) -> ScenarioError:
        return ScenarioError(f"{self._path}, line {self.line}: {what}")

    def _lines(self) -> Iterator[list[str]]:
        try:
            yield from filter(any, self._reader)
        except UnicodeDecodeError:
            raise ScenarioError(f"{self._path} is not UTF-8; {_SAVE_AGAIN}") from None
        except csv.Error as error:
            raise self._fault(error) from None

    def _read_header(self) -> None:
        name, header = self._path.stem, next(self._lines(), [])
        ours = COLUMNS[name].split(",")
        if len(header) == 1:
            raise ScenarioError(f"{self._path} has no commas between its columns; {_SAVE_AGAIN}")
        if header and (lacking := set(ours) - {*ADDED.get(name, ()), *header}):
            raise ScenarioError(f"{self._path} lacks the column {min(lacking)}")
        self._header, self.columns = header, [column for column in ours if column in header]
        self.added = [c for c in header if c not in ours and not _ROW_NUMBERS.fullmatch(c)]

    def __iter__(self) -> Iterator[list[str]]:
        columns = self.columns
        places = [self._header.index(column) for column in columns]
        guarded = [i for i, column in enumerate(columns) if column in TEXT or column == "action"]
        whole = [i for i, column in enumerate(columns) if column in WHOLE or column == "action"]
        numbers = [i for i, column in enumerate(columns) if column in WHOLE or column in REAL]
        filled = [
            i for i, column in enumerate(columns) if column in FILLED.get(self._path.stem, ())
        ]
        # pandas writes nothing for NaN, and 3.0 for 3 in a column with gaps.
        blank = "nan" if self._path.stem in ("metrics", "distributions", "learning") else ""
        for line in self._lines():
            if len(line) != len(self._header):
                raise self._fault("it does not fit the header")
            row = [line[place] for place in places]
            for i in filled:
                if not row[i].strip():
                    raise self._fault(f"{columns[i]} is empty")
            for i in guarded:
                row[i] = unguard(row[i])
            for i in whole:
                row[i] = row[i].removesuffix(".0")
            for i in numbers:
                kind, name = (int, "whole number") if columns[i] in WHOLE else (float, "number")
                try:
                    kind(row[i] or 0)
                except ValueError:
                    what = f"{columns[i]} is {row[i][:40]!r}, which is not a {name}"
                    raise self._fault(what) from None
                row[i] = row[i] or blank
            yield row


def is_whole(folder: Path) -> bool:
    """Whether the run has ended in order, so that no table has half a row."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return bool(json.loads((folder / "run.json").read_bytes())["status"] != "running")
    return False


def read_rows(folder: Path, name: str) -> Iterator[dict[str, str]]:
    path = folder / f"{name}.csv"
    if path.exists():
        with TableFile(path, to_end=is_whole(folder)) as table:
            lacking = [column for column in ADDED.get(name, ()) if column not in table.columns]
            stand_ins = STAND_INS.get(name, {})
            for row in table:
                cells = dict(zip(table.columns, row, strict=True))
                yield cells | {c: cells[stand_ins[c]] if c in stand_ins else "" for c in lacking}
