"""Times veins-gym's step. It runs in an environment of its own, and prints seconds a step."""

import sys
import time

import veins_gym  # type: ignore[import-not-found]

folder, steps = sys.argv[1], int(sys.argv[2])
env = veins_gym.VeinsEnv(folder)
env.reset()
for _ in range(steps // 10):
    env.step(1)
began = time.perf_counter()
for _ in range(steps):
    env.step(1)
print((time.perf_counter() - began) / steps)
env.close()
