"""A small multilayer perceptron, and Adam to train it."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosimbridge.policies.interface import Weights

Array = NDArray[Any]
#: As in a DenseNetwork: weights, bias and activation.
Layer = tuple[Array, Array, str]


class Network:
    """Layers with tanh between them. The weights live in a dict, as NAME.0.weight and so on."""

    def __init__(self, name: str, sizes: Sequence[int]) -> None:
        self._sizes = sizes
        self._layers = [(f"{name}.{i}.weight", f"{name}.{i}.bias") for i in range(len(sizes) - 1)]

    def initial(self, rng: np.random.Generator, *, scattered: bool = False) -> Weights:
        """If `scattered`, the first layer's units bend at many places, and not all at the mean."""
        weights: Weights = {}
        for (weight, bias), shape in zip(
            self._layers, itertools.pairwise(self._sizes), strict=True
        ):
            # The last layer starts near zero, so that no action is preferred at first.
            gain = 0.01 if weight == self._layers[-1][0] else 1.0
            weights[weight] = rng.normal(0, gain / np.sqrt(shape[0]), shape)
            weights[bias] = np.zeros(shape[1])
        if scattered and len(self._layers) > 1:
            (weight, bias), inputs = self._layers[0], self._sizes[0]
            weights[weight] *= 1 + 1 / inputs
            weights[bias] = rng.normal(0, 1 / inputs, self._sizes[1])
        return weights

    def forward(self, weights: Weights, inputs: Array) -> list[Array]:
        """The inputs, then each layer's outputs."""
        outputs = [inputs]
        for weight, bias in self._layers[:-1]:
            outputs.append(np.tanh(outputs[-1] @ weights[weight] + weights[bias]))
        weight, bias = self._layers[-1]
        outputs.append(outputs[-1] @ weights[weight] + weights[bias])
        return outputs

    def layers(self, weights: Weights) -> list[Layer]:
        """As a DenseNetwork has them."""
        activations = ["tanh"] * (len(self._layers) - 1) + ["identity"]
        pairs = zip(self._layers, activations, strict=True)
        return [(weights[weight], weights[bias], name) for (weight, bias), name in pairs]

    def backward(self, weights: Weights, outputs: list[Array], slope: Array) -> Weights:
        """The gradient of a loss, given its slope at the last of `outputs`."""
        gradient: Weights = {}
        for (weight, bias), inputs in zip(self._layers[::-1], outputs[-2::-1], strict=True):
            gradient[weight], gradient[bias] = inputs.T @ slope, slope.sum(axis=0)
            if inputs is not outputs[0]:
                slope = (slope @ weights[weight].T) * (1 - inputs**2)
        return gradient


class Adam:
    """The optimizer, with its running moments for all weights in one row."""

    def __init__(self, weights: Weights) -> None:
        self.count = 0
        self.mean, self.square = np.zeros((2, sum(array.size for array in weights.values())))

    def step(self, weights: Weights, gradient: Weights, rate: float) -> None:
        self.count += 1
        rate *= math.sqrt(1 - 0.999**self.count) / (1 - 0.9**self.count)
        slope = np.concatenate([gradient[name].ravel() for name in weights])
        self.mean += 0.1 * (slope - self.mean)
        self.square += 0.001 * (slope**2 - self.square)
        change, at = rate * self.mean / (np.sqrt(self.square) + 1e-8), 0
        for array in weights.values():
            array -= change[at : at + array.size].reshape(array.shape)
            at += array.size
