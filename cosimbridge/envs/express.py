"""Short cuts for a step whose caller is the only one, with a simulator on the local link.

Such a caller talks to the simulator itself, with no turn of the reader. If the simulator also
keeps asking for the same one node, the step runs in a groove: a stencil reads the request and a
`Repeat` books it. Whatever does not fit goes the long way, from the point that it has reached.
"""

import os
import time
from collections.abc import Mapping
from threading import get_ident

from cosimbridge.core.claim import Claim, Status
from cosimbridge.core.repeat import Repeat
from cosimbridge.core.router import Answer
from cosimbridge.envs.engine import Engine, Waiter
from cosimbridge.launch.conversation import Conversation
from cosimbridge.messages import News
from cosimbridge.wire.native import NativeDialect, before_action
from cosimbridge.wire.stencil import Stencil

# A reply that is microseconds away comes sooner by reading than by polling and then reading.
_GLANCES = 4
# To ask for it in each step would be a system call.
_pid = os.getpid()


def _note_fork() -> None:
    global _pid
    _pid = os.getpid()


os.register_at_fork(after_in_child=_note_fork)


class _Groove:
    """What it takes to go on with a simulator that keeps asking for the same one node."""

    def __init__(
        self, talk: Conversation, dialect: NativeDialect, stencil: Stencil, repeat: Repeat
    ) -> None:
        self.talk, self.dialect, self.stencil, self.repeat = talk, dialect, stencil, repeat
        self.middle = before_action(dialect.catalog.find(stencil.nodes[0]).action.size)

    @classmethod
    def of(cls, engine: Engine, talk: Conversation, claim: Claim) -> "_Groove | None":
        dialect = talk.dialect
        if type(dialect) is not NativeDialect or not dialect.head or not dialect.stencil:
            return None
        stencil = dialect.stencil
        if stencil.reward_nodes and (stencil.reward_nodes, stencil.credited) != (
            stencil.nodes,
            [-1],
        ):
            return None
        repeat = Repeat.of(engine.router, claim)
        return cls(talk, dialect, stencil, repeat) if repeat else None


class ExpressEngine(Engine):
    # The claim that stepped last, and what stands for its thread while it reads.
    _regular: Claim | None = None
    _hurrier = Waiter(bool, None)
    # Any other change to the router comes with a `dispatch`, which drops it.
    _groove: _Groove | None = None

    def dispatch(self) -> None:
        self._groove = None
        super().dispatch()

    def step(self, claim: Claim, actions: Mapping[str, bytes | None]) -> News:
        """Does what `submit_step` and `receive` do."""
        router, reader, hurrier = self.router, self.reader, self._hurrier
        talk = action = None
        try:
            with self.lock:
                groove = self._groove
                if not (
                    claim is self._regular
                    and claim.owed
                    and not (self._reading or self._sleepers or self._watchers or self._resident)
                    and not (claim.mail or router.orders or reader.closing)
                    and get_ident() == hurrier.thread
                    and _pid == self._pid
                ):
                    self.submit_step(claim, actions)
                    if not self._has_timeout and not self._reading:
                        self._regular, self._hurrier = claim, Waiter(bool, None)
                elif groove and (action := actions[groove.repeat.name]):
                    talk, self._reading = groove.talk, hurrier
                    dialect = groove.dialect
                    talk.tell(dialect.head + groove.middle + action)
                    # What is done from here to `glance` is free, since the simulator works too.
                    groove.repeat.act()
                    head = dialect.next_head()
                    self._presence[claim].since = time.monotonic()
                else:
                    self._groove = None
                    router.act(claim, actions)
                    if router.orders and (talk := reader.in_full_swing()):
                        self._reading = hurrier
                        answer = router.orders.pop()
            if groove and action:
                data = groove.talk.glance(_GLANCES) or groove.talk.listen()
                with self.lock:
                    if (
                        data
                        and self._groove
                        and not (self._sleepers or self._watchers)
                        and (found := dialect.read_again(data, groove.stencil, head))
                    ):
                        news = groove.repeat.report(found[0], found[1][0], sum(found[2], 0.0))
                        self._reading = None
                        return news
                    self._groove = None
                reader.hurry(groove.talk, data)
            elif talk:
                assert type(answer) is Answer
                reader.hurry(talk, talk.ask(answer.actions))
            if talk:
                with self.lock:
                    self._reading = None
                    if self._sleepers or self._watchers or router.orders or not claim.owed:
                        self.dispatch()
                        self._hand_over()
                    else:
                        router.woken.clear()
                        news = self.take(claim)
                        self._groove = _Groove.of(self, talk, claim)
                        return news
        except BaseException as error:
            if talk and self._reading is hurrier:
                reader.abort(error)
                with self.lock:
                    self._reading = None
                    self.withdraw(claim, Status.AWAY)
                    self._hand_over()
            raise
        return self.receive(claim)
