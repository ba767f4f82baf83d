"""`cosimbridge.load_policy`"""

import dataclasses
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.agents import saving
from cosimbridge.agents.agent import Agent
from cosimbridge.agents.assignments import DEFAULT_AGENT, Assignment, PolicyMap
from cosimbridge.agents.calls import Batch
from cosimbridge.agents.origins import read_origins
from cosimbridge.errors import ScenarioError, UsageError, suggest
from cosimbridge.federated.last_models import LastModels
from cosimbridge.federated.lives import models_of_lives
from cosimbridge.nodes import Pattern, base_id
from cosimbridge.policies.interface import Decision
from cosimbridge.policies.key_order import reordered
from cosimbridge.policies.padding import Padding
from cosimbridge.policies.weights import copied
from cosimbridge.scenario import Scenario, open_scenario
from cosimbridge.settings.agent import AgentSettings
from cosimbridge.settings.objects import GivenObject
from cosimbridge.store import checkpoints, inputs
from cosimbridge.store.folder import RECORD, read_record
from cosimbridge.store.loading import Run
from cosimbridge.store.migrate import has_origins
from cosimbridge.text import plural
from cosimbridge.training.stored import ask_simulator, find_checkpoint, order_keys_as_trained

log = logging.getLogger("cosimbridge")

_Path = str | os.PathLike[str]


class LoadedPolicy:
    """A run's policy for one node. Call it with an observation and its `info`, for the action."""

    def __init__(self, agent: Agent, node: str, checkpoint: Path | None) -> None:
        self._agent, self._node = agent, agent.name if agent.joint else node
        self._episode, self._begun = 0, set[tuple[Any, str]]()
        self._paddings = {name: Padding(own, agent.spaces) for name, own in agent.declared.items()}
        self._lives = models_of_lives(checkpoint, agent) if checkpoint else None
        #: The object of the policy's own class, for its weights and other methods.
        self.unwrapped: Any = agent.host.checked.policy
        #: Where it came from. None in a test of policies that do not learn.
        self.checkpoint = checkpoint
        #: The spaces that it was built with. With `control = joint`, those of `Joint-v0`.
        self.observation_space = (agent.joint or agent.spaces).observation_space
        self.action_space = (agent.joint or agent.spaces).action_space

    def __call__(
        self, observation: Any, info: Mapping[str, Any] | None = None, *, state: Any = None
    ) -> Any:
        """Acts without exploring. Pass the env's `info` too.

        It holds the action mask, and the seed and the decision's number, which set what is drawn.
        Without it, a policy that draws does as well on average, but not as in the run's episode.
        """
        info = info or {}
        node = info.get("node", self._node)
        if info.get("decision") == 0:
            # A policy with a memory must be able to tell one episode from the next.
            life = info.get("seed"), node
            if life in self._begun or any(seed != life[0] for seed, _ in self._begun):
                self._episode, self._begun = self._episode + 1, set()
            self._begun.add(life)
        decision = Decision(
            episode=self._episode, node=node, observation=observation, info=info, state=state
        )
        return self.act([decision])[0]

    def act(self, decisions: Sequence[Decision], *, explore: bool = False) -> list[Any]:
        """One action for each decision, as the runner asks for them."""
        ordered, paddings = [], [self._padding(each.node) for each in decisions]
        for each, padding in zip(decisions, paddings, strict=True):
            seen = padding.observation(each.observation) if padding else each.observation
            ordered.append(
                dataclasses.replace(
                    each,
                    observation=reordered(self.observation_space, seen),
                    info=padding.info(each.info) if padding else each.info,
                    state=reordered(self._agent.state_space, each.state),
                )
            )
        if self._lives:
            actions = [self._act_as_life(self._lives, each, explore) for each in ordered]
        else:
            actions = self._agent.host.checked.exchange(Batch(explore, decisions=ordered))[0]
        pairs = zip(actions, paddings, strict=True)
        return [padding.nodes_action(action) if padding else action for action, padding in pairs]

    def _act_as_life(self, lives: LastModels, decision: Decision, explore: bool) -> Any:
        """With the model that an evaluation draws for this node and seed."""
        policy, seed = self._agent.host.checked, decision.info.get("seed", 0)
        if drawn := lives.draw(self._agent.name, decision.node, seed):
            policy.set_weights(policy.get_weights() | copied(drawn))
        return policy.exchange(Batch(explore, decisions=[decision]))[0][0]

    def _padding(self, node: str) -> Padding | None:
        if not self._paddings:
            return None
        matching = (p for name, p in self._paddings.items() if Pattern(name).matches(node))
        return self._paddings.get(base_id(node)) or next(matching, None)

    def __repr__(self) -> str:
        return f"<{self._agent.who}, from {self.checkpoint}>"


