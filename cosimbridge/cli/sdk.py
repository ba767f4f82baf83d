"""cosim sdk"""

from pathlib import Path

import click

from cosimbridge.cli import _options as shared
from cosimbridge.onboarding.sdk import build_sdk, compile_flags, link_flags, write_makefrag


@click.command()
@click.option("--cflags", is_flag=True, help="Print only the compiler's flags.")
@click.option("--libs", is_flag=True, help="Print only the linker's flags.")
@click.option("--prefix", is_flag=True, help="Print only where it is installed.")
@click.option("--makefrag", type=shared.PATH, metavar="DIR", help="Fit it into an OMNeT++ project.")
@click.option("--veins", is_flag=True, help="With --makefrag: the project uses Veins.")
def command(*, cflags: bool, libs: bool, prefix: bool, makefrag: Path | None, veins: bool) -> None:
    """Build the C++ client, and say how to use it."""
    if veins and not makefrag:
        raise click.UsageError("--veins belongs to --makefrag")
    home = build_sdk()
    asked = {str(home): prefix, compile_flags(home): cflags, link_flags(home): libs}
    if makefrag:
        click.echo(f"wrote {write_makefrag(makefrag, veins=veins)}")
        click.echo("Now run opp_makemake again, as you did before, and then make.")
    elif any(asked.values()):
        click.echo(" ".join(filter(asked.get, asked)))
    else:
        click.echo(
            f"compile with  {compile_flags(home)}\n"
            f"link with     {link_flags(home)}\n"
            f"CMake         -DCMAKE_PREFIX_PATH={home}, then find_package(cosimbridge)\n"
            f"pkg-config    PKG_CONFIG_PATH={home}/lib/pkgconfig\n"
            "OMNeT++       cosim sdk --makefrag DIR [--veins]"
        )
