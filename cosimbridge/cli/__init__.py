"""The `cosim` command. Each public module here is one subcommand, with a function `command`."""

from cosimbridge.cli._main import main

__all__ = ["main"]
