"""Sorts runs into methods and points, so that only like is compared with like."""

import contextlib
import dataclasses
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cosimbridge.analysis.labels import WORLD, Label, label_runs, short
from cosimbridge.analysis.results import Point, Result
from cosimbridge.analysis.stored_run import StoredEpisode, StoredRun
from cosimbridge.analysis.task_curve import OF_BYTES, TO_TARGET
from cosimbridge.errors import UsageError, suggest
from cosimbridge.files import find_current
from cosimbridge.nodes import natural_key
from cosimbridge.store.folder import RECORD, SUMMARY, TEST, is_foreign, read_json, read_record
from cosimbridge.store.keys import essential_keys
from cosimbridge.store.team import CommonTeam
from cosimbridge.text import listed, plural


@dataclass
class Series:
    """The runs of one method at one point of a sweep, by their seed."""

    scenario: str
    values: tuple[tuple[str, str], ...]
    method: str
    edited: tuple[str, ...]
    runs: dict[int, StoredRun] = field(default_factory=dict)

    @property
    def has_transfers(self) -> bool:
        return any(e.network.fates for run in self.runs.values() for e in run.of_phase("train"))

    @property
    def knows_bytes_sent(self) -> bool:
        """In all episodes, since a mean of the others would leave out those with losses."""
        runs = self.runs.values()
        return not any(e.network.uncounted for run in runs for e in (*run.episodes, *run.cut_short))


def compare(paths: Sequence[Path], reference: str | None) -> "Comparison":
    """All runs in these folders. A benchmark's folder knows its reference."""
    comparison = Comparison(_find_runs(paths))
    for summary in (read_json(path / SUMMARY) for path in paths if (path / SUMMARY).is_file()):
        comparison.add_warnings(summary["warnings"])
        with contextlib.suppress(UsageError):
            comparison.pair_with(summary.get("reference"))
    if reference:
        comparison.pair_with(reference)
    return comparison


def _find_runs(paths: Iterable[Path]) -> list[Path]:
    """Each path is a run folder, or holds some. Hidden folders are passed over."""
    found: dict[Path, Path] = {}
    for path in paths:
        below = [path]
        if not (path / RECORD).exists():
            below = [record.parent for record in find_current(path, RECORD)]
            below = [p for p in below if not is_foreign(p)]
        if not below:
            raise UsageError(f"there is no run folder in {path}")
        found |= {p.resolve(): p for p in sorted(below, key=lambda p: natural_key(str(p)))}
    # A benchmark's test is read with the run that it tests.
    return [
        given
        for real, given in found.items()
        if not (real.name == TEST and real.parent in found and read_record(real)["labels"])
    ]


