"""The figure of one episode's decisions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from cosimbridge.analysis.comparison import Comparison
from cosimbridge.analysis.report.canvas import COLOURS, Canvas, Chart, Theme
from cosimbridge.nodes import natural_key
from cosimbridge.store.tables import read_rows
from cosimbridge.text import printable

_LANES = 24


def timeline(comparison: Comparison, theme: Theme) -> Iterator[Chart]:
    for series in comparison.series:
        for seed, run in series.runs.items():
            if rows := list(read_rows(run.folder, "timeline")):
                last = max((row["episode"] for row in rows), key=int)
                rows = [row for row in rows if row["episode"] == last]
                which = f"Episode {rows[0]['episode']} of {theme.naming.label(series.method)}"
                yield _draw(rows, f"{which}, with run seed {seed}.", theme)
                return


def _draw(rows: Sequence[dict[str, Any]], which: str, theme: Theme) -> Chart:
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
    canvas = Canvas([""], theme)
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
