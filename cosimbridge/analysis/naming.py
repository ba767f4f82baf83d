"""Which figures a table or a plot shows, and under which labels and units."""

from collections.abc import Iterable, Iterator, Sequence

from cosimbridge.analysis.comparison import Comparison
from cosimbridge.analysis.estimates import Estimate
from cosimbridge.analysis.stored_run import SPREADS
from cosimbridge.errors import UsageError, suggest
from cosimbridge.settings import values

_FIGURES = 6


class Naming:
    """Names and scales the figures, with options like `fedavg=FedAvg` and `delay=ms*1000`."""

    def __init__(
        self,
        comparison: Comparison,
        figures: str | None = None,
        labels: Sequence[str] = (),
        units: Sequence[str] = (),
    ) -> None:
        results = comparison.results
        known = list(dict.fromkeys(name for result in results for name in result.figures()))
        chosen = [name.strip() for name in figures.split(",")] if figures else []
        for name in chosen:
            if name not in known:
                raise UsageError(f"--figures: there is no figure {name}; {suggest(name, known)}")
        runs = [part for run in comparison.runs for part in (run, run.test) if part]
        sampled = {name for run in runs for name in run.sampled}
        self._spreads = {f"{name}:{s}": (name, s) for name in sampled for s in SPREADS}
        means = [name for name in known if name not in self._spreads]
        self.figures = list(dict.fromkeys(chosen)) or means[:_FIGURES]
        shown = dict.fromkeys(self._spreads.get(name, (name,))[0] for name in self.figures)
        #: The metrics among the figures that have a distribution.
        self.sampled = [name for name in shown if name in sampled]
        varied = {name for run in runs for name in run.varied}
        spreads = [
            f"{name}:{spread}"
            for name in self.sampled
            for spread in SPREADS
            if name in varied or spread == "fairness"
        ]
        spreads = [name for name in spreads if name in known and name not in self.figures]
        #: Their percentiles and fairness, as many as fit into a table.
        self.spreads = spreads[:_FIGURES]
        self.hidden = [] if figures else [*means[_FIGURES:], *spreads[_FIGURES:]]
        axes = [*known, *map(comparison.short, comparison.swept)]
        others = [n for r in results for n in (r.name, r.point.scenario, r.point.condition) if n]
        self._labels = dict(_pairs("--label", labels, dict.fromkeys([*axes, *others])))
        self._units: dict[str, str] = {}
        self._factors: dict[str, float] = {}
        for name, text in _pairs("--unit", units, axes):
            self._units[name], star, factor = text.partition("*")
            try:
                self._factors[name] = values.number(1e-30, 1e30)(factor.strip()) if star else 1
            except ValueError as error:
                raise UsageError(f"--unit {name}={text}: after the *, {error}") from None
            if star and name not in known:
                raise UsageError(f"--unit {name}={text}: a swept value cannot be multiplied")

    def label(self, name: str) -> str:
        return self._labels.get(name, name)

    def heading(self, name: str, unit: str | None = None, default: str | None = None) -> str:
        """Of a column or an axis. `unit` and `default` hold where the user has given none."""
        if name in self._spreads:
            metric, spread = self._spreads[name]
            default = f"{self.label(metric)}:{spread}"
        label = self._labels.get(name, default or name)
        unit = self._units.get(self._unit_from(name), unit)
        return f"{label} ({unit.strip()})" if unit else label

    def factor(self, name: str) -> float:
        return self._factors.get(self._unit_from(name), 1)

    def _unit_from(self, name: str) -> str:
        """A percentile is in the unit of its metric, unless it was given one of its own."""
        metric, spread = self._spreads.get(name, (name, ""))
        return name if name in self._units or spread == "fairness" else metric

    def scaled(self, name: str, found: Estimate | None) -> Estimate | None:
        factor = self.factor(name)
        if found is None:
            return None
        return Estimate(found.mean * factor, found.margin and found.margin * factor, found.count)


def _pairs(flag: str, given: Sequence[str], known: Iterable[str]) -> Iterator[tuple[str, str]]:
    # A name may hold a = itself, so the longest that fits is meant.
    names = sorted(known, key=len, reverse=True)
    for text in given:
        name = next((name for name in names if text.startswith(f"{name}=")), None)
        if name is None:
            if "=" not in text:
                raise UsageError(f"{flag} {text}: expected NAME=TEXT")
            name = text.partition("=")[0]
            raise UsageError(f"{flag} {text}: nothing is called {name}; {suggest(name, names)}")
        yield name, text[len(name) + 1 :]
