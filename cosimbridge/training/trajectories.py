"""What each node saw, did and earned in one episode, for a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from cosimbridge.core.episode import copy_value
from cosimbridge.messages import StepResult
from cosimbridge.policies.interface import flat_mask
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.spaces import Space


@dataclass
class Trajectory:
    """One life of one node. It has one action fewer than entries in the other lists."""

    observations: list[Any] = field(default_factory=list)
    infos: list[dict[str, Any]] = field(default_factory=list)
    states: list[Any] = field(default_factory=list)
    #: Each came with that observation.
    rewards: list[float] = field(default_factory=list)
    #: None where the simulator's rule acted, and did not report its choice.
    actions: list[Any] = field(default_factory=list)
    terminated: bool = False

    def arrays(self, node: str, catalog: Catalog, late_reward: float) -> dict[str, Any]:
        """The fields of Minari's episode. Early and late reward join the first and last step."""
        spaces, rewards = catalog.find_life(node), np.array(self.rewards[1:], np.float64)
        credited = self._credited()
        for each in (rewards, credited[1:]):
            each[0] += self.infos[0].get("early_reward", 0.0)
            each[-1] += late_reward
        infos = {
            "sim_time": np.array([info["sim_time"] for info in self.infos]),
            "elapsed": np.array([info["elapsed"] for info in self.infos]),
            "forced": np.array(["forced_action" in info for info in self.infos]),
            "credited_reward": credited,
        }
        masks = [flat_mask(info) for info in self.infos]
        if (given := next((mask for mask in masks if mask is not None), None)) is not None:
            rows = [np.ones_like(given) if mask is None else mask for mask in masks]
            infos["action_mask"] = np.array(rows, np.int8)
        if (space := catalog.state_space) is not None:
            blank = _first(create_empty_array(space, 1))
            infos["has_state"] = np.array([state is not None for state in self.states])
            infos["state"] = _stack(space, [blank if s is None else s for s in self.states])
        last = np.arange(len(rewards)) == len(rewards) - 1
        return {
            "observations": _stack(spaces.observation_space, self.observations),
            "actions": _stack(spaces.action_space, self.actions),
            "rewards": rewards,
            "terminations": last & self.terminated,
            "truncations": last & (not self.terminated),
            "infos": infos,
        }

    def _credited(self) -> Any:
        """As `rewards`, but with each credit moved to just after the decision that earned it."""
        credited = np.array(self.rewards, np.float64)
        for place, info in enumerate(self.infos):
            for decision, reward in info.get("credits", ()):
                credited[place] -= reward
                credited[decision + 1] += reward
        return credited


def add_result(trajectories: dict[str, Trajectory], result: StepResult) -> None:
    """Before any policy gets the result, since it may write into its input."""
    state = copy_value(result.state)
    for node, observation in result.observations.items():
        life = trajectories.get(node) or trajectories.setdefault(node, Trajectory())
        life.observations.append(copy_value(observation))
        life.infos.append(copy_value(result.infos[node]))
        life.states.append(state)
        life.rewards.append(result.rewards[node])
        life.terminated = result.terminations[node]


def _stack(space: Space, values: Sequence[Any]) -> Any:
    return concatenate(space, values, create_empty_array(space, len(values)))


def _first(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _first(part) for key, part in batch.items()}
    return tuple(map(_first, batch)) if isinstance(batch, tuple) else batch[0]
