"""An episode's metrics as rows of metrics.csv and distributions.csv."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from cosimbridge.messages import EpisodeResult
from cosimbridge.metrics import Distribution, Metric, fairness
from cosimbridge.nodes import natural_key

_TAILS = 0.95, 0.99
_POINTS = 100


def metric_rows(result: EpisodeResult, head: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """`head` has the cells that say which episode it is."""
    for node in sorted(result.metrics, key=natural_key):
        for name, m in sorted(result.metrics[node].items()):
            figures = m.count, m.mean, m.sum, m.min, m.max, m.last
            tails = m.distribution.quantiles(_TAILS)
            yield *head, node, name, *figures, result.condition, result.end, m.weight, *tails


def distribution_rows(result: EpisodeResult, head: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Each is of the whole network's samples, or else of all nodes' together."""
    by_name: dict[str, dict[str, Metric]] = defaultdict(dict)
    for node in sorted(result.metrics):
        for name, metric in result.metrics[node].items():
            if metric.weight:
                by_name[name][node] = metric
    for name, nodes in sorted(by_name.items()):
        parts, pooled = [nodes[""]] if "" in nodes else list(nodes.values()), Distribution()
        for part in parts:
            pooled.extend(part.distribution.values, part.distribution.weights)
        count = sum(part.count for part in parts)
        size = min(count, _POINTS) if all(p.weight == p.count for p in parts) else _POINTS
        p95, p99, *points = pooled.quantiles([*_TAILS, *((i + 0.5) / size for i in range(size))])
        points = [float(f"{x:.6g}") for x in (points if points[0] < points[-1] else points[:1])]
        index = fairness([metric.mean for node, metric in nodes.items() if node])
        text = json.dumps(points, separators=(",", ":"))
        yield *head, name, count, p95, p99, index, text, result.condition, result.end
