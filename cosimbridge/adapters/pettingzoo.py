"""A scenario as a PettingZoo env, in turns or in parallel."""

import copy
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

from cosimbridge.adapters._agent_ids import AgentIds, Source
from cosimbridge.envs.group import Infos, Step
from cosimbridge.errors import InvalidAction, UsageError
from cosimbridge.extras import require
from cosimbridge.messages import StepResult
from cosimbridge.wire.spaces import Space

require("pettingzoo", "pettingzoo")

from pettingzoo import AECEnv, ParallelEnv  # noqa: E402

__all__ = ["aec_env", "parallel_env"]


def aec_env(
    scenario: Source,
    nodes: str | Sequence[str] | None = None,
    *,
    slots: int | None = None,
    **settings: Any,
) -> "TurnsEnv":
    """Agents take their turns in the order in which the simulator asks.

    Args:
        scenario: A scenario file or a `Scenario`, or a master to make one more claim on.
        nodes: The nodes that are agents. By default, all.
        slots: How many ids to set aside for each open-ended pattern, for libraries that need
            `possible_agents`. By default an agent's id is its node's.
        settings: For `MasterEnv`.
    """
    return TurnsEnv(AgentIds(scenario, nodes, slots, settings))


def parallel_env(
    scenario: Source,
    nodes: str | Sequence[str] | None = None,
    *,
    slots: int | None = None,
    **settings: Any,
) -> "PaddedEnv":
    """All living agents are in every step, and `info["due"]` tells whose action counts.

    The arguments are those of `aec_env`.
    """
    return PaddedEnv(AgentIds(scenario, nodes, slots, settings))


class _PettingZooEnv:
    """What both PettingZoo envs share: their agents, spaces and state."""

    def __init__(self, agent_ids: AgentIds) -> None:
        self._ids = agent_ids
        self.master = agent_ids.master
        self.metadata: dict[str, Any] = {"name": "cosimbridge_v0", "render_modes": []}
        self.render_mode = None
        self.agents: list[str] = []
        self._observations: dict[str, Any] = {}
        # PettingZoo tells by their absence that there are none.
        if agent_ids.possible is not None:
            self.possible_agents = agent_ids.possible
            self.observation_spaces = {a: self.observation_space(a) for a in agent_ids.possible}
            self.action_spaces = {a: self.action_space(a) for a in agent_ids.possible}
        if agent_ids.state_space is not None:
            self.state_space = agent_ids.state_space

    def observation_space(self, agent: str) -> Space:
        return self._ids.spaces(agent)[0]

    def action_space(self, agent: str) -> Space:
        return self._ids.spaces(agent)[1]

    def state(self) -> Any:
        """The simulator's global state; None if it has sent none yet."""
        return self._ids.state()

    def close(self) -> None:
        self.agents = []
        self._ids.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class TurnsEnv(_PettingZooEnv, AECEnv[str, Any, Any]):
    """The simulation as an AEC env, in which agents act in the simulator's order."""

    def __init__(self, agent_ids: AgentIds) -> None:
        super().__init__(agent_ids)
        self._forget()

    def _forget(self) -> None:
        self.agents, self._observations = [], {}
        self.rewards, self._cumulative_rewards = {}, {}
        self.terminations, self.truncations, self.infos = {}, {}, {}
        #: Who has a turn before the simulator goes on: those that have left, then those due.
        self._turns: deque[str] = deque()
        self._chosen: dict[str, bytes | None] = {}

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._forget()
        self._take(self._ids.reset(seed, options))

    def observe(self, agent: str) -> Any:
        """What it saw at its latest decision; None if it is not there."""
        return copy.deepcopy(self._observations.get(agent))

    def step(self, action: Any) -> None:
        if not self._turns:
            raise UsageError("the env is not playing; call reset first")
        agent = self._turns[0]
        if self.terminations[agent] or self.truncations[agent]:
            self._remove(agent, action)
        else:
            self._ids.check_playing()
            self._chosen[agent] = self._ids.encode(agent, action)
            self._cumulative_rewards[agent] = 0.0
        self._turns.popleft()
        self.rewards = dict.fromkeys(self.agents, 0.0)
        if self._turns:
            self.agent_selection = self._turns[0]
        elif self._chosen:
            chosen, self._chosen = self._chosen, {}
            self._take(self._ids.send(chosen))

    def _remove(self, agent: str, action: Any) -> None:
        if action is not None:
            raise InvalidAction(f"{agent} has left, so its action must be None, not {action!r}")
        self.agents.remove(agent)
        del self._observations[agent], self._cumulative_rewards[agent], self.infos[agent]
        del self.terminations[agent], self.truncations[agent]

    def _take(self, result: StepResult) -> None:
        self.agents += [agent for agent in result.due if agent not in self._observations]
        self._observations |= result.observations
        self.rewards |= result.rewards
        self._cumulative_rewards |= result.rewards
        self.terminations |= result.terminations
        self.truncations |= result.truncations
        self.infos |= result.infos
        due = set(result.due)
        self._turns = deque([*(a for a in result.observations if a not in due), *result.due])
        if self._turns:
            self.agent_selection = self._turns[0]


class PaddedEnv(_PettingZooEnv, ParallelEnv[str, Any, Any]):
    """The simulation as a parallel env, in which the actions of agents not due are ignored."""

    def __init__(self, agent_ids: AgentIds) -> None:
        super().__init__(agent_ids)
        self._infos: Infos = {}

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        self.agents = []
        observations, *_, infos = self._pad(self._ids.reset(seed, options))
        return observations, infos

    def step(self, actions: dict[str, Any]) -> Step:
        return self._pad(self._ids.step(actions))

    def _pad(self, result: StepResult) -> Step:
        """An agent with nothing new sees its previous observation again, and earns nothing."""
        shown, due = list(dict.fromkeys([*self.agents, *result.due])), set(result.due)
        observations, infos = self._observations | result.observations, self._infos | result.infos
        self._observations = {agent: observations[agent] for agent in shown}
        self._infos = {
            agent: (result.infos.get(agent) or _idle(infos[agent], result)) | {"due": agent in due}
            for agent in shown
        }
        self.agents = [agent for agent in shown if agent in due or agent not in result.observations]
        return (
            copy.deepcopy(self._observations),
            dict.fromkeys(shown, 0.0) | result.rewards,
            dict.fromkeys(shown, False) | result.terminations,
            dict.fromkeys(shown, False) | result.truncations,
            copy.deepcopy(self._infos),
        )


def _idle(previous: dict[str, Any], result: StepResult) -> dict[str, Any]:
    """What tells of the previous decision, such as its credits, must not be seen twice."""
    kept = {key: previous[key] for key in ("node", "seed", "action_mask") if key in previous}
    return kept | {"sim_time": result.time}
