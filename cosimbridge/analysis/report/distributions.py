"""The cumulative distribution of each metric, in the episodes of the final results."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cosimbridge.analysis.comparison import Comparison
from cosimbridge.analysis.report.canvas import PANELS, Canvas, Chart, Theme, headed
from cosimbridge.analysis.report.titles import title_of
from cosimbridge.analysis.results import Point, Result
from cosimbridge.analysis.stored_run import figure_name
from cosimbridge.errors import ScenarioError
from cosimbridge.metrics import Distribution
from cosimbridge.store.tables import read_rows
from cosimbridge.text import printable

_CAPTION = (
    "The share of the samples that are at or below a value; for a level such as a queue's length, "
    "the share of the time. Each episode of the final results counts equally."
)


def distributions(comparison: Comparison, theme: Theme) -> Iterator[Chart]:
    naming = theme.naming
    points: dict[Point, list[Result]] = defaultdict(list)
    for result in comparison.results:
        points[result.point].append(result)
    for point, results in list(points.items())[:PANELS]:
        found = _pooled(results, naming.sampled)
        if not (names := [name for name in naming.sampled if found[name]][:PANELS]):
            continue
        canvas = Canvas([""] * len(names), theme)
        for place, (panel, name) in enumerate(zip(canvas.panels, names, strict=True)):
            for result in filter(found[name].__contains__, results):
                values, weights = found[name][result].steps()
                xs = np.append(values[0], values) * naming.factor(name)
                ys = np.append(0, weights.cumsum()) / weights.sum()
                look = canvas.look(result.name, baseline=result.baseline)
                canvas.name(result.name, panel.step(xs, ys, where="post", **look)[0])
            panel.set_xlabel(printable(naming.heading(name)))
            panel.set_ylabel("" if place % canvas.columns else "CDF")
            panel.set_ylim(-0.02, 1.02)
            panel.xaxis.get_major_locator().set_params(nbins=4)
        title = title_of(point, comparison, naming)
        yield canvas.finish(f"distributions {title}", headed("Distributions", title), _CAPTION)


def _pooled(
    results: Sequence[Result], names: Sequence[str]
) -> dict[str, dict[Result, Distribution]]:
    """Row by row, so that memory does not grow with the number of episodes."""
    owners: dict[Path, dict[int, Result]] = defaultdict(dict)
    for result in results:
        for folder, numbers in result.places.values():
            owners[folder] |= dict.fromkeys(numbers, result)
    found: dict[str, dict[Result, Distribution]] = {n: defaultdict(Distribution) for n in names}
    for folder, by_episode in owners.items() if names else ():
        for row in read_rows(folder, "distributions"):
            name, owner = figure_name(row["name"]), by_episode.get(int(row["episode"]))
            if owner and name in found:
                try:
                    values = json.loads(row["quantiles"])
                    found[name][owner].extend(values, [1 / len(values)] * len(values))
                except (ValueError, TypeError, ZeroDivisionError):
                    where = f"{folder / 'distributions.csv'}, episode {row['episode']}"
                    raise ScenarioError(f"{where}: quantiles is no list of numbers") from None
    return found
