"""A simulator and a task for supervised runs, both so plain that their results are known."""

import textwrap

import numpy as np

import cosimbridge as cb
from support.models import source

# The parameter `plan` is a Python literal. It has each node's facts. Among them, `come` and `go`
# are its times, `near` its neighbours, and `link` the seconds that a transfer to or from it takes,
# or None if that is lost after 0.25 s. Sending costs 1 J. The episode lasts `length` seconds.
# With `sleeps` it ignores wake_at, and at 2 also for reports. With `silent` it never calls `sent`.
ROAD = """
import ast, heapq, itertools
plan, length = ast.literal_eval(gym.parameters["plan"]), float(gym.parameters["length"])
queue, order, now, live = [], itertools.count(), 0.0, set()
def at(time, *what):
    heapq.heappush(queue, (round(time, 9), next(order), *what))
def start(transfer):
    links = [plan.get(end, {}).get("link", 0) for end in (transfer.source, transfer.destination)]
    live.add(transfer)
    if "silent" not in gym.parameters:
        gym.sent(transfer, 0)
    seconds, end = (0.25, "lost") if None in links else (sum(links), "delivered")
    at(now + seconds, end, transfer)
gym.declare(", ".join([*(node for node in plan if "car" not in node), "car*"]))
gym.on_transfer(start)
gym.on_cancel(live.discard)
for node, facts in plan.items():
    at(facts.get("come", 0), "come", node)
    at(facts.get("go", 1e9), "go", node)
at(1e9, "never", None)
wakes = "sleeps" not in gym.parameters
while True:
    alarm = gym.wake_at if wakes and gym.wake_at is not None else 1e9
    if min(alarm, queue[0][0]) > length:
        break
    if alarm < queue[0][0]:
        gym.alive(time=(now := alarm))
        continue
    now, _, what, which = heapq.heappop(queue)
    if what == "come":
        gym.neighbours(which, plan[which].get("near", "").split())
        facts = {k: v for k, v in plan[which].items() if k not in ("near", "link")}
        gym.report(which, facts, time=now)
        if gym.parameters.get("sleeps") == "1":
            gym.alive(time=now)
    elif what == "go":
        gym.leave(which, time=now)
    elif which in live:
        gym.spent(which, 1.0)
        getattr(gym, what)(which, time=now)
gym.end_episode(time=length, truncated=True)
"""


class Steps:
    """A client adds its fact `step` to the weight, and has `samples`, `seconds` and `joules`."""

    def __init__(self, *, seed):
        pass

    def initial_weights(self):
        return {"w": np.zeros(1)}

    def fit(self, client, weights):
        facts = client.facts
        weights["w"] += facts.get("step", 1)
        costs = {name: facts.get(name) for name in ("seconds", "joules")}
        return cb.Fit(weights, facts.get("samples", 1), {"loss": facts.get("loss", 0)}, **costs)

    def evaluate(self, weights):
        return {"w": weights["w"].item()}


def scenario(folder, plan, length=10, *, more=None, options=None, **keys):
    """`keys` are those of [federation], where None leaves one out. `more` has other sections."""
    (folder / "model.py").write_text(source(textwrap.dedent(ROAD), restart=True))
    keys = {"task": Steps, "network": "simulator", **keys}
    sections = {
        "simulator": {"kind": "python", "command": "model.py"},
        "simulator.parameters": {"plan": repr(plan), "length": length},
        "federation": {key: value for key, value in keys.items() if value is not None},
        "federation.task": options or {},
        "run": {"seed": 0},
    }
    for name, values in (more or {}).items():
        sections[name] = sections.get(name, {}) | values
    return cb.Scenario.from_dict(sections, folder)


def run(folder, plan, length=10, *, out="run", **keys):
    return cb.run(scenario(folder, plan, length, **keys), folder / out, progress=False)


def cells(table, *columns):
    """Its rows as tuples, with None for an empty cell."""
    chosen = table[list(columns)].astype(object)
    return list(chosen.where(chosen.notna(), None).itertuples(index=False, name=None))


def scores(run, name="w", episode=0):
    table = run.evaluations
    own = table[(table["name"] == name) & (table["episode"] == episode)]
    return cells(own, "round", "sim_time", "value")


def final_model(run):
    with np.load(run.folder / "checkpoints/latest/federation/global.npz") as model:
        return dict(model)
