"""cosim run"""

import logging
from pathlib import Path
from typing import Any

import click

from cosimbridge.analysis.summary import print_repeats
from cosimbridge.api.jobs import jobs_for
from cosimbridge.api.run import carry_out, print_ending
from cosimbridge.cli import _options as shared


@click.command()
@click.argument("scenario", type=shared.PATH, required=False)
@click.option("--out", type=shared.PATH, help="The run folder. Default: runs/NAME-TIME.")
@shared.overrides
@click.option("--agents", type=shared.PATH, help="Take the agents and federation from this file.")
@click.option(
    "--policy",
    metavar="NAME",
    help="Replace the agents and federation by one agent, named all, with this policy.",
)
@click.option("--nodes", metavar="PATTERN", help="Act only for these nodes.")
@shared.config
@click.option("--test/--train", default=False, help="Test stored policies, or train (default).")
@click.option(
    "--episodes", type=click.IntRange(0), metavar="N", help="Train or test for N episodes."
)
@shared.seed
@click.option(
    "--repeat", type=click.IntRange(1), default=1, metavar="N", help="Do N runs, with N seeds."
)
@click.option("--recover", is_flag=True, help="Resume the run in --out, or the latest run.")
@click.option(
    "--recover-from", type=shared.PATH, help="Start from the policies of a run or checkpoint."
)
@click.option("--name-from-config", is_flag=True, help="Name the run folder after its settings.")
@click.option("--overwrite", is_flag=True, help="Replace the run that is in the folder.")
@click.option("--connect", metavar="ADDRESS", help="Run only the agents; connect to `cosim serve`.")
@click.option("--key", metavar="FILE", help="With --connect: this agent's file from `cosim keys`.")
@click.option("--insecure", is_flag=True, help="With --connect: allow another host with no key.")
@click.option("--record", is_flag=True, help="Keep each episode's messages, for kind = replay.")
@click.option("--tensorboard", is_flag=True, help="Also write TensorBoard files.")
@click.option("--no-display", is_flag=True, help="Show no progress, only the final tables.")
@click.option("--verbose", is_flag=True, help="Also show the simulator's output.")
def command(*, tensorboard: bool, no_display: bool, **flags: Any) -> None:
    """Train or test the agents of a scenario.

    SCENARIO is a scenario file, its folder, or an OMNeT++ ini file.
    """
    if flags["verbose"]:
        logging.getLogger("cosimbridge").setLevel(logging.DEBUG)
    folders: list[Path] = []
    for job in jobs_for(**flags):
        carry_out(job, progress=not no_display, tensorboard=tensorboard)
        folders.append(job.out)
        print_ending(job.out)
    if len(folders) > 1:
        print_repeats(folders)
