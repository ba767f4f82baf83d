"""One fixed node and three vehicles name the sign that they see. A transfer takes half a second."""

import random

from gymnasium.spaces import Discrete

from cosimbridge.sim import GymConnection

with GymConnection() as gym:
    gym.declare("n[0], car[*]", Discrete(2), Discrete(2))
    dice, flying = random.Random(gym.seed), []
    gym.on_transfer(flying.append)
    for tick in range(15):
        time, car = tick / 2, f"car[{tick // 5}]"
        for transfer in [flying.pop(0) for _ in range(len(flying))]:
            (gym.lost if transfer.id % 7 == 0 else gym.delivered)(transfer, time=time)
        for place, node in enumerate(["n[0]", car]):
            gym.neighbours(node, [f"edge[{place}]"])
            sign = dice.randrange(2)
            gym.reward(node, float(gym.decide(node, sign, time=time) == sign))
        if tick % 5 == 4:
            gym.leave(car, time=time)
    gym.end_episode(time=time, truncated=True)
