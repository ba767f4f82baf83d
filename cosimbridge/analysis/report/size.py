"""How large a report's figures are."""

import math
import re
from dataclasses import dataclass

from cosimbridge.errors import UsageError

# In inches. The named widths are those of IEEE's two-column papers.
_NAMED = {"column": "3.5in", "page": "7.16in"}
_INCHES = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}
_LEAST, _MOST = 1, 40
_SIZE = re.compile(r"(\d+\.?\d*)(?:\s*x\s*(\d+\.?\d*))?\s*(in|cm|mm|pt)", re.ASCII)


@dataclass(frozen=True)
class Size:
    """A figure's size in inches. Without a height, each gets what its panels need."""

    width: float = 8.4
    height: float | None = None

    @classmethod
    def read(cls, text: str) -> "Size":
        word = text.strip().lower()
        match = _SIZE.fullmatch(_NAMED.get(word, word))
        if not match:
            raise UsageError(f"--size {text}: expected column, page, or such as 8.4cm or 3.5x2.4in")
        sides = [float(side) * _INCHES[match[3]] for side in match.groups()[:2] if side]
        if not all(_LEAST <= side <= _MOST for side in sides):
            raise UsageError(f"--size {text}: each side must be {_LEAST} to {_MOST} inches")
        return cls(*sides)

    @property
    def narrow(self) -> bool:
        return self.width < 5

    def grid(self, panels: int) -> tuple[int, int]:
        """Rows and columns."""
        columns = panels if panels <= 3 else 2 if panels == 4 else 3
        if self.narrow:
            columns = 1 if panels <= 3 else 2
        return math.ceil(panels / columns), columns

    def inches(self, panels: int) -> tuple[float, float]:
        rows = self.grid(panels)[0]
        if self.narrow:
            return self.width, self.height or (2.6 if panels == 1 else 0.6 + 1.6 * rows)
        return self.width, self.height or (4.0 if panels == 1 else 0.6 + 2.6 * rows)
