"""What both clients make of a policy file: a good one, a damaged one, one for other spaces."""

import copy
import random
import struct
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from google.protobuf.message import Message
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from support import needs
from support.cli import ROOT
from support.exports import file_of, play_in_python

from cosimbridge import DenseNetwork, limits
from cosimbridge.policies.actor_critic import ActorCritic
from cosimbridge.wire import policy_pb2 as pb
from cosimbridge.wire.policy_file import write_policy_file

SEEN = Dict([("b", Box(0, 9, (2,))), ("a", Tuple([Discrete(3), MultiBinary(1)]))])
TAKEN = MultiDiscrete([2, 3])
VALUE = {"a": (1, [0]), "b": [2, 7]}
INFINITY = np.float64("inf").tobytes()


def good():
    message = file_of(ActorCritic(SEEN, TAKEN, seed=0, hidden=[3]), SEEN, TAKEN)
    message.rules.add().patterns.add(terms=["car[*7]"])
    message.rules.add(policy=0).patterns.add(terms=["car[*]"], left_out=["car[1]"])
    return message


def framed(body, version=1):
    return b"COSIMPOL" + struct.pack("<III", version, len(body), zlib.crc32(body)) + body


@pytest.fixture
def opened(tmp_path):
    """Gives the line that opens a new file with these bytes, or this message."""
    paths = (tmp_path / f"{i}.cosim" for i in range(10**9))

    def write(data):
        (path := next(paths)).write_bytes(
            data if isinstance(data, bytes) else write_policy_file(data)
        )
        return ["open", str(path)]

    return write


def test_a_file_that_is_cut_short_anywhere_is_refused_by_name(player, opened):
    data = write_policy_file(good())
    lines = [opened(data[:end]) for end in [*range(24), *range(24, len(data), 37), len(data) - 1]]
    assert player(lines) == [f"the policy file {path} is cut short" for _, path in lines]


def test_what_is_no_such_file_is_refused_by_name(player, opened, tmp_path):
    data = write_policy_file(good())
    huge = data[:12] + struct.pack("<I", limits.POLICY_FILE_BYTES) + data[16:]
    cases = {
        "has version 3, and this cosimbridge reads up to 2; install a later one": framed(b"", 3),
        "was not written by `cosim export --format cosim`": b"\x08\x08\x12\x0bcosimbridge" * 3,
        "has more than 64 MiB": huge,
        "is damaged: its header does not fit its content": data[:-1] + b"\xff",
        "is damaged: it cannot be parsed": framed(b"\xff" * 9),
    }
    lines = {text: opened(content) for text, content in cases.items()}
    lines["cannot be read: No such file or directory"] = ["open", str(tmp_path / "none")]
    lines["cannot be read: Is a directory"] = ["open", str(tmp_path)]
    expected = [f"the policy file {path} {text}" for text, (_, path) in lines.items()]
    assert player(list(lines.values())) == expected


DAMAGE = {
    "a policy has 1 to 64 layers, not 65": lambda p, _: p.layers.extend([p.layers[0]] * 63),
    "the weight of layer 1 has 1 numbers, expected 15": lambda p, _: setattr(
        p.layers[1], "weights", bytes(8)
    ),
    "scale holds NaN or infinity": lambda p, _: setattr(p, "scale", INFINITY * 5),
    "deviation and clip must be above 0": lambda p, _: setattr(p, "deviation", bytes(48)),
    "the activation of layer 0 is unknown": lambda p, _: setattr(p.layers[0], "activation", 99),
    "the rule of choice is unknown": lambda p, _: p.ClearField("choose"),
    "a node has two policies": lambda p, _: p.nodes.append("n"),
    "a rule lacks its pattern or its policy": lambda _, rule: setattr(rule, "policy", 1),
    "the rules have more than 100,000 terms, or a long one": lambda _, rule: rule.patterns.add(
        terms=["x" * 1025]
    ),
}


def test_content_that_does_not_fit_together_is_refused_by_name(player, opened):
    lines = {}
    for text, damage in DAMAGE.items():
        message = good()
        damage(message.policies[0], message.rules[0])
        lines[text] = opened(message)
    expected = [f"the policy file {path} is damaged: {text}" for text, (_, path) in lines.items()]
    assert player(list(lines.values())) == expected


@pytest.mark.parametrize(
    ("seen", "taken", "text"),
    [
        ({"b": Box(0, 8, (2,))}, TAKEN, "observation['b'] is from 0"),
        ({"b": Box(0, 9, (2,), np.float64)}, TAKEN, "observation['b'] is a Box of float32"),
        ({"a": Tuple([Discrete(4), MultiBinary(1)])}, TAKEN, "['a'][0] is from 0 to 2 in the file"),
        ({}, MultiDiscrete([3, 2]), "action is from 0 to 1 in the file, and from 0 to 2 in the"),
        ({}, Discrete(5), "action is a MultiDiscrete"),
    ],
)
def test_a_file_for_other_spaces_is_refused_by_name(player, opened, seen, taken, text):
    line, declared = opened(good()), ["declare", "n", Dict(dict(SEEN.spaces) | seen), taken]
    said = player([line, declared, ["decide", "n", VALUE, {}]])[-1]
    assert said.startswith(f"the policy file {line[1]} is for other spaces: for n, ")
    assert text in said


