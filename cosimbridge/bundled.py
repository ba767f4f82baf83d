"""Finds the folders that ship beside the code, in a wheel or in a checkout."""

from pathlib import Path


def folder(name: str) -> Path:
    """`scenarios`, `proto` or `simulator_side`."""
    package = Path(__file__).resolve().parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name
