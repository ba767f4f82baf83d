"""Tries out the model of a run with a task: a few rounds of a stand-in, twice with one seed."""

import itertools
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cosimbridge.analysis.terminal import print_table
from cosimbridge.federated.tasks import Client, Fit
from cosimbridge.launch.conditions import condition_names
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.packing import pack
from cosimbridge.scenario import Scenario
from cosimbridge.store.folder import read_record
from cosimbridge.store.tables import read_rows
from cosimbridge.training.job import Job
from cosimbridge.training.runner import run

#: The keys of [federation] that say what the model has to carry, and between whom.
NETWORK_KEYS = (
    "clients", "server", "network", "loss", "bandwidth", "broadcast", "model_size", "topology",
    "aggregators", "clients_per_round", "fraction", "period", "compute_time", "deadline",
)  # fmt: skip
# The run ends when so many rounds have changed the model, or with the episode.
_MERGES = 3

_Row = dict[str, str]


class StandInTask:
    """A task of 10 kB whose model counts the merges. Its figure sums a client's facts up."""

    def __init__(self, *, seed: int) -> None:
        pass

    def initial_weights(self) -> Weights:
        return {"merges": np.zeros(1250)}

    def fit(self, client: Client, weights: Weights) -> Fit:
        facts = zlib.crc32(pack(dict(client.facts)))
        return Fit({"merges": weights["merges"] + 1}, samples=1, figures={"facts": facts})

    def evaluate(self, weights: Weights) -> dict[str, float]:
        return {"merges": float(weights["merges"][0])}


def check_rounds(scenario: Scenario, seed: int) -> list[str]:
    """Prints what the rounds came to, and returns the problems. What stops a run stops this too."""
    problems = []
    with tempfile.TemporaryDirectory(prefix="cosim-check-") as home:
        folders = (Path(home, str(number)) for number in itertools.count())
        for place, condition in enumerate(condition_names(scenario, "train") or [""]):
            trial = _with_stand_in(scenario, seed, condition)
            run(Job(scenario=trial, out=(first := next(folders))))
            _print_transfers(first, seed, condition)
            problems += [f"Warning: {text}" for text in read_record(first)["warnings"]]
            if not place:
                run(Job(scenario=trial, out=(second := next(folders))))
                problems += itertools.islice(_differences(first, second), 1)
    return list(dict.fromkeys(problems))


def _with_stand_in(scenario: Scenario, seed: int, condition: str) -> Scenario:
    sections = scenario.to_dict()
    own = {key: value for key, value in sections["federation"].items() if key in NETWORK_KEYS}
    own |= {
        "task": f"{__name__}:StandInTask",
        "target": f"merges >= {_MERGES}",
        "stop_at_target": "yes",
    }
    assert scenario.federation
    own["network"] = scenario.federation.network
    kept = {name: keys for name, keys in sections.items() if not name.startswith("federation")}
    kept |= {"federation": own, "run": {"seed": str(seed)}}
    kept["run"] |= {"train_on": condition} if condition else {}
    return Scenario.from_dict(kept, scenario.folder)


def _print_transfers(folder: Path, seed: int, condition: str) -> None:
    counts = Counter((row["kind"], row["status"]) for row in read_rows(folder, "transfers"))
    title = f"The transfers of a stand-in task's first rounds, with seed {seed}"
    title += f", under the condition {condition}" if condition else ""
    rows = [[*names, f"{count:,}"] for names, count in sorted(counts.items())]
    print_table(title, ["kind", "status", "transfers"], rows, labels=2)


def _differences(first: Path, second: Path) -> Iterator[str]:
    for table in ("transfers", "rounds", "evaluations"):
        pairs = itertools.zip_longest(read_rows(first, table), read_rows(second, table))
        for one, two in pairs:
            if one != two:
                yield (
                    f"One seed gave two different episodes. {_describe(table, one, two)}. Seed "
                    "every random generator from the connection's seed, and keep no state from one "
                    "episode to the next."
                )


def _describe(table: str, one: _Row | None, two: _Row | None) -> str:
    if not (one and two):
        return f"One has more {table}"
    column = next(column for column in one if one[column] != two[column])
    when = f"At {float(one.get('sim_time') or one['sent']):g} s"
    if one.get("name") == "training.facts" and column == "value":
        return f"{when}, the clients had reported other facts"
    return f"{when}, {column} in {table}.csv was {one[column]}, and then {two[column]}"
