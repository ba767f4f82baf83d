"""What a policy reports about its learning."""

from collections.abc import Mapping


class Figures:
    """The means of the figures that `observe` has returned."""

    def __init__(self) -> None:
        #: Each figure's sum and count.
        self.sums: dict[str, list[float]] = {}

    def add(self, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            entry = self.sums.setdefault(name, [0.0, 0])
            entry[0] += value
            entry[1] += 1

    def means(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.sums.items()}
