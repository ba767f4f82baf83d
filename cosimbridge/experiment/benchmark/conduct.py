"""A benchmark from its file to its summary."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from cosimbridge.adapters._extras import MissingExtra
from cosimbridge.errors import CosimError, UsageError
from cosimbridge.experiment.benchmark.execute import is_done, run_here, run_on_ray
from cosimbridge.experiment.benchmark.plan import read_plan
from cosimbridge.experiment.comparison import Comparison
from cosimbridge.experiment.folder import FORMAT, RECORD, RUNS, slug, write_json
from cosimbridge.experiment.report.page import write_report
from cosimbridge.experiment.tables import to_csv
from cosimbridge.experiment.text import plural, print_table, printable


def conduct(
    file: Path, out: Path | None, overrides: Sequence[str], processes: int | None, ray: str | None
) -> None:
    if processes and ray:
        raise UsageError("--processes and --ray do not go together")
    cells = read_plan(file, overrides)
    out = out or RUNS / slug(file.resolve().parent.name if file.stem == "benchmark" else file.stem)
    if (out / RECORD).exists():
        raise UsageError(f"{out} holds a single run; name another folder with --out")
    missing = [cell for cell in cells if not is_done(cell, out)]
    _say(f"{plural(len(cells), 'run')}, of which {len(missing):,} are still to do")
    out.mkdir(parents=True, exist_ok=True)
    failed: dict[str, str] = {}
    endings = run_on_ray(missing, out, ray) if ray else run_here(missing, out, processes or 1)
    with contextlib.closing(endings):
        for count, (cell, problem) in enumerate(endings, 1):
            _say(f"{count}/{len(missing)}  {cell.place}{f' failed: {problem}' if problem else ''}")
            if problem:
                failed[cell.place.as_posix()] = problem
    folders = [out / cell.place for cell in cells if cell.place.as_posix() not in failed]
    _summarize(Comparison(folders), out, dict(sorted(failed.items())))
    if failed:
        raise CosimError(
            f"{len(failed)} of {len(cells)} runs failed; the same command retries them"
        )


def _summarize(comparison: Comparison, out: Path, failed: dict[str, str]) -> None:
    for text in dict.fromkeys(w for run in comparison.runs for w in run.record.get("warnings", ())):
        _say(f"warning: {text}")
    results = comparison.results()
    rows = [result.to_json() for result in results]
    write_json(out / "summary.json", {"format": FORMAT, "results": rows, "failed": failed})
    header = ["scenario", *comparison.swept, "method", "figure", "mean", "margin", "seeds"]
    cells = []
    for result in results:
        point = [result.scenario, *(result.values.get(key, "") for key in comparison.swept)]
        for name, found in result.figures.items():
            cells.append([*point, result.method, name, found.mean, found.margin, found.count])
    (out / "summary.csv").write_bytes(to_csv([header, *cells]))
    if not results:
        return
    header, table, labels = comparison.table()
    print_table("Means over seeds, with 95% intervals", header, table, labels=labels)
    print(f"\nThe summary is in {out / 'summary.json'} and summary.csv")
    try:
        print(f"The plots are in {write_report(comparison, out / 'report', 'png')}")
    except MissingExtra as error:
        print(f"There are no plots, since {error}")


def _say(text: str) -> None:
    print(*map(printable, text.splitlines()), sep="\n", file=sys.stderr)
