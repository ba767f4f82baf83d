"""Small tasks with known optima. As a program, it is the simulator of any of them.

Each task plays one episode. It gives its observations, rewards and times through `Units`, so that
the same task can be played in other units.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from cosimbridge.sim import GymConnection


@dataclass(frozen=True)
class Units:
    #: Each observation's inputs take these factors and offsets in turn.
    factors: tuple = (1,)
    offsets: tuple = (0,)
    reward: float = 1
    second: float = 1


UNITS = {
    "plain": Units(),
    "changed": Units(factors=(1e-12, 1e3), offsets=(5e-10, -1e6), reward=1e6, second=1e3),
}


class Model:
    """A connection, in some units."""

    def __init__(self, gym, units):
        self.gym, self.units, self.dice, self.now = gym, units, random.Random(gym.seed), 0

    def declare(self, inputs, actions, nodes="n"):
        self._factors = np.resize(self.units.factors, inputs)
        self._offsets = np.resize(self.units.offsets, inputs)
        self.gym.declare(nodes, Box(-np.inf, np.inf, (inputs,), np.float64), actions)

    def seen(self, values):
        return np.asarray(values, float) * self._factors + self._offsets

    @property
    def time(self):
        return self.now * self.units.second

    def decide(self, *values, node="n", takes=1, **more):
        action = self.gym.decide(node, self.seen(values), time=self.time, **more)
        self.now += takes
        return action

    def reward(self, value, node="n", **more):
        self.gym.reward(node, value * self.units.reward, **more)

    def end(self, *values, truncated=True):
        last = {"n": self.seen(values)} if values else {}
        self.gym.end_episode(time=self.time, truncated=truncated, observations=last)


@dataclass(frozen=True)
class Task:
    play: Callable
    #: The expected returns of random play and of the best policy, in plain units.
    random: float
    best: float
    episodes: int
    eval_episodes: int = 2
    continuous: bool = False


TASKS = {}


def task(**facts):
    return lambda play: TASKS.setdefault(play.__name__, Task(play, **facts))


@task(random=50, best=80, episodes=6)
def bandit(model):
    """Five arms with noisy rewards. The noise of an episode adds up to zero."""
    model.declare(1, Discrete(5))
    noise = [-0.5, 0.5] * 50
    model.dice.shuffle(noise)
    for luck in noise:
        model.reward([0.3, 0.5, 0.8, 0.4, 0.5][model.decide(1)] + luck)
    model.end()


@task(random=50, best=100, episodes=8, eval_episodes=4)
def threshold(model):
    """Is a power above its median? A distance says nothing, and a third input never changes."""
    model.declare(3, Discrete(2))
    for _ in range(100):
        power = model.dice.random()
        model.reward(model.decide(power, model.dice.random(), 0.1) == (power > 0.5))
    model.end()


@task(random=165.9, best=200, episodes=6)
def patience(model):
    """Sending earns 1. Waiting earns nothing, but the next decision then earns 4."""
    model.declare(1, Discrete(2))
    waited = False
    for _ in range(100):
        waits = model.decide(waited) and not waited
        model.reward(4 if waited else 0 if waits else 1)
        waited = bool(waits)
    model.end(waited)


@task(random=0.1 * 15 / 16 + 1 / 16, best=1, episodes=150, eval_episodes=20)
def chain(model):
    """Four steps in a row earn 1 at their end. Giving up earns 0.1 at once."""
    model.declare(1, Discrete(2))
    for place in range(4):
        if not model.decide(place):
            model.reward(0.1)
            break
    else:
        model.reward(1)
    model.end(truncated=False)


@task(random=150, best=200, episodes=4)
def late_reward(model):
    """Computing here earns 0.5 at once. The cloud earns 1, but 100 decisions later."""
    model.declare(1, Discrete(2))
    sent = set()
    for number in range(200):
        if model.decide(model.dice.random()):
            sent.add(number)
        else:
            model.reward(0.5, decision=number)
        if number - 100 in sent:
            sent.remove(number - 100)
            model.reward(1, decision=number - 100)
    for number in sorted(sent):
        model.reward(1, decision=number)
    model.end()


@task(random=30, best=50, episodes=8)
def reward_after_leaving(model):
    """A vehicle computes its one task for 0.2, or offloads it for 1, paid five vehicles later."""
    model.declare(1, Discrete(2), "car[*]")
    owed = []
    for number in range(50):
        car = f"car[{number}]"
        if model.decide(model.dice.random(), node=car):
            owed.append((number + 5, car))
        else:
            model.reward(0.2, car, decision=0)
        model.gym.leave(car, time=model.time)
        while owed and (owed[0][0] <= number or number == 49):
            model.reward(1, owed.pop(0)[1], decision=0)
    model.end()


@task(random=42.3, best=100, episodes=12)
def airtime(model):
    """There are 100 s. A fast frame takes 1 s and earns 1. A slow one takes 5 s and earns 1.5."""
    model.declare(1, Discrete(2))
    while model.now < 100:
        slow = model.decide(model.dice.random())
        model.reward(1.5 if slow else 1)
        model.now += 4 * int(slow)
    model.end()


@task(random=62.5, best=75, episodes=12)
def fixed_load(model):
    """As `airtime`, but there are 50 frames, however long they take."""
    model.declare(1, Discrete(2))
    for _ in range(50):
        slow = model.decide(model.dice.random())
        model.reward(1.5 if slow else 1)
        model.now += 4 * int(slow)
    model.end()


@task(random=25, best=100 * 0.75**3, episodes=15)
def aloha(model):
    """Four stations share a policy and a slotted channel. Each should send in one slot of four."""
    model.declare(1, Discrete(2), "s[0..3]")
    stations = {f"s[{i}]": model.seen([1]) for i in range(4)}
    for model.now in range(100):
        sent = sum(model.gym.decide_many(stations, time=model.time).values())
        for station in stations:
            model.reward((sent == 1) / 4, station)
    model.now = 100
    model.end()


@task(random=50, best=100, episodes=8, eval_episodes=4)
def masked_choice(model):
    """Two of four channels are free, and it cannot see which. The higher one earns 1."""
    model.declare(1, Discrete(4))
    for _ in range(100):
        free = model.dice.sample(range(4), 2)
        mask = np.array([channel in free for channel in range(4)], np.int8)
        model.reward(model.decide(model.dice.random(), action_mask=mask) == max(free))
    model.end()


@task(random=-100 * (1 / 4 + 0.6**2 / 12), best=0, episodes=12, continuous=True)
def target(model):
    """A power from 0 to 200 mW should follow a distance. It pays for the miss, in units of 200."""
    model.declare(1, Box(0, 200, (1,)))
    for _ in range(100):
        distance = model.dice.random()
        model.reward(-abs(model.decide(distance)[0] / 200 - (0.2 + 0.6 * distance)))
    model.end()


@task(random=0, best=2000, episodes=12, continuous=True)
def capacity(model):
    """A link carries 10 of up to 100 Mbit/s. What it carries earns, and what it drops costs.

    Random play loses much. To send nothing is easy, so the score starts there.
    """
    model.declare(1, Box(0, 100, (1,)))
    for _ in range(200):
        rate = float(model.decide(model.dice.random())[0])
        model.reward(min(rate, 10) - max(rate - 10, 0))
    model.end()


@task(random=0, best=625, episodes=40, continuous=True)
def reservation(model):
    """Demand is even from 0 to 100. A unit costs 0.75, and earns 1 if it is used. 25 are best.

    As in `capacity`, the score starts from reserving nothing.
    """
    model.declare(1, Box(0, 100, (1,)))
    demands = [(number + 0.5) / 2 for number in range(200)]
    model.dice.shuffle(demands)
    for demand in demands:
        reserved = float(model.decide(model.dice.random())[0])
        model.reward(min(reserved, demand) - 0.75 * reserved)
    model.end()


def _spend(model, rewards):
    """A life ends when 100 units are gone. The first action takes one, and the second five."""
    model.declare(1, Discrete(2))
    left = 100
    while left > 0:
        action = int(model.decide(left))
        left -= 5 if action else 1
        model.reward(rewards[action])
    model.end(truncated=False)


@task(random=50.8, best=100, episodes=40)
def battery(model):
    """High power earns twice as much at once, but the battery lasts a fifth of the time."""
    _spend(model, (1, 2))


@task(random=-50.8, best=-40, episodes=120)
def upload(model):
    """Sending fast costs twice the energy in a step, but the file takes a fifth of the steps."""
    _spend(model, (-1, -2))


@task(random=22.2, best=200, episodes=60, eval_episodes=4)
def pole(model):
    """Gymnasium's CartPole, for 200 steps."""
    from gymnasium.envs.classic_control import CartPoleEnv

    model.declare(4, Discrete(2))
    env = CartPoleEnv()
    seen, _ = env.reset(seed=model.gym.seed)
    for _ in range(200):
        seen, reward, fell, _, _ = env.step(int(model.decide(*seen)))
        model.reward(reward)
        if fell:
            break
    model.end(*seen, truncated=not fell)


@task(random=-200, best=-13, episodes=150, eval_episodes=4)
def cliff(model):
    """Gymnasium's CliffWalking, for 200 steps. A step costs 1, and a fall 100.

    Random play gets about -2,000. Merely not to fall is easy, so the score starts from that.
    """
    from gymnasium.envs.toy_text import CliffWalkingEnv

    model.declare(48, Discrete(4))
    env, places = CliffWalkingEnv(), np.eye(48)
    place, _ = env.reset(seed=model.gym.seed)
    for _ in range(200):
        place, reward, arrived, _, _ = env.step(int(model.decide(*places[place])))
        model.reward(reward)
        if arrived:
            break
    model.end(*places[place], truncated=not arrived)


if __name__ == "__main__":
    with GymConnection() as connection:
        for episode in connection.episodes():
            with episode:
                given = connection.parameters
                TASKS[given["task"]].play(Model(connection, UNITS[given["units"]]))
