"""What the tests' simulations import: a client of ns3-gym's protocol, as strict as the C++ is."""

import json
import sys

import ns3_gym_pb2 as pb  # By its folder, since importing all of cosimbridge takes long.
import zmq

FLAGS = dict(word[2:].split("=", 1) for word in sys.argv[1:] if "=" in word)
SEED, PORT = int(FLAGS.get("simSeed", 1)), int(FLAGS.get("openGymPort", 5555))
TAGS = {pb.FORM_DISCRETE: "Discrete", pb.FORM_BOX: "Box", pb.FORM_TUPLE: "Tuple"}
context = zmq.Context()


def note(value):
    with open("notes.jsonl", "a") as notes:
        print(json.dumps(value), file=notes)


def packed(form, content):
    return pb.Part(form=form, packed=pb.Packed(content=content.SerializeToString()))


def box(low, high, shape, dtype="uint32"):
    numbers = f"NUMBERS_{dtype.upper()}"
    bounds = pb.Bounds(lowest=low, highest=high, dimensions=shape, numbers=numbers)
    return packed(pb.FORM_BOX, bounds)


def array(dtype, values):
    numbers = f"NUMBERS_{dtype.upper()}"
    return packed(pb.FORM_BOX, pb.Array(numbers=numbers, **{f"{dtype}s": values}))


def part(value):
    """An int is a Discrete or its value, and a list one of uint32. A message stands for itself."""
    if isinstance(value, dict):
        parts = pb.Parts(parts=map(part, value.values()))
        for key, each in zip(value, parts.parts, strict=True):
            each.key = key
        return packed(pb.FORM_DICT, parts)
    if isinstance(value, tuple):
        return packed(pb.FORM_TUPLE, pb.Parts(parts=map(part, value)))
    if isinstance(value, list):
        return array("uint32", value)
    return packed(pb.FORM_DISCRETE, pb.Count(number=value)) if isinstance(value, int) else value


def plain(action):
    name, content = TAGS.get(action.form, "Dict"), action.packed.content
    assert action.packed.tag == f"type.googleapis.com/ns3opengym.{name}DataContainer"
    if name == "Discrete":
        return pb.Count.FromString(content).number
    if name == "Box":
        values = pb.Array.FromString(content)
        dtype = pb.Numbers.Name(values.numbers).removeprefix("NUMBERS_").lower()
        return {dtype: list(getattr(values, f"{dtype}s"))}
    parts = pb.Parts.FromString(content).parts
    return list(map(plain, parts)) if name == "Tuple" else {p.key: plain(p) for p in parts}


class Interface:
    """One port. It connects at its first step."""

    def __init__(self, observations=None, actions=8, port=PORT):
        observations = observations or box(0, 100, [1])
        self.opening = pb.Opening(observations=part(observations), actions=part(actions))
        self.port, self.socket = port, None

    def send(self, data, *, may_quit=True):
        if self.socket is None:
            self.socket = context.socket(zmq.REQ)
            self.socket.connect(f"tcp://localhost:{self.port}")
            self.send(self.opening.SerializeToString())
        self.socket.send(data)
        order = pb.Order.FromString(self.socket.recv())
        if order.quit and may_quit:
            note("quit")
            sys.exit()
        return order

    def step(self, observation, reward=0.0, text=b"", game_over=False):
        """Notes the action that comes back."""
        said = pb.Situation(observation=part(observation), reward=reward, text=text)
        said.last = said.game_over = game_over
        note(action := plain(self.send(said.SerializeToString()).action))
        return action

    def end(self, observation=None, reward=0.0, text=b""):
        said = pb.Situation(observation=part(observation), reward=reward, text=text, last=True)
        self.send(said.SerializeToString(), may_quit=False)
