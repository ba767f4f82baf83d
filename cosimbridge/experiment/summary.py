"""The tables that end a run or a benchmark."""

from collections.abc import Sequence
from pathlib import Path

from cosimbridge.experiment.comparison import Comparison
from cosimbridge.experiment.digest import RETURN, Digest, StoredEpisode
from cosimbridge.experiment.estimates import Estimate
from cosimbridge.experiment.naming import Naming
from cosimbridge.experiment.result_tables import footnotes, tables
from cosimbridge.experiment.text import estimate, number, plural, print_table, printable
from cosimbridge.nodes import natural_key

_ROWS, _METRICS = 40, 6


def print_summary(folder: Path) -> None:
    comparison = Comparison([folder])
    (digest,) = comparison.runs
    if final := digest.final():
        source = "the last {} of training" if digest.phase == "train" else "{} on unseen seeds"
        _print_nodes(digest, final, source.format(plural(len(final), "episode")))
    print_comparison(comparison)


def print_comparison(comparison: Comparison) -> None:
    naming = Naming(comparison)
    for table in tables(comparison, naming) if comparison.results else ():
        print_table(table.title, table.header, table.rows, labels=table.labels)
    print("", *map(printable, footnotes(comparison, naming)), sep="\n")


def _print_nodes(digest: Digest, episodes: Sequence[StoredEpisode], source: str) -> None:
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
