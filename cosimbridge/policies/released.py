"""The learners of release 0.1: their defaults, and their checkpoints in today's form.

It is here and not in store/migrate.py, since each policy reads its own files, in its own process.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cosimbridge.policies.normalizer import NORMALIZER, normalizers
from cosimbridge.policies.parts.heads import USUAL_DEVIATIONS, Deviations
from cosimbridge.policies.weights import read_weights

VERSION = "0.1"
#: It stands for all the defaults below.
OPTION = {"defaults": VERSION}

_ALL = {"discount_by": "step", "scale_rewards": False, "recency": 1, "play": "likeliest"}
_BUILT_IN = _ALL | {
    "hidden": [32],
    "gamma": 0.9,
    "learning_rate": 0.003,
    "credit_window": 64,
    "batch_size": 64,
    "train_every": 8,
    "n_step": 1,
}
_LIBRARY = _ALL | {"gamma": 0.99, "credit_window": 0, "normalize": False}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "actor-critic": _BUILT_IN
    | {"memory": "on-policy", "critic": "value", "epochs": 4, "entropy": 0.01},
    "q-learning": _BUILT_IN
    | {"temperature": 0, "epsilon_end": 0.05, "explore_steps": 3000, "target_every": 200},
}


def with_defaults(learner: str, options: Mapping[str, Any]) -> dict[str, Any]:
    old = str(options.get("defaults")) == VERSION
    return (_DEFAULTS.get(learner, _LIBRARY) if old else {}) | dict(options)


def options_of(policy: Any) -> dict[str, str]:
    """What another object of this class needs, to fit weights that this one has loaded."""
    return OPTION if getattr(policy, "defaults", None) == VERSION else {}


def scaling(defaults: str) -> dict[str, Any]:
    """The arguments of Features that differ."""
    return {"least_variance": 1e-12, "limit": 10.0} if defaults == VERSION else {}


def deviations(defaults: str) -> Deviations:
    return Deviations(2.0, 0.2) if defaults == VERSION else USUAL_DEVIATIONS


def made(weights: Mapping[str, Any], own: Mapping[str, Any]) -> bool:
    """Whether 0.1 made these weights, and not a learner's `own`. It scaled observations at most."""
    theirs, ours = (set(normalizers(each)) - {NORMALIZER} for each in (weights, own))
    return bool(ours) and not theirs


def _experience(columns: Mapping[str, Any], carry: Any, *, unused: bool) -> dict[str, Any]:
    """The state of an Experience that holds these samples, the oldest first."""
    count = len(carry)
    added = {"carry": carry, "elapsed": np.ones(count), "credited": np.ones(count, bool)}
    added["successor"] = np.full(count, -1)
    return {
        "memory": {"count": count, "columns": added | dict(columns)},
        "patience": [0, 0],
        "unused": np.arange(count if unused else 0),
        "paid": [0.0, 0.0],
        "capacity": 0,
    }


def built_in_state(state: dict[str, Any], gamma: float | None, *, replay: bool) -> dict[str, Any]:
    """What changes in the state of `actor-critic` or `q-learning`."""
    if "experience" in state:
        return {}
    adam, memory = state["adam"], state["memory"]
    count, capacity = memory["count"], memory["capacity"]
    # Without replay, only the samples since the latest full batch were still to be used.
    first = max(count - capacity, 0) if replay else count - count % capacity
    rows = np.arange(first, count) % capacity
    columns = {name: column[rows] for name, column in memory["columns"].items()}
    carry = columns.pop("discount", np.zeros(0)) / (gamma or 1)
    flat = {key: np.hstack(list(map(np.ravel, adam[key].values()))) for key in ("mean", "square")}
    return {
        "updates": adam["count"],
        "told": 0,
        "next_update": 0,
        "adam": adam | flat,
        "experience": _experience(columns, carry, unused=not replay),
        "pending": [state["unscaled"]],
    }


def library_state(folder: Path, features: int, outputs: int) -> dict[str, Any]:
    """That of an `sb3-*` policy, which had two files. Each row ended with its mask and a flag."""
    progress: dict[str, Any] = json.loads((folder / "training.json").read_text())
    arrays = read_weights(folder / "training.npz")
    optimizers: dict[int, dict[int, dict[str, Any]]] = {}
    for path, array in arrays.items():
        if path.startswith("optimizer"):
            place, index, key = path.removeprefix("optimizer").split("/")
            optimizers.setdefault(int(place), {}).setdefault(int(index), {})[key] = array
    own = {path.removeprefix("experience/"): array for path, array in arrays.items()}
    if on_policy := "back" in own:
        rows, after, codes = own["row"], own["next_row"], own["action"]
        columns = {"reward": own["reward"], "log_prob": own["log_prob"]}
        ended, later = own["terminated"], np.flatnonzero(own["back"])
        columns["successor"] = np.full(len(rows), -1)
        columns["successor"][later - own["back"][later].astype(int)] = later
    else:
        names = "observations", "next_observations", "actions", "rewards", "dones"
        oldest_first = (np.roll(own[name], -int(own["position"]), axis=0)[:, 0] for name in names)
        rows, after, codes, reward, ended = oldest_first
        columns = {"reward": reward, "log_prob": np.zeros(len(rows))}
    if len(rows):
        columns |= {"row": rows[:, :features], "next": after[:, :features], "code": codes}
        masks = (each[:, features : features + outputs] > 0 for each in (rows, after))
        columns |= dict(zip(("mask", "next_mask"), masks, strict=True))
        columns["forced"] = rows[:, -1] == 0
    return progress | {
        "told": 0,
        "next_update": 0,
        "rng": np.random.default_rng(progress["steps"]).bit_generator.state,
        "experience": _experience(columns, 1.0 - ended, unused=on_policy),
        "pending": [],
        "library_updates": progress["updates"],
        "optimizers": optimizers,
        "torch_generator": arrays["torch_generator"],
    }
