"""Imports an optional library, or says how to install it."""

import importlib
import shlex
from pathlib import Path
from types import ModuleType

from cosimbridge.errors import CosimError


class MissingExtra(CosimError, ModuleNotFoundError):
    """An optional library is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, which the extra of that name installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # The missing module may be one that `module` needs: Ray imports without RLlib's own.
        text = f"{error.name or module} is not installed; it comes with the extra {extra}"
        raise MissingExtra(f"{text}: {_command(extra)}", name=error.name) from error


def _command(extra: str) -> str:
    # By path, since a package index would know the project's name as nothing or as a stranger's.
    command = f'pip install ".[{extra}]"'
    root = Path(__file__).resolve().parents[2]
    if (root / "pyproject.toml").is_file() and (root / "proto").is_dir():
        # Without -e, pip would replace the install that points at this checkout by a copy.
        return f'run pip install -e ".[{extra}]" in {shlex.quote(str(root))}'
    return f"run {command} in a checkout of cosimbridge"
