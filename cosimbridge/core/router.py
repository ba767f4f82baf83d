"""The master as a state machine. Claims and the simulator go in; mail and orders come out."""

import copy
import enum
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from cosimbridge.core.barrier import Barrier, agree
from cosimbridge.core.claim import Claim, Status
from cosimbridge.core.conditions import ConditionPicker
from cosimbridge.core.episode import Episode
from cosimbridge.core.seeds import SeedStream
from cosimbridge.errors import ScenarioError
from cosimbridge.messages import EpisodeResult, News, Report, Verb
from cosimbridge.nodes import Pattern


class Phase(enum.Enum):
    BETWEEN = "between"  # Only here can the barrier open.
    RUNNING = "running"  # At least one claim plays.
    ENDING = "ending"  # None plays, and the simulator is winding up.


@dataclass(slots=True)
class Start:
    index: int
    seed: int
    options: str
    condition: str
    likely_next: str


@dataclass(slots=True)
class Answer:
    """One encoded action for each node asked for; None is the simulator's own rule."""

    actions: list[bytes | None]


@dataclass(slots=True)
class Stop:
    """Answer the request at hand, or else the next one, by asking the simulator to stop."""


@dataclass(slots=True)
class AskFallback:
    """Run the fallback on these (place, node, observation), and hand the result to `fill`."""

    decisions: list[tuple[int, str, Any]]


@dataclass(slots=True)
class Warn:
    text: str


Order = Start | Answer | Stop | AskFallback | Warn | EpisodeResult

# To look a member of an enum up takes as long as a call, so each step's are kept at hand.
_BETWEEN, _ENDING, _DECIDE, _PLAYING = Phase.BETWEEN, Phase.ENDING, Verb.DECIDE, Status.PLAYING


