"""What the transfers of one episode cost, and what came of them."""

import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

FATES = ("delivered", "lost", "left", "unfinished")
#: The names of `NetworkCost.figures`, in the order of a table.
FIGURES = ("transfers", "kB sent", "% delivered", "% lost", "ms to arrive", "staleness")


@dataclass
class NetworkCost:
    """Sums up rows of transfers.csv and rounds.csv."""

    #: Of all transfers, also of those that never arrived.
    bytes_sent: int = 0
    fates: Counter[str] = field(default_factory=Counter)
    #: Of each delivered transfer, in simulated seconds.
    durations: list[float] = field(default_factory=list)
    #: How many merged updates were so many versions old.
    staleness: Counter[int] = field(default_factory=Counter)

    def add_transfer(self, row: Mapping[str, str]) -> None:
        self.bytes_sent += int(row["bytes"])
        self.fates[row["status"]] += 1
        if row["status"] == "delivered":
            self.durations.append(float(row["ended"]) - float(row["sent"]))

    def add(self, other: "NetworkCost") -> None:
        self.bytes_sent += other.bytes_sent
        self.fates += other.fates
        self.durations += other.durations
        self.staleness += other.staleness

    def share(self, fate: str) -> float:
        """In percent."""
        return 100 * self.fates[fate] / self.fates.total()

    def figures(self) -> dict[str, float]:
        """Without the means of which there is no sample."""
        count = self.fates.total()
        found = (
            count,
            self.bytes_sent / 1000,
            self.share("delivered") if count else None,
            self.share("lost") if count else None,
            1000 * statistics.fmean(self.durations) if self.durations else None,
            statistics.fmean(self.staleness.elements()) if self.staleness else None,
        )
        return {name: one for name, one in zip(FIGURES, found, strict=True) if one is not None}
