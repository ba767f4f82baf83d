"""Times another bridge's step. It runs in that bridge's environment, and prints seconds a step.

rival.py veins-gym FOLDER STEPS
rival.py ns3-gym PROGRAM STEPS
"""

import subprocess
import sys
import time

bridge, model, steps = sys.argv[1], sys.argv[2], int(sys.argv[3])
if bridge == "veins-gym":
    import veins_gym  # type: ignore[import-not-found]

    env = veins_gym.VeinsEnv(model)
else:
    from ns3gym import ns3env  # type: ignore[import-not-found]

    subprocess.Popen([model, "--openGymPort=5555"], stdout=subprocess.DEVNULL)
    env = ns3env.Ns3Env(port=5555, startSim=False)
env.reset()
for _ in range(steps // 10):
    env.step(1)
began = time.perf_counter()
for _ in range(steps):
    env.step(1)
print((time.perf_counter() - began) / steps)
env.close()
