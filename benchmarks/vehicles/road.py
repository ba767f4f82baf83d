"""Vehicles pass two RSUs, 40 at a time. Each decides 4 times, and 1 transfer in 10 is lost."""

import random
from collections import deque

import numpy as np
from gymnasium.spaces import Box, Discrete

from cosimbridge.sim import GymConnection, TransferOrder

STEP, DELAY, LIFE, ARRIVALS = 1.0, 0.25, 4, 10


def drive(gym: GymConnection) -> None:
    dice, now = random.Random(gym.seed), 0.0
    flying: deque[tuple[float, TransferOrder]] = deque()
    gym.declare("car[*]", Box(0, 1, (6,)), Discrete(3))
    gym.on_transfer(lambda transfer: flying.append((now + DELAY, transfer)))
    count = int(gym.parameters["vehicles"])
    for step in range(count // ARRIVALS + LIFE):
        while flying and flying[0][0] <= step * STEP:
            now, transfer = flying.popleft()
            (gym.lost if dice.random() < 0.1 else gym.delivered)(transfer, time=now)
        now = step * STEP
        for number in range(max(step - LIFE, 0) * ARRIVALS, min((step + 1) * ARRIVALS, count)):
            car, age = f"car[{number}]", step - number // ARRIVALS
            if age == LIFE:
                gym.leave(car, time=now)
                continue
            if age in (0, LIFE // 2):
                gym.neighbours(car, [f"rsu[{2 * age // LIFE}]"])
            seen = np.array([dice.random() for _ in range(6)], np.float32)
            gym.reward(car, float(gym.decide(car, seen, time=now) == seen[:3].argmax()))
    gym.end_episode(time=now)


with GymConnection() as connection:
    for episode in connection.episodes():
        with episode:
            drive(connection)
