"""One claim for a multi-agent library, with its nodes under that library's agent ids."""

import copy
import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.envs.backend import Master, backend_of
from cosimbridge.envs.group import check_seed, encode_action, warn_of_late_rewards, write_options
from cosimbridge.envs.handle import find, read_pattern, select
from cosimbridge.envs.masks import Mask, allowed_choices, choice_counts
from cosimbridge.envs.master import MasterEnv, ScenarioLike
from cosimbridge.envs.seed_use import CopyNumbers
from cosimbridge.errors import InvalidAction, ScenarioError, UsageError
from cosimbridge.messages import NO_RESULT, StepResult
from cosimbridge.nodes import Pattern
from cosimbridge.scenario import Scenario
from cosimbridge.wire.spaces import Space

Source = ScenarioLike | Master


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that is needed to make a copy of an env, with its own simulator. It can be pickled."""

    scenario: Scenario
    nodes: str | Sequence[str] | None
    slots: int | None
    settings: Mapping[str, Any]
    numbers: CopyNumbers = dataclasses.field(default_factory=CopyNumbers)

    def make_copy(self) -> "AgentIds":
        """Copy n starts from the original's seed + n, and keeps its files in `output`/copy-n."""
        number, settings = self.numbers.take(), dict(self.settings)
        given = settings.get("seed")
        seed = self.scenario.run.seed if given is None else given
        if seed is not None:
            settings["seed"] = seed + number
        if settings.get("output") is not None:
            settings["output"] = Path(settings["output"], f"copy-{number}")
        made = AgentIds(self.scenario, self.nodes, self.slots, settings)
        made._recipe = self
        if given is None and seed is not None and self.numbers.in_first_process:
            # Like any env that has its seed from [run], it avoids those of other open envs.
            assert isinstance(made.master, MasterEnv)
            backend_of(made.master).coordinator.seed_use.seed_from_scenario = True
        return made


