"""Numbers and foreign text, made fit for a terminal."""

import math
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from cosimbridge.experiment.estimates import Estimate


def printable(text: str) -> str:
    """A simulator's names must not move the cursor or recolour the screen."""
    return "".join(c if c.isprintable() else "?" for c in text)


def _decimals(value: float) -> int:
    return max(2 - math.floor(math.log10(abs(value))), 0) if value and math.isfinite(value) else 0


def number(value: float) -> str:
    """Three significant digits, or all before the point."""
    if value and not 1e-4 <= abs(value) < 1e9:
        return f"{value:.2e}"
    return f"{value:,.{_decimals(value)}f}"


def estimate(value: Estimate | None) -> str:
    if value is None:
        return ""
    if value.margin is None:
        return number(value.mean)
    if not 1e-4 <= abs(value.mean) < 1e9:
        return f"{number(value.mean)} ± {number(value.margin)}"
    # A margin that is rounded to nothing would claim that there is no doubt.
    decimals = max(_decimals(value.mean), min(_decimals(value.margin) - 2, 9))
    return f"{value.mean:,.{decimals}f} ± {value.margin:,.{decimals}f}"


def plural(count: int, word: str) -> str:
    return f"{count:,} {word}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *, labels: int = 1
) -> None:
    """The first `labels` columns hold text, and the others numbers."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console = Console(highlight=False, width=1000)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(header):
        justify: JustifyMethod = "left" if place < labels else "right"
        table.add_column(Text(printable(name)), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print()
    console.print(Text(printable(title), style="bold"))
    console.print(table)
