"""Torch's modules as the layers of a DenseNetwork."""

from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray
from torch import nn

from cosimbridge.adapters.sb3.translate import MaskKeepingExtractor
from cosimbridge.errors import ScenarioError

_ACTIVATIONS = {
    nn.Tanh: "tanh",
    nn.ReLU: "relu",
    nn.LeakyReLU: "leaky_relu",
    nn.ELU: "elu",
    nn.Sigmoid: "sigmoid",
    nn.SiLU: "silu",
}


def dense_layers(modules: Iterable[nn.Module]) -> list[tuple[NDArray[Any], NDArray[Any], str]]:
    layers = []
    for module in _in_order(modules):
        if type(module) is nn.Linear:
            layers.append(
                (module.weight.detach().numpy().T, module.bias.detach().numpy(), "identity")
            )
        elif type(module) in _ACTIVATIONS and layers and layers[-1][2] == "identity":
            layers[-1] = (*layers[-1][:2], _ACTIVATIONS[type(module)])
        elif type(module) not in (MaskKeepingExtractor, nn.Identity):
            known = ", ".join(kind.__name__ for kind in _ACTIVATIONS)
            raise ScenarioError(
                f"its network has a {type(module).__name__}, and a file holds only Linear layers "
                f"with {known}"
            )
    return layers


def _in_order(modules: Iterable[nn.Module]) -> Iterator[nn.Module]:
    for module in modules:
        yield from _in_order(module) if isinstance(module, nn.Sequential) else [module]
