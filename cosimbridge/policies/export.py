"""From a policy object to its entry in a policy file. What cannot go there: ScenarioError."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.errors import ScenarioError, suggest
from cosimbridge.policies.interface import Decision, DenseNetwork, key_of
from cosimbridge.policies.padding import Padding, places
from cosimbridge.sim.evaluator import Evaluator
from cosimbridge.wire import policy_pb2 as pb
from cosimbridge.wire.catalog import Spaces
from cosimbridge.wire.codec import make_codec
from cosimbridge.wire.elements import flatten, leaf_values, leaves
from cosimbridge.wire.policy_file import DensePolicy, Layers
from cosimbridge.wire.spaces import Space, write_space

_TRIALS = 200
# A network in float32 may break a near tie the other way.
_TIES = 3
# Larger observations than these may overflow in a policy that computes in float32.
_LARGEST_TRIED = 1e6


def describe(policy: Any) -> pb.ExportedPolicy:
    """All but its name, its nodes and its spaces."""
    owners = [kind for kind in type(policy).__mro__ if {"act", "dense_network"} & vars(kind).keys()]
    if owners and "dense_network" not in vars(owners[0]):
        raise ScenarioError(
            f"{owners[0].__name__} has an act of its own, so it needs its own dense_network too"
        )
    network = policy.dense_network()
    if not isinstance(network, DenseNetwork):
        raise ScenarioError(
            f"dense_network returned a {type(network).__name__}, expected a DenseNetwork"
        )
    try:
        return _write(network)
    except (TypeError, ValueError) as error:
        raise ScenarioError(f"in its DenseNetwork, {error}") from None


def _write(network: DenseNetwork) -> pb.ExportedPolicy:
    message = pb.ExportedPolicy(clip=network.clip)
    message.choose = _number_of(pb.ChoiceRule, network.choose, "rule of choice")
    widths = _add_layers(message.layers, network.layers, "layer")
    _add_layers(message.spread, network.spread, "spread layer")
    if not widths:
        raise ValueError("there is no layer")
    if (network.mean is None) != (network.deviation is None):
        raise ValueError("mean and deviation go together")
    if network.mean is not None:
        message.mean = _bytes(network.mean, widths[0])
        message.deviation = _bytes(network.deviation, widths[0])
    elif network.clip != np.inf:
        raise ValueError("clip needs mean and deviation")
    message.scale = _bytes(network.scale, widths[-1])
    message.offset = _bytes(network.offset, widths[-1])
    return message


def _add_layers(messages: Any, layers: Sequence[Any], name: str) -> list[int]:
    """Returns the numbers of each one's inputs and outputs."""
    widths: list[int] = []
    for i, layer in enumerate(layers):
        if not isinstance(layer, Sequence) or len(layer) != 3:
            raise ValueError(f"{name} {i} is not (weights, bias, activation)")
        weights, bias, activation = layer
        if np.ndim(weights) != 2 or np.shape(weights)[1:] != np.shape(bias):
            raise ValueError(
                f"{name} {i} has weights of {np.shape(weights)} and a bias of {np.shape(bias)}, "
                "expected (inputs, outputs) and (outputs,)"
            )
        widths += np.shape(weights)
        number = _number_of(pb.Activation, activation, "activation")
        messages.add(weights=_bytes(weights), bias=_bytes(bias), activation=number)
    return widths


def _bytes(numbers: Any, count: int = 1) -> bytes:
    """A lone number stands for `count` of them."""
    array = np.asarray(numbers, np.float64)
    return array.tobytes() * (1 if array.ndim else count)


def _number_of(enum: Any, word: str, what: str) -> Any:
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    known = {name.removeprefix(prefix).lower(): number for name, number in enum.items() if number}
    if word not in known:
        raise ValueError(f"there is no {what} {word}; {suggest(str(word), list(known))}")
    return known[word]


