"""Finds the subcommands, and turns errors and signals into one message and an exit status."""

import importlib
import importlib.metadata
import io
import logging
import pkgutil
import signal
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, NoReturn

import click

from cosimbridge._version import __version__
from cosimbridge.errors import MORE_FILES, CosimError, CosimWarning, add_hint
from cosimbridge.policies.user import UserCodeError
from cosimbridge.text import StderrHandler

_PLUGINS = "cosimbridge.commands"


class _Commands(click.Group):
    """Imports only the subcommand that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        plugins = importlib.metadata.entry_points(group=_PLUGINS).names
        return sorted({*_built_in(), *plugins})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if cmd_name in _built_in():
            command = importlib.import_module(f"{__package__}.{cmd_name}").command
        else:
            for plugin in importlib.metadata.entry_points(group=_PLUGINS, name=cmd_name):
                command = plugin.load()
        return command


def _built_in() -> list[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [module.name for module in modules if not module.name.startswith("_")]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cosimbridge")
def cosim() -> None:
    """Connects network simulators to reinforcement learning agents."""


class _Terminated(KeyboardInterrupt):
    """SIGTERM and SIGHUP end a command just as Ctrl-C does."""

    number = 0


def _terminate(number: int, _: object) -> NoReturn:
    _Terminated.number = number
    raise _Terminated


def _show_warning(message: Warning | str, category: type[Warning], *where: Any, **_: Any) -> None:
    if issubclass(category, CosimWarning):
        print(f"warning: {message}", file=sys.stderr)
    else:
        sys.stderr.write(warnings.formatwarning(message, category, *where[:2]))


def _fail(text: str, status: int = 1) -> NoReturn:
    print(text, file=sys.stderr)
    sys.exit(status)


def main() -> NoReturn:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _terminate)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Under nohup, it stays ignored.
        signal.signal(signal.SIGHUP, _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A locale may lack a character of a node's name.
    warnings.showwarning = _show_warning
    log = logging.getLogger("cosimbridge")
    log.addHandler(StderrHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        status = cosim.main(prog_name="cosim", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted", 128 + (_Terminated.number or signal.SIGINT))
    except UserCodeError as error:
        _fail(f"{error.trace}error: {error}")
    except CosimError as error:
        _fail(f"error: {error}")
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        _fail(f"error: {add_hint(error).strerror or error}{where}")
    except Exception as error:
        if MORE_FILES in str(add_hint(error)):  # ZeroMQ has errors of its own.
            _fail(f"error: {error}")
        _fail(f"{traceback.format_exc()}error: this is a fault in cosimbridge; please report it")
    sys.exit(status if isinstance(status, int) else 0)
