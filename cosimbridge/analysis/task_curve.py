"""What the rounds of a task have come to: the evaluations, their cost, and who took part."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cosimbridge.settings.rounds import ScoreTarget
from cosimbridge.store.tables import read_rows

#: The names of the figures that say what the target has cost end like this.
TO_TARGET = " to target"
#: The figures that need a count of all bytes.
OF_BYTES = (f"MB{TO_TARGET}", "MB to last model")
_NOT_CHOSEN = ("unsampled", "unreachable", "busy", "alone")


@dataclass
class Score:
    """One evaluation, with the simulated seconds, bytes and energy of all episodes until then."""

    round: int
    seconds: float
    #: None if the model has not counted all of them.
    bytes: int | None
    joules: float | None
    figures: dict[str, float] = field(default_factory=dict)


@dataclass
class TaskCurve:
    """Of one method in one run."""

    episodes: Sequence[int]
    target: ScoreTarget | None
    scores: list[Score] = field(default_factory=list)
    #: How often a client's part in a round has ended in each way.
    parts: Counter[str] = field(default_factory=Counter)
    rounds: set[int] = field(default_factory=set)

    @property
    def names(self) -> list[str]:
        """Of the task's figures, with the target's first."""
        names = list(dict.fromkeys(name for score in self.scores for name in score.figures))
        names.sort(key=lambda name: name.startswith("training."))  # What the clients have said.
        return sorted(names, key=lambda name: not (self.target and name == self.target.name))

    @property
    def has_bytes(self) -> bool:
        return all(score.bytes is not None for score in self.scores)

    def figures(self) -> dict[str, float]:
        """What has not reached the target has needed an infinite time for it."""
        count = len(self.rounds)
        rounds = {"rounds": count, "updates a round": self.parts["merged"] / max(count, 1)}
        if not self.scores:
            return rounds if count else {}
        last = {name: value for score in self.scores for name, value in score.figures.items()}
        found = {name: last[name] for name in self.names[:1]}
        if target := self.target:
            first = next((score for score in self.scores if target.is_met(score.figures)), None)
            costs = self._costs(first or self.scores[-1])
            found |= {f"{k}{TO_TARGET}": cost if first else math.inf for k, cost in costs.items()}
        found |= {name: last[name] for name in self.names} | rounds
        totals = self._costs(self.scores[-1])
        return found | {f"{k} to last model": totals[k] for k in ("MB", "J") if k in totals}

    def _costs(self, score: Score) -> dict[str, float]:
        costs = {"s": score.seconds, "rounds": score.round}
        costs |= {"MB": (score.bytes or 0) / 1e6} if self.has_bytes else {}
        return costs | ({} if self.scores[-1].joules is None else {"J": score.joules or 0.0})

    def per_round(self) -> dict[str, float]:
        """The clients of a mean round, by how their part has ended."""
        return {status: count / len(self.rounds) for status, count in self.parts.items()}


def status_order(status: str) -> tuple[bool, bool, str]:
    return status != "merged", status in _NOT_CHOSEN, status


def read_curves(folder: Path, curves: list[TaskCurve], top: str | None) -> None:
    """Fills them. What goes to the `top` of a hierarchy is from no client."""
    of_episode = {episode: curve for curve in curves for episode in curve.episodes}
    scores: dict[tuple[int, int, float, float], Score] = {}
    for row in read_rows(folder, "evaluations"):
        episode, number = int(row["episode"]), int(row["round"])
        if episode in of_episode:
            seconds = float(row["seconds"] or row["sim_time"])
            sent = int(row["bytes"]) if row["bytes"] else None
            score = Score(number, seconds, sent, float(row["joules"]) if row["joules"] else None)
            key = episode, number, seconds, math.inf if sent is None else sent
            score = scores.setdefault(key, score)
            score.figures[row["name"]] = float(row["value"] or "nan")
    # A spreadsheet may have sorted them otherwise.
    for (episode, *_), score in sorted(scores.items(), key=lambda pair: pair[0]):
        of_episode[episode].scores.append(score)
    for row in read_rows(folder, "rounds"):
        if (curve := of_episode.get(int(row["episode"]))) and row["aggregator"] != top:
            curve.parts[row["status"]] += 1
            curve.rounds.add(int(row["round"]))
