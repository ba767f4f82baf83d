"""Policy files for tests, and the two clients that play them with no master."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import cosimbridge as cb
from cosimbridge.policies.export import describe
from cosimbridge.sim import GymConnection
from cosimbridge.wire import policy_pb2 as pb
from cosimbridge.wire.spaces import write_space
from support.cli import rows
from support.confined import run_confined

# For each NAME.onnx in the folder: the inputs are in NAME.npz, and the actions go to NAME.npy.
_ONNX_RUNTIME = """
import pathlib, numpy, onnxruntime
for path in pathlib.Path().glob("*.onnx"):
    session, given = onnxruntime.InferenceSession(path), numpy.load(path.with_suffix(".npz"))
    inputs = {port.name: given[port.name] for port in session.get_inputs()}
    numpy.save(path.with_suffix(".npy"), session.run(["action"], inputs)[0])
"""


def run_onnx(folder):
    run_confined([sys.executable, "-c", _ONNX_RUNTIME], cwd=folder)


def file_of(policy, observation_space, action_space):
    """The message of a file in which this policy acts for the node n."""
    entry = describe(policy)
    entry.nodes.append("n")
    entry.observation_space.CopyFrom(write_space(observation_space))
    entry.action_space.CopyFrom(write_space(action_space))
    return pb.PolicyFile(policies=[entry])


def in_sorted_order(space):
    """As the C++ client reads it from JSON."""
    if isinstance(space, Dict):
        return Dict([(key, in_sorted_order(space[key])) for key in sorted(space.spaces)])
    return Tuple(map(in_sorted_order, space.spaces)) if isinstance(space, Tuple) else space


def numbers(space, value):
    """In the order of the space's keys."""
    if not isinstance(space, Dict | Tuple):
        return np.ravel(value).tolist()
    keys = space.spaces if isinstance(space, Dict) else range(len(space))
    return [number for key in keys for number in numbers(space[key], value[key])]


def _plain(thing):
    """What JSON does not know: arrays and spaces."""

    def bound(array):
        finite = np.isfinite(array).all()
        return array.astype(float).tolist() if finite else str(float(array.flat[0]))

    match thing:
        case Box():
            bounds = {"low": bound(thing.low), "high": bound(thing.high)}
            return {"type": "Box", "shape": thing.shape, "dtype": thing.dtype.name, **bounds}
        case Discrete():
            return {"type": "Discrete", "n": thing.n, "start": thing.start}
        case MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": thing.nvec, "start": thing.start}
        case MultiBinary():
            return {"type": "MultiBinary", "n": thing.shape}
        case Dict() | Tuple():
            return {"type": type(thing).__name__, "spaces": thing.spaces}
    return thing.tolist()


def play_in_cpp(program, lines):
    """player.cc lists the lines. Each gives an action's numbers, [] for none, or an error."""
    text = "".join(json.dumps(line, default=_plain) + "\n" for line in lines)
    environment = os.environ | {"COSIM_ADDRESS": "", "COSIM_POLICY": ""}
    done = subprocess.run([program], input=text, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    answers = done.stdout.split("\n")[:-1]
    assert len(answers) == len(lines)
    return [a[7:] if a.startswith("error: ") else list(map(float, a.split())) for a in answers]


def play_in_python(lines):
    gym, declared, answers = None, None, []
    for verb, name, *rest in lines:
        answers.append([])
        try:
            if verb == "open":
                gym = None
                gym = GymConnection(policy=name)
            elif not gym:
                answers[-1] = "no file is open"
            elif verb == "declare":
                gym.declare(name, *map(in_sorted_order, rest))
                declared = in_sorted_order(rest[1])
            elif (action := gym.decide(name, rest[0], **rest[1])) is not None:
                answers[-1] = numbers(declared, action)
        except cb.CosimError as error:
            answers[-1] = str(error)
    return answers


def printed_figures(output):
    """What a client with no master prints at the end: the return, and the network's means."""
    found = re.findall(r"^  (?:(return) of its nodes|mean of (.*)): (\S+)$", output, re.MULTILINE)
    return {first or name: float(value) for first, name, value in found}


def figures_of_test(run):
    """The same by seed, from the tables of `cosim run --test`."""
    lives = [row for row in rows(run) if row["phase"] == "test"]
    seeds = {row["episode"]: row["seed"] for row in lives}
    figures = {seed: {"return": 0.0} for seed in seeds.values()}
    for row in lives:
        figures[row["seed"]]["return"] += float(row["return"]) * (row["policy"] != "simulator")
    for row in rows(run, "metrics") if (run / "metrics.csv").exists() else ():
        if row["episode"] in seeds and not row["node"]:
            figures[seeds[row["episode"]]][row["name"]] = float(row["mean"])
    return {seed: pytest.approx(own, rel=1e-10) for seed, own in figures.items()}
