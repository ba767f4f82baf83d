"""What the network does to an upload."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from cosimbridge.errors import UsageError

#: The metrics by which a simulator reports a node's uplink: seconds, and a probability.
DELAY, LOSS = "federation.upload_delay", "federation.upload_loss"


@dataclass(frozen=True, kw_only=True)
class Uplink:
    """`loss` is a probability, `bandwidth` is in bits a second, and `deadline` in seconds.

    An upload that takes longer than the deadline is late by one round for each further deadline
    that it needs. With `late="merge"` it then counts (1 + age)^-staleness as much, and its
    client sends no other until it has arrived.
    """

    loss: float = 0.0
    bandwidth: float | None = None
    deadline: float | None = None
    late: str = "drop"
    staleness: float = 1.0

    def __post_init__(self) -> None:
        above_zero = all(x is None or x > 0 for x in (self.bandwidth, self.deadline))
        if not (0 <= self.loss <= 1 and above_zero and self.staleness >= 0):
            raise UsageError(f"a loss is from 0 to 1, and the rest above 0, unlike in {self}")
        if self.late not in ("drop", "merge"):
            raise UsageError(f"late is drop or merge, not {self.late!r}")

    def without_effect(self, reported: Mapping[str, float]) -> str | None:
        """A warning, if a setting or a reported figure cannot bear on an upload."""
        timed = DELAY in reported or self.bandwidth
        if timed and not self.deadline:
            what = f"the metric {DELAY}" if DELAY in reported else "bandwidth"
            return f"{what} has no effect on the federation without a deadline"
        if self.deadline and not timed:
            return f"deadline has no effect on an upload with no bandwidth and no metric {DELAY}"
        return None

    def age(self, size: int, reported: Mapping[str, float], dice: float) -> int | None:
        """How many rounds late `size` bytes arrive, or None if they are lost."""
        if dice < reported.get(LOSS, self.loss):
            return None
        delay = reported.get(DELAY, 8 * size / self.bandwidth if self.bandwidth else 0.0)
        return max(math.ceil(min(delay / self.deadline, 1e9)) - 1, 0) if self.deadline else 0
