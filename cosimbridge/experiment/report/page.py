"""Writes a report: one HTML page that needs no other file, and each figure on its own."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from cosimbridge.adapters._extras import require
from cosimbridge.errors import UsageError
from cosimbridge.experiment.comparison import Comparison
from cosimbridge.experiment.folder import slug
from cosimbridge.experiment.report.canvas import STYLE, Chart
from cosimbridge.experiment.report.charts import Charts
from cosimbridge.experiment.text import plural, printable

PAGE = "report.html"

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 58rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .4rem }
p, figcaption { color: #555; margin: .3rem 0 }
figure { margin: 0 }
img { width: 100% }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .25rem 1.4rem .25rem 0; text-align: left; border-bottom: 1px solid #e6e6e6 }
.number { text-align: right }
</style>
"""


def _text(text: object) -> str:
    return escape(printable(str(text)))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        kinds = ["" if place < labels else ' class="number"' for place in range(len(cells))]
        parts = (f"<{tag}{k}>{_text(c)}</{tag}>" for k, c in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(parts)}</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="scroll"><table>\n{line("th", header)}{body}</table></div>'


def _figure(chart: Chart) -> str:
    image = io.BytesIO()
    chart.figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    # As an image, in which no script would run even if one got in.
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return (
        f'<h2>{_text(chart.title)}</h2>\n<figure><img alt="{_text(chart.title)}" src="{source}">'
        f"<figcaption>{_text(chart.caption)}</figcaption></figure>"
    )


def _runs(comparison: Comparison) -> str:
    rows = []
    for run in comparison.runs:
        record, trained = run.record, len(run.of_phase("train"))
        final = f"{len(run.final())} {run.final()[0].phase}" if run.final() else ""
        version = record["versions"]["cosimbridge"]
        rows.append([run.folder, record["status"], record["seed"], trained, final, version])
    header = ["folder", "status", "seed", "trained", "result from", "cosimbridge"]
    return _table(header, rows, 2)


def write_report(comparison: Comparison, out: Path, form: str) -> Path:
    """`form` is png or pdf. Returns the page."""
    matplotlib = require("matplotlib", "report")
    results = comparison.results()
    if not results:
        raise UsageError("these runs have not finished an episode yet")
    out.mkdir(parents=True, exist_ok=True)
    title = _text(", ".join(dict.fromkeys(result.scenario for result in results)))
    unfinished = sum(run.record["status"] != "finished" for run in comparison.runs)
    parts = [
        f"{_HEAD}<title>{title}</title>\n<h1>{title}</h1>",
        f"<p>{plural(len(comparison.runs), 'run')}"
        + (f", of which <strong>{unfinished} unfinished</strong>" if unfinished else "")
        + ". The table has means over seeds, with 95% intervals where there are several.</p>",
        _table(*comparison.table()),
    ]
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout not applied")
        for chart in Charts(comparison):
            chart.figure.savefig(out / f"{slug(chart.name)}.{form}", dpi=150)
            parts.append(_figure(chart))
    parts.append(f"<h2>The runs</h2>\n{_runs(comparison)}\n</html>\n")
    (out / PAGE).write_text("\n".join(parts), encoding="utf-8")
    return out / PAGE
