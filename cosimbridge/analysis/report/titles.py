"""What a point is called in a figure."""

from cosimbridge.analysis.comparison import Comparison
from cosimbridge.analysis.naming import Naming
from cosimbridge.analysis.result_tables import PHASES
from cosimbridge.analysis.results import Point


def title_of(point: Point, comparison: Comparison, naming: Naming, *, phase: bool = True) -> str:
    """Names only what tells the point apart from the others."""
    points = [result.point for result in comparison.results]
    parts = [naming.label(point.scenario)] if len({p.scenario for p in points}) > 1 else []
    parts += [f"{naming.heading(comparison.short(key))} = {value}" for key, value in point.values]
    if phase and len({p.phase for p in points}) > 1:
        parts.append(PHASES[point.phase])
    return ", ".join(filter(None, [*parts, naming.label(point.condition)]))
