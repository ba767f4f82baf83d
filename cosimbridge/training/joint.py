"""`control = joint`: one policy sees all its nodes at once, as in `Joint-v0`."""

from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.envs.joint_view import JointSpaces, JointView
from cosimbridge.messages import StepResult


class JointTrajectory:
    """One episode of a joint policy, as the trajectory of a single node."""

    def __init__(self, joint: JointSpaces, name: str) -> None:
        self._joint, self._name, self._view = joint, name, JointView(joint)
        self._reward = self._time = 0.0
        self._credits: list[tuple[int, float]] = []
        self._count = 0
        # For each node, the joint decision that held each of its own.
        self._numbers: dict[str, list[int]] = {node: [] for node in joint.places}
        self._forced: dict[int, Any] = {}

    def take(self, result: StepResult) -> tuple[Any, float, dict[str, Any]] | None:
        """The observation, reward and info, if one of its nodes is due or the episode is over."""
        nodes = self._view.update(result)
        for node in nodes:
            info = result.infos[node]
            self._reward += result.rewards[node] + info.get("early_reward", 0.0)
            numbers, credits = self._numbers[node], info.get("credits", ())
            self._credits += [(numbers[own], reward) for own, reward in credits]
            # Other nodes have decided since the decision that this reward followed.
            if rest := result.rewards[node] - sum(reward for _, reward in credits):
                self._credits.append((numbers[-1], rest))
        for node, own, late in result.late_rewards:
            if node in self._numbers:
                self._reward += late
                self._credits.append((self._numbers[node][own], late))
        if not self._view.due and not (result.over and self._count):
            return None
        info = self._info(result) | {"nodes": {node: result.infos[node] for node in nodes}}
        # Reward from before the first decision is paid with the first transition.
        reward = self._reward if self._count else 0.0
        self._reward -= reward
        for node in self._view.due:
            self._numbers[node].append(self._count)
        self._count, self._time, self._credits = self._count + 1, result.time, []
        return self._view.observation(), reward, info

    def _info(self, result: StepResult) -> dict[str, Any]:
        elapsed = result.time - self._time if self._count else 0.0
        info = {
            "node": self._name,
            "seed": result.seed,
            "sim_time": result.time,
            "elapsed": elapsed,
        }
        info["decision"] = self._count
        if self._credits:
            info["credits"] = self._credits
        if result.crashed:
            info["crashed"] = True
        infos = {self._joint.places[node]: result.infos[node] for node in self._view.due}
        self._forced = {p: i["forced_action"] for p, i in infos.items() if "forced_action" in i}
        space = self._joint.action_space
        if infos and isinstance(space, spaces.MultiDiscrete):
            mask = self._joint.mask({node: result.infos[node] for node in self._view.due})
            info["action_mask"] = tuple(np.split(mask.astype(np.int8), space.nvec.cumsum()[:-1]))
        return info

    def split(self, action: Any) -> tuple[dict[str, Any], Any, bool]:
        """Each due node's action, the joint one as it takes effect, and whether any was forced."""
        flat, places = self._joint.actions, self._joint.places
        own = self._view.split(action)
        if action is None:
            return own, None, False
        rows = np.array(action, flat.space.dtype).reshape(len(places), -1)
        for place, forced in self._forced.items():
            rows[place] = flat.flatten(forced)
        return own, rows.ravel(), bool(self._forced)
