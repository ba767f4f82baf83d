"""The run folder: making it, holding it, and its run.json."""

import contextlib
import datetime
import importlib.metadata
import itertools
import json
import logging
import os
import platform
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cosimbridge._version import __version__
from cosimbridge.errors import CosimError, ScenarioError, UsageError
from cosimbridge.files import discard, is_left_over, remove, remove_left_overs, sync, write_file
from cosimbridge.locks import HOLDER, try_lock
from cosimbridge.scenario import Scenario
from cosimbridge.store import replaced, report_files
from cosimbridge.store.datasets import own_datasets
from cosimbridge.store.migrate import FORMAT, upgrade
from cosimbridge.store.progress import Progress
from cosimbridge.store.table_writer import COPIES, Tables
from cosimbridge.store.tables import COLUMNS

log = logging.getLogger("cosimbridge")

RUNS = Path("runs")
RECORD = "run.json"
#: In a benchmark's run folder: the run that tests it.
TEST = "test"
SUMMARY = "summary.json"
#: Locked by the process that writes to the folder.
LOCK = ".lock"

_OURS = ["episodes", "tensorboard", "build.log", COPIES, *(f"{table}.csv" for table in COLUMNS)]
_WARNINGS = 100
_LIBRARIES = ("gymnasium", "numpy", "protobuf", "pyzmq", "stable-baselines3", "torch")


def safe_name(text: str) -> str:
    """A file name. Where that loses anything, a checksum keeps different texts apart."""
    plain = re.sub(r"\[(\d+)\]", r".\1", text)
    if re.fullmatch(r"[a-z0-9_][a-z0-9_-]{0,63}(\[\d{1,9}\])?", text):
        return plain
    kept = re.sub(r"[^A-Za-z0-9_.-]+", "_", plain).strip("._-")[:64]
    return f"{kept or 'x'}+{zlib.crc32(text.encode(errors='replace')):08x}"


def slug(text: str) -> str:
    return re.sub(r"[^\w.=-]+", "_", text).strip("._-")[:80] or "run"


