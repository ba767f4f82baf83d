"""A benchmark from its file to its summary."""

import contextlib
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from cosimbridge.adapters._extras import MissingExtra
from cosimbridge.errors import CosimError, UsageError
from cosimbridge.experiment.benchmark import state
from cosimbridge.experiment.benchmark.execute import run_here, run_on_ray
from cosimbridge.experiment.benchmark.plan import Cell, Plan, read_plan
from cosimbridge.experiment.comparison import Comparison
from cosimbridge.experiment.folder import FORMAT, RECORD, RUNS, SUMMARY, slug, write_json
from cosimbridge.experiment.naming import Naming
from cosimbridge.experiment.report.page import write_report
from cosimbridge.experiment.report.size import Size
from cosimbridge.experiment.result_tables import to_json, to_rows
from cosimbridge.experiment.summary import print_comparison
from cosimbridge.experiment.tables import to_csv
from cosimbridge.experiment.text import listed, plural, printable

log = logging.getLogger("cosimbridge")


def conduct(
    file: Path,
    out: Path | None,
    overrides: Sequence[str],
    processes: int | None,
    ray: str | None,
    *,
    test: bool = False,
) -> None:
    if processes and ray:
        raise UsageError("--processes and --ray do not go together")
    plan = read_plan(file, overrides, test=test)
    cells = plan.cells
    out = out or RUNS / slug(file.resolve().parent.name if file.stem == "benchmark" else file.stem)
    if (out / RECORD).exists():
        raise UsageError(f"{out} holds a single run; name another folder with --out")
    state.warn_of_unknown_changes(cells, out)
    changes = {cell.place: state.changes(cell, out / cell.place) for cell in cells}
    missing = [
        cell for cell in cells if changes[cell.place] or not state.is_done(cell, out / cell.place)
    ]
    _say(f"{plural(len(cells), 'run')}, of which {len(missing):,} are still to do")
    aside = state.outdated_folder(out)
    if outdated := sum(map(bool, changes.values())):
        names = listed(sorted({name for some in changes.values() for name in some}))
        _say(f"{names} changed since {plural(outdated, 'run')}; the old results go to {aside}")

    def prepared() -> Iterator[Cell]:
        # One by one, so that Ctrl-C after an edit by mistake leaves the other runs in place.
        for cell in missing:
            if changes[cell.place]:
                (aside / cell.place).parent.mkdir(parents=True, exist_ok=True)
                (out / cell.place).rename(aside / cell.place)
            yield cell

    out.mkdir(parents=True, exist_ok=True)
    failed: dict[str, str] = {}
    todo = prepared()
    endings = run_on_ray(list(todo), out, ray) if ray else run_here(todo, out, processes or 1)
    with contextlib.closing(endings):
        for count, (cell, problem) in enumerate(endings, 1):
            _say(f"{count}/{len(missing)}  {cell.place}{f' failed: {problem}' if problem else ''}")
            if problem:
                failed[cell.place.as_posix()] = problem
    _summarize(plan, out, dict(sorted(failed.items())))
    if failed:
        raise CosimError(
            f"{len(failed)} of {len(cells)} runs failed; the same command retries them"
        )


def _summarize(plan: Plan, out: Path, failed: dict[str, str]) -> None:
    comparison = Comparison([out / c.place for c in plan.cells if c.place.as_posix() not in failed])
    try:
        comparison.pair_with(plan.reference)
    except UsageError as error:
        comparison.notes.append(f"The first method is the reference, since {error}")
    if failed:
        comparison.notes.insert(0, f"Left out: {plural(len(failed), 'failed run')}")
    records = [part.record for run in comparison.runs for part in (run, run.test) if part]
    for text in dict.fromkeys(text for record in records for text in record.get("warnings", ())):
        log.warning("%s", printable(text))
    summary = {
        "format": FORMAT,
        "results": list(map(to_json, comparison.results)),
        "failed": failed,
        "reference": comparison.reference,
        "team": comparison.team_nodes,
        "notes": comparison.notes,
    }
    write_json(out / SUMMARY, summary)
    (out / "summary.csv").write_bytes(to_csv(to_rows(comparison)))
    print_comparison(comparison)
    if not comparison.results:
        return
    print(f"\nThe summary is in {out / SUMMARY} and summary.csv")
    try:
        page = write_report(comparison, Naming(comparison), Size(), out / "report", "png")
        print(f"The plots are in {page}")
    except MissingExtra as error:
        print(f"There are no plots, since {error}")


def _say(text: str) -> None:
    print(*map(printable, text.splitlines()), sep="\n", file=sys.stderr)
