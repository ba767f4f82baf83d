"""The tables that end a run."""

from collections.abc import Sequence
from pathlib import Path

from cosimbridge.experiment.comparison import Comparison
from cosimbridge.experiment.digest import RETURN, Digest, Episode, Estimate, estimates
from cosimbridge.experiment.text import estimate, number, plural, print_table
from cosimbridge.nodes import natural_key

_ROWS, _METRICS = 40, 6
_SOURCES = {
    "test": "{} on unseen seeds",
    "eval": "{} on unseen seeds",
    "train": "the last {} of training",
}


def print_summary(folder: Path) -> None:
    digest = Digest(folder)
    if final := digest.final():
        source = _SOURCES[final[0].phase].format(plural(len(final), "episode"))
        _print_nodes(digest, final, source)
        _print_methods(digest, final)


def _print_nodes(digest: Digest, episodes: Sequence[Episode], source: str) -> None:
    nodes = {node for episode in episodes for node in episode.shares} - {""}
    order = sorted(nodes, key=lambda node: (node not in digest.team_nodes, natural_key(node)))
    names = sorted({n for e in episodes for node in nodes for n in e.shares[node].metrics})
    rows = []
    for node in order[:_ROWS]:
        shares = [episode.shares[node] for episode in episodes]
        played = [share for share in shares if share.lives]
        row = [node, digest.policies.get(node, ""), "", ""]
        if played:
            row[2] = number(sum(s.steps for s in played) / sum(s.lives for s in played))
            row[3] = estimate(Estimate.of(share.total / share.lives for share in played))
        for name in names[:_METRICS]:
            samples = [share.metrics[name] for share in shares if name in share.metrics]
            count = sum(count for _, count in samples)
            row.append(number(sum(total for total, _ in samples) / count) if count else "")
        rows.append(row)
    header = ["node", "policy", "steps", RETURN, *names[:_METRICS]]
    print_table(f"Each node, over {source}", header, rows, labels=2)
    if len(order) > _ROWS:
        print(f"and {plural(len(order) - _ROWS, 'more node')}, in episodes.csv")
    if len(names) > _METRICS:
        print(f"and {plural(len(names) - _METRICS, 'more figure')}, in metrics.csv")


def _print_methods(digest: Digest, final: Sequence[Episode]) -> None:
    results = [(label, estimates(e.figures() for e in some)) for label, some in digest.methods()]
    title = f"The summed return of {', '.join(digest.team)}, and the network's figures"
    _print_results(title + (" (95% intervals)" if len(final) > 1 else ""), results)


def print_repeats(folders: Sequence[Path]) -> None:
    header, rows, labels = Comparison(folders).table()
    print_table("Means over seeds, with 95% intervals", header, rows, labels=labels)


def _print_results(title: str, results: Sequence[tuple[str, dict[str, Estimate]]]) -> None:
    names = list(results[0][1])[: _METRICS + 1]
    rows = [[label, *(estimate(found.get(name)) for name in names)] for label, found in results]
    print_table(title, ["policy", *names], rows)
