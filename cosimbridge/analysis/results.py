"""What one method scored, and its paired difference from another."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cosimbridge.analysis.estimates import Estimate, estimates, means
from cosimbridge.analysis.stored_run import RETURN, SPREADS
from cosimbridge.analysis.task_curve import TaskCurve

# As a share of a return.
_NOTABLE = 0.01

Figures = Mapping[str, float]


@dataclass(frozen=True)
class Point:
    """What methods must have in common to be compared."""

    scenario: str
    #: The swept keys, with their values.
    values: tuple[tuple[str, str], ...]
    #: Whose seeds were played: train, eval or test.
    phase: str
    #: Empty for all conditions together.
    condition: str = ""


@dataclass(eq=False)
class Result:
    """One method's episodes at one point."""

    point: Point
    method: str
    #: It is a baseline that some runs have played beside their own method.
    baseline: bool
    #: All that decides what a baseline scores in this method's runs.
    setting: str
    #: By the run's seed, then by the episode's seed and condition.
    episodes: dict[int, Mapping[tuple[int, str], Figures]] = field(default_factory=dict)
    #: By the run's seed: which training its policies are from. Empty if they do not learn.
    trainings: dict[int, int | str] = field(default_factory=dict)
    #: By the run's seed: the folder that has those episodes, and their numbers in it.
    places: dict[int, tuple[Path, list[int]]] = field(default_factory=dict)
    #: With a task, by the run's seed.
    curves: dict[int, TaskCurve] = field(default_factory=dict)
    #: Tells it apart from a baseline of the same name in another setting.
    suffix: str = ""
    reference: "Result | None" = None

    @property
    def name(self) -> str:
        return self.method + self.suffix

    @functools.cached_property
    def samples(self) -> dict[int, dict[str, float]]:
        """Each trained run counts once, with its mean, under the first seed that played it.

        Ask only once all episodes are in.
        """
        return {
            seeds[0]: means(means(self.episodes[seed].values()) for seed in seeds)
            for seeds in self._by_training(self.episodes)
        }

    @property
    def is_trained_once(self) -> bool:
        return len(set(self.trainings.values())) == 1

    def figures(self, *, over_episodes: bool = False) -> dict[str, Estimate]:
        if over_episodes:
            return estimates(one for own in self.episodes.values() for one in own.values())
        return estimates(self.samples.values())

    def parts(self) -> "Result":
        """With a task: its figures are the clients of a mean round, by their status."""
        rounds = {seed: curve.per_round() for seed, curve in self.curves.items()}
        none = {status: 0.0 for each in rounds.values() for status in each}
        return replace(self, episodes={s: {(s, ""): none | own} for s, own in rounds.items()})

    def partial_figures(self) -> list[str]:
        """The metrics that only some of the episodes have."""
        episodes = [one for own in self.episodes.values() for one in own.values()]
        counts, spreads = Counter(n for one in episodes for n in one), [f":{s}" for s in SPREADS]
        names = (name for name, count in counts.items() if count < len(episodes))
        return [name for name in names if not name.endswith(tuple(spreads))]

    def differences(self, *, over_episodes: bool = False) -> dict[str, Estimate]:
        """This minus the reference, in the episodes that both have played to their end."""
        if not self.reference:
            return {}
        paired, sides = self._paired(self.reference), (self, self.reference)
        if over_episodes:
            found = _over_episodes(paired)
            # Episodes cannot tell how much of a difference is the luck of one training.
            learns = any(side.trainings for side in sides)
            return {n: replace(e, margin=None) for n, e in found.items()} if learns else found
        groups = min((side._by_training(paired) for side in sides), key=len)
        return estimates(means(means(paired[seed]) for seed in seeds) for seeds in groups)

    def loses_to(self, other: "Result") -> bool:
        """Whether its return is notably lower in the episodes that both played, and not by luck."""
        gap = _over_episodes(self._paired(other)).get(RETURN)
        if gap is None:
            return False
        return -gap.mean > max(gap.margin or 0, _NOTABLE * abs(other.figures()[RETURN].mean))

    def _paired(self, reference: "Result") -> dict[int, list[Figures]]:
        paired = {}
        for seed in self.episodes.keys() & reference.episodes.keys():
            own, other = self.episodes[seed], reference.episodes[seed]
            if some := [_minus(own[key], other[key]) for key in own if key in other]:
                paired[seed] = some
        return paired

    def _by_training(self, seeds: Iterable[int]) -> list[list[int]]:
        """Tests of one trained run are one sample. Without learning, each seed is one."""
        groups = defaultdict(list)
        for seed in sorted(seeds):
            groups[self.trainings.get(seed, seed)].append(seed)
        return list(groups.values())


def _over_episodes(paired: Mapping[int, list[Figures]]) -> dict[str, Estimate]:
    return estimates(one for some in paired.values() for one in some)


def _minus(a: Figures, b: Figures) -> Figures:
    return {name: a[name] - b[name] for name in a if name in b}
