"""`cosimbridge/Joint-v0`: the whole simulation as one env, with one action over all fixed nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.envs.backend import backend_of
from cosimbridge.envs.flat import FlatActions
from cosimbridge.envs.team import TeamEnv
from cosimbridge.errors import ScenarioError
from cosimbridge.messages import StepResult
from cosimbridge.wire.spaces import Space


def joint_observations(one: Space, count: int) -> spaces.Dict:
    row = spaces.flatten_space(one)
    assert isinstance(row, spaces.Box)
    dtype: Any = np.float64 if row.dtype == np.float64 else np.float32
    # A row is zero before its node's first decision, so the bounds must admit that.
    low, high = np.minimum(row.low.astype(dtype), 0), np.maximum(row.high.astype(dtype), 0)
    rows = spaces.Box(np.tile(low, (count, 1)), np.tile(high, (count, 1)), dtype=dtype)
    return spaces.Dict({"observations": rows, "due": spaces.MultiBinary(count)})


class JointEnv(TeamEnv):
    """Observes {"observations": each node's latest, a row each, "due": whose action counts}."""

    def _default_nodes(self) -> str | Sequence[str]:
        return backend_of(self.master).catalog().nodes or "*"

    def _set_spaces(self) -> None:
        if loose := [node for node in self.nodes if node not in self._catalog.fixed]:
            raise ScenarioError(
                f"Joint-v0 is for fixed nodes, and {', '.join(loose)} is open-ended; "
                "pick fixed ones with nodes=, or use Turn-v0"
            )
        count = len(self.nodes)
        self.observation_space = seen = joint_observations(self._spaces.observation_space, count)
        rows = seen["observations"]
        self._flat = FlatActions(self._spaces.action_space, count)
        self.action_space = self._flat.space
        self._places = {node: place for place, node in enumerate(self.nodes)}
        self._rows = np.zeros(rows.shape or (), rows.dtype)
        self._unpaid = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        result = self._begin(seed, options)
        self._rows[:] = 0
        self._unpaid = result.team_reward
        return self._show(result)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._check_playing()
        result = self._advance(self._check_action(action))
        reward, self._unpaid = self._unpaid + result.team_reward, 0.0
        observation, info = self._show(result)
        return observation, reward, result.over and not result.truncated, result.truncated, info

    def _check_action(self, action: Any) -> dict[str, Any]:
        due = self._group._latest.due
        actions = self._flat.pick(action, [self._places[node] for node in due])
        return dict(zip(due, actions, strict=True))

    def _show(self, result: StepResult) -> tuple[Any, dict[str, Any]]:
        for node, observation in result.observations.items():
            self._rows[self._places[node]] = spaces.flatten(
                self._spaces.observation_space, observation
            )
        due = np.zeros(len(self.nodes), np.int8)
        due[[self._places[node] for node in result.due]] = 1
        info: dict[str, Any] = {"seed": result.seed, "sim_time": result.time, "nodes": result.infos}
        if result.crashed:
            info["crashed"] = True
        return {"observations": self._rows.copy(), "due": due}, info