class AgentIds:
    """An agent's id is its node's. With `slots`, though, each life of an open-ended node takes
    the next free id of `car[*]/0`, `car[*]/1` and so on, so that all ids are known beforehand.

    `settings` go to `MasterEnv`. Given a master, this is one more claim on it.
    """

    def __init__(
        self,
        source: Source,
        nodes: str | Sequence[str] | None,
        slots: int | None,
        settings: Mapping[str, Any],
    ) -> None:
        if slots is not None and (not isinstance(slots, int) or slots < 1):
            raise UsageError(f"slots is a whole number of at least 1, not {slots!r}")
        pattern = read_pattern("*" if nodes is None else nodes)
        self._recipe: Recipe | None = None
        self._used = False
        if isinstance(source, Scenario | str | os.PathLike):
            if settings.get("output") is not None:  # A copy may be made in another folder.
                settings = {**settings, "output": Path(settings["output"]).absolute()}
            master = MasterEnv(source, **settings)
            self.master: Master = master
            self._recipe = Recipe(master.scenario, copy.copy(nodes), slots, settings)
        elif settings:
            raise UsageError(f"{', '.join(settings)} cannot apply to a master that exists already")
        else:
            self.master = source
        if isinstance(self.master, MasterEnv):
            backend_of(self.master).coordinator.seed_use.serves_env = True
        self._owns_master = self.master is not source
        try:
            self._catalog = backend_of(self.master).catalog()
            members = select(self._catalog, pattern)
            self._claim = backend_of(self.master).claim(pattern, until_end=True)
        except BaseException:
            if self._owns_master:
                self.master.close()
            raise
        self._slots = slots
        self._open_ended = [Pattern(name) for name in members if name not in self._catalog.fixed]
        # Agents of one kind share a space object, so that seeding it reaches those yet to come.
        self._spaces = {
            kind.key: copy.deepcopy((kind.observation_space, kind.action_space))
            for kind in members.values()
        }
        self._known = {
            n: self._spaces[k.key] for n, k in members.items() if n in self._catalog.fixed
        }
        for name in (p.text for p in self._open_ended):
            self._known |= {
                f"{name}/{i}": self._spaces[members[name].key] for i in range(slots or 0)
            }
        #: All ids there can be, or None if that is open.
        self.possible = list(self._known) if slots or not self._open_ended else None
        self.state_space = copy.deepcopy(self._catalog.state_space)
        #: The latest result, by agent id.
        self.result = NO_RESULT
        self._agent_of: dict[str, str] = {}
        self._node_of: dict[str, str] = {}
        self._taken: dict[str, int] = {}

    def spaces(self, agent: str) -> tuple[Space, Space]:
        """Its observation space and its action space."""
        pair = self._known.get(agent) or self._spaces.get(find(self._catalog, agent).key)
        if pair is None:
            raise ScenarioError(f"{agent} is not among this env's nodes, {self._claim.pattern}")
        return pair

    def recipe(self) -> Recipe:
        """Raises UsageError if a copy could not be what this env is now."""
        if self._recipe is None:
            raise UsageError(
                "an env that was made from a master cannot be copied or pickled, since a copy "
                "needs its own simulator; make the env from the scenario"
            )
        if self._used:
            raise UsageError(
                "the env cannot be copied or pickled after its first reset, since a running "
                "simulator cannot be copied; copy it before the reset, or make a new env"
            )
        return self._recipe

    def masks(self, agents: Iterable[str]) -> dict[str, Mask]:
        """For those with discrete actions. An agent that is not due is allowed every choice."""
        decisions = {agent: self.result.infos[agent] for agent in self.result.due}
        actions = {agent: self.spaces(agent)[1] for agent in agents}
        return {
            agent: allowed_choices(space, decisions.get(agent))
            for agent, space in actions.items()
            if choice_counts(space).size
        }

    def state(self) -> Any:
        if self.state_space is None:
            raise UsageError("the simulator has no global state; it must call declare_state first")
        return copy.deepcopy(self.result.state)

    def reset(self, seed: int | None, options: Mapping[str, Any] | None) -> StepResult:
        seed, text = check_seed(seed), write_options(options)
        if seed is not None:
            for i, space in enumerate(s for pair in self._spaces.values() for s in pair):
                space.seed(seed + i)
        self.result, self._used = NO_RESULT, True
        self._agent_of, self._node_of, self._taken = {}, {}, {}
        self._claim.submit_reset(seed, text)
        return self._rename(self._claim.receive())

    def check_playing(self) -> None:
        if self.result.over:
            raise UsageError("the env is not playing; call reset first")

    def encode(self, agent: str, action: Any) -> bytes | None:
        return encode_action(self._catalog, self._node_of[agent], action)

    def step(self, actions: Mapping[str, Any]) -> StepResult:
        """Takes an action for each agent that is due, and ignores any others."""
        self.check_playing()
        if not isinstance(actions, Mapping):
            raise InvalidAction(f"expected a dict of actions, got {type(actions).__name__}")
        if lacking := [agent for agent in self.result.due if agent not in actions]:
            raise InvalidAction(f"there is no action for {lacking[:8]}, which are due")
        return self.send({agent: self.encode(agent, actions[agent]) for agent in self.result.due})

    def send(self, encoded: Mapping[str, bytes | None]) -> StepResult:
        self.result = NO_RESULT
        self._claim.submit_step({self._node_of[a]: data for a, data in encoded.items()})
        warn_of_late_rewards(result := self._claim.receive())
        return self._rename(result)

    def _rename(self, result: StepResult) -> StepResult:
        for node in result.observations:
            if node not in self._agent_of:
                agent = self._agent_of[node] = self._admit(node)
                self._node_of[agent] = node
        fields: dict[str, Any] = {
            name: {self._agent_of[node]: value for node, value in getattr(result, name).items()}
            for name in ("observations", "rewards", "terminations", "truncations", "infos")
        }
        self.result = dataclasses.replace(
            result, due=[self._agent_of[n] for n in result.due], **fields
        )
        return self.result

    def _admit(self, node: str) -> str:
        if not self._slots or node in self._catalog.fixed:
            return node
        kind = next(pattern.text for pattern in self._open_ended if pattern.matches(node))
        slot = self._taken.get(kind, 0)
        if slot == self._slots:
            self._claim.away()
            raise ScenarioError(
                f"{node} finds no slot: this episode has more than {slot} nodes of {kind}, and "
                "each needs its own slot, even after others have left; raise slots"
            )
        self._taken[kind] = slot + 1
        return f"{kind}/{slot}"

    def close(self) -> None:
        self.result = NO_RESULT
        if self._owns_master:
            self.master.close()
        else:
            self._claim.close()
