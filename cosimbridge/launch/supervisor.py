"""Gives each episode its simulator: builds, launches, holds, relaunches and discards."""

import contextlib
import select
import shutil
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cosimbridge.core.seeds import episode_seed
from cosimbridge.errors import CosimError, ProtocolError, ScenarioError, SimulatorError
from cosimbridge.launch.conditions import Conditions
from cosimbridge.launch.conversation import Conversation, Plan, Stage
from cosimbridge.launch.kinds.base import Kind
from cosimbridge.launch.process import Process
from cosimbridge.launch.site import Site
from cosimbridge.launch.standby import Standby
from cosimbridge.messages import Report, Verb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.dialect import WarnOnce


@dataclass(frozen=True)
class Declared:
    """The first launch has reached its first decision, so nodes and spaces are known."""

    catalog: Catalog


@dataclass(frozen=True)
class Finished:
    """The episode's simulator has wound up."""


@dataclass(frozen=True)
class Failed:
    error: Exception
    #: Playing claims get a truncated last transition, not the error.
    truncate: bool = False


Event = Report | Declared | Finished | Failed


class Supervisor:
    """Only the reader calls this. Each `start` leads to exactly one Finished or Failed.

    A simulator's reports are held back until its first decision, and until its episode has
    started. That is how a launch that was made to learn the spaces can serve the first episode.
    """

    def __init__(
        self, kind: Kind, conditions: Conditions, output: Path | None, warn: WarnOnce, wake: int
    ) -> None:
        self._site = Site(kind, output, warn)
        self._site.kinds |= conditions.kinds
        self._settings = kind.scenario.simulator
        self._warn, self._wake = warn, wake
        self.address = self._site.lobby.listener.address if self._site.lobby else None
        self._catalog: Catalog | None = None
        self._events: deque[Event] = deque()
        #: What should run, and whether its episode has started.
        self._plan: Plan | None = None
        self._started = self._stopped = False
        self._build: Process | None = None
        self._talk: Conversation | None = None
        self._discarding = self._primed = False
        self._held: list[Report] = []
        self._crashes = 0
        self._standby: Standby | None = None
        self._standby_due = False

    @property
    def idle(self) -> bool:
        return self._plan is None and not self._events

    @property
    def waited(self) -> float:
        return self._site.waited

    def adopt(self, catalog: Catalog) -> None:
        """Takes the first launch's declarations from another master. Only while idle."""
        self._catalog = catalog

    def probe(self, plan: Plan) -> None:
        """Launches ahead of the episode. It leads to Declared or Failed."""
        self._plan = plan

    def start(self, plan: Plan) -> None:
        if self._plan and self._plan != plan and not (self._talk and self._talk.suits_any_plan):
            self._discard()
        # An early launch's failure is not this episode's.
        self._events = deque(e for e in self._events if isinstance(e, Declared))
        self._plan, self._started = plan, True
        self._standby_due = self._settings.standby
        self._release()

    def answer(self, actions: Sequence[bytes | None]) -> None:
        # The request that is open may still be in the queue, behind the one just seen.
        if self._talk and not any(isinstance(event, Report) for event in self._events):
            self._talk.answer(actions)
            if self._standby_due:
                self._standby_due = False
                self._launch_standby()

    def in_full_swing(self) -> Conversation | None:
        """The conversation, if there is nothing to do but answer it and read its next message."""
        talk = self._talk
        if self._events or self._standby_due or self._stopped or not self._primed:
            return None
        return talk if talk and talk.is_direct else None

    def stop(self, patience: float | None = None) -> None:
        """Ends the episode, or gives up an early launch."""
        if self._plan is None:
            return
        self._stopped = True
        if not self._started:
            self._discard()
        if self._talk:
            self._talk.stop(patience)

    def _discard(self) -> None:
        if self._talk and self._talk.stage is not Stage.OVER:
            self._discarding = True
            self._talk.stop()
        self._held, self._primed = [], False

    def wait(self, timeout: float) -> bool:
        """Blocks until `poll` may have an event, and returns whether the wake pipe rang.

        It changes nothing that matters, so Ctrl-C may interrupt it.
        """
        talk = self._talk if self._talk and self._talk.stage is not Stage.OVER else None
        if self._events or (self._plan and not talk and not self._build):
            return False
        if talk:
            began = time.perf_counter()
            rang = talk.wait(self._wake, timeout)
            self._site.waited += time.perf_counter() - began
            return rang
        poll = select.poll()
        for fd in [self._wake, self._build.fd] if self._build else [self._wake]:
            poll.register(fd, select.POLLIN)
        return any(fd == self._wake for fd, _ in poll.poll(timeout * 1000))

    def poll(self) -> Event | None:
        if not self._events and self._plan:
            try:
                self._advance(self._plan)
            except CosimError as error:
                self.fail(error)
            except OSError as error:
                self.fail(SimulatorError(f"the master could not run the simulator: {error}"))
        return self._events.popleft() if self._events else None

    def _advance(self, plan: Plan) -> None:
        talk = self._talk
        if talk and talk.stage is not Stage.OVER:
            report = talk.advance()
            if report and not self._discarding:
                self._take(talk, report)
        elif self._discarding:
            self._end_discard()
        elif self._stopped or self._primed:
            if talk:
                self._site.pass_on_warnings(talk.folder)
            self._conclude(Finished())
        elif self._is_built() and not self._take_standby(plan):
            self._talk = None
            try:
                self._talk = Conversation(self._site, plan, talk)
            finally:
                if talk and self._talk is None:
                    talk.close()

    def _take_standby(self, plan: Plan) -> bool:
        standby, self._standby = self._standby, None
        if standby and self._talk and self._talk.can_serve(plan):
            standby.discard()
        elif standby and (found := standby.take(plan)):
            if self._talk:
                self._talk.dismiss()
            talk, reports = found
            self._talk = talk
            self._held += reports[:-1]
            for report in reports[-1:]:
                if report.verb in (Verb.DECIDE, Verb.END):
                    self._take(talk, report)
                else:
                    self._held.append(report)
            return True
        return False

    def _launch_standby(self) -> None:
        plan, talk = self._plan, self._talk
        # A simulator that starts over within its process needs none.
        if plan and talk and talk.process and not self._standby:
            if talk.reused and plan.likely_next == plan.condition:
                return
            seed = episode_seed(plan.seed, 1)
            following = Plan(plan.index + 1, seed, plan.options, plan.likely_next)
            with contextlib.suppress(CosimError, OSError):
                self._standby = Standby(self._site, following)

    def _end_discard(self) -> None:
        assert self._talk
        self._discarding = False
        shutil.rmtree(self._talk.folder, ignore_errors=True)

    def _is_built(self) -> bool:
        finished = self._build
        if finished:
            finished.update()
            if not finished.gone:
                return False
            finished.close()
        self._build = None
        self._build = self._site.next_build(finished)
        return self._build is None

    def _take(self, talk: Conversation, report: Report) -> None:
        self._held.append(report)
        if not self._primed and report.verb in (Verb.DECIDE, Verb.END):
            self._primed, self._crashes = True, 0
            if not self._stopped:
                self._check_catalog(talk.catalog)
        elif not self._primed:
            talk.answer(())
        self._release()

    def _check_catalog(self, catalog: Catalog) -> None:
        try:
            for report in self._held:
                for node, _, _ in report.rewards:
                    catalog.find(node)
            if self._catalog:
                catalog.check_within(self._catalog)
                return
        except ValueError as error:
            text = f"the simulator broke the protocol: {error}"
            if self._catalog and self._plan and self._plan.condition:
                text += (
                    f". This is the condition {self._plan.condition}; conditions share their "
                    "spaces, and the first of train_on must declare the nodes of all"
                )
            raise ProtocolError(text) from None
        if not catalog.fixed and not catalog.open_ended:
            raise ScenarioError("the simulator ended its episode without declaring any node")
        self._catalog = catalog
        self._events.append(Declared(catalog))

    def _release(self) -> None:
        if self._started and self._primed and self._held:
            self._events.extend(self._held)
            ended = self._held[-1].verb is Verb.END
            self._held = []
            if ended and self._talk:
                self._talk.answer(())

    def fail(self, error: CosimError) -> None:
        """Its event comes with the next `poll`."""
        if self._talk:
            self._talk.close()
        if self._discarding:
            self._end_discard()
            return
        forgiven = isinstance(error, SimulatorError) and self._settings.on_crash == "truncate"
        if forgiven and not self._primed and not self._stopped:
            self._held = []
            self._crashes += 1
            if self._crashes <= self._settings.max_crashes:
                self._warn("", f"launching again, since {error}")
                return
            error = SimulatorError(
                f"{self._crashes} launches in a row crashed; at the last, {error}"
            )
            forgiven = False
        self._conclude(Failed(error, forgiven))

    def _conclude(self, event: Finished | Failed) -> None:
        if self._build:
            self._build.close()
            self._build = None
        # An early launch that dies after it has given its spaces is simply made again.
        if self._started or (isinstance(event, Failed) and self._catalog is None):
            self._events.append(event)
        self._plan, self._held, self._crashes = None, [], 0
        self._started = self._stopped = self._primed = self._discarding = False

    def abort(self) -> None:
        """Ends all processes at once, and forgets the episode without an event."""
        if self._talk:
            self._talk.close()
        self._conclude(Finished())
        self._events = deque(e for e in self._events if isinstance(e, Declared))

    def close(self) -> None:
        try:
            standby, self._standby = self._standby, None
            if standby:
                standby.discard()
            if self._talk:
                self._talk.dismiss()
            self.abort()
        finally:
            self._site.close()
