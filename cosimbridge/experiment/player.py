"""Plays episodes with class policies, on one simulator or on several side by side."""

import functools
import json
import logging
import queue
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cosimbridge.envs.host import Host
from cosimbridge.errors import ConnectionLost
from cosimbridge.experiment.handles import Errands
from cosimbridge.experiment.play import Batch, Play
from cosimbridge.experiment.roster import Roster
from cosimbridge.experiment.units import Unit
from cosimbridge.messages import EpisodeResult, News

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
        self, hosts: Sequence[Host], roster: Roster, units: Sequence[Unit], *, eager: bool
    ) -> None:
        self._hosts, self._roster, self._eager = hosts, roster, eager
        self.effort = Effort()
        self.cast(units)
        pattern = roster.claim([unit.post for unit in units])
        self._seats = [host._seat(pattern, until_end=True) for host in hosts]
        self._done: queue.SimpleQueue[tuple[int, News, BaseException | None]] = queue.SimpleQueue()
        lanes = range(len(hosts) if len(hosts) > 1 else 0)
        self._threads = [Errands(f"simulator {lane}", self._done) for lane in lanes]
        self._under_way = 0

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
        return self._side_by_side(episodes) if self._threads else map(self._alone, episodes)

    def _begin(self, planned: Planned) -> Play:
        play = Play(planned.number, self._roster.catalog, self._unit_of, self._joint)
        play.timeline = [] if planned.timeline else None
        return play

    def _alone(self, planned: Planned) -> Played:
        play, effort, (seat,) = self._begin(planned), self.effort, self._seats
        began = time.perf_counter() - effort.seconds
        news = seat.reset(planned.seed, planned.options)
        while True:
            batches: dict[Unit, Batch] = {}
            play.take(news, batches)
            self._exchange(batches)
            effort.seconds = time.perf_counter() - began
            if news.over:
                return Played(
                    planned, 0, self._hosts[0]._results(), play.timeline or [], play.opening
                )
            if planned.timeline:
                play.mark_timeline()
            effort.decisions += len(play.actions)
            news = seat.step(play.actions)

    def _side_by_side(self, episodes: Sequence[Planned]) -> Iterator[Played]:
        waiting, order = deque(episodes), deque(episodes)
        lanes: dict[int, tuple[Planned, Play]] = {}
        finished: dict[int, Played] = {}
        began = time.perf_counter()
        while order:
            for lane, seat in enumerate(self._seats) if waiting else ():
                if waiting and lane not in lanes:
                    planned = waiting.popleft()
                    lanes[lane] = planned, self._begin(planned)
                    self._ask(lane, seat.reset, planned.seed, planned.options)
            arrived = self._gather()
            batches: dict[Unit, Batch] = {}
            for lane, news in arrived:
                lanes[lane][1].take(news, batches)
            self._exchange(batches)
            for lane, news in arrived:
                planned, play = lanes[lane]
                if news.over:
                    del lanes[lane]
                    results = self._hosts[lane]._results()
                    finished[planned.number] = Played(
                        planned, lane, results, play.timeline or [], play.opening
                    )
                else:
                    play.mark_timeline()
                    self.effort.decisions += len(play.actions)
                    self._ask(lane, self._seats[lane].step, play.actions)
            self.effort.seconds += (now := time.perf_counter()) - began
            began = now
            while order and order[0].number in finished:
                yield finished.pop(order.popleft().number)
                began = time.perf_counter()

    def _ask(self, lane: int, call: Callable[..., News], *arguments: Any) -> None:
        self._under_way += 1
        self._threads[lane].give(lane, functools.partial(call, *arguments))

    def _gather(self) -> list[tuple[int, News]]:
        arrived: list[tuple[int, News]] = []
        while self._under_way and not (self._eager and arrived and self._done.empty()):
            lane, news, error = self._done.get()
            self._under_way -= 1
            if error:
                raise error
            arrived.append((lane, news))
        return sorted(arrived, key=lambda pair: pair[0])

    def _exchange(self, batches: dict[Unit, Batch]) -> None:
        began = time.perf_counter()
        busy, answers = [], []
        for unit, batch in batches.items():
            if (batch.decisions or batch.transitions) and not unit.lost:
                unit.handle.begin("exchange", batch.transitions, batch.decisions, unit.training)
                busy.append((unit, batch))
        for unit, batch in busy:
            try:
                actions, figures = unit.handle.finish()
            except ConnectionLost as error:
                if not unit.expendable:
                    raise
                unit.lost = error
                log.warning("%s\nThe simulator's own rule acts for it in this round", error)
                continue
            unit.samples += len(batch.transitions)
            if figures:
                unit.note(figures)
            answers.append((unit, batch, actions))
        self.effort.agents += time.perf_counter() - began
        for unit, batch, actions in answers:
            for play, decision, action in zip(batch.plays, batch.decisions, actions):  # noqa: B905
                play.answer(unit, decision.node, action)

    def stop_threads(self) -> None:
        for thread in self._threads:
            thread.close()

    def close(self) -> None:
        for seat in self._seats:
            seat.close()
