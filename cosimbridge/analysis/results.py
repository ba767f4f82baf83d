"""What one method scored, and its paired difference from another."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from cosimbridge.analysis.estimates import Estimate, estimates, means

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
    #: Tells it apart from a baseline of the same name in another setting.
    suffix: str = ""
    reference: "Result | None" = None

    @property
    def name(self) -> str:
        return self.method + self.suffix

    @functools.cached_property
    def samples(self) -> dict[int, dict[str, float]]:
        """Each seed counts once, with its mean. Ask only once all episodes are in."""
        return {seed: means(own.values()) for seed, own in sorted(self.episodes.items())}

    def figures(self, *, over_episodes: bool = False) -> dict[str, Estimate]:
        if over_episodes:
            return estimates(one for own in self.episodes.values() for one in own.values())
        return estimates(self.samples.values())

    def differences(self, *, over_episodes: bool = False) -> dict[str, Estimate]:
        """This minus the reference, in the episodes that both have played to their end."""
        paired = [some for some in map(list, self._paired()) if some]
        if over_episodes:
            return estimates(one for some in paired for one in some)
        return estimates(map(means, paired))

    def _paired(self) -> Iterator[Iterable[Figures]]:
        theirs = self.reference.episodes if self.reference else {}
        for seed in sorted(self.episodes.keys() & theirs.keys()):
            own, other = self.episodes[seed], theirs[seed]
            yield [_minus(own[key], other[key]) for key in own if key in other]


def _minus(a: Figures, b: Figures) -> Figures:
    return {name: a[name] - b[name] for name in a if name in b}
