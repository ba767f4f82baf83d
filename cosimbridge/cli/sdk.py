"""cosim sdk"""

from pathlib import Path

import click

from cosimbridge.cli import _options as shared
from cosimbridge.onboarding import opengym as layer
from cosimbridge.onboarding import sdk


@click.command()
@click.option("--cflags", is_flag=True, help="Print only the compiler's flags.")
@click.option("--libs", is_flag=True, help="Print only the linker's flags.")
@click.option("--prefix", is_flag=True, help="Print only where it is installed.")
@click.option("--makefrag", type=shared.PATH, metavar="DIR", help="Add it to an OMNeT++ project.")
@click.option("--project", type=shared.PATH, metavar="DIR",
              help="Add the flags of the frameworks, such as INET, that it uses.")  # fmt: skip
@click.option("--veins", is_flag=True, help="With --makefrag or --project: it uses Veins.")
@click.option("--opengym", is_flag=True, help="For a model that was written for ns3-gym.")
@click.option("--into", type=shared.PATH, metavar="DIR",
              help="With --opengym: add it to this ns-3 tree, as a module.")  # fmt: skip
def command(
    *,
    cflags: bool,
    libs: bool,
    prefix: bool,
    makefrag: Path | None,
    project: Path | None,
    veins: bool,
    opengym: bool,
    into: Path | None,
) -> None:
    """Build the C++ client, and say how to use it."""
    if veins and not (makefrag or project):
        raise click.UsageError("--veins belongs to --makefrag or --project")
    if project and (makefrag or (prefix and not cflags and not libs)):
        raise click.UsageError("--project changes only the flags; use it with --cflags or --libs")
    if opengym and (makefrag or project or prefix):
        raise click.UsageError("--opengym goes only with --cflags and --libs, or with --into")
    if into and (cflags or libs or not opengym):
        raise click.UsageError("--into belongs to --opengym, and prints no flags")
    if into:
        module = layer.module_folder(into)
        layer.write_module(sdk.build_sdk(), module)
        click.echo(f"wrote {module}\nNow run ./ns3 configure there again, as you did before.")
        return
    frameworks = sdk.frameworks_of(project, veins=veins) if project else []
    home = sdk.build_sdk()
    compiling, linking = sdk.compile_flags(home, frameworks), sdk.link_flags(home, frameworks)
    if opengym:
        compiling += f" {layer.include_flag(home)}"
        cflags, libs = cflags or not libs, libs or not cflags
    asked = {str(home): prefix, compiling: cflags, linking: libs}
    if makefrag:
        click.echo(f"wrote {sdk.write_makefrag(makefrag, veins=veins)}")
        click.echo("Now run opp_makemake again, as you did before, and then make.")
    elif any(asked.values()):
        click.echo(" ".join(filter(asked.get, asked)))
    else:
        for found in frameworks:
            click.echo(f"found         {found}")
        click.echo(
            f"compile with  {compiling}\n"
            f"link with     {linking}\n"
            f"CMake         -DCMAKE_PREFIX_PATH={home}, then find_package(cosimbridge)\n"
            f"pkg-config    PKG_CONFIG_PATH={home}/lib/pkgconfig\n"
            "OMNeT++       cosim sdk --makefrag DIR"
        )
