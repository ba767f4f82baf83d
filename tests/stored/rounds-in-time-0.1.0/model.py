"""Two fixed nodes and three vehicles guess the number that they see. A transfer takes 0.5 s."""

import random

from gymnasium.spaces import Box

from cosimbridge.sim import GymConnection

with GymConnection() as gym:
    gym.declare("n[0..1], car[*]", Box(0, 1, (1,)), Box(0, 1, (1,)))
    dice, flying = random.Random(gym.seed), []
    gym.on_transfer(flying.append)
    for tick in range(24):
        time, car = tick / 2, f"car[{tick // 8}]"
        for transfer in [flying.pop(0) for _ in range(len(flying))]:
            (gym.lost if transfer.id % 7 == 0 else gym.delivered)(transfer, time=time)
        nodes = ["n[0]", "n[1]", car]
        for place, node in enumerate(nodes):
            gym.neighbours(node, [f"edge[{place % 2}]", nodes[place - 1]])
            number = dice.random()
            gym.reward(node, -abs(float(gym.decide(node, [number], time=time)[0]) - number))
        if tick % 8 == 7:
            gym.leave(car, time=time)
    gym.end_episode(time=time, truncated=True)
