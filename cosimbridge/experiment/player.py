"""Plays episodes with class policies, on one simulator or on several side by side."""

import json
import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cosimbridge.envs.backend import Master, backend_of
from cosimbridge.envs.handle import ClaimHandle
from cosimbridge.envs.local import wait_for_any
from cosimbridge.errors import ConnectionLost
from cosimbridge.experiment.play import Batch, Play
from cosimbridge.experiment.roster import Roster
from cosimbridge.experiment.units import Unit
from cosimbridge.messages import EpisodeResult, StepResult

log = logging.getLogger("cosimbridge")


@dataclass(frozen=True)
class Planned:
    number: int
    #: None takes the master's next.
    seed: int | None
    timeline: bool = False
    #: Empty leaves the choice to the master.
    condition: str = ""

    @property
    def options(self) -> str | None:
        return json.dumps({"condition": self.condition}) if self.condition else None


@dataclass
class Played:
    planned: Planned
    lane: int
    #: More than one if the simulator first ran episodes in which these nodes did not decide.
    results: list[EpisodeResult]
    timeline: list[tuple[float, str, int, Any, float]] = field(default_factory=list)
    #: A checksum of the first observations.
    opening: int = 0


@dataclass
class Effort:
    """Running totals, for a display."""

    decisions: int = 0
    #: Seconds in `play`, and of those, in policies.
    seconds: float = 0.0
    agents: float = 0.0


class Player:
    """Each simulator has a lane: one claim on the nodes of all the policies."""

    def __init__(
        self, hosts: Sequence[Master], roster: Roster, units: Sequence[Unit], *, eager: bool
    ) -> None:
        self._hosts, self._roster, self._eager = hosts, roster, eager
        self.effort = Effort()
        self.cast(units)
        pattern = roster.claim([unit.post for unit in units])
        self._claims = [backend_of(host).claim(pattern, until_end=True) for host in hosts]

    def cast(self, units: Sequence[Unit]) -> None:
        """Who plays from now on. A unit may stand in for another that has the same nodes."""
        self._by_node = {node: unit for unit in units for node in unit.post.fixed}
        self._by_term = {(u.agent.name, t): u for u in units for t in u.post.open_ended}
        self._joint = [unit for unit in units if unit.joint]

    def _unit_of(self, node: str) -> Unit | None:
        if node in self._roster.catalog.fixed:
            return self._by_node.get(node)
        post = self._roster.post_of(node)
        return self._by_term.get((post.agent.name, post.open_ended[0])) if post else None

    def play(self, episodes: Sequence[Planned]) -> Iterator[Played]:
        """Yields the episodes in the order given, each as soon as its turn has come."""
        waiting, order, effort = deque(episodes), deque(episodes), self.effort
        free = list(range(len(self._claims)))
        lanes: dict[Play, tuple[Planned, int]] = {}
        # The episodes whose simulators are at work.
        calls: dict[Play, ClaimHandle] = {}
        finished: dict[int, Played] = {}
        began = time.perf_counter() - effort.seconds
        while order:
            while waiting and free:
                free.sort()
                planned, lane = waiting.popleft(), free.pop(0)
                play = Play(planned.number, self._roster.catalog, self._unit_of, self._joint)
                play.timeline = [] if planned.timeline else None
                lanes[play], calls[play] = (planned, lane), self._claims[lane]
                calls[play].submit_reset(planned.seed, planned.options)
            arrived = self._collect(calls)
            if len(arrived) > 1:
                arrived.sort(key=lambda pair: lanes[pair[0]][1])
            batches: dict[Unit, Batch] = {}
            for play, result in arrived:
                play.take(result, batches)
            # Each simulator goes on as soon as its own actions are there.
            for play in self._exchange(batches, [play for play, _ in arrived]):
                planned, lane = lanes[play]
                if play.result.over:
                    results = backend_of(self._hosts[lane]).results()
                    finished[planned.number] = Played(
                        planned, lane, results, play.timeline or [], play.opening
                    )
                    del lanes[play]
                    free.append(lane)
                else:
                    calls[play] = self._claims[lane]
                    calls[play].submit_step(play.actions)
                    play.mark_timeline()
                    effort.decisions += len(play.actions)
            effort.seconds = time.perf_counter() - began
            while finished and order[0].number in finished:
                yield finished.pop(order.popleft().number)
                began = time.perf_counter() - effort.seconds

    def _collect(self, calls: dict[Play, ClaimHandle]) -> list[tuple[Play, StepResult]]:
        """In lockstep, the results of all calls. Else those that are there first."""
        arrived: list[tuple[Play, StepResult]] = []
        while calls and not (self._eager and arrived):
            for play in wait_for_any(calls):
                arrived.append((play, calls.pop(play).receive()))
        return arrived

    def _exchange(self, batches: dict[Unit, Batch], plays: list[Play]) -> Iterator[Play]:
        """Has the policies observe and act. Yields each episode once it has all its actions."""
        busy, last = [], {}
        began = time.perf_counter()
        for unit, batch in batches.items():
            if (batch.decisions or batch.transitions) and not unit.lost:
                unit.handle.begin("exchange", batch.transitions, batch.decisions, unit.training)
                busy.append((unit, batch))
                for play in batch.plays:
                    last[play] = unit
        for unit, batch in busy:
            actions = self._finish(unit, batch)
            self.effort.agents += time.perf_counter() - began
            for play, decision, action in zip(batch.plays, batch.decisions, actions):  # noqa: B905
                play.answer(unit, decision.node, action)
            for play in plays:
                if last.get(play) is unit:
                    yield play
            began = time.perf_counter()
        for play in plays:
            if play not in last:
                yield play

    def _finish(self, unit: Unit, batch: Batch) -> Sequence[Any]:
        try:
            actions, figures = unit.handle.finish()
        except ConnectionLost as error:
            if not unit.expendable:
                raise
            unit.lost = error
            log.warning("%s\nThe simulator's own rule acts for it in this round", error)
            return ()
        unit.samples += len(batch.transitions)
        if figures:
            unit.note(figures)
        return actions  # type: ignore[no-any-return]

    def close(self) -> None:
        for claim in self._claims:
            claim.close()
