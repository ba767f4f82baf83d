"""A comparison as tables: for people, and for summary.json and summary.csv."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cosimbridge.analysis.comparison import Comparison
from cosimbridge.analysis.estimates import Estimate, estimate
from cosimbridge.analysis.naming import Naming
from cosimbridge.analysis.network_cost import FIGURES
from cosimbridge.analysis.results import Result
from cosimbridge.analysis.task_curve import status_order
from cosimbridge.text import listed, plural

PHASES = {"train": "end of training", "eval": "evaluation", "test": "test"}
_WARNINGS = 12


@dataclass(frozen=True)
class TextTable:
    """Cells to be shown. The first `labels` columns hold text, and the others numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


def over(comparison: Comparison) -> str:
    return "episodes" if comparison.over_episodes else "seeds"


def tables(comparison: Comparison, naming: Naming) -> Iterator[TextTable]:
    """The means; then any paired differences, percentiles and fairness, and network's cost."""
    unit, how = over(comparison), {"over_episodes": comparison.over_episodes}
    title = f"Means over {unit}, with 95% intervals"
    yield _table(comparison, naming, title, lambda result: result.figures(**how))
    reference = naming.label(comparison.reference or "")
    title = f"Each minus {reference}, paired by seed, with 95% intervals over {unit}"
    found = [e for result in comparison.results for e in result.differences(**how).values()]
    if all(one.margin is None for one in found):
        title = f"Each minus {reference}, paired by seed"
    paired = _table(comparison, naming, title, lambda result: result.differences(**how))
    if paired.rows:
        yield paired
    if naming.spreads:
        title = f"Percentiles and Jain's fairness: means over {unit}, with 95% intervals"
        yield _table(comparison, naming, title, lambda r: r.figures(**how), names=naming.spreads)
    if parts := [result.parts() for result in comparison.results if result.curves]:
        title = f"The clients of a round, by their status: means over {unit}, with 95% intervals"
        statuses = sorted({status for each in parts for status in each.figures()}, key=status_order)
        yield _table(comparison, naming, title, lambda r: r.figures(**how), parts, statuses)
    if costs := list(comparison.network_costs()):
        title = f"The network in an episode of training: means over {unit}, with 95% intervals"
        yield _table(comparison, naming, title, lambda r: r.figures(**how), costs, FIGURES)


def _table(
    comparison: Comparison,
    naming: Naming,
    title: str,
    read: Callable[[Result], Mapping[str, Estimate]],
    results: Sequence[Result] = (),
    names: Sequence[str] = (),
) -> TextTable:
    """By default of the comparison's results, and of the figures that `naming` has chosen."""
    results, names = results or comparison.results, names or naming.figures
    points = [result.point for result in results]
    columns: dict[str, Callable[[Result], str]] = {}
    if len({point.scenario for point in points}) > 1:
        columns["scenario"] = lambda r: naming.label(r.point.scenario)
    for key in comparison.swept:
        columns[naming.heading(comparison.short(key))] = _value_of(key)
    if len({point.phase for point in points}) > 1:
        columns["from"] = lambda r: PHASES[r.point.phase]
    if any(point.condition for point in points):
        columns["condition"] = lambda r: naming.label(r.point.condition) or "all"
    columns["method"] = lambda r: naming.label(r.name)
    rows, place = [], len(names) if comparison.over_episodes else 0
    for result in results:
        if found := read(result):
            count = max(one.count for one in found.values())
            figures = [estimate(naming.scaled(name, found.get(name))) for name in names]
            figures.insert(place, str(count))
            rows.append([*(cell(result) for cell in columns.values()), *figures])
    header = list(map(naming.heading, names))
    header.insert(place, over(comparison))
    return TextTable(title, [*columns, *header], rows, len(columns))


def _value_of(key: str) -> Callable[[Result], str]:
    return lambda result: dict(result.point.values).get(key, "")


