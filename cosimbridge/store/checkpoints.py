"""Checkpoints: numbered folders that appear whole or not at all."""

import contextlib
import dataclasses
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.store.folder import (
    FORMAT,
    RECORD,
    TEST,
    read_json,
    read_record,
    write_json,
)
from cosimbridge.store.tables import naming, sync

STATE = "state.json"


@dataclass
class Progress:
    """How far a run has come."""

    #: The episodes of all phases, and those of training.
    episodes: int = 0
    trained: int = 0
    #: `trained` at the latest evaluation.
    evaluated: int | None = None
    baselines_done: bool = False
    #: The best evaluation so far: its mean team return, and its checkpoint.
    best_return: float | None = None
    best: str | None = None
    #: Its team return by "seed condition", without the episodes that crashed.
    best_episodes: dict[str, float] = field(default_factory=dict)
    #: The size of each table, in bytes.
    tables: dict[str, int] = field(default_factory=dict)


def _numbered(run: Path) -> list[Path]:
    found = [p for p in (run / "checkpoints").glob("[0-9]*") if p.name.isdigit()]
    return sorted(found, key=lambda path: int(path.name))


def latest(run: Path) -> Path | None:
    return next(reversed(_numbered(run)), None)


def read_progress(checkpoint: Path) -> Progress:
    state = read_json(checkpoint / STATE)
    state.setdefault("best_episodes", {})
    try:
        return Progress(**{f.name: state[f.name] for f in dataclasses.fields(Progress)})
    except KeyError as error:
        raise ScenarioError(f"{checkpoint / STATE} is damaged: it lacks {error}") from None


def find(source: Path, *, best: bool) -> Path:
    """`source` is a checkpoint or a run folder."""
    if (source / STATE).is_file():
        return source.resolve()
    last = latest(source)
    if not last:
        why = "holds no checkpoint" if (source / RECORD).exists() else "is no run or checkpoint"
        raise UsageError(f"{source} {why}")
    name = read_progress(last).best
    return last.with_name(name) if best and name else last


def write(run: Path, progress: Progress, fill: Callable[[Path], None], *, best: bool) -> None:
    """Keeps this checkpoint and the best. Its name is the number of episodes before it."""
    home, name = run / "checkpoints", f"{progress.episodes:05d}"
    if (home / name).exists():
        return
    draft = home / ".new"
    shutil.rmtree(draft, ignore_errors=True)
    if best:
        progress.best = name
    try:
        with naming(draft):
            draft.mkdir(parents=True)
            fill(draft)
        write_json(draft / STATE, {"format": FORMAT, **dataclasses.asdict(progress)})
        for path in [*draft.rglob("*"), draft]:
            sync(path)
        draft.rename(home / name)
        sync(home)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _link(home / "latest", name)
    _link(home / "best", progress.best)
    for old in _numbered(run):
        if old.name not in (name, progress.best):
            # Renamed first, or a kill would leave half a checkpoint under a proper name.
            shutil.rmtree(old.rename(draft))


def _link(link: Path, target: str | None) -> None:
    # For people only, so a file system without links does no harm.
    with contextlib.suppress(OSError):
        link.unlink(missing_ok=True)
        if target:
            link.symlink_to(target)


def is_tested(folder: Path) -> bool:
    """Whether a benchmark has finished a test of the run's best checkpoint."""
    if not (folder / TEST / RECORD).exists() or not latest(folder):
        return False
    test, best = read_record(folder / TEST), find(folder, best=True)
    if not test["labels"] or test["status"] != "finished":
        return False
    same = test["scenario"] == read_record(folder)["scenario"]
    return bool(same and Path(test["source"]).name == best.name)
