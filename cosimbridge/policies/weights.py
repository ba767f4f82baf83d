"""A policy's named arrays: checking them, and keeping them in NumPy's .npz format."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cosimbridge.errors import ScenarioError
from cosimbridge.policies.interface import Weights

FILE = "weights.npz"
GLOBAL_MODEL = "global.npz"


def copied(weights: Mapping[str, Any]) -> Weights:
    return {name: np.array(array) for name, array in weights.items()}


def mismatch(weights: Any, like: Mapping[str, Any]) -> str | None:
    """Why `weights` cannot take the place of `like`, if there is a reason."""
    if not isinstance(weights, Mapping):
        return f"a {type(weights).__name__} in place of a dict of arrays"
    if odd := sorted(map(str, set(weights) ^ set(like))):
        return f"{odd[0]} is {'missing' if odd[0] in like else 'unknown'}"
    for name, expected in like.items():
        array = np.asarray(weights[name])
        if array.shape != np.shape(expected):
            return f"{name} has the shape {array.shape}, expected {np.shape(expected)}"
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            return f"{name} holds NaN, infinity or something that is not a number"
    return None


def write_weights(path: Path, weights: Mapping[str, Any]) -> None:
    # np.savez would take a weight named "file" for its own argument.
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in weights.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    path.write_bytes(buffer.getbuffer())


def read_weights(path: Path) -> Weights:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ScenarioError(f"{path} is damaged: {error}") from None
