"""Numbers and foreign text, made fit for a terminal."""

import math
from collections.abc import Sequence


def printable(text: str) -> str:
    """A simulator's names must not move the cursor or recolour the screen."""
    return "".join(c if c.isprintable() else "?" for c in text)


def decimals_of(value: float) -> int:
    return max(2 - math.floor(math.log10(abs(value))), 0) if value and math.isfinite(value) else 0


def number(value: float) -> str:
    """Three significant digits, or all before the point."""
    if value and not 1e-4 <= abs(value) < 1e9:
        return f"{value:.2e}"
    return f"{value:,.{decimals_of(value)}f}"


def plural(count: int, word: str) -> str:
    return f"{count:,} {word}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
