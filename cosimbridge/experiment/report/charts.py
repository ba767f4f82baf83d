"""The figures of a report."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cosimbridge.experiment.comparison import Comparison, Result, short
from cosimbridge.experiment.digest import RETURN, Digest, Episode
from cosimbridge.experiment.report.canvas import COLOURS, Canvas, Chart
from cosimbridge.experiment.tables import read_rows
from cosimbridge.experiment.text import printable
from cosimbridge.nodes import natural_key

_PANELS, _LANES, _POINTS = 12, 24, 200
_BANDS = "Lines are means over seeds, and bands their 95% intervals."
_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*([a-zA-Z/%]*)")


def _curve(
    runs: Sequence[Digest], phase: str, value: Callable[[Episode], float | None]
) -> dict[int, list[float]]:
    """By training episode, one value for each run. A long run's episodes are pooled."""
    longest = max((e.trained for run in runs for e in run.episodes), default=0)
    step = max(-(-longest // _POINTS), 1) if phase == "train" else 1
    points = defaultdict(list)
    for run in runs:
        own = defaultdict(list)
        for episode in run.of_phase(phase):
            if (found := value(episode)) is not None:
                own[min(-(-episode.trained // step) * step, longest)].append(found)
        for x, values in own.items():
            points[x].append(float(np.mean(values)))
    return points


class Charts:
    def __init__(self, comparison: Comparison) -> None:
        self._results = comparison.results()
        self._swept = comparison.swept
        self._methods = list(dict.fromkeys(r.method for r in self._results if not r.baseline))
        self._baselines = list(dict.fromkeys(r.method for r in self._results if r.baseline))
        self._several = len({result.scenario for result in self._results}) > 1
        self._points: dict[str, list[Result]] = defaultdict(list)
        for result in self._results:
            self._points[self._title(result)].append(result)

    def _title(self, result: Result, but: str = "") -> str:
        parts = [f"{short(key)} = {value}" for key, value in result.values.items() if key != but]
        return ", ".join([result.scenario, *parts] if self._several else parts)

    def _canvas(self, titles: Sequence[str]) -> Canvas:
        return Canvas(titles, self._methods, self._baselines)

    def __iter__(self) -> Iterator[Chart]:
        yield from self._learning("train", "learning", "Learning curves")
        yield from self._learning("eval", "evaluation", "Evaluation during training")
        for key in self._swept:
            yield from self._sweep(key)
        for title, results in list(self._points.items())[:_PANELS]:
            if not self._swept and len(results) > 1:
                yield self._ranking(title, results)
            yield from self._nodes(title, results)
            yield from self._rounds(title, results)
        yield from self._timeline()

    def _learning(self, phase: str, name: str, heading: str) -> Iterator[Chart]:
        points = dict(list(self._points.items())[:_PANELS])
        canvas, drawn = self._canvas(list(points)), False
        for panel, results in zip(canvas.panels, points.values(), strict=True):
            for result in results:
                if result.baseline:
                    look = canvas.look(result.method, baseline=True)
                    line = panel.axhline(result.figures[RETURN].mean, linewidth=1, **look)
                    canvas.name(result.method, line)
                elif len(curve := _curve(result.runs, phase, lambda e: e.team_return)) > 1:
                    canvas.band(panel, result.method, curve)
                    drawn = True
            panel.set(xlabel="training episodes", ylabel="team return")
        how = "while exploring" if phase == "train" else "on unseen seeds, without exploring"
        if drawn:
            grey = " Grey lines are baselines." if self._baselines else ""
            yield canvas.finish(name, heading, f"The team's summed return {how}. {_BANDS}{grey}")

    def _nodes(self, title: str, results: Sequence[Result]) -> Iterator[Chart]:
        runs = [run for result in results for run in result.runs if len(run.of_phase("train")) > 1]
        nodes = sorted({node for run in runs for node in run.team_nodes}, key=natural_key)[:_PANELS]
        if len(nodes) < 2:
            return
        canvas = self._canvas(nodes)
        for panel, node in zip(canvas.panels, nodes, strict=True):

            def own(episode: Episode, node: str = node) -> float | None:
                share = episode.shares.get(node)
                return share.total / share.lives if share and share.lives else None

            for result in results:
                if curve := _curve(result.runs, "train", own):
                    canvas.band(panel, result.method, curve)
            panel.set(xlabel="training episodes", ylabel="return")
        caption = f"Nodes that come and go are shown as the mean of their lives. {_BANDS}"
        yield canvas.finish(f"nodes {title}", _headed("Each node", title), caption)

    def _figure_names(self, results: Sequence[Result]) -> list[str]:
        return list(dict.fromkeys(name for r in results for name in r.figures))[:6]

    def _sweep(self, key: str) -> Iterator[Chart]:
        slices = defaultdict(list)
        for result in self._results:
            if key in result.values:
                slices[self._title(result, but=key)].append(result)
        for title, results in list(slices.items())[:_PANELS]:
            places, unit = _places([result.values[key] for result in results])
            names = self._figure_names(results)
            canvas = self._canvas(names)
            lines = defaultdict(list)
            for result in sorted(results, key=lambda r: places[r.values[key]]):
                lines[result.baseline, result.method].append(result)
            for panel, name in zip(canvas.panels, names, strict=True):
                for (baseline, method), some in lines.items():
                    found = {r.values[key]: r.figures[name] for r in some if name in r.figures}
                    bars = panel.errorbar(
                        [places[value] for value in found],
                        [e.mean for e in found.values()],
                        [e.margin or 0 for e in found.values()],
                        marker="o", markersize=3, capsize=2, elinewidth=0.8,
                        **canvas.look(method, baseline=baseline),
                    )  # fmt: skip
                    canvas.name(method, bars.lines[0])
                panel.set_xlabel(printable(short(key)) + (f" ({unit})" if unit else ""))
                if unit is None:
                    panel.set_xticks(list(places.values()), list(map(printable, places)))
            heading = _headed(f"Results against {short(key)}", title)
            caption = "The final results: means over seeds, with 95% intervals."
            yield canvas.finish(f"sweep {short(key)} {title}", heading, caption)

    def _ranking(self, title: str, results: Sequence[Result]) -> Chart:
        names = self._figure_names(results)
        canvas = self._canvas(names)
        columns = canvas.panels[0].get_gridspec().ncols
        for place, (panel, name) in enumerate(zip(canvas.panels, names, strict=True)):
            for row, result in enumerate(results):
                if found := result.figures.get(name):
                    colour = canvas.look(result.method, baseline=result.baseline)["color"]
                    panel.errorbar(found.mean, row, xerr=found.margin, fmt="o", color=colour)
            labels = ["" if place % columns else printable(r.method) for r in results]
            panel.set_yticks(range(len(results)), labels)
            panel.set_ylim(len(results) - 0.5, -0.5)
            panel.xaxis.get_major_locator().set_params(nbins=4)
        caption = "The final results: means over seeds, with 95% intervals."
        return canvas.finish(f"results {title}", _headed("Results", title), caption)

    def _rounds(self, title: str, results: Sequence[Result]) -> Iterator[Chart]:
        panels = ["updates merged", "drift from the global model", "the global model's return"]
        curves = {r.method: _round_curves(r.runs) for r in results}
        curves = {method: three for method, three in curves.items() if three[1]}
        used = [i for i in range(3) if any(three[i] for three in curves.values())]
        if not used:
            return
        canvas = self._canvas([panels[i] for i in used])
        for panel, i in zip(canvas.panels, used, strict=True):
            for method, three in curves.items():
                if three[i]:
                    canvas.band(panel, method, three[i])
            panel.set_xlabel("round")
        canvas.panels[0].set_ylim(bottom=0)
        canvas.panels[0].yaxis.get_major_locator().set_params(integer=True)
        caption = f"Drift is the clients' mean distance from the model they began with. {_BANDS}"
        yield canvas.finish(f"rounds {title}", _headed("Federation rounds", title), caption)

    def _timeline(self) -> Iterator[Chart]:
        for result in self._results:
            for run in result.runs:
                if rows := list(read_rows(run.folder, "timeline")):
                    rows = [row for row in rows if row["episode"] == rows[-1]["episode"]]
                    which = f"Episode {rows[0]['episode']} of {result.method}"
                    yield _draw_timeline(rows, f"{which}, with run seed {run.record['seed']}.")
                    return


def _headed(heading: str, title: str) -> str:
    return f"{heading}: {title}" if title else heading


def _places(values: Sequence[str]) -> tuple[dict[str, float], str | None]:
    """Where each value stands on an axis, and their one unit; None if they are no numbers."""
    matches = {value: _NUMBER.fullmatch(value) for value in values}
    numbers = {value: match for value, match in matches.items() if match}
    units = {match[2] for match in numbers.values()}
    if len(numbers) == len(matches) and len(units) == 1:
        return {value: float(match[1]) for value, match in numbers.items()}, units.pop()
    return {value: place for place, value in enumerate(matches)}, None


def _round_curves(runs: Sequence[Digest]) -> list[dict[int, list[float]]]:
    curves: list[dict[int, list[float]]] = [defaultdict(list) for _ in range(3)]
    for run in runs:
        rounds = defaultdict(list)
        for row in read_rows(run.folder, "rounds"):
            rounds[int(row["round"])].append(row)
        for number, rows in rounds.items():
            curves[0][number].append(sum(row["status"] == "merged" for row in rows))
            if drifts := [float(row["drift"]) for row in rows if row["drift"]]:
                curves[1][number].append(float(np.mean(drifts)))
            if returns := {r["client"]: float(r["eval_return"]) for r in rows if r["eval_return"]}:
                curves[2][number].append(sum(returns.values()))
    return curves


def _draw_timeline(rows: Sequence[dict[str, Any]], which: str) -> Chart:
    nodes = sorted({row["node"] for row in rows}, key=natural_key)[:_LANES]
    lanes = {node: lane for lane, node in enumerate(nodes)}
    timed = any(float(row["sim_time"]) for row in rows)
    actions = sorted({row["action"] for row in rows}, key=natural_key)
    few = len(actions) <= len(COLOURS)
    marks = defaultdict(list)
    for count, row in enumerate(rows):
        if row["node"] in lanes:
            place = actions.index(row["action"]) if few else 0
            y = lanes[row["node"]] + ((place + 0.5) / len(actions) - 0.5) * 0.7 * few
            marks[place].append((float(row["sim_time"]) if timed else count, y))
    canvas = Canvas([""], [])
    (panel,) = canvas.panels
    height = min(110 / len(nodes) / (len(actions) if few else 1), 12)
    for place, points in sorted(marks.items()):
        xs, ys = zip(*points, strict=True)
        line = panel.plot(xs, ys, "|", color=COLOURS[place], ms=max(height, 3), rasterized=True)[0]
        if few:
            canvas.name(f"action {actions[place]}" if actions[place] else "own rule", line)
    panel.set_yticks(range(len(nodes)), list(map(printable, nodes)))
    panel.set(ylim=(len(nodes) - 0.5, -0.5), xlabel="simulated seconds" if timed else "decisions")
    panel.grid(visible=False, axis="y")
    return canvas.finish("timeline", "One episode's decisions", f"{which} Each mark is a decision.")