class Router:
    def __init__(self, seed: int, *, max_absences: int = 20, has_fallback: bool = False) -> None:
        self.barrier = Barrier()
        self.seeds = SeedStream(seed)
        self.conditions = ConditionPicker()
        self.phase = Phase.BETWEEN
        #: The running episode, or else the latest.
        self.episode: Episode | None = None
        self.episodes = 0
        #: After this many episodes, `reset` raises the error.
        self.limit: tuple[int, Exception] | None = None
        #: What the caller must now do, in this order, and the claims that have new mail.
        self.orders: list[Order] = []
        self.woken: list[Claim] = []
        self._max_absences, self._has_fallback = max_absences, has_fallback
        self._fixed: Collection[str] = ()
        self._playing = 0
        self._warned: set[str] = set()
        # The decision at hand.
        self._request: Report | None = None
        self._actions: list[bytes | None] = []
        self._unanswered = 0

    @property
    def awaits_agents(self) -> bool:
        return self._request is not None and not self.orders

    # What agents do

    def claim(self, pattern: Pattern, *, until_end: bool = False) -> Claim:
        claim = Claim(pattern, until_end=until_end)
        self.barrier.add(claim)
        return claim

    def ready(self, claim: Claim, seed: int | None = None, options: str | None = None) -> None:
        self.conditions.split(options)  # An unknown one raises, before anything has changed.
        claim.mail.clear()
        claim.seed, claim.options, claim.absences = seed, options, 0
        self._move(claim, Status.READY)

    def act(self, claim: Claim, actions: Mapping[str, bytes | None]) -> None:
        """Takes an action for each node that is due. After a crash, none is owed any more."""
        owed = claim.owed
        if owed:
            claim.owed = {}
            request = self._request
            if request and len(owed) == len(self._actions) and not request.details:
                # It holds all that was asked for, and in that order.
                self._request = None
                self.orders.append(Answer(list(map(actions.__getitem__, owed))))
            else:
                self.fill([(place, actions[node]) for node, place in owed.items()])

    def withdraw(self, claim: Claim, status: Status, error: Exception | None = None) -> None:
        """Makes a claim idle, away or closed. Its next call, or one under way, raises `error`."""
        if claim.status is Status.CLOSED:
            return
        claim.mail.clear()
        if error:
            self._post(claim, error)
        if status is Status.CLOSED:
            self.barrier.remove(claim)
            self.barrier.excuse(claim.pattern)
        self._move(claim, status)

    def expect(self, nodes: Iterable[str]) -> None:
        self.barrier.expected.update(nodes)

    def excuse(self, pattern: Pattern) -> None:
        self.barrier.excuse(pattern)
        self._try_start()

    def _move(self, claim: Claim, status: Status) -> None:
        played, claim.status = claim.status is Status.PLAYING, status
        if played:
            owed, claim.owed = claim.owed, {}
            self._playing -= 1
            if not self._playing:
                self._wind_up()
                self.orders.append(Stop())
            elif owed:
                self._fall_back([(place, node) for node, place in owed.items()])
        self._try_start()

    def _try_start(self) -> None:
        if self.phase is not Phase.BETWEEN:
            return
        if self.limit and self.episodes >= self.limit[0]:
            for claim in self.barrier.having(Status.READY):
                claim.status = Status.AWAY
                self._post(claim, copy.copy(self.limit[1]))
        if not self.barrier.is_open():
            return
        claims = self.barrier.having(Status.READY)
        seed, options = agree(claims, self._fixed, lambda text: self.orders.append(Warn(text)))
        for claim in claims:
            claim.status, claim.news = Status.PLAYING, News()
            claim.has_decided, claim.alive = False, 0
            claim.yet_to_leave = set(claim.pattern.names)
        result = EpisodeResult(self.episodes, self.seeds.take(seed))
        asked, options = self.conditions.split(options)
        result.condition = self.conditions.take(asked, self.seeds.count - 1)
        self.episode = Episode(result, self.barrier.holder, self.warn_once)
        self.episode.fixed = self._fixed
        self.barrier.expected.clear()
        self.episodes += 1
        self.phase, self._playing = Phase.RUNNING, len(claims)
        conditions = result.condition, self.conditions.likely_next
        self.orders.append(Start(result.index, result.seed, options or "{}", *conditions))

    # What the simulator does

    def declared(self, fixed: Collection[str]) -> None:
        self._fixed = fixed
        if self.episode:
            self.episode.fixed = fixed

    def report(self, report: Report) -> None:
        """Raises ProtocolError if the message is impossible; call `failed` with it."""
        episode = self.episode
        assert episode and self.phase is not _BETWEEN
        episode.book(report)
        if self.phase is _ENDING:
            return
        if report.verb is _DECIDE:
            self._decide(episode, report)
            return
        end = "truncated" if report.truncated else "terminated"
        details = report.details or {}
        if report.verb is Verb.END:
            self._end(episode, end, report)
            return
        for i, node in enumerate(report.nodes):
            claim = episode.leave(node, report.observations[i], report.time, end, details.get(i))
            if claim and not (claim.until_end or claim.alive or claim.yet_to_leave):
                self._send_news(claim, over=True, truncated=report.truncated)
                self._move(claim, Status.IDLE)
        if self._playing:
            self.orders.append(Answer([]))

    def _decide(self, episode: Episode, report: Report) -> None:
        count = len(report.nodes)
        self._request, self._actions, self._unanswered = report, [None] * count, count
        details, time = report.details, report.time
        asked: list[Claim] = []
        unheld: list[tuple[int, str]] = []
        for place, node in enumerate(report.nodes):
            detail = details.get(place) if details else None
            life = episode.decide(node, report.observations[place], time, detail)
            claim = life.claim
            if claim and claim.status is _PLAYING:
                if not claim.owed:
                    asked.append(claim)
                claim.owed[life.name] = place
            else:
                unheld.append((place, life.name))
        for claim in asked:
            self._send_news(claim)
        if unheld:
            self._fall_back(unheld)

    def _fall_back(self, decisions: list[tuple[int, str]]) -> None:
        assert self._request and self.episode
        if not self._has_fallback:
            self.fill([(place, None) for place, _ in decisions])
            return
        request, lives = self._request, self.episode.lives
        asked = []
        for place, node in decisions:
            # If an agent has seen this observation, it may have written into it.
            kept = lives[request.nodes[place]].observation
            lives[request.nodes[place]].observation = None
            asked.append((place, node, request.observations[place] if kept is None else kept))
        self.orders.append(AskFallback(asked))

    def fill(self, actions: list[tuple[int, bytes | None]]) -> None:
        if self._request is None:
            return
        details = self._request.details
        for place, action in actions:
            if not (details and "forced_action" in details.get(place, ())):
                self._actions[place] = action
        self._unanswered -= len(actions)
        if not self._unanswered:
            self._request = None
            self.orders.append(Answer(self._actions))

    def _end(self, episode: Episode, end: str, report: Report) -> None:
        places = {node: place for place, node in enumerate(report.nodes)}
        for node in episode.lives:
            place = places.get(node, -1)
            detail = dict((report.details or {}).get(place, ()))
            if report.info:
                detail["simulator"] = copy.deepcopy(report.info) | detail.get("simulator", {})
            observation = report.observations[place] if place >= 0 else None
            episode.leave(node, observation, report.time, end, detail)
        episode.result.end = end
        self._wind_up()
        for claim in self.barrier.having(Status.PLAYING):
            claim.owed = {}
            if claim.has_decided:
                claim.status = Status.IDLE
                self._send_news(claim, over=True, truncated=end != "terminated")
            else:
                self._note_absence(claim)

    def _note_absence(self, claim: Claim) -> None:
        claim.absences += 1
        claim.status = Status.READY
        if claim.absences >= self._max_absences:
            claim.status = Status.IDLE
            text = (
                f"the simulator asked for no decision of {claim.pattern} in {claim.absences} "
                "episodes in a row; check the node's name and the simulated duration, or raise "
                "max_absences in [simulator]"
            )
            self._post(claim, ScenarioError(text))

    def finished(self) -> None:
        """The simulator has wound up, after its own end or a `Stop`."""
        assert self.episode and self.phase is Phase.ENDING
        result = self.episode.result
        result.end = result.end or "stopped"
        for node in self.episode.lives:
            self.episode.leave(node, None, result.sim_time, result.end, None)
        self.phase = Phase.BETWEEN
        self.orders.append(result)
        self._try_start()

    def failed(self, error: Exception, *, truncate: bool = False) -> None:
        """The simulator is gone. Playing claims get the error, or a truncated last transition."""
        episode = self.episode
        assert episode and self.phase is not Phase.BETWEEN
        self.orders = [o for o in self.orders if isinstance(o, Warn | EpisodeResult)]
        if self.phase is Phase.ENDING or truncate:
            self.orders.append(Warn(str(error)))
        if self.phase is Phase.RUNNING:
            if not truncate:
                for claim in self.barrier.having(Status.PLAYING):
                    claim.status, claim.owed = Status.IDLE, {}
                    own = copy.copy(error)
                    own.__cause__ = error.__cause__
                    self._post(claim, own)
            self._end(episode, "crashed", Report(Verb.END, episode.result.sim_time))
        self.finished()

    def _wind_up(self) -> None:
        self.phase, self._playing, self._request = Phase.ENDING, 0, None

    # Output

    def _send_news(self, claim: Claim, *, over: bool = False, truncated: bool = False) -> None:
        assert self.episode
        news, claim.news = claim.news, News()
        news.over, news.truncated, news.state = over, truncated, self.episode.state
        result = self.episode.result
        news.seed, news.time, news.crashed = result.seed, result.sim_time, result.end == "crashed"
        claim.mail.append(news)
        self.woken.append(claim)

    def _post(self, claim: Claim, item: News | Exception) -> None:
        claim.mail.append(item)
        self.woken.append(claim)

    def warn_once(self, key: str, text: str) -> None:
        if key not in self._warned:
            self._warned.add(key)
            self.orders.append(Warn(text))