def narrowed(message: pb.ExportedPolicy, own: Spaces, common: Spaces) -> pb.ExportedPolicy:
    """The entry of a padded policy, for the nodes that have these spaces of their own."""
    policy = DensePolicy(message)
    inputs = places(own.observation_space, common.observation_space, policy.observed)
    outputs = places(own.action_space, common.action_space, policy.acted)
    # The other inputs never change, so they join the biases.
    seen = Padding(own, common).observation(_tamed(own.observation_space).sample())
    fixed, scaling = np.array(flatten(common.observation_space, seen), np.float64), {}
    if len(policy.mean):
        fixed = ((fixed - policy.mean) / policy.deviation).clip(-policy.clip, policy.clip)
        scaling = {"mean": policy.mean[inputs], "deviation": policy.deviation[inputs]}
    fixed[inputs] = 0

    def cut(layers: Layers, sees_inputs: bool) -> list[Any]:
        kept: list[list[Any]] = [
            [w, b, pb.Activation.Name(a).partition("_")[2].lower()] for w, b, a in layers
        ]
        for layer in kept[: int(sees_inputs)]:
            layer[:2] = layer[0][inputs], layer[1] + fixed @ layer[0]
        for layer in kept[-1:]:
            layer[:2] = layer[0][:, outputs], layer[1][outputs]
        return kept

    network = DenseNetwork(
        **scaling,
        clip=policy.clip,
        layers=cut(policy.layers, True),
        spread=cut(policy.spread, len(policy.layers) == 1),
        scale=policy.scale[outputs],
        offset=policy.offset[outputs],
    )
    narrow = _write(network)
    narrow.choose = message.choose
    narrow.observation_space.CopyFrom(write_space(own.observation_space))
    narrow.action_space.CopyFrom(write_space(own.action_space))
    return narrow


def check_agreement(
    policy: DensePolicy, act: Callable[[list[Decision]], Sequence[Any]], nodes: Sequence[str]
) -> None:
    """Holds the entry against the `act` of its policy, on observations drawn from its space."""
    space, evaluator = _tamed(policy.observation_space), Evaluator(policy)
    decisions = []
    for i in range(_TRIALS):
        node = nodes[i % len(nodes)]
        info = {"node": node, "seed": 0, "sim_time": float(i), "elapsed": 1.0, "decision": i}
        decisions.append(Decision(episode=0, node=node, observation=space.sample(), info=info))
    codec = make_codec(policy.action_space, "action")

    def row(action: Any) -> Any:
        if action is None:
            raise ValueError("it leaves some decisions to the simulator")
        sent = codec.decode(codec.encode(action), 0)
        return np.concatenate(list(leaf_values(policy.action_space, sent)), dtype=np.float64)

    try:
        ours = np.array([row(evaluator.act(d.observation, key=key_of(d))) for d in decisions])
        theirs = np.array([row(action) for action in act(decisions)])
    except ValueError as error:
        raise ScenarioError(f"on random observations, {error}") from None
    tolerance = 1e-4 * np.maximum(np.ptp(ours, axis=0), 1) + 1e-6 * np.abs(ours)
    differing = np.flatnonzero(~(np.abs(ours - theirs) <= tolerance).all(axis=1))
    if len(differing) > _TIES:
        i = differing[0]
        raise ScenarioError(
            f"its act and its dense_network differ on {len(differing)} of {_TRIALS} random "
            f"observations; for {decisions[i].observation}, they give {theirs[i]} and {ours[i]}"
        )


def _tamed(space: Space) -> Space:
    """A seeded copy, whose samples are of moderate size."""
    space = copy.deepcopy(space)
    for leaf in leaves(space):
        if isinstance(leaf, spaces.Box):
            low, high = leaf.low.astype(np.float64), leaf.high.astype(np.float64)
            middle = np.clip(0, low, high)
            near = middle - _LARGEST_TRIED, middle + _LARGEST_TRIED
            leaf.low, leaf.high = (
                np.where(np.isinf(bound), bound, np.clip(bound, *near)).astype(leaf.dtype)
                for bound in (low, high)
            )
    space.seed(0)
    return space
