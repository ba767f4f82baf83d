"""cosim export"""

from typing import Any

import click

from cosimbridge.analysis.terminal import print_table
from cosimbridge.api.export import ExportArguments, ExportEntry
from cosimbridge.cli import _options as shared
from cosimbridge.text import listed, printable


@click.command()
@click.argument("run", type=shared.PATH)
@click.option("--out", type=shared.PATH, required=True, help="The file. For ONNX, also a folder.")
@click.option(
    "--format", type=click.Choice(["cosim", "onnx"]), help="Default: cosim, unless --out is *.onnx."
)
@click.option("--nodes", metavar="PATTERN", help="Export only the policies of these nodes.")
@click.option("--scenario", type=shared.PATH, help="Use this scenario file, not the run's own.")
@shared.overrides
@click.option("--overwrite", is_flag=True, help="Replace --out if it exists.")
def command(**arguments: Any) -> None:
    """Write a run's policies to a file that a simulator can use with no Python.

    RUN is a run folder, or one of its checkpoints. The policies are those that
    `cosim run --test` takes from it.
    """
    done = ExportArguments(**arguments).export()
    rows = map(_row, done.entries)
    print_table("Exported", ["agent", "nodes", "layers", "file"], rows, labels=4)
    if done.others:
        click.echo(f"\nThese nodes use the model's own rule: {printable(listed(done.others))}")
    if done.command:
        click.echo(f"\nThis plays the test's first episode with no Python:\n{done.command}")


def _row(entry: ExportEntry) -> list[str]:
    layers = entry.policy.layers
    widths = [len(layers[0][0]), *(len(bias) for _, bias, _ in layers)]
    return [
        listed(entry.agents),
        listed(entry.nodes),
        " > ".join(map(str, widths)),
        str(entry.path),
    ]
