"""Sorts runs into groups that differ only in their seed, and compares those."""

import dataclasses
import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cosimbridge.errors import UsageError
from cosimbridge.experiment.digest import Digest, Estimate, estimates, means
from cosimbridge.experiment.folder import RECORD
from cosimbridge.experiment.resume import essential_keys
from cosimbridge.experiment.text import estimate

_FIGURES = 7


@dataclass
class Result:
    """One method at one point of a sweep. Each seed counts once, with its mean."""

    scenario: str
    values: dict[str, str]
    method: str
    #: It is a baseline that some runs have played beside their own method.
    baseline: bool = False
    runs: list[Digest] = field(default_factory=list)
    samples: dict[int, dict[str, float]] = field(default_factory=dict)

    @functools.cached_property
    def figures(self) -> dict[str, Estimate]:
        """Ask only once all samples are in."""
        return estimates(self.samples.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "scenario": self.scenario,
            "values": self.values,
            "method": self.method,
            "seeds": sorted(self.samples),
            "figures": {name: dataclasses.asdict(e) for name, e in self.figures.items()},
        }


def find_runs(paths: Iterable[Path]) -> list[Path]:
    """Each path is a run folder, or holds some."""
    found: dict[Path, Path] = {}
    for path in paths:
        below = [path] if (path / RECORD).exists() else sorted(p.parent for p in path.rglob(RECORD))
        if not below:
            raise UsageError(f"there is no run folder in {path}")
        found |= {folder.resolve(): folder for folder in below}
    return list(found.values())


class Comparison:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.runs = [run for run in map(Digest, folders) if run.episodes]
        self._groups: dict[str, Result] = {}
        for run, (scenario, values, method) in zip(self.runs, self._labels(), strict=True):
            seed = run.record["seed"]
            own = self._group(scenario, values, method, baseline=False)
            # A run that repeats a seed adds nothing to an interval over seeds.
            if seed not in own.samples and run.final():
                own.runs.append(run)
                own.samples[seed] = means(run.final())
            for label, episodes in run.baselines().items():
                other = self._group(scenario, values, label, baseline=True)
                other.samples.setdefault(seed, means(episodes))
        self.swept = list(dict.fromkeys(k for r in self._groups.values() for k in r.values))

    def _group(
        self, scenario: str, values: dict[str, str], method: str, *, baseline: bool
    ) -> Result:
        key = json.dumps([scenario, values, method, baseline])
        return self._groups.setdefault(key, Result(scenario, values, method, baseline))

    def _labels(self) -> list[tuple[str, dict[str, str], str]]:
        """A benchmark has labelled its runs. Others are told apart by the keys that differ."""
        keys = {}
        by_name, by_method = defaultdict(list), defaultdict(list)
        for run in self.runs:
            own = keys[run] = essential_keys(run.record["scenario"])
            own["run.episodes"] = run.record["scenario"].get("run", {}).get("episodes", "")
            if not run.record["labels"]:
                by_name[run.record["name"]].append(own)
                by_method[run.record["name"], run.method, run.record["mode"]].append(own)
        labels = []
        for run in self.runs:
            name, mode, own = run.record["name"], run.record["mode"], keys[run]
            if given := run.record["labels"]:
                labels.append((given["scenario"], given["values"], given["method"] or run.method))
                continue
            world = [k for k in _differing(by_name[name]) if k.startswith("simulator.")]
            rest = [k for k in _differing(by_method[name, run.method, mode]) if k not in world]
            notes = [f"{short(key)}={own[key]}" for key in rest if own.get(key)]
            method = ", ".join([run.method, *notes, *(["test"] if mode == "test" else [])])
            labels.append((name, {key: own.get(key, "default") for key in world}, method))
        return labels

    def results(self) -> list[Result]:
        """Point by point, with the baselines last."""
        points = defaultdict(list)
        for result in self._groups.values():
            if result.samples:
                points[json.dumps([result.scenario, result.values])].append(result)
        return [r for some in points.values() for r in sorted(some, key=lambda r: r.baseline)]

    def table(self) -> tuple[list[str], list[list[str]], int]:
        """The header, the rows, and how many columns are labels."""
        results = self.results()
        names = list(dict.fromkeys(name for r in results for name in r.figures))[:_FIGURES]
        several = len({result.scenario for result in results}) > 1
        labels = [*(["scenario"] if several else []), *map(short, self.swept), "method"]
        rows = []
        for result in results:
            point = [result.values.get(key, "") for key in self.swept]
            row = [*([result.scenario] if several else []), *point, result.method]
            figures = [estimate(result.figures.get(name)) for name in names]
            rows.append([*row, str(len(result.samples)), *figures])
        return [*labels, "seeds", *names], rows, len(labels)


def short(key: str) -> str:
    return key.rpartition(".")[2]


def _differing(runs: Sequence[dict[str, str]]) -> list[str]:
    keys = dict.fromkeys(key for run in runs for key in run if key != "run.seed")
    return [key for key in keys if len({run.get(key) for run in runs}) > 1]
