"""Reads a run folder into the figures that summaries and reports show."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cosimbridge.analysis.network_cost import NetworkCost
from cosimbridge.analysis.task_curve import TaskCurve, read_curves
from cosimbridge.core.seeds import episode_seed
from cosimbridge.errors import ScenarioError
from cosimbridge.settings import rounds, values
from cosimbridge.store.checkpoints import is_tested, run_of
from cosimbridge.store.folder import TEST, read_record
from cosimbridge.store.tables import read_rows

#: The name under which the team's return stands among the network's figures.
RETURN = "return"
#: What is known of a metric beside its mean. Such a figure is named as in delay:p95.
SPREADS = "p95", "p99", "fairness"


def figure_name(metric: str) -> str:
    return f"{RETURN} (metric)" if metric == RETURN else metric


@dataclass
class NodeTotals:
    """What a fixed node, or all lives of an open-ended pattern, had of one episode."""

    lives: int = 0
    steps: int = 0
    total: float = 0.0
    #: By name: the sum and the weight of the samples.
    metrics: dict[str, list[float]] = field(default_factory=dict)


@dataclass
class StoredEpisode:
    """One episode, as the tables have it."""

    number: int
    phase: str
    baseline: str
    trained: int
    seed: int
    condition: str
    crashed: bool = False
    #: Its agents gave up a node of the team before the end.
    stopped: bool = False
    team_return: float = 0.0
    #: By declared node; "" has the whole network's metrics.
    shares: dict[str, NodeTotals] = field(default_factory=lambda: defaultdict(NodeTotals))
    network: NetworkCost = field(default_factory=NetworkCost)
    #: By the metric's name, and then by one of SPREADS.
    spreads: dict[str, dict[str, float]] = field(default_factory=dict)
    #: With a task, the first episode of a method stands for all of them, and has this.
    curve: TaskCurve | None = None

    def figures(self) -> dict[str, float]:
        """The team's return, and each metric's figures: over the network, or else all nodes."""
        pooled: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for share in self.shares.values():
            for name, (total, weight) in share.metrics.items():
                pooled[name][0] += total
                pooled[name][1] += weight
        pooled.update(self.shares[""].metrics if "" in self.shares else {})
        found = {figure_name(n): total / weight for n, (total, weight) in sorted(pooled.items())}
        for name, spreads in sorted(self.spreads.items()):
            for spread, value in spreads.items():
                found.setdefault(f"{figure_name(name)}:{spread}", value)
        if self.curve:
            own = self.curve.figures()
            return own | {
                k: v for k, v in found.items() if k not in own and len(self.curve.episodes) == 1
            }
        return {RETURN: self.team_return, **found}


class StoredRun:
    """One run's episodes. `in_team` says whose returns are summed."""

    def __init__(self, folder: Path, in_team: Callable[[str], bool]) -> None:
        self.folder, self.record = folder, read_record(folder)
        #: By declared node.
        self.policies: dict[str, str] = {}
        self.team_nodes: set[str] = set()
        #: The metrics that have more than one sample in some episode, and so a distribution.
        self.sampled: set[str] = set()
        #: Its clients train on data, so its results are evaluations, and not returns.
        self.is_supervised = bool(self.record.get("supervised"))
        #: The metrics with values other than 0 and 1. Of the rest, the mean says all.
        self.varied: set[str] = set()
        try:
            episodes = list(self._read(in_team).values())
        except ValueError as error:
            raise ScenarioError(f"a table in {folder} is damaged: {error}") from None
        self.trained = max((episode.trained for episode in episodes), default=0)
        # Agents that always stop early have no other episodes to show.
        stops_count = all(episode.crashed or episode.stopped for episode in episodes)
        self.episodes: list[StoredEpisode] = []
        #: These did not reach their end, and are in no mean.
        self.cut_short: list[StoredEpisode] = []
        for episode in episodes:
            cut = episode.crashed or (episode.stopped and not stops_count)
            (self.cut_short if cut else self.episodes).append(episode)
        phases = {e.phase for e in episodes if e.phase != "eval" or e.trained == self.trained}
        #: The phase whose episodes stand for the run's result.
        self.phase = next((phase for phase in ("test", "eval") if phase in phases), "train")
        if self.is_supervised:
            self._read_curves(episodes)
        #: A benchmark's test of this run.
        self.test = StoredRun(folder / TEST, in_team) if is_tested(folder) else None

    def _read(self, in_team: Callable[[str], bool]) -> dict[int, StoredEpisode]:
        episodes: dict[int, StoredEpisode] = {}
        declared: dict[str, str] = {}
        # A spreadsheet may have sorted them otherwise.
        for row in sorted(read_rows(self.folder, "episodes"), key=_place):
            number = int(row["episode"])
            if number not in episodes:
                where = row["phase"], row["baseline"], int(row["trained"]), int(row["seed"])
                episodes[number] = StoredEpisode(number, *where, row["condition"])
            episode, node = episodes[number], row["declared"]
            episode.crashed |= "crashed" in (row["episode_end"], row["end"])
            if not node:
                continue
            declared[row["node"]] = node
            share = episode.shares[node]
            share.lives += 1
            share.steps += int(row["steps"])
            share.total += float(row["return"])
            if in_team(row["node"]):
                episode.team_return += float(row["return"])
                episode.stopped |= row["end"] == "stopped"
                self.team_nodes.add(node)
            if not row["baseline"] and (row["agent"] or node not in self.policies):
                self.policies[node] = row["policy"]
        # A task's whole training is often one episode, so that shows while it is not over.
        if self.is_supervised and not episodes and any(read_rows(self.folder, "evaluations")):
            episodes[0] = self._first_episode()
        for row in read_rows(self.folder, "metrics"):
            if (found := episodes.get(int(row["episode"]))) and (weight := float(row["weight"])):
                share = found.shares[declared.get(row["node"], row["node"])]
                entry = share.metrics.setdefault(row["name"], [0.0, 0.0])
                entry[0] += float(row["mean"]) * weight
                entry[1] += weight
                if {float(row["min"]), float(row["max"])} - {0, 1}:
                    self.varied.add(figure_name(row["name"]))
        self._read_spreads(episodes)
        for row in read_rows(self.folder, "transfers"):
            if found := episodes.get(int(row["episode"])):
                found.network.add_transfer(row)
        for row in read_rows(self.folder, "rounds"):
            if row["staleness"] and (found := episodes.get(int(row["episode"]))):
                found.network.staleness[int(row["staleness"])] += 1
        return episodes

    def _first_episode(self) -> StoredEpisode:
        keys, seed = self.record["scenario"], episode_seed(self.record["seed"], 0)
        if keys["federation"].get("flower") and "perfect" in keys.get("run", {}).get(
            "baselines", ""
        ):
            return StoredEpisode(0, "baseline", "perfect", 0, seed, "")
        return StoredEpisode(0, "train", "", 1, seed, "")

    def _read_spreads(self, episodes: Mapping[int, StoredEpisode]) -> None:
        several = set()
        for row in read_rows(self.folder, "distributions"):
            if found := episodes.get(int(row["episode"])):
                cells = {spread: float(row[spread]) for spread in SPREADS}
                found.spreads[row["name"]] = {s: x for s, x in cells.items() if not math.isnan(x)}
                if int(row["count"]) > 1:
                    several.add(row["name"])
                if {cells["p95"], cells["p99"]} - {0, 1}:
                    self.varied.add(figure_name(row["name"]))
        for episode in episodes.values():
            episode.spreads = {n: own for n, own in episode.spreads.items() if n in several}
        self.sampled = set(map(figure_name, several))

    def _read_curves(self, episodes: Iterable[StoredEpisode]) -> None:
        keys, played = self.record["scenario"]["federation"], defaultdict(list)
        for episode in episodes:
            # A run that has got more episodes has played its baselines again. Those of a Flower
            # app come before all training.
            if not episode.baseline or episode.trained in (0, self.trained):
                played[episode.baseline].append(episode)
        curves = []
        for some in played.values():
            numbers = [episode.number for episode in some]
            curves.append(TaskCurve(numbers, rounds.target(keys.get("target", "none"))))
            for episode in [episode for episode in some if not episode.crashed][:1]:
                episode.curve = curves[-1]
        is_hierarchy = values.text(keys.get("topology", "star")).lower() == "hierarchy"
        server = values.text(keys.get("server", "cloud")) if is_hierarchy else None
        read_curves(self.folder, curves, server)

    def of_phase(self, phase: str) -> list[StoredEpisode]:
        found = [episode for episode in self.episodes if episode.phase == phase]
        return found if phase == "train" else _once(found)

    def final(self) -> list[StoredEpisode]:
        """The test, the last evaluation, or else the last tenth of training."""
        episodes = self.of_phase(self.phase)
        if self.is_supervised:
            return [episode for episode in episodes if episode.curve]
        if self.phase != "train":
            return [episode for episode in episodes if episode.trained == self.trained]
        count = max(len(episodes) // 10, 5, len({episode.condition for episode in episodes}))
        return episodes[-count:]

    def bytes_until(self, trained: int, *, sent: bool) -> int:
        """Sent or asked for in so many episodes of training, also in those that were cut short."""
        costs = (e.network for e in (*self.episodes, *self.cut_short) if e.trained <= trained)
        return sum(cost.bytes_sent if sent else cost.bytes_asked for cost in costs)

    def baselines(self) -> dict[str, list[StoredEpisode]]:
        found = defaultdict(list)
        for episode in self.of_phase("baseline"):
            if episode.curve or not self.is_supervised:
                found[episode.baseline].append(episode)
        return dict(found)

    @property
    def training(self) -> int | str | None:
        """What tells the training behind its figures from another. None if nothing learns."""
        record = self.record
        if not record.get("learns"):
            return None
        if self.trained or not record.get("source"):
            return int(record["seed"])
        if (seed := record["source_seed"]) is not None:
            return int(seed)
        return str(record["source_checksum"] or run_of(self.folder / record["source"]))

    @property
    def method(self) -> str:
        """A short name for how the team's nodes are controlled."""
        sections, names = self.record["scenario"], []
        for agent in self.record.get("team", ()):
            keys = sections.get(f"agent.{agent}", {})
            names.append(values.text(keys.get("policy", "simulator")))
            if values.text(keys.get("control", "separate")).lower() == "joint":
                names[-1] += " (joint)"
            elif values.flag(keys.get("share", "no")):
                names[-1] += " (shared)"
        federation = sections.get("federation", {"strategy": "none"})
        strategy = values.text(federation.get("strategy", "fedavg"))
        if self.is_supervised:
            if "flower" in federation:
                return Path(values.text(federation["flower"])).name or "flower"
            return "alone" if strategy.lower() == "none" else strategy
        joined = " + ".join(dict.fromkeys(names)) or "simulator"
        return joined if strategy.lower() == "none" else f"{joined}, {strategy}"


def _place(row: Mapping[str, str]) -> tuple[int, str]:
    return int(row["episode"]), row["node"]


def _once(episodes: Iterable[StoredEpisode]) -> list[StoredEpisode]:
    """After an episode in which no agent is asked, the next seed is played, and so twice."""
    return list({(e.trained, e.baseline, e.seed, e.condition): e for e in episodes}.values())
