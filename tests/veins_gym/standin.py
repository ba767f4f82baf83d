"""What the tests' simulators import: a veins-gym client, as small as the C++ ones are."""

import json
import sys

import veins_gym_pb2 as pb  # By its folder, since importing all of cosimbridge takes long.
import zmq

FLAGS = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
SEED = int(FLAGS.get("--seed-set", -1))

socket = zmq.Context().socket(zmq.REQ)
socket.connect(f"tcp://127.0.0.1:{FLAGS['--*.gym_connection.port']}")


def note(value):
    with open("notes.jsonl", "a") as notes:
        print(json.dumps(value), file=notes)


def send(data):
    socket.send(data)
    return pb.Reply.FromString(socket.recv())


def message(value):
    """A list is a Box, an int a Discrete; a message stands for itself."""
    if isinstance(value, dict):
        items = [pb.Dict.Item(key=key, value=message(part)) for key, part in value.items()]
        return pb.Space(dict=pb.Dict(values=items))
    if isinstance(value, tuple):
        return pb.Space(tuple=pb.Tuple(values=map(message, value)))
    if isinstance(value, list):
        return pb.Space(box=pb.Box(values=value))
    return pb.Space(discrete=pb.Discrete(value=value)) if isinstance(value, int) else value


def plain(space):
    kind = space.WhichOneof("value")
    if kind == "dict":
        return {item.key: plain(item.value) for item in space.dict.values}
    if kind == "tuple":
        return {kind: [plain(part) for part in space.tuple.values]}
    return space.discrete.value if kind == "discrete" else {kind: list(getattr(space, kind).values)}


def opening(observations="gym.spaces.Box(0, 100, (1,))", actions="gym.spaces.Discrete(8)"):
    spaces = pb.Init(observation_space_code=observations, action_space_code=actions)
    return pb.Request(init=spaces).SerializeToString()


def init(*spaces, **named):
    send(opening(*spaces, **named))


def step(observation, reward=0.0):
    """Notes the action that comes back."""
    request = pb.Step(observation=message(observation), reward=message([reward]))
    action = plain(send(pb.Request(id=1, step=request).SerializeToString()).action)
    note(action)
    return action


def shutdown():
    send(pb.Request(id=1, shutdown=pb.Shutdown()).SerializeToString())
