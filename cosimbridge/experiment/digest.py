"""Reads a run folder into the figures that summaries and reports show."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cosimbridge.errors import ScenarioError
from cosimbridge.experiment.folder import read_record
from cosimbridge.experiment.tables import read_rows

#: The name under which the team's return stands among the network's figures.
RETURN = "return"

# Student's t at 97.5%, by degrees of freedom from 1.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


@dataclass(frozen=True)
class Estimate:
    mean: float
    #: Half the width of the 95% confidence interval. None for a single value.
    margin: float | None
    count: int

    @classmethod
    def of(cls, values: Iterable[float]) -> "Estimate":
        values = list(values)
        count, mean = len(values), statistics.fmean(values)
        if count < 2:
            return cls(mean, None, count)
        spread = math.sqrt(math.fsum((v - mean) ** 2 for v in values) / (count - 1))
        return cls(mean, _student(count - 1) * spread / math.sqrt(count), count)


def _student(freedom: int) -> float:
    if freedom <= len(_T):
        return _T[freedom - 1]
    # The Cornish-Fisher series, which from here on is right to three decimals.
    return 1.959964 + 2.372271 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3


@dataclass
class Share:
    """What a fixed node, or all lives of an open-ended pattern, had of one episode."""

    lives: int = 0
    steps: int = 0
    total: float = 0.0
    #: By name: the sum and the count of the samples.
    metrics: dict[str, list[float]] = field(default_factory=dict)


@dataclass
class Episode:
    number: int
    phase: str
    baseline: str
    trained: int
    team_return: float = 0.0
    #: By declared node; "" has the whole network's metrics.
    shares: dict[str, Share] = field(default_factory=lambda: defaultdict(Share))

    def figures(self) -> dict[str, float]:
        """The team's return, and each metric's mean: over the network, or else over all nodes."""
        pooled: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for share in self.shares.values():
            for name, (total, count) in share.metrics.items():
                pooled[name][0] += total
                pooled[name][1] += count
        pooled.update(self.shares[""].metrics if "" in self.shares else {})
        means = {name: total / count for name, (total, count) in sorted(pooled.items())}
        if RETURN in means:
            means[f"{RETURN} (metric)"] = means.pop(RETURN)
        return {RETURN: self.team_return, **means}


class Digest:
    def __init__(self, folder: Path) -> None:
        self.folder, self.record = folder, read_record(folder)
        self.team: Sequence[str] = self.record.get("team", ())
        #: By declared node.
        self.policies: dict[str, str] = {}
        self.team_nodes: set[str] = set()
        self._episodes: dict[int, Episode] = {}
        try:
            self._read()
        except ValueError as error:
            raise ScenarioError(f"a table in {folder} is damaged: {error}") from None
        self.episodes = list(self._episodes.values())

    def _read(self) -> None:
        declared: dict[str, str] = {}
        for row in read_rows(self.folder, "episodes"):
            number = int(row["episode"])
            if number not in self._episodes:
                where = row["phase"], row["baseline"], int(row["trained"])
                self._episodes[number] = Episode(number, *where)
            episode, node = self._episodes[number], row["declared"]
            declared[row["node"]] = node
            share = episode.shares[node]
            share.lives += 1
            share.steps += int(row["steps"])
            share.total += float(row["return"])
            if row["agent"] in self.team:
                episode.team_return += float(row["return"])
                self.team_nodes.add(node)
            if not row["baseline"] and (row["agent"] or node not in self.policies):
                self.policies[node] = row["policy"]
        for row in read_rows(self.folder, "metrics"):
            if found := self._episodes.get(int(row["episode"])):
                share = found.shares[declared.get(row["node"], row["node"])]
                entry = share.metrics.setdefault(row["name"], [0.0, 0.0])
                entry[0] += float(row["sum"])
                entry[1] += int(row["count"])

    def of_phase(self, phase: str) -> list[Episode]:
        return [episode for episode in self.episodes if episode.phase == phase]

    def final(self) -> list[Episode]:
        """The episodes that stand for the result: the test, the last evaluation, or else the
        last tenth of training."""
        if tested := self.of_phase("test"):
            return tested
        trained = self.of_phase("train")
        done = trained[-1].trained if trained else 0
        if evaluated := [e for e in self.of_phase("eval") if e.trained == done]:
            return evaluated
        return trained[-max(len(trained) // 10, 5) :]

    def baselines(self) -> dict[str, list[Episode]]:
        found = defaultdict(list)
        for episode in self.of_phase("baseline"):
            found[episode.baseline].append(episode)
        return dict(found)

    def methods(self) -> list[tuple[str, list[Episode]]]:
        """The run's own result, then each baseline's. Nothing if no episode has finished."""
        final = self.final()
        return [(self.method, final), *self.baselines().items()] if final else []

    @property
    def method(self) -> str:
        """A short name for how the team's nodes are controlled."""
        sections, names = self.record["scenario"], []
        for agent in self.team:
            keys = sections.get(f"agent.{agent}", {})
            names.append(keys.get("policy", "simulator").strip("\"'"))
            if keys.get("control", "").lower() == "joint":
                names[-1] += " (joint)"
            elif keys.get("share", "").lower() in ("yes", "true", "on", "1"):
                names[-1] += " (shared)"
        strategy = sections.get("federation", {"strategy": "none"}).get("strategy", "fedavg")
        joined = " + ".join(dict.fromkeys(names)) or "simulator"
        return joined if strategy.lower() == "none" else f"{joined}, {strategy}"


def estimates(samples: Iterable[dict[str, float]]) -> dict[str, Estimate]:
    values = defaultdict(list)
    for sample in samples:
        for name, value in sample.items():
            values[name].append(value)
    return {name: Estimate.of(some) for name, some in values.items()}


def means(episodes: Iterable[Episode]) -> dict[str, float]:
    return {name: found.mean for name, found in estimates(e.figures() for e in episodes).items()}
