import random

from gymnasium.spaces import Box, Dict, Discrete

from cosimbridge.sim import GymConnection

with GymConnection() as gym:
    for episode in gym.episodes():
        with episode:
            seen = Dict([("sign", Discrete(3)), ("load", Box(0, 200, (2,)))])
            gym.declare("n[0..2]", seen, Discrete(3))
            dice = random.Random(gym.seed)
            for t in range(24):
                for i in range(3):
                    sign, load = dice.randrange(3), [50 * i + dice.randrange(9), dice.randrange(9)]
                    action = gym.decide(f"n[{i}]", {"sign": sign, "load": load}, time=t)
                    gym.reward(f"n[{i}]", (action == sign) + action * load[1] / 64)
            gym.end_episode(time=t, truncated=True)