class Comparison:
    """The results of some runs. Each is paired with the first method, until `pair_with`."""

    def __init__(self, folders: Sequence[Path]) -> None:
        #: What was left out, and what a reader must know.
        self.notes: list[str] = []
        self.runs = self._read(folders)
        self.series = self._sort(self._usable())
        self.swept = list(dict.fromkeys(key for one in self.series for key, _ in one.values))
        #: Point by point, with the baselines last.
        self.results = _results(self.series, tested=True)
        #: With one seed, intervals are over its episodes, and a learner's difference has none.
        self.over_episodes = all(len(result.episodes) == 1 for result in self.results)
        self.pair_with(None)
        self.notes += dict.fromkeys(self._doubts())
        #: Those that the runs gave as they ran.
        self.warnings = list(
            dict.fromkeys(text for run in self._counted() for text in run.record["warnings"])
        )

    def add_warnings(self, texts: Iterable[str]) -> None:
        self.warnings = list(dict.fromkeys([*texts, *self.warnings]))

    def untested(self) -> list[Result]:
        """The results as they were before a benchmark's test."""
        return _results(self.series, tested=False)

    def network_costs(self) -> Iterator[Result]:
        """For each method with transfers, the network's figures in all episodes of training."""
        for series in filter(lambda series: series.has_transfers, self.series):
            result = Result(
                Point(series.scenario, series.values, "train"), series.method, False, ""
            )
            counted = series.knows_bytes_sent
            for seed, run in series.runs.items():
                episodes = run.of_phase("train")
                result.episodes[seed] = {
                    (e.seed, e.condition): e.network.figures(counted=counted) for e in episodes
                }
            yield result

    def _read(self, folders: Sequence[Path]) -> list[StoredRun]:
        records, by_scenario = list(map(read_record, folders)), defaultdict(list)
        for record in records:
            by_scenario[record["name"]].append(record)
        teams = {name: CommonTeam(some) for name, some in by_scenario.items()}
        for team in teams.values():
            if len(team.given) > 1:
                self.notes.append(f"The runs name different teams, so all sum {listed(team.given)}")
        return [
            StoredRun(f, teams[r["name"]].matches) for f, r in zip(folders, records, strict=True)
        ]

    def _usable(self) -> list[StoredRun]:
        """Unfinished runs are shown only where there is nothing else."""
        finished = [run for run in self.runs if run.record["status"] == "finished"]
        if unfinished := len(self.runs) - len(finished):
            count = plural(unfinished, "unfinished run")
            self.notes.append(f"Left out: {count}" if finished else f"These are from {count}")
        runs = finished or self.runs
        return [run for run in runs if run.episodes or run.cut_short or run.test]

    def _sort(self, runs: Sequence[StoredRun]) -> list[Series]:
        found: dict[Label, Series] = {}
        labels = label_runs(runs)
        if edited := [text.rpartition(" ")[0] for one in labels.values() for text in one.edited]:
            names = listed(list(dict.fromkeys(edited)))
            self.notes.append(f"The runs used different versions of {names}, so they stay apart")
        for run, label in labels.items():
            series = Series(label.scenario, label.values, label.method, label.edited)
            series = found.setdefault(label, series)
            series.runs.setdefault(run.record["seed"], run)
        if repeats := len(runs) - sum(len(series.runs) for series in found.values()):
            self.notes.append(
                f"Left out: {plural(repeats, 'run')} with the settings and the seed of another"
            )
        return list(found.values())

    def pair_with(self, name: str | None) -> None:
        names = list(dict.fromkeys(n for r in self.results for n in (r.method, r.name)))
        if name and names and name not in names:
            raise UsageError(f"the reference {name} is none of the methods; {suggest(name, names)}")
        self.reference = name = name or next(iter(names), None)
        references = defaultdict(list)
        for result in self.results:
            if name in (result.method, result.name):
                references[result.point].append(result)
        for result in self.results:
            fitting = references[result.point]
            if result in fitting:
                fitting = []
            # A baseline says nothing of a method that ran in another setting, nor the reverse.
            if result.baseline or any(other.baseline for other in fitting):
                fitting = [other for other in fitting if other.setting == result.setting]
            result.reference = next(iter(fitting), None)

    @property
    def team_nodes(self) -> list[str]:
        return sorted({node for run in self._counted() for node in run.team_nodes}, key=natural_key)

    def _counted(self) -> list[StoredRun]:
        own = [run for series in self.series for run in series.runs.values()]
        return [*own, *(run.test for run in own if run.test)]

    def _doubts(self) -> Iterator[str]:
        if cut := [episode for run in self._counted() for episode in run.cut_short]:
            phases = [episode.phase for episode in cut]
            parts = ", ".join(f"{phases.count(p)} {p}" for p in dict.fromkeys(phases))
            yield f"Left out: {plural(len(cut), 'crashed or stopped episode')} ({parts})"
        if uncounted := [one.method for one in self.series if not one.knows_bytes_sent]:
            yield (
                f"kB sent is not known for {listed(list(dict.fromkeys(uncounted)))}: the model did "
                "not say with gym.sent how much had left of the transfers that never arrived"
            )
        if extended := [run for run in self._counted() if run.record["extended"]]:
            yield (
                f"{plural(len(extended), 'run')} got more episodes than first planned, and may "
                "differ from a run that had them all from its start"
            )
        for result in self.results:
            for name, found in result.figures().items():
                if name.endswith(TO_TARGET) and math.isinf(found.mean):
                    missed = sum(math.isinf(own.get(name, 0)) for own in result.samples.values())
                    count = f"{missed} of {plural(found.count, 'run')}"
                    yield f"inf: {result.name} did not reach the target in {count}"
                elif math.isinf(found.mean):
                    yield f"Some samples of {name} are infinite with {result.name}"
                elif math.isnan(found.mean):
                    yield f"Some samples of {name} are NaN or infinite with {result.name}"
            # A method that delivers nothing in hard episodes has no delay in them.
            if names := result.partial_figures():
                yield (
                    f"Some episodes of {result.name} have no sample of {listed(names)}, so the "
                    "mean is of the others"
                )
        alike = defaultdict(list)
        for result in self.results:
            if not result.baseline and result.point.values:
                rest = dataclasses.replace(result.point, values=())
                alike[rest, result.method, repr(result.episodes)].append(result.point.values)
        for (_, method, _), points in alike.items():
            if len(points) > 1:
                keys = [k for k in self.swept if len({dict(p).get(k) for p in points}) > 1]
                yield f"{method} has exactly the same results for several values of {listed(keys)}"

    def short(self, key: str) -> str:
        """A swept key's last part, unless another has that too."""
        return short(key, self.swept)


