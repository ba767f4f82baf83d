"""From a network's outputs to actions: choices among a few, or numbers in a Box."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from cosimbridge.errors import ScenarioError
from cosimbridge.policies.parts.network import Array, Layer
from cosimbridge.policies.parts.schedules import COLDEST
from cosimbridge.policies.simple import choice_counts
from cosimbridge.sim.noise import Noise
from cosimbridge.wire.spaces import Space

#: A learner's generator while it explores, and the decisions' own noise in an evaluation.
Dice = np.random.Generator | Noise


class Deviations(NamedTuple):
    """The logarithm of a number's deviation is `span` * (tanh(output / 2 + `shift`) - 1) + 1."""

    span: float
    shift: float


#: From 0.3% of the range, as a narrow peak needs. It starts at 27%.
USUAL_DEVIATIONS = Deviations(3.0, 0.5)


def _masked(outputs: Array, masks: Array) -> Array:
    """Below any value, even one that was divided by the coldest temperature, and yet finite."""
    return np.where(masks, outputs, np.finfo(outputs.dtype).min / 4)


class Choices:
    """One softmax for each part of a Discrete, MultiDiscrete or MultiBinary action."""

    def __init__(self, space: Any) -> None:
        self._space = space
        binary = isinstance(space, spaces.MultiBinary)
        counts = np.full(np.prod(space.shape), 2) if binary else choice_counts(space)
        self._start = 0 if binary else np.ravel(space.start)
        self._offsets = np.cumsum(counts) - counts
        self._parts = [slice(a, a + n) for a, n in zip(self._offsets, counts, strict=True)]
        self.size, self.code_size = int(counts.sum()), len(counts)
        # For each output: its part, and which of that part's choices it is.
        part_of = np.repeat(np.arange(len(counts)), counts)
        self._choice_of = np.arange(self.size) - self._offsets[part_of]
        # A single part's column fits all outputs as it is, which saves NumPy a slow lookup.
        self._part_of = part_of if len(counts) > 1 else slice(None)
        #: Which of its outputs stand for choices.
        self.choices = np.ones(self.size, bool)

    def to_action(self, code: Array) -> Any:
        return (code + self._start).astype(self._space.dtype).reshape(self._space.shape)[()]

    def to_code(self, action: Any) -> Array:
        code: Array = np.ravel(action).astype(np.int64) - self._start
        return code

    def best(self, outputs: Array, masks: Array) -> Array:
        scores = _masked(outputs, masks)
        if len(self._parts) == 1:
            best: Array = scores.argmax(axis=1)[:, None]
            return best
        return np.stack([scores[:, part].argmax(axis=1) for part in self._parts], axis=1)

    def scaling(self) -> tuple[Array, Array, Array]:
        """Which outputs `best` uses, and the scale and the offset of each of those."""
        return np.ones(self.size, bool), np.ones(self.size), np.zeros(self.size)

    def draw(self, outputs: Array, masks: Array, rng: Dice) -> Array:
        # The largest of the logits plus Gumbel noise is a draw from their softmax.
        return self.best(outputs + rng.gumbel(size=outputs.shape), masks)

    def chances(self, outputs: Array, masks: Array) -> Array:
        """Each choice's probability."""
        scores = _masked(outputs, masks)
        scores = np.exp(scores - np.maximum.reduceat(scores, self._offsets, 1)[:, self._part_of])
        chances: Array = scores / np.add.reduceat(scores, self._offsets, 1)[:, self._part_of]
        return chances

    def taken(self, codes: Array) -> Array:
        """Whether each choice is in the action."""
        taken: Array = codes[:, self._part_of] == self._choice_of
        return taken

    def surprise(self, outputs: Array, masks: Array, codes: Array) -> Array:
        """For each output, a measure of the action whose expected value is zero."""
        surprise: Array = self.taken(codes) - self.chances(outputs, masks)
        return surprise

    def excess(self, outputs: Array) -> Array:
        """For each output, how far it lies beyond the bounds of the action."""
        return np.zeros_like(outputs)

    def tamed(self, outputs: Array, codes: Array) -> Array:
        """The codes, but none far beyond a bound of the action, or far from its mean."""
        return codes

    def judge(
        self, outputs: Array, masks: Array, codes: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Each row's log-probability and entropy, and the slopes of both at the outputs."""
        logs, spread = _masked(outputs, masks), np.empty_like(outputs)
        entropy = np.zeros(len(outputs))
        for part in self._parts:
            own = logs[:, part]
            own -= own.max(axis=1, keepdims=True)
            own -= np.log(np.exp(own).sum(axis=1, keepdims=True))
            chances = np.exp(own)
            part_entropy = -(chances * own).sum(axis=1, keepdims=True)
            spread[:, part] = -chances * (own + part_entropy)
            entropy += part_entropy[:, 0]
        rows, places = np.arange(len(outputs))[:, None], codes.astype(int) + self._offsets
        slope = -np.exp(logs)
        slope[rows, places] += 1
        return logs[rows, places].sum(axis=1), entropy, slope, spread


class Numbers:
    """A normal distribution for each element of a Box, in which -1 and 1 stand for its bounds."""

    def __init__(self, space: spaces.Box, deviations: Deviations) -> None:
        self._space, self._deviations = space, deviations
        self._low, self._high = (np.ravel(x).astype(np.float64) for x in (space.low, space.high))
        bounded = np.ravel(space.bounded_below & space.bounded_above) & (self._low < self._high)
        low, high = np.where(bounded, self._low, -1), np.where(bounded, self._high, 1)
        self._middle = np.clip(low / 2 + high / 2, self._low, self._high)
        self._radius = high / 2 - low / 2
        self._bounds = self.to_code(self._low), self.to_code(self._high)
        self.code_size = len(low)
        #: The means, then what sets the deviations.
        self.size = 2 * self.code_size
        self.choices = np.zeros(self.size, bool)

    def to_action(self, code: Array) -> Any:
        values = np.clip(self._middle + self._radius * code, self._low, self._high)
        assert self._space.dtype is not None
        if self._space.dtype.kind != "f":
            values = np.rint(values)
        return values.astype(self._space.dtype).reshape(self._space.shape)

    def to_code(self, action: Any) -> Array:
        code: Array = (np.ravel(action) - self._middle) / self._radius
        return code

    def _split(self, outputs: Array) -> tuple[Array, Array, Array]:
        """The means, the logarithms of the deviations, and the slopes of those."""
        span, shift = self._deviations
        squashed = np.tanh(outputs[:, self.code_size :] / 2 + shift)
        logs = span * squashed + (1 - span)
        return outputs[:, : self.code_size], logs, span / 2 * (1 - squashed**2)

    def best(self, outputs: Array, masks: Array) -> Array:
        return outputs[:, : self.code_size]

    def scaling(self) -> tuple[Array, Array, Array]:
        return np.arange(self.size) < self.code_size, self._radius, self._middle

    def draw(self, outputs: Array, masks: Array, rng: Dice) -> Array:
        means, logs, _ = self._split(outputs)
        codes: Array = means + np.exp(logs) * rng.standard_normal(means.shape)
        return codes

    def chances(self, outputs: Array, masks: Array) -> Array:
        return outputs[:, :0]

    def taken(self, codes: Array) -> Array:
        return codes[:, :0]

    def excess(self, outputs: Array) -> Array:
        means = outputs[:, : self.code_size]
        return np.hstack([means - np.clip(means, *self._bounds), np.zeros_like(means)])

    def tamed(self, outputs: Array, codes: Array) -> Array:
        (low, high), (means, logs, _) = self._bounds, self._split(outputs)
        deviations = np.exp(logs)
        codes = np.clip(codes, low - deviations / 2, high + deviations / 2)
        near: Array = np.clip(codes, means - 4 * deviations, means + 4 * deviations)
        return near

    def surprise(self, outputs: Array, masks: Array, codes: Array) -> Array:
        """The slope of `judge`, but of about unit size however small the deviations are."""
        means, logs, inner = self._split(outputs)
        z = (codes - means) / np.exp(logs)
        return np.hstack([z, (z**2 - 1) * inner])

    def judge(
        self, outputs: Array, masks: Array, codes: Array
    ) -> tuple[Array, Array, Array, Array]:
        means, logs, inner = self._split(outputs)
        z = (codes - means) / np.exp(logs)
        slope = np.hstack([z / np.exp(logs), (z**2 - 1) * inner])
        spread = np.hstack([np.zeros_like(means), inner])
        constant = np.log(2 * np.pi) / 2
        log_chance = -(z**2 / 2 + logs + constant).sum(axis=1)
        return log_chance, (logs + constant + 0.5).sum(axis=1), slope, spread


class Several:
    """A head for each part of a Dict or Tuple. The parts are drawn independently."""

    def __init__(self, space: spaces.Dict | spaces.Tuple, deviations: Deviations) -> None:
        self._is_dict = isinstance(space, spaces.Dict)
        parts = space.spaces if isinstance(space, spaces.Dict) else dict(enumerate(space.spaces))
        self._heads: dict[Any, Head] = {
            key: make_head(part, deviations) for key, part in parts.items()
        }
        self._output_ends = np.cumsum([head.size for head in self._heads.values()])
        self._code_ends = np.cumsum([head.code_size for head in self._heads.values()])
        self.size: int = int(self._output_ends[-1])
        self.code_size: int = int(self._code_ends[-1])
        self.choices: Array = np.hstack([head.choices for head in self._heads.values()])

    def to_action(self, code: Array) -> Any:
        codes = np.split(code, self._code_ends[:-1])
        pairs = zip(self._heads.items(), codes, strict=True)
        action = {key: head.to_action(own) for (key, head), own in pairs}
        return action if self._is_dict else tuple(action.values())

    def to_code(self, action: Any) -> Array:
        return np.concatenate([head.to_code(action[key]) for key, head in self._heads.items()])

    def _split(self, outputs: Array, masks: Array) -> Iterator[tuple["Head", Array, Array]]:
        parts = (np.hsplit(array, self._output_ends[:-1]) for array in (outputs, masks))
        return zip(self._heads.values(), *parts, strict=True)

    def _with_codes(
        self, outputs: Array, masks: Array, codes: Array
    ) -> Iterator[tuple["Head", Array, Array, Array]]:
        own = np.hsplit(codes, self._code_ends[:-1])
        return ((*part, code) for part, code in zip(self._split(outputs, masks), own, strict=True))

    def best(self, outputs: Array, masks: Array) -> Array:
        return np.hstack([head.best(o, m) for head, o, m in self._split(outputs, masks)])

    def scaling(self) -> tuple[Array, Array, Array]:
        used, scales, offsets = zip(*(head.scaling() for head in self._heads.values()), strict=True)
        return np.hstack(used), np.hstack(scales), np.hstack(offsets)

    def draw(self, outputs: Array, masks: Array, rng: Dice) -> Array:
        return np.hstack([head.draw(o, m, rng) for head, o, m in self._split(outputs, masks)])

    def chances(self, outputs: Array, masks: Array) -> Array:
        return np.hstack([head.chances(o, m) for head, o, m in self._split(outputs, masks)])

    def taken(self, codes: Array) -> Array:
        pairs = zip(self._heads.values(), np.hsplit(codes, self._code_ends[:-1]), strict=True)
        return np.hstack([head.taken(own) for head, own in pairs])

    def excess(self, outputs: Array) -> Array:
        return np.hstack([head.excess(o) for head, o, _ in self._split(outputs, outputs)])

    def tamed(self, outputs: Array, codes: Array) -> Array:
        parts = self._with_codes(outputs, outputs, codes)
        return np.hstack([head.tamed(o, own) for head, o, _, own in parts])

    def surprise(self, outputs: Array, masks: Array, codes: Array) -> Array:
        parts = self._with_codes(outputs, masks, codes)
        return np.hstack([head.surprise(o, m, own) for head, o, m, own in parts])

    def judge(
        self, outputs: Array, masks: Array, codes: Array
    ) -> tuple[Array, Array, Array, Array]:
        parts = self._with_codes(outputs, masks, codes)
        judged = [head.judge(o, m, own) for head, o, m, own in parts]
        logs, entropies, slopes, spreads = zip(*judged, strict=True)
        return np.sum(logs, 0), np.sum(entropies, 0), np.hstack(slopes), np.hstack(spreads)


#: `size` counts a head's outputs, and `code_size` the numbers by which it notes an action.
Head = Choices | Numbers | Several


def make_head(space: Space, deviations: Deviations = USUAL_DEVIATIONS) -> Head:
    if isinstance(space, spaces.Box):
        return Numbers(space, deviations)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return Choices(space)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return Several(space, deviations)
    raise ScenarioError(
        f"it acts in a Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple, not in {space}"
    )


def draw_by_values(
    head: Head, values: Array, masks: Array, dice: Dice, temperature: float, epsilon: float
) -> tuple[Array, Array]:
    """From the softmax of a Q-network's values, or evenly with the probability `epsilon`.

    Returns the codes, and the logarithms of the chances that they were drawn with.
    """
    even = masks / masks.sum(axis=1, keepdims=True)
    if not epsilon:
        return head.draw(values / temperature, masks, dice), values / temperature
    chances = (1 - epsilon) * head.chances(values / temperature, masks) + epsilon * even
    scores = np.log(chances + COLDEST)
    return head.draw(scores, masks, dice), scores


def even_spread(weights: Array, logarithms: Array | float) -> list[Layer]:
    """The `spread` of a DenseNetwork, if it is the same for all observations."""
    return [(0 * weights, logarithms + np.zeros(weights.shape[1]), "identity")]


def spread_layers(head: Head, deviations: Deviations, weights: Array, bias: Array) -> list[Layer]:
    """The `spread` of a DenseNetwork that draws as the head does, after this last layer."""
    used = head.scaling()[0]
    numbers = ~head.choices[used]
    # The outputs that are not used set the deviations of the numbers, in their order.
    inner = weights[:, ~used] / 2, bias[~used] / 2 + deviations.shift, "tanh"
    span = deviations.span
    outer = span * np.eye(len(numbers))[numbers], (1 - span) * numbers, "identity"
    return [inner, outer] if numbers.any() else even_spread(weights, 0.0)
