"""A policy class on one proxy, where there is no runner. It gets what the runner would give it."""

from typing import Any

from cosimbridge.core.episode import copy_value
from cosimbridge.envs.proxy import Proxy
from cosimbridge.policies.interface import Decision, Transition
from cosimbridge.wire.codec import make_codec


def play_episode(
    env: Proxy, policy: Any, number: int, seed: int, *, learn: bool
) -> tuple[int, float]:
    """Returns its steps and its return."""
    codec = make_codec(env.action_space)
    observation, info = env.reset(seed=seed)
    steps, total, over = 0, info["early_reward"], False
    while not over:
        if learn:
            # Copies, since a policy may write into its input.
            seen, known = copy_value(observation), copy_value(info)
        decision = Decision(episode=number, node=env.node, observation=observation, info=info)
        (action,) = policy.act([decision], explore=learn)
        observation, reward, terminated, truncated, info = env.step(action)
        steps, total, over = steps + 1, total + reward, terminated or truncated
        if learn:
            action = known.get("forced_action", action)
            transition = Transition(
                episode=number,
                node=env.node,
                observation=seen,
                decision_info=known,
                action=None if action is None else codec.decode(codec.encode(action), 0),
                reward=reward,
                next_observation=copy_value(observation),
                terminated=terminated,
                truncated=truncated,
                info=copy_value(info),
            )
            policy.observe([transition])
    return steps, total
