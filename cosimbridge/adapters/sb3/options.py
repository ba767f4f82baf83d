"""Checks a scenario's options before they go to Stable-Baselines3, where errors come late."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import torch

from cosimbridge.errors import ScenarioError, suggest
from cosimbridge.policies.option_rules import Rule, check_options
from cosimbridge.policies.parts.options import Options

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


def library_options(
    name: str, algorithm: type, options: Mapping[str, Any], own: Collection[str], unfit: set[str]
) -> dict[str, Any]:
    """`own` are options that the library does not have; `unfit` are more that cannot work."""
    theirs = inspect.signature(algorithm).parameters
    rules = {
        key: _rule(key, options.get(key), theirs[key].default if key in theirs else None)
        for key in [*theirs, *own]
        if key not in _UNSUPPORTED | unfit
    }
    rules |= Options.rules()
    for key in (options.keys() & theirs.keys()) - rules.keys():
        raise ScenarioError(
            f"{name} cannot take {key}; for that, run Stable-Baselines3 itself on a proxy"
        )
    options = check_options(options, rules, name)
    network = dict(options.get("policy_kwargs") or {})
    if isinstance(activation := network.get("activation_fn"), str):
        layers = torch.nn.modules.activation.__all__
        if activation not in layers:
            raise ScenarioError(
                f"there is no activation {activation}; {suggest(activation, layers)}"
            )
        network["activation_fn"] = getattr(torch.nn, activation)
    return {**options, "policy_kwargs": network}


def _rule(key: str, value: Any, default: Any) -> Rule:
    if key in _COUNTS or key == "gradient_steps":
        return Rule(int, 1) if key in _COUNTS else Rule(int)
    if isinstance(default, bool):
        return Rule(bool)
    # A schedule is a function, and "auto" stands for some numbers.
    if isinstance(default, str) or callable(value) or (value is None and default is None):
        return Rule(object)
    if key == "policy_kwargs":
        return Rule(dict)
    kind = int if isinstance(value, int) else float
    return Rule(float, 0, 1) if key in _FRACTIONS else Rule(kind, 0)