def load_policy(
    run: Run | _Path,
    node: str,
    *,
    best: bool = False,
    policy: str | Callable[..., Any] | None = None,
    scenario: Scenario | _Path | None = None,
) -> LoadedPolicy:
    """The policy that acted for a node in the run's last evaluation, or in its test.

    In a federation that is the global model, with the node's personal layers. Where clients
    come and go with models of their own, it draws one for each life, as an evaluation does.

    Args:
        run: What `run` or `load_run` returned, a run folder, or one of its checkpoints.
        node: Such as `rsu[2]`. For nodes that come and go, `car[7]` or `car[*]`.
        best: Take the best evaluation's policy, as `--test` and `cosim export` do.
        policy: The class, if the run got it as an object and its name no longer leads to it.
        scenario: Takes the place of the run's stored scenario, if its folder has moved.
    """
    path = run.folder if isinstance(run, Run) else Path(run)
    folder, checkpoint = find_checkpoint(path, best=best)
    record = {} if scenario and not (folder / RECORD).is_file() else read_record(folder)
    is_test = record.get("mode") == "test"
    if checkpoint and path == folder and not is_test:
        checkpoint = _evaluated(folder, checkpoint)
    if scenario is None:
        home = folder.resolve() / record["scenario_folder"]
        opened = Scenario.from_dict(record["scenario"], home)
    else:
        opened = scenario if isinstance(scenario, Scenario) else open_scenario(Path(scenario), ())
    seed = record.get("seed", opened.run.seed or 0)
    only = Pattern(record["nodes"]) if record.get("nodes") else None
    agents = opened.agents or [DEFAULT_AGENT]
    settings = next((each for each in agents if Pattern(each.nodes).matches(node)), None)
    if settings is None or (only and not only.matches(node)):
        held = only or ", ".join(each.nodes for each in agents)
        raise UsageError(f"no policy of {path} acted for {node}; its agents have {held}")
    stored = (
        checkpoint and not (is_test or scenario) and _from_checkpoint(checkpoint, settings, node)
    )
    agent = _build(stored or _from_simulator(opened, seed, only, node), policy, opened.folder, seed)
    if inputs.policy_changed(record, agent.settings.policy, opened.folder):
        log.warning(
            "%s has been edited since the run, so it may act otherwise", agent.settings.policy
        )
    if checkpoint:
        # The first release federated only fixed nodes, and did not note which they were.
        is_client = bool(agent.assignment.fixed) and agent.learns
        prefer_global = is_test or is_client or has_origins(checkpoint)
        order_keys_as_trained(checkpoint, [agent], opened)
        saving.load_agents(checkpoint, [agent], prefer_global=prefer_global)
    return LoadedPolicy(agent, node, checkpoint)


def _evaluated(run: Path, checkpoint: Path) -> Path:
    """A run that was cut short may have trained on after its last evaluation."""
    progress = checkpoints.read_progress(checkpoint)
    if progress.evaluated == progress.trained or not progress.best:
        return checkpoint
    best = checkpoints.find(run, best=True)
    log.warning(
        "the latest checkpoint of %s was not evaluated, so this is the best one, from after %s",
        run,
        plural(checkpoints.read_progress(best).trained, "training episode"),
    )
    return best


def _from_checkpoint(checkpoint: Path, agent: AgentSettings, node: str) -> Assignment | None:
    """Needs no simulator. None if the checkpoint does not hold the agent's spaces."""
    home = checkpoints.agent_folder(checkpoint, agent.name)
    origins = [each for place, each in read_origins(checkpoint).items() if place.parent == home]
    if not origins or any(each.padded for each in origins):
        return None
    named = [each for each in origins if base_id(node) in each.nodes]
    for origin in named or [each for each in origins if Pattern(each.nodes).matches(node)]:
        shared = agent.share or agent.control == "joint"
        return Assignment(
            agent,
            agent.name if shared else origin.nodes[0],
            tuple(each for each in origin.nodes if "*" not in each),
            tuple(each for each in origin.nodes if "*" in each),
            origin.spaces,
            origin.state_space,
        )
    known = [each for origin in origins for each in origin.nodes]
    raise UsageError(f"{checkpoint} has no policy for {node}; {suggest(node, known)}")


def _from_simulator(scenario: Scenario, seed: int, only: Pattern | None, node: str) -> Assignment:
    if not scenario.folder.is_dir():
        raise UsageError(
            f"the checkpoint does not hold the spaces of {node}, and the scenario is not at "
            f"{scenario.folder}; name its file with scenario="
        )
    catalog, name = ask_simulator(scenario, seed), base_id(node)
    try:
        if name not in catalog.open_ended:
            catalog.find(name)
    except ValueError as error:
        raise UsageError(str(error)) from None
    policy_map = PolicyMap(scenario.agents, catalog, only, federation=scenario.federation)
    if found := policy_map.assignment_of(name):
        return found
    raise UsageError(f"no agent of the scenario has {node}")


def _build(
    assignment: Assignment, policy: str | Callable[..., Any] | None, folder: Path, seed: int
) -> Agent:
    """In this process, wherever it ran in the run."""
    name = GivenObject.of(policy) if callable(policy) else policy or assignment.agent.policy
    if name == "remote":
        raise UsageError(f"{assignment.name} has policy = remote; load it from that agent's run")
    settings = dataclasses.replace(assignment.agent, policy=name, isolation=None, python=None)
    agent = Agent(dataclasses.replace(assignment, agent=settings), folder, seed)
    agent.find()
    if not agent.is_class:
        raise ScenarioError(f"{agent.who} is a function, so the run has saved nothing of it")
    agent.build()
    return agent
