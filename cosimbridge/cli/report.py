"""cosim report"""

from pathlib import Path

import click

from cosimbridge.cli import _options as shared
from cosimbridge.experiment.comparison import Comparison, find_runs
from cosimbridge.experiment.report.page import write_report


@click.command()
@click.argument("runs", type=shared.PATH, nargs=-1, required=True)
@click.option("--out", type=shared.PATH, help="Default: RUN/report, or ./report for several.")
@click.option("--format", "form", type=click.Choice(["png", "pdf"]), default="png",
              show_default=True, help="Of the separate figures.")  # fmt: skip
def command(runs: tuple[Path, ...], out: Path | None, form: str) -> None:
    """Draw figures and write a web page.

    Each of RUNS is a run folder, or a folder that holds some.
    """
    out = out or (runs[0] if len(runs) == 1 else Path()) / "report"
    click.echo(f"The report is {write_report(Comparison(find_runs(runs)), out, form)}")
