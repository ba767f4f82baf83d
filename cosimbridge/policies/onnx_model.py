"""One policy of a file as an ONNX model, in float64 as the clients compute it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from gymnasium import spaces

from cosimbridge._version import __version__
from cosimbridge.extras import require
from cosimbridge.sim.evaluator import LARGEST_INPUT, ElementTable
from cosimbridge.wire import policy_pb2 as pb
from cosimbridge.wire.policy_file import DensePolicy, Layers

# Old enough for the runtimes in use, and new enough for these operators in float64.
_OPSET, _IR_VERSION = 17, 8
_PRODUCER = "cosimbridge"


class _Graph:
    """Collects operators. An argument that is no name becomes a constant."""

    def __init__(self) -> None:
        self.onnx: Any = require("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *arguments: Any, output: str = "", **attributes: Any) -> str:
        inputs = [x if isinstance(x, str) else self._constant(x) for x in arguments]
        output = output or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def clip(self, values: str, low: Any, high: Any) -> str:
        return self.add("Min", self.add("Max", values, low), high)

    def columns(self, values: str, places: Any) -> str:
        return self.add("Gather", values, np.asarray(places, np.int64), axis=1)

    def cast(self, values: str, dtype: Any, output: str = "") -> str:
        return self.add("Cast", values, output=output, to=self._type(dtype))

    def port(self, name: str, dtype: Any, width: int) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._type(dtype), ["batch", width])

    def _type(self, dtype: Any) -> Any:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def write_onnx(policy: DensePolicy, **labels: list[str]) -> bytes:
    """`labels` go into the model's metadata, as JSON."""
    graph, space = _Graph(), policy.action_space
    observed = ElementTable(policy.observation_space, policy.observed)
    acted = ElementTable(space, policy.acted)
    inputs = [graph.port("observation", np.float64, len(observed.choices))]
    values = _inputs(graph, observed)
    if len(policy.mean):
        values = graph.add("Div", graph.add("Sub", values, policy.mean), policy.deviation)
        values = graph.clip(values, -policy.clip, policy.clip)
    *hidden, (weights, bias, activation) = policy.layers
    last_inputs = _through(graph, hidden, values)
    values = graph.add("Gemm", last_inputs, weights, bias)
    if policy.spread:
        spread = graph.add("Exp", _through(graph, policy.spread, last_inputs))
        values = graph.add("Add", values, graph.add("Mul", spread, _noise(graph, policy, values)))
    values = _activate(graph, values, activation)
    values = graph.add("Add", graph.add("Mul", values, policy.scale), policy.offset)
    listed = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    if listed and acted.groups and len(space.shape or ()) <= 1:
        inputs.append(graph.port("action_mask", bool, len(policy.scale)))
        values = graph.add("Where", "action_mask", values, -np.inf)
    dtype = np.int64 if (acted.kinds == "whole").all() else np.float64
    output = graph.cast(_action(graph, acted, values), dtype, "action")
    helper, outputs = graph.onnx.helper, [graph.port(output, dtype, len(acted.choices))]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        producer_name=_PRODUCER,
        producer_version=__version__,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    facts = {"observation_space": str(policy.observation_space), "action_space": str(space)}
    helper.set_model_props(model, facts | {key: json.dumps(x) for key, x in labels.items()})
    return bytes(model.SerializeToString())


def read_labels(path: Path, *keys: str) -> list[list[str]] | None:
    """Those that `write_onnx` was given. None for a file that it has not made."""
    try:
        model = require("onnx", "onnx").load(path, load_external_data=False)
        found = {each.key: each.value for each in model.metadata_props}
        labels = [json.loads(found[key]) for key in keys]
    except (OSError, DecodeError, LookupError, ValueError):
        return None
    return labels if model.producer_name == _PRODUCER else None


def _inputs(graph: _Graph, table: ElementTable) -> str:
    values = graph.clip("observation", -LARGEST_INPUT, LARGEST_INPUT)
    if not table.groups:
        return values
    # Each input starts as a copy of its element. That of a choice then says whether it is taken.
    element = np.repeat(np.arange(len(table.choices)), table.widths)
    choice = table.low[element] + np.arange(len(element)) - table.places[element]
    values = graph.columns(values, element)
    taken = graph.cast(graph.add("Equal", values, choice), np.float64)
    return graph.add("Where", table.choices[element] > 0, taken, values)


def _through(graph: _Graph, layers: Layers, values: str) -> str:
    for weights, bias, activation in layers:
        values = _activate(graph, graph.add("Gemm", values, weights, bias), activation)
    return values


def _noise(graph: _Graph, policy: DensePolicy, like: str) -> str:
    """From the runtime's own generator, so the actions have the same chances as in a test."""
    add = graph.add
    uniform = add("Max", add("RandomUniformLike", like), 2.0**-53)
    gumbel = add("Neg", add("Log", add("Neg", add("Log", uniform))))
    return add("Where", policy.competes, gumbel, add("RandomNormalLike", like))


def _activate(graph: _Graph, x: str, activation: int) -> str:
    """From plain operators, since runtimes have few activations in float64."""
    add = graph.add
    match activation:
        case pb.ACTIVATION_TANH:
            return add("Tanh", x)
        case pb.ACTIVATION_RELU:
            return add("Max", x, 0.0)
        case pb.ACTIVATION_LEAKY_RELU:
            return add("Max", x, add("Mul", x, 0.01))
        case pb.ACTIVATION_ELU:
            return add("Add", add("Max", x, 0.0), add("Sub", add("Exp", add("Min", x, 0.0)), 1.0))
        case pb.ACTIVATION_SIGMOID | pb.ACTIVATION_SILU:
            above = x if activation == pb.ACTIVATION_SILU else 1.0
            return add("Div", above, add("Add", add("Exp", add("Neg", x)), 1.0))
    assert activation == pb.ACTIVATION_IDENTITY
    return x


def _action(graph: _Graph, table: ElementTable, outputs: str) -> str:
    parts, order = [], []
    if len(plain := np.flatnonzero(table.choices == 0)):
        numbers = graph.columns(outputs, table.places[plain])
        numbers = graph.clip(numbers, table.low[plain], table.high[plain])
        for kind in sorted(set(table.kinds[plain]) - {"float64"}):
            if kind == "whole":
                rounded = graph.add("Round", numbers)
            else:
                rounded = graph.cast(graph.cast(numbers, kind), np.float64)
            numbers = graph.add("Where", table.kinds[plain] == kind, rounded, numbers)
        parts.append(numbers)
        order.append(plain)
    for elements, places in table.groups:
        best = graph.add("ArgMax", graph.columns(outputs, places), axis=2, keepdims=0)
        parts.append(graph.add("Add", graph.cast(best, np.float64), table.low[elements]))
        order.append(elements)
    if len(parts) == 1:
        return parts[0]
    return graph.columns(graph.add("Concat", *parts, axis=1), np.argsort(np.concatenate(order)))
