"""Checks a scenario's options before they go to Stable-Baselines3, where errors come late."""

import inspect
import numbers
from collections.abc import Collection, Mapping
from typing import Any

import torch

from cosimbridge.errors import ScenarioError, suggest

# They steer the library's own sampling loop or its logging, or need Python objects.
_UNSUPPORTED = {
    "policy", "env", "seed", "device", "verbose", "tensorboard_log", "stats_window_size",
    "use_sde", "sde_sample_freq", "use_sde_at_warmup", "action_noise", "optimize_memory_usage",
    "rollout_buffer_class", "rollout_buffer_kwargs", "replay_buffer_class", "replay_buffer_kwargs",
    "_init_setup_model",
}  # fmt: skip
_COUNTS = {
    "n_steps", "batch_size", "n_epochs", "buffer_size", "train_freq", "target_update_interval",
    "total_timesteps",
}  # fmt: skip
_FRACTIONS = {"gamma", "gae_lambda", "tau", "exploration_initial_eps", "exploration_final_eps"}


def check_options(
    name: str, algorithm: type, options: Mapping[str, Any], own: Collection[str], unfit: set[str]
) -> dict[str, Any]:
    """`own` are options that the library does not have; `unfit` are more that cannot work."""
    theirs = inspect.signature(algorithm).parameters
    known = [key for key in [*theirs, *own] if key not in _UNSUPPORTED | unfit]
    for key, value in options.items():
        if key in theirs and key not in known:
            raise ScenarioError(
                f"{name} cannot take {key}; for that, run Stable-Baselines3 itself on a proxy"
            )
        if key not in known:
            raise ScenarioError(f"{name} has no option {key}; {suggest(key, known)}")
        if expected := _misfit(key, value, theirs[key].default if key in theirs else None):
            raise ScenarioError(f"the option {key} of {name} is {value!r}, expected {expected}")
    network = dict(options.get("policy_kwargs") or {})
    if isinstance(activation := network.get("activation_fn"), str):
        layers = torch.nn.modules.activation.__all__
        if activation not in layers:
            raise ScenarioError(
                f"there is no activation {activation}; {suggest(activation, layers)}"
            )
        network["activation_fn"] = getattr(torch.nn, activation)
    return {**options, "policy_kwargs": network}


def _misfit(key: str, value: Any, default: Any) -> str | None:
    """What was expected, if the value is not that."""
    if key in _COUNTS:
        return None if isinstance(value, int) and value > 0 else "a whole number above zero"
    if key == "policy_kwargs":
        return None if isinstance(value, Mapping | None) else 'JSON like {"net_arch": [64, 64]}'
    if isinstance(default, bool):
        return None if isinstance(value, bool) else "true or false"
    if key == "gradient_steps":
        return None if isinstance(value, int) else "a whole number"
    if isinstance(default, str) or callable(value) or (value is None and default is None):
        return None
    fraction = key in _FRACTIONS
    if isinstance(value, numbers.Real) and 0 <= float(value) <= (1 if fraction else 1e30):
        return None
    return "a number from 0 to 1" if fraction else "a number of at least 0"
