"""Tables, made fit for a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from cosimbridge.text import printable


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
