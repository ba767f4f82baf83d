"""cosim report"""

from pathlib import Path

import click

from cosimbridge.analysis.comparison import compare
from cosimbridge.analysis.naming import Naming
from cosimbridge.analysis.report.page import write_report
from cosimbridge.analysis.report.size import Size
from cosimbridge.analysis.result_tables import remarks
from cosimbridge.cli import _options as shared
from cosimbridge.text import printable


@click.command()
@click.argument("runs", type=shared.PATH, nargs=-1, required=True)
@click.option("--out", type=shared.PATH, help="The folder. Default: RUN/report, or ./report.")
@click.option("--format", "form", type=click.Choice(["png", "pdf"]), default="png",
              show_default=True, help="The file format of the figures.")  # fmt: skip
@click.option("--reference", metavar="METHOD", help="Compare the other methods with this one.")
@click.option("--size", metavar="SIZE", help="Figure size: column, page, 8.4cm or 3.5x2.4in.")
@click.option("--figures", metavar="NAMES", help="Show only these results, such as return,delay.")
@click.option("--label", "labels", multiple=True, metavar="NAME=TEXT",
              help="Show a method, figure, swept key or condition as TEXT.")  # fmt: skip
@click.option("--unit", "units", multiple=True, metavar="NAME=UNIT",
              help="Name a unit: delay=s. delay=ms*1000 also multiplies the values.")  # fmt: skip
def command(
    *,
    runs: tuple[Path, ...],
    out: Path | None,
    form: str,
    reference: str | None,
    size: str | None,
    figures: str | None,
    labels: tuple[str, ...],
    units: tuple[str, ...],
) -> None:
    """Draw figures and write a web page.

    Each of RUNS is a run folder, or a folder that holds some.
    """
    out = out or (runs[0] if len(runs) == 1 else Path()) / "report"
    sides = Size.read(size) if size else Size()
    comparison = compare(runs, reference)
    naming = Naming(comparison, figures, labels, units)
    page = write_report(comparison, naming, sides, out, form)
    for note in remarks(comparison):
        click.echo(f"{printable(note)}.")
    click.echo(f"The report is {page}")
