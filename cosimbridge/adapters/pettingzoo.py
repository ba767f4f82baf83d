"""A scenario as a PettingZoo env, in turns or in parallel."""

import copy
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

from cosimbridge.adapters._extras import require
from cosimbridge.adapters._roster import Roster, Source
from cosimbridge.envs.group import Infos, Step
from cosimbridge.errors import InvalidAction, UsageError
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
    return TurnsEnv(Roster(scenario, nodes, slots, settings))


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
    return PaddedEnv(Roster(scenario, nodes, slots, settings))


class _Common:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self.master = roster.master
        self.metadata: dict[str, Any] = {"name": "cosimbridge_v0", "render_modes": []}
        self.render_mode = None
        self.agents: list[str] = []
        self._observations: dict[str, Any] = {}
        # PettingZoo tells by their absence that there are none.
        if roster.possible is not None:
            self.possible_agents = roster.possible
            self.observation_spaces = {a: self.observation_space(a) for a in roster.possible}
            self.action_spaces = {a: self.action_space(a) for a in roster.possible}
        if roster.state_space is not None:
            self.state_space = roster.state_space

    def observation_space(self, agent: str) -> Space:
        return self._roster.spaces(agent)[0]

    def action_space(self, agent: str) -> Space:
        return self._roster.spaces(agent)[1]

    def state(self) -> Any:
        """The simulator's global state; None if it has sent none yet."""
        return self._roster.state()

    def close(self) -> None:
        self.agents = []
        self._roster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class TurnsEnv(_Common, AECEnv[str, Any, Any]):
    def __init__(self, roster: Roster) -> None:
        super().__init__(roster)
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
        self._take(self._roster.reset(seed, options))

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
            self._roster.check_playing()
            self._chosen[agent] = self._roster.encode(agent, action)
            self._cumulative_rewards[agent] = 0.0
        self._turns.popleft()
        self.rewards = dict.fromkeys(self.agents, 0.0)
        if self._turns:
            self.agent_selection = self._turns[0]
        elif self._chosen:
            chosen, self._chosen = self._chosen, {}
            self._take(self._roster.send(chosen))

    def _remove(self, agent: str, action: Any) -> None:
        if action is not None:
            raise InvalidAction(f"{agent} has left, so its action must be None, not {action!r}")
        self.agents.remove(agent)
        del self._observations[agent], self._cumulative_rewards[agent], self.infos[agent]
        del self.terminations[agent], self.truncations[agent]

    def _take(self, news: StepResult) -> None:
        self.agents += [agent for agent in news.due if agent not in self._observations]
        self._observations |= news.observations
        self.rewards |= news.rewards
        self._cumulative_rewards |= news.rewards
        self.terminations |= news.terminations
        self.truncations |= news.truncations
        self.infos |= news.infos
        due = set(news.due)
        self._turns = deque([*(a for a in news.observations if a not in due), *news.due])
        if self._turns:
            self.agent_selection = self._turns[0]


class PaddedEnv(_Common, ParallelEnv[str, Any, Any]):
    def __init__(self, roster: Roster) -> None:
        super().__init__(roster)
        self._infos: Infos = {}

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        self.agents = []
        observations, *_, infos = self._pad(self._roster.reset(seed, options))
        return observations, infos

    def step(self, actions: dict[str, Any]) -> Step:
        return self._pad(self._roster.step(actions))

    def _pad(self, news: StepResult) -> Step:
        """An agent with no news sees its previous observation again, and earns nothing."""
        shown, due = list(dict.fromkeys([*self.agents, *news.due])), set(news.due)
        observations, infos = self._observations | news.observations, self._infos | news.infos
        self._observations = {agent: observations[agent] for agent in shown}
        self._infos = {
            agent: (news.infos.get(agent) or _idle(infos[agent], news)) | {"due": agent in due}
            for agent in shown
        }
        self.agents = [agent for agent in shown if agent in due or agent not in news.observations]
        return (
            copy.deepcopy(self._observations),
            dict.fromkeys(shown, 0.0) | news.rewards,
            dict.fromkeys(shown, False) | news.terminations,
            dict.fromkeys(shown, False) | news.truncations,
            copy.deepcopy(self._infos),
        )


def _idle(previous: dict[str, Any], news: StepResult) -> dict[str, Any]:
    """What tells of the previous decision, such as its credits, must not be seen twice."""
    kept = {key: previous[key] for key in ("node", "seed", "action_mask") if key in previous}
    return kept | {"sim_time": news.time}
