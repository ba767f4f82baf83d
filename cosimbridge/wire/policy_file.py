"""The file of `cosim export`, to and from bytes. policy.proto describes its format."""

import struct
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError
from gymnasium import spaces
from numpy.typing import NDArray

from cosimbridge import limits
from cosimbridge.errors import UsageError
from cosimbridge.nodes import TermSet
from cosimbridge.wire import policy_pb2 as pb
from cosimbridge.wire.elements import leaves
from cosimbridge.wire.spaces import Space, read_space

VERSION = 2
_MAGIC = b"COSIMPOL"
_HEADER = struct.Struct("<8sIII")
_TOO_LARGE = f"has more than {limits.POLICY_FILE_BYTES >> 20} MiB"

Numbers = NDArray[np.float64]
Layers = list[tuple[Numbers, Numbers, int]]


def choices_of(leaf: Space, *, bits: bool) -> list[int]:
    """Each element's number of choices, or 0 for a plain number. A bit is one without `bits`."""
    if isinstance(leaf, spaces.Discrete):
        return [int(leaf.n)]
    if isinstance(leaf, spaces.MultiDiscrete):
        return [int(count) for count in leaf.nvec.ravel()]
    assert leaf.shape is not None
    return [2 if bits and isinstance(leaf, spaces.MultiBinary) else 0] * int(np.prod(leaf.shape))


class DensePolicy:
    """One policy of a file. Unless its sizes fit and its numbers are finite: ValueError."""

    def __init__(self, message: pb.ExportedPolicy) -> None:
        self.name, self.nodes = message.name, list(message.nodes)
        self.observation_space = read_space(message.observation_space)
        self.action_space = read_space(message.action_space)
        if message.choose not in (pb.CHOICE_RULE_LARGEST, pb.CHOICE_RULE_NEAREST):
            raise ValueError("the rule of choice is unknown")
        if not 0 < (depth := len(message.layers)) <= limits.POLICY_LAYERS:
            raise ValueError(f"a policy has 1 to {limits.POLICY_LAYERS} layers, not {depth}")
        #: For each element: how many inputs or outputs stand for its choices, or 0 for a number.
        self.observed = [
            n for leaf in leaves(self.observation_space) for n in choices_of(leaf, bits=False)
        ]
        self.acted = [n for leaf in leaves(self.action_space) for n in choices_of(leaf, bits=True)]
        if message.choose == pb.CHOICE_RULE_NEAREST:
            self.acted = [0] * len(self.acted)
        width, outputs = (sum(n or 1 for n in side) for side in (self.observed, self.acted))
        self.mean = _numbers(message.mean, width if message.mean else 0, "mean")
        self.deviation = _numbers(message.deviation, len(self.mean), "deviation")
        self.clip = message.clip
        if not (self.clip > 0 and (self.deviation > 0).all()):
            raise ValueError("deviation and clip must be above 0")
        self.layers = _layers(message.layers, width, outputs, "layer")
        if len(message.spread) > limits.POLICY_LAYERS:
            raise ValueError(f"a spread has more than {limits.POLICY_LAYERS} layers")
        #: Empty unless it draws.
        self.spread = _layers(message.spread, len(self.layers[-1][0]), outputs, "spread layer")
        #: For each output: whether it is one of several, of which the largest wins.
        self.competes = np.repeat(np.array(self.acted) > 0, np.maximum(self.acted, 1))
        self.scale = _numbers(message.scale, outputs, "scale")
        self.offset = _numbers(message.offset, outputs, "offset")


