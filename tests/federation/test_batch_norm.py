"""A PyTorch network with BatchNorm, with vehicles as its clients."""

import numpy as np
import pytest
from support.cli import rows, write_scenario
from support.needs import need_modules

import cosimbridge as cb
from cosimbridge.policies.weights import read_weights
from cosimbridge.training.job import Job
from cosimbridge.training.runner import run

# A vehicle comes every 10 s, and stays for 50 s. Each second, it is to say whether the first of
# two powers is the stronger. They lie around -90 dBm, which only a sound BatchNorm gets over.
MODEL = """
import numpy as np
dice = np.random.default_rng(gym.seed)
gym.declare("car[*]", Box(-200, 0, (2,)), Discrete(2))
for t in range(int(gym.parameters["seconds"])):
    seen = {f"car[{i}]": dice.normal(-90, 0.2, 2) for i in range(t // 10, t // 10 + 5)}
    for car, action in gym.decide_many(seen, time=t).items():
        gym.reward(car, right := int(action == (seen[car][0] > seen[car][1])))
        gym.metric("right", right)
    if t % 10 == 9:
        gym.leave(f"car[{t // 10}]", time=t)
gym.end_episode(time=t, truncated=True)
"""
NETWORK = """
import torch
from torch import nn

class Net:
    def __init__(self, observation_space, action_space, *, seed):
        torch.manual_seed(seed)
        layers = nn.BatchNorm1d(2, momentum=0.5), nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU()
        self.net, self.seen = nn.Sequential(*layers, nn.Linear(8, 2)).eval(), []

    def act(self, decisions, *, explore):
        with torch.no_grad():
            scores = self.net(torch.stack([torch.tensor(d.observation) for d in decisions]))
        assert scores.isfinite().all()
        return scores.argmax(1).tolist()

    def observe(self, transitions):
        self.seen += transitions
        if len(self.seen) % 5 == 0:
            x = torch.stack([torch.tensor(t.observation) for t in self.seen])
            best = torch.tensor([t.action if t.reward else 1 - t.action for t in self.seen])
            self.net.zero_grad()
            nn.functional.cross_entropy(self.net.train()(x), best).backward()
            for weight in self.net.eval().parameters():
                weight.data -= 0.2 * weight.grad

    def get_weights(self):
        return {name: t.numpy().copy() for name, t in self.net.state_dict().items()}

    def set_weights(self, weights):
        self.net.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
"""
SCENARIO = """
[agent.cars]
nodes = car[*]
policy = net.py:Net
[run]
seed = 0
episodes = 1
eval_episodes = 1
baselines = none
[federation]
clients = car[*]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"federation.strategy": "fedadam"},
        {"federation.compress": "int8", "federation.loss": 0.2},
    ],
    ids=["fedavg", "fedadam", "lossy"],
)
@pytest.mark.parametrize("period", ["5s", "30s"])
def test_it_trains_to_a_finite_and_good_model(tmp_path, period, keys):
    need_modules("torch")
    keys = keys | {"federation.period": period, "simulator.parameters.seconds": 500}
    path = write_scenario(tmp_path, SCENARIO, MODEL, net=NETWORK)
    run(Job(scenario=cb.Scenario.load(path, keys), out=tmp_path / "run"))
    (right,) = (row for row in rows(tmp_path / "run", "metrics") if row["phase"] == "eval")
    assert float(right["mean"]) > 0.9
    model = read_weights(max((tmp_path / "run").glob("checkpoints/0*/*/*/*/global.npz")))
    assert model["0.running_mean"] == pytest.approx([-90, -90], abs=0.1)
    assert model["0.running_var"] == pytest.approx([0.04, 0.04], rel=0.5)
    assert model["0.num_batches_tracked"].dtype == np.int64
