"""Evaluates clients that come and go, where one model cannot stand for all of them."""

from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, Self

from cosimbridge.agents.agent import Agent
from cosimbridge.agents.client import FederationClient
from cosimbridge.agents.saving import federation_folder
from cosimbridge.envs.handle import ClaimHandle
from cosimbridge.errors import UsageError
from cosimbridge.federated.last_models import LastModels
from cosimbridge.messages import StepResult
from cosimbridge.policies.interface import Decision, Transition
from cosimbridge.policies.weights import copied


class DecisionBatch(Protocol):
    """What one policy gets in one call."""

    transitions: list[Transition]
    decisions: list[Decision]


def new_lives(
    batches: Mapping[Any, DecisionBatch], agents: Container[Agent], living: Container[str]
) -> Iterator[tuple[Agent, str, int]]:
    """The nodes of these agents that decide for the first time, each with the episode's seed."""
    for agent, batch in batches.items():
        for decision in batch.decisions if agent in agents else ():
            if decision.node not in living:
                yield agent, decision.node, decision.info["seed"]


def models_of_lives(checkpoint: Path, agent: Agent) -> LastModels | None:
    """For playing outside a run. None if the agent's own model is that of all its nodes."""
    last = EvaluatedLives.of_checkpoint(checkpoint, [agent]).last.get(agent)
    if last and last.alone:
        raise UsageError(
            f"the run has no trained policy for {agent.name}: with strategy = none, each of them "
            "starts anew, and learns while it is scored. Use the other nodes only, or train with "
            "a strategy, or with share = yes and no [federation]"
        )
    return last


class EvaluatedLives:
    """Gives each life a policy of its own. Like `TimedRounds`, it runs in the episode loop.

    That policy has the last model of an earlier life, drawn by the episode's seed. With no
    federation it is new, and learns while it is scored, since that is all such a client can do.
    """

    def __init__(self, last: Mapping[Agent, LastModels]) -> None:
        self.last = {u: each for u, each in last.items() if u.name in each.models}
        self._living: dict[str, Agent] = {}

    @classmethod
    def of_checkpoint(cls, checkpoint: Path, agents: Iterable[Agent]) -> Self:
        found = {}
        for agent in agents:
            if agent.learns and not (agent.assignment.fixed or agent.assignment.shared):
                if last := LastModels.load(federation_folder(checkpoint, agent.settings.name)):
                    found[agent] = last
        return cls(found)

    def __bool__(self) -> bool:
        return bool(self.last)

    def start(self, claim: ClaimHandle, first: StepResult, skipped: int) -> None:
        for agent, last in self.last.items():
            agent.training, agent.per_life = last.alone, True

    def before(self, batches: Mapping[Any, DecisionBatch]) -> None:
        for life in new_lives(batches, self.last, self._living):
            self._join(*life)

    def _join(self, agent: Agent, node: str, episode_seed: int) -> None:
        self._living[node] = agent
        agent.add_life(node, episode_seed)
        last = self.last[agent]
        if not last.alone and (drawn := last.draw(agent.name, node, episode_seed)):
            weights = FederationClient(agent).get_weights() | drawn
            FederationClient(agent, node).set_weights(copied(weights))

    def after(self, result: StepResult, batches: Mapping[Any, DecisionBatch]) -> None:
        gone = (node for node in result.observations if node not in result.due)
        for node in list(self._living) if result.over else gone:
            if agent := self._living.pop(node, None):
                agent.host.call("drop_life", node)
        for agent in self.last if result.over else ():
            agent.take_figures()  # They are not of training.
