"""Run folders with given returns, for tests of what is computed from them."""

import csv
import json

from cosimbridge.store.tables import COLUMNS

AGENTS = {"agent.a": {"nodes": "n[*]", "policy": "actor-critic"}}


def episode(phase, seed, returns, trained=1, metrics=(), **cells):
    """`returns` is by node, or that of n[0] alone. A metric is (node, name, count, sum)."""
    returns = returns if isinstance(returns, dict) else {"n[0]": returns}
    return {"phase": phase, "seed": seed, "trained": trained, **cells}, returns, metrics


def evaluated(*returns, phase="eval", **cells):
    return [episode(phase, 100 + i, value, **cells) for i, value in enumerate(returns)]


def store(folder, episodes, *, method="m", seed=0, values=None, sections=None, **facts):
    labels = method and {"scenario": "s", "method": method, "values": values or {}}
    record = {
        "format": 1, "name": "s", "mode": "train", "status": "finished", "seed": seed,
        "nodes": None, "team": ["a"], "labels": labels, "versions": {"cosimbridge": "0"},
        "started": "2026-01-01T00:00:00+00:00",
        "scenario": {"simulator": {"kind": "python"}, **AGENTS, **(sections or {})}, **facts,
    }  # fmt: skip
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(record))
    tables = {"episodes": [], "metrics": []}
    for number, (cells, returns, metrics) in enumerate(episodes):
        for node, value in returns.items():
            own = {
                "node": node,
                "declared": node.partition("#")[0],
                "steps": 1,
                "return": value,
                "end": "truncated",
            }
            tables["episodes"].append({"episode": number, **own, **cells})
        for node, name, count, total in metrics:
            own = {"node": node, "name": name, "count": count, "sum": total}
            own |= {"weight": count, "mean": total / count}
            own |= {"phase": cells["phase"], "seed": cells["seed"]}
            tables["metrics"].append({"episode": number, **own})
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS[name].split(","))
            writer.writeheader()
            writer.writerows(rows)
    return folder