def _layers(messages: Sequence[pb.DenseLayer], width: int, outputs: int, name: str) -> Layers:
    layers: Layers = []
    for i, layer in enumerate(messages):
        if not layer.activation or layer.activation not in pb.Activation.values():
            raise ValueError(f"the activation of {name} {i} is unknown")
        inputs, width = width, outputs if i + 1 == len(messages) else max(len(layer.bias) // 8, 1)
        weights = _numbers(layer.weights, inputs * width, f"the weight of {name} {i}")
        bias = _numbers(layer.bias, width, f"the bias of {name} {i}")
        layers.append((weights.reshape(inputs, width), bias, layer.activation))
    return layers


def _numbers(data: bytes, count: int, name: str) -> Numbers:
    if len(data) != 8 * count:
        raise ValueError(f"{name} has {len(data) / 8:g} numbers, expected {count}")
    numbers = np.frombuffer(data, np.float64)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return numbers


class PolicyFile:
    """The policies of a file, and which nodes they act for. What is wrong raises ValueError."""

    def __init__(self, message: pb.PolicyFile) -> None:
        self.policies = [DensePolicy(policy) for policy in message.policies]
        self._fixed = {node: policy for policy in self.policies for node in policy.nodes}
        if len(self._fixed) < sum(len(policy.nodes) for policy in self.policies):
            raise ValueError("a node has two policies")
        terms = [t for r in message.rules for p in r.patterns for t in [*p.terms, *p.left_out]]
        if len(terms) > limits.POLICY_TERMS or any(
            len(term.encode()) > 4 * limits.ID_LENGTH for term in terms
        ):
            raise ValueError(
                f"the rules have more than {limits.POLICY_TERMS:,} terms, or a long one"
            )
        self._rules = [self._read_rule(rule) for rule in message.rules]

    def _read_rule(self, rule: pb.NodeRule) -> tuple[Callable[[str], bool], DensePolicy | None]:
        has_policy = rule.HasField("policy")
        if not rule.patterns or (has_policy and rule.policy >= len(self.policies)):
            raise ValueError("a rule lacks its pattern or its policy")
        if not all(pattern.terms for pattern in rule.patterns):
            raise ValueError("a pattern has no term")
        pairs = [(TermSet(pattern.terms), TermSet(pattern.left_out)) for pattern in rule.patterns]

        def matches(node: str) -> bool:
            return all(taken.matches(node) and not left.matches(node) for taken, left in pairs)

        return matches, self.policies[rule.policy] if has_policy else None

    def policy_of(self, node: str) -> DensePolicy | None:
        """None for a node that uses the model's own rule."""
        by_rule = (policy for matches, policy in self._rules if matches(node))
        return self._fixed.get(node) or next(by_rule, None)


def write_policy_file(message: pb.PolicyFile) -> bytes:
    body = message.SerializeToString(deterministic=True)
    if _HEADER.size + len(body) > limits.POLICY_FILE_BYTES:
        raise ValueError(f"the file {_TOO_LARGE}")
    version = VERSION if any(policy.spread for policy in message.policies) else 1
    return _HEADER.pack(_MAGIC, version, len(body), zlib.crc32(body)) + body


def read_policy_file(path: Path) -> PolicyFile:
    """Raises UsageError, which names the file and what is wrong with it."""

    def refusal(text: Any) -> UsageError:
        return UsageError(f"the policy file {path} {text}")

    try:
        with path.open("rb") as file:
            body = _read_body(file)
    except OSError as error:
        raise refusal(f"cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise refusal(error) from None
    try:
        return PolicyFile(pb.PolicyFile.FromString(body))
    except DecodeError:
        raise refusal("is damaged: it cannot be parsed") from None
    except ValueError as error:
        raise refusal(f"is damaged: {error}") from None


def _read_body(file: BinaryIO) -> bytes:
    header = file.read(_HEADER.size)
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise ValueError("was not written by `cosim export --format cosim`")
    if len(header) < _HEADER.size:
        raise ValueError("is cut short")
    _, version, length, checksum = _HEADER.unpack(header)
    if version > VERSION:
        raise ValueError(
            f"has version {version}, and this cosimbridge reads up to {VERSION}; "
            "install a later one"
        )
    if _HEADER.size + length > limits.POLICY_FILE_BYTES:
        raise ValueError(_TOO_LARGE)
    body = file.read(length + 1)
    if len(body) < length:
        raise ValueError("is cut short")
    if not version or len(body) > length or zlib.crc32(body) != checksum:
        raise ValueError("is damaged: its header does not fit its content")
    return body
