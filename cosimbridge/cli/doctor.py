"""cosim doctor"""

import platform

import click

from cosimbridge._version import __version__
from cosimbridge.errors import UsageError
from cosimbridge.onboarding.doctor import check_client_tools, findings


@click.command()
def command() -> None:
    """Say what is installed, and how to get what is not."""
    click.echo(f"cosimbridge {__version__} on Python {platform.python_version()}")
    click.echo("A model in Python needs nothing more.")
    for purpose, some in findings().items():
        click.echo(f"\n{purpose}")
        for found in some:
            click.echo(f"  {found.name:<19}{found}")
    try:
        check_client_tools()
    except UsageError as error:
        click.echo(f"\nBefore `cosim sdk` can work: {error}")
