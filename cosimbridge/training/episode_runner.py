"""Plays episodes with class policies, on one simulator or on several side by side."""

import json
import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from cosimbridge.agents.agent import Agent
from cosimbridge.agents.assignments import PolicyMap
from cosimbridge.envs.backend import Master, backend_of
from cosimbridge.envs.handle import ClaimHandle
from cosimbridge.envs.local import wait_for_any
from cosimbridge.errors import ConnectionLost
from cosimbridge.messages import EpisodeResult, StepResult
from cosimbridge.training.episode_state import Batch, EpisodeState
from cosimbridge.training.trajectories import Trajectory

log = logging.getLogger("cosimbridge")


@dataclass(frozen=True)
class PlannedEpisode:
    """An episode that is still to be played."""

    number: int
    #: None takes the master's next.
    seed: int | None
    timeline: bool = False
    #: Empty leaves the choice to the master.
    condition: str = ""
    #: Keep all its transitions.
    dataset: bool = False

    @property
    def options(self) -> str | None:
        return json.dumps({"condition": self.condition}) if self.condition else None


@dataclass
class EpisodeRecord:
    """An episode that has been played, and the slot of its simulator."""

    planned: PlannedEpisode
    slot: int
    #: More than one if the simulator first ran episodes in which these nodes did not decide.
    results: list[EpisodeResult]
    timeline: list[tuple[float, str, int, Any, float]] = field(default_factory=list)
    #: A checksum of the first observations.
    opening: int = 0
    trajectories: dict[str, Trajectory] | None = None


@dataclass
class TimeSpent:
    """Running totals, for a display."""

    decisions: int = 0
    #: Seconds in `play`, and of those, in policies.
    seconds: float = 0.0
    agents: float = 0.0


class EpisodeRounds(Protocol):
    """Rounds, or policies for single lives, inside an episode. One episode is played at a time."""

    def start(self, claim: ClaimHandle, first: StepResult, skipped: int) -> None: ...

    def before(self, batches: Mapping[Agent, Batch]) -> None: ...

    def after(self, result: StepResult, batches: Mapping[Agent, Batch]) -> None: ...