def write_json(path: Path, value: Any) -> None:
    write_file(path, f"{json.dumps(value, indent=2)}\n".encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise ScenarioError(f"{path} is damaged: {error}") from None
    if not isinstance(value, dict) or not isinstance(value.get("format"), int):
        raise ScenarioError(f"{path} was not written by cosimbridge")
    if value["format"] > FORMAT:
        raise ScenarioError(
            f"{path} has format {value['format']}, and this cosimbridge reads up to {FORMAT}; "
            "install a later one"
        )
    try:
        upgrade(path.name, value)
    except (AttributeError, LookupError, TypeError):
        raise ScenarioError(f"{path} was not written by cosimbridge") from None
    return value


def read_record(folder: Path) -> dict[str, Any]:
    if not (folder / RECORD).is_file():
        raise UsageError(f"{folder} is no run folder: it has no {RECORD}")
    record = read_json(folder / RECORD)
    if not record.keys() >= {"name", "mode", "scenario", "status"}:
        raise ScenarioError(f"{folder / RECORD} was not written by cosimbridge")
    return record


def refuse_single_run(out: Path) -> None:
    """For a folder that is to hold several runs."""
    if (out / RECORD).exists():
        raise UsageError(f"{out} holds a single run; name another folder with --out")


def is_foreign(folder: Path) -> bool:
    """For a search among many folders. If this one's run.json cannot be used, it warns."""
    try:
        read_record(folder)
    except (CosimError, OSError) as error:
        log.warning("%s is skipped: %s", folder, error)
        return True
    return False


def stored_scenario(folder: Path) -> Scenario:
    record = read_record(folder)
    home = folder.resolve() / record["scenario_folder"]
    if not home.is_dir():
        raise UsageError(f"the scenario of {folder} is not at {home.resolve()}; name its file")
    return Scenario.from_dict(record["scenario"], home)._named(record["name"])


def new_path(name: str) -> Path:
    """Makes an empty folder under runs/."""
    stem = f"{slug(name)}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    RUNS.mkdir(exist_ok=True)
    path, attempts = RUNS / stem, itertools.count(2)
    while True:
        try:
            path.mkdir()
            return path
        except FileExistsError:
            path = RUNS / f"{stem}-{next(attempts)}"


def training_runs(name: str | None) -> Iterator[Path]:
    """Those under runs/, of this scenario if one is named. The one written to last comes first."""
    records = [*RUNS.glob(f"*/{RECORD}"), *RUNS.glob(f"*/seed-*/{RECORD}")]
    files = filter(os.path.isfile, records)
    for path in sorted(files, key=lambda path: path.stat().st_mtime_ns, reverse=True):
        if is_foreign(path.parent):
            continue
        record = read_record(path.parent)
        if record["mode"] == "train" and name in (None, record["name"]):
            yield path.parent


def latest_run(name: str | None) -> Path:
    for run in training_runs(name):
        return run
    raise UsageError(f"there is no training run{f' of {name}' if name else ''} under {RUNS}/")


class RunFolder:
    """A run's folder, held by one process. `record` is empty until `begin`, unless resumed."""

    def __init__(self, path: Path, *, resume: bool = False, overwrite: bool = False) -> None:
        self.path, self.tables = path, Tables(path)
        self.record: dict[str, Any] = {}
        self._warnings: list[str] = []
        # Until a resumed run has started: the first episode that it will play again.
        self._rewind_to: int | None = None
        # Where the run is that this one replaces.
        self._replaced: Path | None = None
        self._ended_well = False
        self.running = path / "episodes" / "running"
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is a file; a run needs a folder")
        path.mkdir(parents=True, exist_ok=True)
        # Before the lock, whose file must not be left in a folder that is not ours.
        if (path / RECORD).exists():
            read_record(path)
        elif not (path / replaced.REPLACED).is_dir() and not all(
            map(_is_of_a_start, os.listdir(path))
        ):
            raise UsageError(f"{path} is not empty, and is no run folder; name another")
        if not (lock := try_lock(path / LOCK)):
            raise UsageError(f"another run is writing to {path}")
        self._lock = lock
        try:
            self._take(resume, overwrite)
        except BaseException:
            lock.release()
            raise

    def _take(self, resume: bool, overwrite: bool) -> None:
        path = self.path
        replaced.repair(path, RECORD)
        if not (path / RECORD).exists():
            return
        if resume:
            self.record = read_record(path)
        elif not (overwrite or _failed_with_no_result(path)):
            raise UsageError(
                f"{path} holds a run already; resume it (--recover), replace it (--overwrite), "
                "or name another folder"
            )

    def begin(self, scenario: Scenario, **facts: Any) -> None:
        if not self.record and (self.path / RECORD).exists():
            entries, finished = (
                _own_entries(self.path),
                read_record(self.path)["status"] == "finished",
            )
            if finished or _has_episodes(self.path):
                self._replaced = replaced.set_aside(self.path, entries, RECORD)
            else:
                for path in entries:
                    discard(path)
        remove(self.running)
        remove_left_overs(self.path)
        first = {"format": FORMAT, "started": _now(), "begun_with": __version__, "extended": []}
        self.record = first | self.record
        self.update(
            name=scenario.name,
            scenario=scenario.to_dict(),
            scenario_folder=self.relative(scenario.folder),
            versions=_versions(),
            status="running",
            error=None,
            ended=None,
            **facts,
        )

    def update(self, **facts: Any) -> None:
        self.warn(self.record.get("warnings", ()))
        self.record |= {**facts, "warnings": self._warnings}
        if self._rewind_to is None:
            write_json(self.path / RECORD, self.record)

    def warn(self, texts: Iterable[str]) -> None:
        """They are written with the next update."""
        self._warnings = list(dict.fromkeys([*self._warnings, *texts]))[:_WARNINGS]

    def end(self, status: str, error: str | None = None) -> None:
        self.tables.take_back()
        self.update(status=status, error=error, ended=_now())
        self._ended_well = status in ("finished", "stopped")

    def relative(self, path: Path | None) -> str | None:
        """Paths are stored from here on, so that a project's folder can be moved whole."""
        return os.path.relpath(path.resolve(), self.path.resolve()) if path else None

    def keep_episode(self, slot: Path, index: int, number: int) -> list[Path]:
        """Moves what the simulator has written for the master's episode `index` to its place."""
        kept = []
        for source in slot.glob(f"{index:05d}*"):
            count, dash, attempt = source.name.partition("-")
            if int(count) == index:
                kept.append(source.rename(self.path / "episodes" / f"{number:05d}{dash}{attempt}"))
        return kept

    def keep_trial(self, slot: Path, index: int, name: str) -> None:
        """As `keep_episode`. A run that is resumed may play the same trial again."""
        (home := self.path / "episodes" / "trials").mkdir(exist_ok=True)
        for source in [*slot.glob(f"{index:05d}"), *slot.glob(f"{index:05d}-*")]:
            kept = home / (name + source.name.removeprefix(f"{index:05d}"))
            remove(kept)
            source.rename(kept)

    def plan_rewind(self, progress: Progress) -> None:
        """Until `start`, the stored run stays as it is, in case it cannot go on."""
        self.tables.check(progress, self.record["status"])
        self._rewind_to = progress.episodes

    def start(self) -> None:
        """Drops what was written after the checkpoint, since those episodes are played again."""
        episode, self._rewind_to = self._rewind_to, None
        if episode is None:
            return
        self.update()
        self.tables.rewind()
        for path in (self.path / "episodes").glob("[0-9]*"):
            count = path.name.partition("-")[0]
            if count.isdigit() and int(count) >= episode:
                remove(path)

    def close(self) -> None:
        """What a failed episode has written stays in episodes/running."""
        with self._lock:
            self.tables.close()
            if self._replaced and not (self._ended_well or _has_episodes(self.path)):
                self._put_back(self._replaced)
                return
            for build in [*self.running.glob("0/build.log"), *self.running.glob("build.log")][-1:]:
                build.replace(self.path / "build.log")
            if self._ended_well:
                remove(self.running)
                self._drop_replaced()
            elif self._replaced:
                log.warning(
                    "the run that was in %s is kept in %s, until a run there has finished",
                    self.path,
                    self._replaced,
                )

    def _put_back(self, aside: Path) -> None:
        """This run has nothing to keep but its logs, to which its error may point."""
        for path in _own_entries(self.path):
            if path != self.running.parent:
                remove(path)
        for path in self.running.parent.glob("[0-9]*"):
            remove(path)
        remove(aside / self.running.relative_to(self.path))
        replaced.put_back(self.path, aside, RECORD)

    def _drop_replaced(self) -> None:
        if (self.path / replaced.REPLACED).exists():
            for table in self.path.glob("*.csv"):
                sync(table)
            discard(self.path / replaced.REPLACED)


def _own_entries(run: Path) -> list[Path]:
    """All that a run has written, except for its run.json. A user's files may lie beside them."""
    found = [run / name for name in _OURS if os.path.lexists(run / name)]
    numbered = re.compile(r"\d+|latest|best")
    found += [path for path in run.glob("checkpoints/*") if numbered.fullmatch(path.name)]
    # A benchmark's test is of the run that is being replaced.
    if (run / TEST / RECORD).exists() and read_record(run / TEST)["labels"]:
        found.append(run / TEST)
    return [*found, *own_datasets(run), *report_files.own_files(run / report_files.REPORT)]


def _has_rows(table: Path) -> bool:
    with contextlib.suppress(OSError), table.open("rb") as lines:
        return bool(lines.readline() and lines.readline())
    return False


def _has_episodes(run: Path) -> bool:
    """By a line after the header, or a checkpoint after the first. Either may be damaged."""
    checkpoints = run.glob("checkpoints/[0-9]*")
    return _has_rows(run / "episodes.csv") or any(path.name.strip("0") for path in checkpoints)


def _failed_with_no_result(run: Path) -> bool:
    """As by a mistake in its scenario. Once that is fixed, the same command must work."""
    has_rows = any(_has_rows(run / f"{table}.csv") for table in COLUMNS)
    return read_record(run)["status"] == "failed" and not (has_rows or _has_episodes(run))


def _is_of_a_start(name: str) -> bool:
    """Whether another run may have made it just now, or have been killed right after that."""
    return name in (RECORD, LOCK, LOCK + HOLDER) or is_left_over(name)


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def _versions() -> dict[str, str]:
    versions = {"cosimbridge": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        for found in importlib.metadata.distributions(name=library):
            versions.setdefault(library, found.version)
    return versions
