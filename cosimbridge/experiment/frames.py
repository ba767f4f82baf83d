"""A run folder as pandas tables."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cosimbridge.adapters._extras import require
from cosimbridge.experiment.folder import read_record
from cosimbridge.experiment.tables import COLUMNS, TEXT

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run:
    """`record` is run.json. A table that the run has not written is empty."""

    record: dict[str, Any]
    episodes: "DataFrame"
    metrics: "DataFrame"
    learning: "DataFrame"
    rounds: "DataFrame"
    timeline: "DataFrame"


def load_run(path: str | os.PathLike[str]) -> Run:
    """Reads a run folder, also of a run that is still going or was killed."""
    folder = Path(path)
    record = read_record(folder)
    return Run(record=record, **{name: _read(folder, name) for name in COLUMNS})


def _read(folder: Path, name: str) -> Any:
    pandas = require("pandas", "report")
    path = folder / f"{name}.csv"
    data = path.read_bytes() if path.exists() else b""
    whole = data[: data.rfind(b"\n") + 1] or COLUMNS[name].encode()
    # A node may well be called NA or 007.
    texts = TEXT.intersection(COLUMNS[name].split(","))
    blank = {column: ["", "nan"] for column in COLUMNS[name].split(",") if column not in texts}
    table = pandas.read_csv(
        io.BytesIO(whole), dtype=dict.fromkeys(texts, str), keep_default_na=False, na_values=blank
    )
    for column in texts:
        table[column] = table[column].str.removeprefix("'")
    return table
