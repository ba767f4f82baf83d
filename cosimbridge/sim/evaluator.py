"""From an observation to an action, by one policy of a file. What does not fit: ValueError."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from cosimbridge.sim.noise import Noise
from cosimbridge.wire import policy_pb2 as pb
from cosimbridge.wire.elements import leaf_bounds, leaf_values, leaves, rebuild
from cosimbridge.wire.policy_file import DensePolicy, Layers, Numbers, choices_of
from cosimbridge.wire.spaces import Space

#: Observations may be infinite, and their weighted sums must not be.
LARGEST_INPUT = 1e100

_ACTIVATIONS: dict[int, Callable[[Any], Any]] = {
    pb.ACTIVATION_IDENTITY: lambda x: x,
    pb.ACTIVATION_TANH: np.tanh,
    pb.ACTIVATION_RELU: lambda x: np.maximum(x, 0),
    pb.ACTIVATION_LEAKY_RELU: lambda x: np.maximum(x, 0.01 * x),
    pb.ACTIVATION_ELU: lambda x: np.where(x > 0, x, np.expm1(x)),
    pb.ACTIVATION_SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    pb.ACTIVATION_SILU: lambda x: x / (1 + np.exp(-x)),
}


def _through(layers: Layers, values: Numbers) -> Numbers:
    for weights, bias, activation in layers:
        values = _ACTIVATIONS[activation](values @ weights + bias)
    return values


class ElementTable:
    """For each element of a space: its bounds, and its place among a network's numbers."""

    def __init__(self, space: Space, choices: list[int]) -> None:
        lows, highs, dtypes = [], [], []
        for leaf in leaves(space):
            dtype: Any = leaf.dtype
            most = float(np.finfo(dtype).max) if dtype.kind == "f" else np.inf
            low, high = (np.clip(b.astype(np.float64), -most, most) for b in leaf_bounds(leaf))
            lows.append(low)
            highs.append(high)
            dtypes.append(np.full(len(low), dtype.name if dtype.kind == "f" else "whole"))
        self.low, self.high = np.concatenate(lows), np.concatenate(highs)
        #: The name of a float's dtype, or else "whole".
        self.kinds = np.concatenate(dtypes)
        #: 0 for an element that is one number.
        self.choices = np.array(choices)
        self.widths = np.maximum(self.choices, 1)
        self.places = np.cumsum(self.widths) - self.widths
        #: For the elements with equally many choices: which they are, and their rows of places.
        self.groups = []
        for count in sorted(set(choices) - {0}):
            elements = np.flatnonzero(self.choices == count)
            self.groups.append((elements, self.places[elements, None] + np.arange(count)))


class Evaluator:
    """Computes a policy's actions. The keys of a Dict may come in any order."""

    def __init__(self, policy: DensePolicy) -> None:
        self._policy = policy
        self._observed = seen = ElementTable(policy.observation_space, policy.observed)
        self._acted = ElementTable(policy.action_space, policy.acted)
        self._listed, self._width = np.flatnonzero(seen.choices), int(seen.widths.sum())

    def act(self, observation: Any, mask: NDArray[Any] | None = None, key: int = 0) -> Any:
        """None leaves it to the model's own rule. `mask` is flat, and `key` is the noise's."""
        policy = self._policy
        with np.errstate(all="ignore"):
            values = self._inputs(observation)
            if len(policy.mean):
                values = ((values - policy.mean) / policy.deviation).clip(-policy.clip, policy.clip)
            *hidden, (weights, bias, activation) = policy.layers
            inputs = _through(hidden, values)
            values = inputs @ weights + bias
            if policy.spread:
                size = 1, len(values)
                gumbel, normal = Noise([key]).gumbel(size=size), Noise([key]).standard_normal(size)
                noise = np.where(policy.competes, gumbel, normal)[0]
                values += np.exp(_through(policy.spread, inputs)) * noise
            values = policy.offset + policy.scale * _ACTIVATIONS[activation](values)
        if not np.isfinite(values).all():
            raise ValueError("the layers give NaN or infinity")
        return self._action(values, mask)

    def _inputs(self, observation: Any) -> Numbers:
        table, listed = self._observed, self._listed
        parts = list(leaf_values(self._policy.observation_space, observation))
        numbers: Numbers = np.concatenate(parts, dtype=np.float64)
        if np.isnan(numbers).any():
            raise ValueError("the observation holds NaN")
        numbers = numbers.clip(-LARGEST_INPUT, LARGEST_INPUT)
        if not len(listed):
            return numbers
        taken = numbers[listed] - table.low[listed]
        known = (taken >= 0) & (taken < table.choices[listed])
        inputs = np.zeros(self._width)
        inputs[table.places] = np.where(table.choices, 0, numbers)
        inputs[table.places[listed][known] + taken[known].astype(int)] = 1
        return inputs

    def _action(self, outputs: Numbers, mask: NDArray[Any] | None) -> Any:
        table, space = self._acted, self._policy.action_space
        numbers = outputs[table.places].clip(table.low, table.high)
        if mask is not None and table.groups:
            outputs = np.where(mask, outputs, -np.inf)
        elif mask is not None:
            counts = choices_of(space, bits=False)
            taken = (np.rint(numbers) - table.low).astype(int)
            if not mask[np.cumsum(counts) - counts + taken].all():
                return None
        for elements, places in table.groups:
            numbers[elements] = table.low[elements] + outputs[places].argmax(axis=1)
        return rebuild(space, iter(numbers))


def check_space(own: Any, declared: Any, path: str) -> None:
    """A model's space may differ from a file's only in the order of a Dict's keys."""
    in_file, in_model = _describe(own), _describe(declared)
    if in_file == in_model and isinstance(declared, spaces.Dict | spaces.Tuple):
        keys: Any = own.spaces if isinstance(declared, spaces.Dict) else range(len(own))
        for key in keys:
            check_space(own.spaces[key], declared.spaces[key], f"{path}[{key!r}]")
        return
    if in_file == in_model:
        bounds = [np.stack(leaf_bounds(leaf), axis=1) for leaf in (own, declared)]
        differing = np.flatnonzero((bounds[0] != bounds[1]).any(axis=1))
        if not len(differing):
            return
        in_file, in_model = ("from {!s} to {!s}".format(*each[differing[0]]) for each in bounds)
    raise ValueError(f"{path} is {in_file} in the file, and {in_model} in the model")


def _describe(space: Space) -> str:
    if isinstance(space, spaces.Dict):
        return f"a Dict of {sorted(space.spaces)}"
    if isinstance(space, spaces.Tuple):
        return f"a Tuple of {len(space)}"
    return f"a {type(space).__name__} of {space.dtype} and shape {space.shape}"
