"""Which method, at which point of a sweep, a run belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cosimbridge.analysis.stored_run import StoredRun
from cosimbridge.store.checkpoints import run_of
from cosimbridge.store.keys import essential_keys

#: The keys that belong to the simulation, and not to a method.
WORLD = ("simulator.", "condition.")
_RELEASE = "cosimbridge"


@dataclass(frozen=True)
class Label:
    """Runs with one label differ only in their seed."""

    scenario: str
    values: tuple[tuple[str, str], ...]
    method: str
    mode: str
    #: Its version of each file that is not the same in all runs.
    edited: tuple[str, ...]


def label_runs(runs: Sequence[StoredRun]) -> dict[StoredRun, Label]:
    """A benchmark has labelled its runs. Beyond that, they are told apart by what differs."""
    keys = {run: _keys(run) for run in runs}
    versions, unlabelled = defaultdict(set), defaultdict(list)
    for run in runs:
        for file, checksum in _versions(run).items():
            versions[run.record["name"], file].add(checksum)
        if not run.record["labels"]:
            unlabelled[run.record["name"]].append(keys[run])
    swept = {n: [k for k in _differing(s) if k.startswith(WORLD)] for n, s in unlabelled.items()}
    groups = defaultdict(list)
    for run in runs:
        name, files = run.record["name"], _versions(run)
        own = {key: keys[run].get(key, "default") for key in swept.get(name, ())}
        given: dict[str, Any] = run.record["labels"] or {"values": own, "method": ""}
        edited = tuple(
            f"{f} {files[f] if f == _RELEASE else files[f][:4]}"
            for f in files
            if len(versions[name, f]) > 1
        )
        method, values = given["method"] or run.method, tuple(given["values"].items())
        groups[Label(name, values, method, run.record["mode"], edited)].append(run)
    labels = {}
    for label, some in groups.items():
        rest = _differing([keys[run] for run in some])
        tested = {(run.record["seed"], _source(run)) for run in some}
        for run in some:
            notes = [f"{short(key, rest)}={keys[run][key]}" for key in rest if keys[run].get(key)]
            if len(tested) > len(dict(tested)) and _source(run):
                notes.append(f"from {_source(run)}")
            labels[run] = replace(label, method=", ".join([label.method, *label.edited, *notes]))
    return {run: labels[run] for run in runs}


def short(key: str, others: Iterable[str]) -> str:
    """A key's last part, unless one of the others has that too."""
    last = key.rpartition(".")[2]
    return key if any(k != key and k.rpartition(".")[2] == last for k in others) else last


def _versions(run: StoredRun) -> dict[str, str]:
    """Its files' checksums, and our own version, since the learners change with a release."""
    return {**run.record.get("files", {}), _RELEASE: run.record["begun_with"]}


def _keys(run: StoredRun) -> dict[str, str]:
    sections = run.record["scenario"]
    episodes = sections.get("run", {}).get("episodes", "")
    extended = ", ".join(map(str, run.record["extended"]))
    more = {"run.episodes": episodes, "--nodes": run.record["nodes"], "extended after": extended}
    trained_with: dict[str, str] = run.record["trained_with"]
    return essential_keys(sections) | more | trained_with


def _source(run: StoredRun) -> str:
    """The run, or the set of repeated runs, whose checkpoint it began with."""
    if not run.record.get("source"):
        return ""
    path = run_of(run.folder / run.record["source"])
    return (path.parent if path.name.startswith("seed-") else path).name


def _differing(runs: Sequence[Mapping[str, str]]) -> list[str]:
    keys = dict.fromkeys(key for run in runs for key in run if key != "run.seed")
    return [key for key in keys if len({run.get(key) for run in runs}) > 1]