def footnotes(comparison: Comparison, naming: Naming) -> list[str]:
    notes, phases = [], {result.point.phase for result in comparison.results}
    if len(phases) == 1:
        notes.append(f"The figures are from the {PHASES[phases.pop()]}")
    if nodes := comparison.team_nodes:
        notes.append(f"The return is the sum over {listed(nodes)}")
    others = [r for r in comparison.results if comparison.reference not in (r.method, r.name)]
    if lone := [r.name for r in others if not r.differences()]:
        names = listed(list(dict.fromkeys(lone)))
        notes.append(f"Some rows of {names} have no episodes to pair with {comparison.reference}")
    once = [r.name for r in comparison.results if r.is_trained_once]
    if once and any(result.reference for result in comparison.results):
        notes.append(
            f"One trained run of {listed(list(dict.fromkeys(once)))} cannot show how training "
            "varies, so its difference has no interval; train with five seeds (--repeat 5, or "
            "seeds = 0..4 in a benchmark)"
        )
    if beaten := list(dict.fromkeys(_beaten_by_blind_play(comparison))):
        notes.append(
            f"A constant or random action has a higher return than {listed(beaten)}; train for "
            'more episodes, or see "Did it learn anything?" in the manual'
        )
    if naming.hidden:
        count, names = plural(len(naming.hidden), "more figure"), listed(naming.hidden)
        notes.append(f"Not shown: {count} ({names}); `cosim report --figures` picks them")
    return [f"{note}." for note in dict.fromkeys([*notes, *remarks(comparison)])]


def _beaten_by_blind_play(comparison: Comparison) -> Iterator[str]:
    """The learners that are. The table of differences may compare them with a worse constant."""
    blind = [r for r in comparison.results if r.method.split(" ")[0] in ("constant", "random")]
    for result in comparison.results:
        rivals = (c for c in blind if (c.point, c.setting) == (result.point, result.setting))
        if result.trainings and any(map(result.loses_to, rivals)):
            yield result.name


def remarks(comparison: Comparison) -> list[str]:
    """What was left out, and the runs' warnings, each by its first line."""
    texts = list(dict.fromkeys(text.partition("\n")[0] for text in comparison.warnings))
    lines = [f"Warning: {text.rstrip('.:')}" for text in texts[:_WARNINGS]]
    if more := len(texts[_WARNINGS:]):
        lines.append(f"See `warnings` in run.json or summary.json for {more:,} more")
    return [*comparison.notes, *lines]


def _plain(found: Estimate) -> dict[str, Any]:
    return dataclasses.asdict(found) | {"mean": _finite(found.mean)}


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None


def to_json(result: Result) -> dict[str, Any]:
    figures = {name: _plain(found) for name, found in result.figures().items()}
    for name, entry in figures.items():
        entry["by_seed"] = {
            str(s): _finite(own[name]) for s, own in result.samples.items() if name in own
        }
    return {
        "scenario": result.point.scenario,
        "values": dict(result.point.values),
        "method": result.name,
        "seeds": list(result.samples),
        "figures": figures,
        "phase": result.point.phase,
        "condition": result.point.condition,
        "reference": result.reference and result.reference.name,
        "differences": {n: _plain(e) for n, e in result.differences().items()},
    }


def to_rows(comparison: Comparison) -> Iterator[list[Any]]:
    yield [
        "scenario", *comparison.swept, "method", "figure", "mean", "margin", "seeds",
        "phase", "condition", "reference", "difference", "difference_margin", "pairs",
    ]  # fmt: skip
    for result in comparison.results:
        point, differences = result.point, result.differences()
        where = [point.scenario, *(_value_of(key)(result) for key in comparison.swept), result.name]
        for name, found in result.figures().items():
            paired: list[Any] = [None] * 4
            if result.reference and name in differences:
                paired = [result.reference.name, *dataclasses.astuple(differences[name])]
            yield [*where, name, *dataclasses.astuple(found), point.phase, point.condition, *paired]
