"""What ends a benchmark: its tables, its summary files and its report."""

import logging
from typing import Any

from cosimbridge.analysis.comparison import Comparison
from cosimbridge.analysis.naming import Naming
from cosimbridge.analysis.report.page import write_report
from cosimbridge.analysis.report.size import Size
from cosimbridge.analysis.result_tables import to_json, to_rows
from cosimbridge.analysis.summary import print_comparison
from cosimbridge.errors import UsageError
from cosimbridge.extras import MissingExtra
from cosimbridge.store.folder import SUMMARY, write_json
from cosimbridge.store.migrate import FORMAT
from cosimbridge.store.tables import to_csv
from cosimbridge.sweeps.runner import FinishedBenchmark
from cosimbridge.text import plural, printable

log = logging.getLogger("cosimbridge")


def summarize(done: FinishedBenchmark, *, report: bool, show: bool) -> list[list[Any]]:
    """Returns the rows of summary.csv, with its header."""
    plan, out, failed = done.plan, done.out, done.failed
    comparison = Comparison([out / c.place for c in plan.runs if c.place.as_posix() not in failed])
    try:
        comparison.pair_with(plan.reference)
    except UsageError as error:
        comparison.notes.append(f"The first method is the reference, since {error}")
    if failed:
        comparison.notes.insert(0, f"Left out: {plural(len(failed), 'failed run')}")
    comparison.add_warnings(done.warnings)
    summary = {
        "format": FORMAT,
        "results": list(map(to_json, comparison.results)),
        "failed": failed,
        "reference": comparison.reference,
        "team": comparison.team_nodes,
        "notes": comparison.notes,
        "warnings": comparison.warnings,
    }
    write_json(out / SUMMARY, summary)
    rows = list(to_rows(comparison))
    (out / "summary.csv").write_bytes(to_csv(rows))
    if show:
        print_comparison(comparison)
    else:
        for note in [*comparison.notes, *comparison.warnings]:
            log.warning("%s", printable(note))
    say = print if show else log.debug
    if comparison.results:
        say(f"\nThe summary is in {out / SUMMARY} and summary.csv")
    if comparison.results and report:
        try:
            page = write_report(comparison, Naming(comparison), Size(), out / "report", "png")
            say(f"The plots are in {page}")
        except MissingExtra as error:
            say(f"There are no plots, since {error}")
    return rows
