"""A scenario as RLlib's `MultiAgentEnv`. Each env runner that makes one gets its own simulator."""

import inspect
import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from cosimbridge.adapters._extras import require
from cosimbridge.adapters._roster import Roster
from cosimbridge.core.seeds import MODULUS
from cosimbridge.envs.master import MasterEnv
from cosimbridge.errors import ScenarioError, suggest
from cosimbridge.messages import StepResult
from cosimbridge.policies.interface import flat_mask
from cosimbridge.scenario import Scenario
from cosimbridge.wire.spaces import Space

require("ray.rllib", "rllib")

from ray.rllib.env.multi_agent_env import MultiAgentEnv  # noqa: E402

__all__ = ["ScenarioEnv"]

ByAgent = dict[Any, Any]

# RLlib tries each new env out with reset(seed=42, options={}).
_TRIAL_SEED = 42


class ScenarioEnv(MultiAgentEnv):
    """Only the agents that are due get an observation, and so only those act.

    `config` is RLlib's `env_config`, with these keys, and those of `MasterEnv` but `seed`:

    - scenario: A scenario file or a `Scenario`, or a master to make one more claim on.
    - nodes: The nodes that are agents. By default, all.
    - slots: How many ids to set aside for each open-ended pattern. By default, 256.
    - action_mask: If true, observations are {"observations": ..., "action_mask": ...}.
    """

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        settings = _check(config or {})
        source, nodes = settings.pop("scenario"), settings.pop("nodes", None)
        slots, self._masked = settings.pop("slots", None), settings.pop("action_mask", False)
        if isinstance(source, Scenario | str) or hasattr(source, "__fspath__"):
            # The launch that finds the spaces then serves the trial.
            settings["seed"] = _TRIAL_SEED
        roster = self._roster = Roster(source, nodes, 256 if slots is None else slots, settings)
        self.master, self.state_space = roster.master, roster.state_space
        agents = roster.possible or []
        self.agents, self.possible_agents = [], [*agents]
        self.action_spaces = {agent: roster.spaces(agent)[1] for agent in agents}
        try:
            self.observation_spaces = {agent: self._observation_space(agent) for agent in agents}
        except BaseException:
            roster.close()
            raise
        self._seeded = False
        self._living: dict[str, None] = {}
        self._held_back: dict[str, tuple[Any, ...]] = {}

    def _observation_space(self, agent: str) -> Space:
        seen, action = self._roster.spaces(agent)
        if not self._masked:
            return seen
        if not isinstance(action, spaces.Discrete | spaces.MultiDiscrete):
            raise ScenarioError(f"action_mask needs discrete actions, and {agent} has {action}")
        mask = spaces.Box(0, 1, (spaces.flatdim(action),))
        return spaces.Dict({"action_mask": mask, "observations": seen})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        # If they went on from the trial, all runners would play the same episodes.
        if seed is None and not self._seeded:
            seed = secrets.randbelow(MODULUS)
        if seed is not None:
            self._seeded = (seed, options) != (_TRIAL_SEED, {})
        self.agents, self._living, self._held_back = [], {}, {}
        news = self._roster.reset(seed, options)
        super().reset(seed=seed)
        observations, *_, infos = self._report(news)
        return observations, infos

    def step(self, action_dict: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:  # type: ignore[override]
        return self._report(self._roster.step(action_dict))

    def _report(self, news: StepResult) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        parts = news.rewards, news.terminations, news.truncations, news.infos
        fresh = {a: (self._observe(a, news), *(p[a] for p in parts)) for a in news.observations}
        rows, self._held_back = self._held_back | fresh, {}
        left = [agent for agent, row in rows.items() if row[2] or row[3]]
        # RLlib ends the episode once all agents of earlier steps are done, even if a new one comes
        # in the same step. So the last to leave is reported a step later.
        if left and len(left) == len(self._living) and not news.over:
            last = left.pop()
            self._held_back[last] = rows.pop(last)
        self._living |= dict.fromkeys(news.due)
        self.agents = [*self._living]
        for agent in left:
            del self._living[agent]
        observations, rewards, terminateds, truncateds, infos = (
            {agent: row[i] for agent, row in rows.items()} for i in range(5)
        )
        cut = news.over and (news.truncated or any(truncateds.values()))
        if cut:
            # With a flag for every agent, RLlib would make them all terminated if a single one ever
            # was, and no value would be bootstrapped at a time limit.
            truncateds = {}
        terminateds["__all__"], truncateds["__all__"] = news.over and not cut, cut
        return observations, rewards, terminateds, truncateds, infos

    def _observe(self, agent: str, news: StepResult) -> Any:
        observation = news.observations[agent]
        if not self._masked:
            return observation
        mask = flat_mask(news.infos[agent])
        if mask is None:
            mask = np.ones(spaces.flatdim(self._roster.spaces(agent)[1]))
        return {"action_mask": mask.astype(np.float32), "observations": observation}

    def state(self) -> Any:
        """The simulator's global state; None if it has sent none yet."""
        return self._roster.state()

    def close(self) -> None:
        self._roster.close()


def _check(config: Mapping[str, Any]) -> dict[str, Any]:
    known = [*inspect.signature(MasterEnv).parameters, "nodes", "slots", "action_mask"]
    known.remove("seed")
    for key in config:
        if key not in known:
            hint = "use config.debugging(seed=...)" if key == "seed" else suggest(key, known)
            raise ScenarioError(f"env_config has no key {key}; {hint}")
    if "scenario" not in config:
        raise ScenarioError('env_config needs the key scenario, as in {"scenario": "scenario.ini"}')
    return dict(config)