def test_masks_and_forced_actions_hold_and_other_nodes_use_their_own_rule(player, opened):
    asked = {
        ("n", "action_mask"): [1, 0, 0, 0, 1],
        ("car[0]", "action_mask"): [0, 1, 1, 0, 0],
        ("n", "forced"): [1, 1],
        **{(node, "action_mask"): [1] * 5 for node in ("other", "car[1]", "car[27]")},
    }
    lines = [opened(good()), ["declare", "n, other, car[*]", SEEN, TAKEN]]
    lines += [["decide", node, VALUE, {key: value}] for (node, key), value in asked.items()]
    assert player(lines)[2:] == [[0, 2], [1, 0], [1, 1], [], [], []]


def test_a_choice_that_the_space_lacks_sets_no_input(player, opened):
    seen, taken = MultiDiscrete([2, 2]), Box(0, 15, (1,))
    network = DenseNetwork(layers=[([[1], [2], [4], [8]], [0], "identity")])
    message = file_of(SimpleNamespace(dense_network=lambda: network), seen, taken)
    lines = [opened(message), ["declare", "n", seen, taken]]
    lines += [["decide", "n", value, {}] for value in ([1, 0], [2, 1], [0, -1], [-9, 99])]
    assert player(lines)[2:] == [[6], [8], [1], [0]]


def test_a_file_of_version_1_gives_the_actions_that_it_gave(player):
    """It has each activation and rule. Never make it anew: it stands for what users have."""
    taken = Tuple([Box(-99, 99, (1,), np.float64), Discrete(3, start=1)])
    lines = [["open", str(ROOT / "tests/stored/policy-1.cosim")]]
    lines += [["declare", "n, car[*]", SEEN, taken]]
    for node in ("n", "car[0]"):
        lines += [["decide", node, value, {}] for value in (VALUE, {"a": (2, [1]), "b": [0, 1]})]
    then = [[7.410370852, 2], [0.107746964, 1], [0.320598169, 1], [-0.143979789, 1]]
    assert np.array(player(lines)[2:]) == pytest.approx(np.array(then), abs=1e-8)


def fields(message):
    """Each field at any depth, set or not, with its message."""
    for field in message.DESCRIPTOR.fields:
        yield message, field
    for _, value in message.ListFields():
        parts = value if hasattr(value, "add") else [value]
        for part in filter(lambda part: isinstance(part, Message), parts):
            yield from fields(part)


def mutate(message, dice):
    owner, field = dice.choice(list(fields(message)))
    old = getattr(owner, field.name)
    whole = dice.choice([0, 1, 2, 3, 7, 12, 2**16, 2**31 - 1, 2**32 - 1, 2**63 - 1, -1, -(2**63)])
    real = dice.choice([0.0, -1.0, 1e-320, 1e308, -1e308, np.inf, np.nan])
    text = dice.choice(["", "*", "n", "a", "*a*" * 300])
    if hasattr(old, "append"):
        if len(old) and dice.random() < 0.5:
            del old[dice.randrange(len(old))]
        elif field.message_type:
            old.append(copy.deepcopy(dice.choice(old))) if len(old) else old.add()
        else:
            old.append(text if field.type == field.TYPE_STRING else whole)
    elif dice.random() < 0.2:
        owner.ClearField(field.name)
    elif isinstance(old, Message):
        old.SetInParent()
    elif isinstance(old, bytes):
        new = [
            old[:-1],
            old * 2,
            dice.randbytes(len(old)),
            struct.pack("d", real) * (len(old) // 8),
        ]
        setattr(owner, field.name, dice.choice(new))
    else:
        setattr(owner, field.name, {str: text, float: real, int: whole}[type(old)])


def mutant(original, dice):
    """Its checksum is right, so that the reader goes on to its content."""
    message = pb.PolicyFile.FromString(original)
    for _ in range(dice.choice([1, 1, 2, 4])):
        try:
            mutate(message, dice)
        except ValueError:
            continue  # The field cannot hold that number.
    body = bytearray(message.SerializeToString())
    for _ in range(dice.choice([0, 0, 0, 1, 8]) if body else 0):
        body[dice.randrange(len(body))] = dice.randrange(256)
    return framed(bytes(body))


@pytest.mark.long
def test_fuzz_the_readers_of_a_policy_file(cpp_player, opened):
    """The sanitizers find nothing, and both clients refuse the same files."""
    dice, original, lines = random.Random(0), good().SerializeToString(), []
    for _ in range(needs.examples(500)):
        lines += [opened(mutant(original, dice)), ["declare", "n, car[*]", SEEN, TAKEN]]
        lines += [["decide", "n", VALUE, {"action_mask": [1, 1, 0, 1, 1]}]]
        lines += [["decide", "car[3]", VALUE, {}]]
    in_cpp, in_python = (
        ["refused" if isinstance(answer, str) else answer for answer in play(lines)]
        for play in (cpp_player, play_in_python)
    )
    assert 0.2 < in_cpp[::4].count("refused") / len(in_cpp[::4]) < 0.9
    differing = [i for i in range(len(lines)) if in_cpp[i] != in_python[i]]
    assert [(lines[i - i % 4], in_cpp[i], in_python[i]) for i in differing] == []
