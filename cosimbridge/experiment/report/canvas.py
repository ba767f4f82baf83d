"""What all figures share: their look, their panels and their legend."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cosimbridge.adapters._extras import require
from cosimbridge.experiment.digest import Estimate
from cosimbridge.experiment.text import printable

STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "svg.hashsalt": "cosimbridge",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # A $ in a node's name is no formula.
    "text.usetex": False,
}
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999933")
_DASHES = ("--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (1, 4)))


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    figure: Any


class Canvas:
    """A grid of panels. `methods` and `baselines` fix each one's look across all figures."""

    def __init__(
        self, titles: Sequence[str], methods: Sequence[str], baselines: Sequence[str] = ()
    ) -> None:
        columns = len(titles) if len(titles) <= 3 else 2 if len(titles) == 4 else 3
        rows = math.ceil(len(titles) / columns)
        size = (8.4, 4.0 if len(titles) == 1 else 0.6 + 2.6 * rows)
        self.figure = require("matplotlib.figure", "report").Figure(size, layout="constrained")
        self.panels = [self.figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
        for panel, title in zip(self.panels, titles, strict=True):
            panel.set_title(printable(title))
        self._methods, self._baselines = list(methods), list(baselines)
        self._legend: dict[str, Any] = {}

    def look(self, label: str, *, baseline: bool = False) -> dict[str, Any]:
        if baseline:
            return {"color": "#555555", "linestyle": _DASHES[self._baselines.index(label) % 5]}
        rounds, place = divmod(self._methods.index(label), len(COLOURS))
        return {"color": COLOURS[place], "linestyle": ("-", *_DASHES)[rounds % 6]}

    def name(self, label: str, artist: Any) -> None:
        self._legend.setdefault(printable(label), artist)

    def band(self, panel: Any, label: str, points: Mapping[int, Sequence[float]]) -> None:
        """A curve through the means of each x's values, within their 95% interval."""
        xs = sorted(points)
        found = [Estimate.of(points[x]) for x in xs]
        look = self.look(label)
        marker = "o" if len(xs) < 12 else ""
        self.name(label, panel.plot(xs, [e.mean for e in found], marker=marker, ms=3, **look)[0])
        low, high = ([e.mean + side * (e.margin or 0) for e in found] for side in (-1, 1))
        panel.fill_between(xs, low, high, color=look["color"], alpha=0.13, linewidth=0)
        panel.xaxis.get_major_locator().set_params(integer=True)

    def finish(self, name: str, title: str, caption: str) -> Chart:
        if self._legend:
            handles, labels = list(self._legend.values()), [f" {label}" for label in self._legend]
            columns = max(min(len(labels), 110 // (max(map(len, labels)) + 8)), 1)
            self.figure.legend(
                handles, labels, loc="outside lower center", ncols=columns, frameon=False
            )
        return Chart(name, title, caption, self.figure)