class EpisodeRunner:
    """The one episode loop. Each simulator has a slot: one claim on the nodes of all policies."""

    def __init__(
        self,
        masters: Sequence[Master],
        policy_map: PolicyMap,
        agents: Sequence[Agent],
        *,
        eager: bool,
    ) -> None:
        self._masters, self._policy_map, self._eager = masters, policy_map, eager
        self.time_spent = TimeSpent()
        self.set_agents(agents)
        pattern = policy_map.claim([agent.assignment for agent in agents])
        self._claims = [backend_of(master).claim(pattern, until_end=True) for master in masters]

    def set_agents(self, agents: Sequence[Agent]) -> None:
        """Who plays from now on. An agent may replace another that has the same nodes."""
        self._by_node = {node: agent for agent in agents for node in agent.assignment.fixed}
        self._by_term = {(u.settings.name, t): u for u in agents for t in u.assignment.open_ended}
        self._joint = [agent for agent in agents if agent.joint]

    def _agent_of(self, node: str) -> Agent | None:
        if node in self._policy_map.catalog.fixed:
            return self._by_node.get(node)
        assignment = self._policy_map.assignment_of(node)
        return (
            self._by_term.get((assignment.agent.name, assignment.open_ended[0]))
            if assignment
            else None
        )

    def play(
        self, episodes: Sequence[PlannedEpisode], rounds: EpisodeRounds | None = None
    ) -> Iterator[EpisodeRecord]:
        """Yields the episodes in the order given, each as soon as its turn has come."""
        waiting, order, time_spent = deque(episodes), deque(episodes), self.time_spent
        free = list(range(len(self._claims)))
        slots: dict[EpisodeState, tuple[PlannedEpisode, int]] = {}
        # The episodes whose simulators are at work.
        calls: dict[EpisodeState, ClaimHandle] = {}
        finished: dict[int, EpisodeRecord] = {}
        began = time.perf_counter() - time_spent.seconds
        while order:
            while waiting and free and not (rounds and slots):
                free.sort()
                planned, slot = waiting.popleft(), free.pop(0)
                state = EpisodeState(
                    planned.number, self._policy_map.catalog, self._agent_of, self._joint
                )
                state.timeline = [] if planned.timeline else None
                state.trajectories = {} if planned.dataset else None
                slots[state], calls[state] = (planned, slot), self._claims[slot]
                calls[state].submit_reset(planned.seed, planned.options)
            arrived = self._collect(calls)
            if len(arrived) > 1:
                arrived.sort(key=lambda pair: slots[pair[0]][1])
            batches: dict[Agent, Batch] = {}
            for state, result in arrived:
                if rounds and state.finished is None:
                    state.finished = backend_of(self._masters[0]).results()
                    skipped = sum(each.seed != result.seed for each in state.finished)
                    rounds.start(self._claims[0], result, skipped)
                state.take(result, batches)
            if rounds:
                rounds.before(batches)
            # Each simulator goes on as soon as its own actions are there.
            for state in self._exchange(batches, [state for state, _ in arrived]):
                planned, slot = slots[state]
                if rounds:
                    rounds.after(state.result, batches)
                if state.result.over:
                    results = [*(state.finished or ()), *backend_of(self._masters[slot]).results()]
                    finished[planned.number] = EpisodeRecord(
                        planned,
                        slot,
                        results,
                        state.timeline or [],
                        state.opening,
                        state.trajectories,
                    )
                    del slots[state]
                    free.append(slot)
                else:
                    calls[state] = self._claims[slot]
                    calls[state].submit_step(state.actions)
                    state.note_actions()
                    time_spent.decisions += len(state.actions)
            time_spent.seconds = time.perf_counter() - began
            while finished and order[0].number in finished:
                yield finished.pop(order.popleft().number)
                began = time.perf_counter() - time_spent.seconds

    def _collect(
        self, calls: dict[EpisodeState, ClaimHandle]
    ) -> list[tuple[EpisodeState, StepResult]]:
        """In lockstep, the results of all calls. Else those that are there first."""
        arrived: list[tuple[EpisodeState, StepResult]] = []
        while calls and not (self._eager and arrived):
            for state in wait_for_any(calls):
                arrived.append((state, calls.pop(state).receive()))
        return arrived

    def _exchange(
        self, batches: dict[Agent, Batch], states: list[EpisodeState]
    ) -> Iterator[EpisodeState]:
        """Has the policies observe and act. Yields each episode once it has all its actions."""
        busy, last = [], {}
        began = time.perf_counter()
        for agent, batch in batches.items():
            if (batch.decisions or batch.transitions or batch.late) and not agent.lost:
                agent.host.begin("exchange", batch.transitions, batch.decisions, agent.training)
                busy.append((agent, batch))
                for state in batch.states:
                    last[state] = agent
        for agent, batch in busy:
            actions = self._finish(agent, batch)
            self.time_spent.agents += time.perf_counter() - began
            for state, decision, action in zip(batch.states, batch.decisions, actions):  # noqa: B905
                state.answer(agent, decision.node, action)
            for state in states:
                if last.get(state) is agent:
                    yield state
            began = time.perf_counter()
        for state in states:
            if state not in last:
                yield state

    def _finish(self, agent: Agent, batch: Batch) -> Sequence[Any]:
        try:
            actions, figures = agent.host.finish()
            if batch.late:
                agent.host.call("observe_late", batch.late)
        except ConnectionLost as error:
            if not agent.may_fail:
                raise
            agent.lost = error
            log.warning("%s\nThe simulator's own rule acts for it in this round", error)
            return ()
        agent.samples += len(batch.transitions)
        if figures:
            agent.note(figures)
        return actions  # type: ignore[no-any-return]

    def close(self) -> None:
        for claim in self._claims:
            claim.close()
