"""Stable-Baselines3's algorithms as policy classes: `policy = sb3-ppo`, `sb3-dqn` and `sb3-sac`.

The networks, losses and updates are the library's. Only its sampling loop is replaced, since that
knows one trajectory at a time, and here many are interleaved.
"""

from cosimbridge.extras import require

require("stable_baselines3", "sb3")

from cosimbridge.adapters.sb3.on_policy import PPO  # noqa: E402
from cosimbridge.adapters.sb3.replay import DQN, SAC  # noqa: E402

__all__ = ["DQN", "PPO", "SAC"]
