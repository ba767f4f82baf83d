"""The figures of clients that train on data."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cosimbridge.analysis.comparison import Comparison
from cosimbridge.analysis.report.canvas import COLOURS, PANELS, Canvas, Chart, Theme, headed
from cosimbridge.analysis.report.titles import title_of
from cosimbridge.analysis.results import Point, Result
from cosimbridge.analysis.task_curve import Score, status_order
from cosimbridge.text import printable

_AXES: dict[str, Callable[[Score], float]] = {
    "rounds": lambda score: score.round,
    "simulated seconds": lambda score: score.seconds,
    "MB sent": lambda score: (score.bytes or 0) / 1e6,
    "joules": lambda score: score.joules or 0.0,
}
_POINTS, _FIGURES = 200, 3
_CAPTION = (
    "A thick line is the mean over the seeds, as far as all of them have come, with its 95% "
    "interval. A thin line is one seed. Bytes that never arrived count, and headers do not."
)


class TaskCharts:
    """Draws each figure of the task against rounds, time, bytes and energy, and who took part."""

    def __init__(self, comparison: Comparison, theme: Theme) -> None:
        self._comparison, self._theme = comparison, theme
        self._points: dict[Point, list[Result]] = defaultdict(list)
        for result in comparison.results:
            if result.curves:
                self._points[result.point].append(result)

    def __iter__(self) -> Iterator[Chart]:
        for point, results in list(self._points.items())[:PANELS]:
            title = title_of(point, self._comparison, self._theme.naming)
            names = [name for r in results for curve in r.curves.values() for name in curve.names]
            known = [name for name in dict.fromkeys(names) if not name.endswith(":spread")]
            for name in ([n for n in self._theme.naming.figures if n in known] or known)[:_FIGURES]:
                yield self._progress(name, title, results)
            if any(curve.parts for result in results for curve in result.curves.values()):
                yield self._parts(title, results)

    def _progress(self, name: str, title: str, results: Sequence[Result]) -> Chart:
        naming, curves = self._theme.naming, [c for r in results for c in r.curves.values()]
        has_joules = any(score.joules for curve in curves for score in curve.scores)
        counted = [r for r in results if all(curve.has_bytes for curve in r.curves.values())]
        known = {"joules": has_joules, "MB sent": counted}
        axes = [axis for axis in _AXES if known.get(axis, True)]
        canvas = Canvas([""] * len(axes), self._theme)
        targets = {c.target.value for c in curves if c.target and c.target.name == name}
        for panel, axis in zip(canvas.panels, axes, strict=True):
            for result in results:
                if axis != "MB sent" or result in counted:
                    self._draw(canvas, panel, result, name, _AXES[axis])
            for value in targets:
                line = panel.axhline(value * naming.factor(name), color="#000000", linewidth=0.6)
                canvas.name("target", line)
            panel.set(xlabel=axis, ylabel=printable(naming.heading(name)))
        heading = headed(f"{naming.label(name)} during training", title)
        return canvas.finish(f"{name} {title}", heading, _CAPTION)

    def _draw(
        self, canvas: Canvas, panel: Any, result: Result, name: str, x_of: Callable[[Score], float]
    ) -> None:
        factor, lines = self._theme.naming.factor(name), []
        for curve in result.curves.values():
            if scores := [score for score in curve.scores if name in score.figures]:
                lines.append((list(map(x_of, scores)), [s.figures[name] * factor for s in scores]))
        # Clients that train alone send nothing, so they have no curve against bytes.
        if not lines or not any(xs[-1] for xs, _ in lines):
            return
        look = canvas.look(result.name, baseline=result.baseline) | {"drawstyle": "steps-post"}
        if len(lines) == 1:
            canvas.name(result.name, panel.plot(*lines[0], **look)[0])
            return
        for line in lines:
            panel.plot(*line, **look, linewidth=0.4, alpha=0.35)
        grid = np.linspace(max(xs[0] for xs, _ in lines), min(xs[-1] for xs, _ in lines), _POINTS)
        points = {x: [ys[bisect.bisect(xs, x) - 1] for xs, ys in lines] for x in grid}
        canvas.band(panel, result.name, points, baseline=result.baseline)

    def _parts(self, title: str, results: Sequence[Result]) -> Chart:
        """The few that were asked have a panel of their own, or a crowd would hide them."""
        means, rows = [result.parts().figures() for result in results], range(len(results))
        statuses = sorted({status for each in means for status in each}, key=status_order)
        sides = {s: "not asked" if status_order(s)[1] else "asked for an update" for s in statuses}
        canvas = Canvas(titles := list(dict.fromkeys(sides.values())), self._theme)
        panels = dict(zip(titles, canvas.panels, strict=True))
        starts = {side: np.zeros(len(results)) for side in titles}
        for place, (status, side) in enumerate(sides.items()):
            widths = [each[status].mean if status in each else 0.0 for each in means]
            hatch = "////" if status_order(status)[1] else ""
            look = {"color": COLOURS[place % len(COLOURS)], "hatch": hatch, "edgecolor": "#ffffff"}
            canvas.name(status, panels[side].barh(rows, widths, 0.6, starts[side], **look))
            starts[side] = starts[side] + widths
        labels = [printable(self._theme.naming.label(result.name)) for result in results]
        for place, panel in enumerate(canvas.panels):
            panel.set_yticks(rows, [] if place % canvas.columns else labels)
            panel.set(xlabel="clients in a round", ylim=(len(results) - 0.4, -0.6))
            panel.grid(visible=False, axis="y")
        caption = (
            "Each client that was present, by its status in rounds.csv. With an asynchronous "
            "strategy, a round has one client."
        )
        return canvas.finish(f"clients {title}", headed("Who took part", title), caption)