def _results(all_series: Sequence[Series], *, tested: bool) -> list[Result]:
    points: dict[Point, dict[object, Result]] = defaultdict(dict)
    owners: dict[Result, dict[str, None]] = defaultdict(dict)
    for series in all_series:
        for seed, trained in series.runs.items():
            run = (tested and trained.test) or trained
            setting, final = _setting(run) + repr(series.edited), run.final()
            played = [(series.method, False, run.phase, final)]
            phase = "test" if run.record["mode"] == "test" else "eval"
            phase = run.phase if run.is_supervised else phase
            played += [(name, True, phase, some) for name, some in run.baselines().items()]
            for method, baseline, phase, episodes in played:
                for condition, some in _by_condition(run, episodes):
                    point = Point(series.scenario, series.values, phase, condition)
                    key = method, baseline and setting
                    result = points[point].setdefault(key, Result(point, method, baseline, setting))
                    figures = {(e.seed, e.condition): e.figures() for e in some}
                    result.episodes.setdefault(seed, figures)
                    result.places.setdefault(seed, (run.folder, [e.number for e in some]))
                    for curve in (episode.curve for episode in some if episode.curve):
                        result.curves.setdefault(seed, curve)
                    if not baseline and (training := run.training) is not None:
                        result.trainings.setdefault(seed, training)
                    owners[result][series.method] = None
    for result in owners:
        # Or the mean would be that of the seeds that have lost no transfer.
        if not all(curve.has_bytes for curve in result.curves.values()):
            for seed, own in result.episodes.items():
                result.episodes[seed] = {
                    k: {n: x for n, x in v.items() if n not in OF_BYTES} for k, v in own.items()
                }
    for results in points.values():
        names = [result.method for result in results.values()]
        for result in results.values():
            apart = any(other.setting != result.setting for other in results.values())
            if result.baseline and (apart or names.count(result.method) > 1):
                result.suffix = f" (beside {', '.join(owners[result])})"
    return [r for some in points.values() for r in sorted(some.values(), key=lambda r: r.baseline)]


def _by_condition(
    run: StoredRun, episodes: list[StoredEpisode]
) -> Iterator[tuple[str, list[StoredEpisode]]]:
    """Each condition, and first all together if the phase has several."""
    phases = {episode.phase for episode in episodes}
    met = [e.condition for e in [*run.episodes, *run.cut_short] if e.phase in phases]
    conditions = list(dict.fromkeys(met))
    if len(conditions) > 1:
        yield "", episodes
        if run.is_supervised:  # One model has gone through all of them.
            return
    for condition in conditions:
        if some := [episode for episode in episodes if episode.condition == condition]:
            yield condition, some


def _setting(run: StoredRun) -> str:
    """The simulator, the episodes, the nodes that a baseline takes over, and the other agents."""
    record = run.record
    team_agents = tuple(f"agent.{agent}." for agent in record.get("team", ()))
    keys = essential_keys(record["scenario"])
    same = {k: v for k, v in keys.items() if k.startswith(WORLD)}
    same |= {
        k: v for k, v in keys.items() if k.startswith("agent.") and not k.startswith(team_agents)
    }
    if (
        run.is_supervised and "run.baselines" in keys
    ):  # They are the same rounds, but for one thing.
        same |= {k: v for k, v in keys.items() if k.startswith("federation.")}
    taken = [keys.get(f"{agent}nodes") for agent in team_agents]
    phase = [e for e in [*run.episodes, *run.cut_short] if e.phase == run.phase]
    conditions = [e.condition for e in phase if e.trained == run.trained]
    return json.dumps([same, taken, record["nodes"], conditions], sort_keys=True)
