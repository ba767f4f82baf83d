"""Drives the routing core at random, against books that are kept apart from it."""

from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from cosimbridge.core.claim import Status
from cosimbridge.core.router import Phase, Router, Stop
from cosimbridge.errors import SimulatorError
from cosimbridge.messages import Answer, EpisodePlan, EpisodeResult, Report, Verb
from cosimbridge.nodes import Pattern, base_id

pytestmark = pytest.mark.long

FIXED = ["a", "b", "c"]
PATTERNS = ["a", "b, c", "car[*]"]
nodes = st.sampled_from([*FIXED, "car[0]", "car[1]"])
claims = st.sampled_from(PATTERNS)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.router = Router(0, max_absences=3)
        self.router.declared(FIXED)
        self.claims = {text: self.router.claim(Pattern(text)) for text in PATTERNS}
        self.due = {text: {} for text in PATTERNS}
        self.simulator = "gone"  # Or: its turn, waiting, stopped, ended.
        self.count = 0
        self.begin()

    def begin(self):
        self.alive, self.left, self.asked, self.answers = set(), set(), [], {}
        self.pending, self.given = [], 0
        # For each node: what the simulator has said that its agent has yet to hear.
        self.unheard, self.earned = {}, Counter()
        self.playing = {t for t, c in self.claims.items() if c.status is Status.PLAYING}

    def holder(self, node):
        return next((t for t in self.playing if self.claims[t].pattern.matches(node)), None)

    def tell(self, node, token, *, last):
        reward = self.earned.pop(node, 0)
        if self.holder(node):
            self.unheard.setdefault(node, []).append((token, reward, last))

    def send(self, verb, names=(), tokens=()):
        rewards, self.pending = self.pending, []
        self.given += sum(value for _, value, _ in rewards)
        for node, value, _ in rewards:
            self.earned[node] += value * (node not in self.left)
        for node, token in zip(names, tokens, strict=True):
            self.tell(node, token, last=verb is not Verb.DECIDE)
        for node in self.alive if verb is Verb.END else ():
            self.tell(node, None, last=True)
        self.simulator = "ended" if verb is Verb.END else "waiting"
        columns = tuple(zip(*rewards, strict=True)) or ((), (), ())
        self.router.report(Report(verb, 0.0, list(names), list(tokens), columns))
        self.follow()

    def follow(self):
        self.read_inboxes()
        commands, self.router.commands = self.router.commands, []
        for command in commands:
            if isinstance(command, EpisodeResult):
                assert sum(life.total for life in command.nodes.values()) == self.given
            elif isinstance(command, EpisodePlan):
                assert self.simulator == "gone"
                self.simulator = "its turn"
                self.begin()
            elif isinstance(command, Answer):
                assert self.simulator == "waiting"
                assert command == [self.answers.pop(token, None) for token in self.asked]
                self.simulator, self.asked = "its turn", []
            elif isinstance(command, Stop):
                assert not self.playing
                self.simulator = "stopped"

    def read_inboxes(self):
        for text, claim in self.claims.items():
            while claim.inbox:
                result = claim.inbox.popleft()
                if isinstance(result, Exception):
                    self.forget(text)
                    continue
                for life, token in result.observations.items():
                    assert claim.pattern.matches(life)
                    sent, reward, last = self.unheard[base_id(life)].pop(0)
                    assert token == sent or (
                        sent is None and result.infos[life]["stale_observation"]
                    )
                    assert (
                        result.rewards[life] + result.infos[life].get("early_reward", 0) == reward
                    )
                    assert (result.terminations[life] or result.truncations[life]) == last
                assert not any(self.unheard[n] for n in self.unheard if claim.pattern.matches(n))
                self.due[text] = {life: result.observations[life] for life in result.due}
                if result.over:
                    self.forget(text)

    def forget(self, text):
        self.playing.discard(text)
        self.due[text] = {}
        pattern = self.claims[text].pattern
        self.unheard = {n: some for n, some in self.unheard.items() if not pattern.matches(n)}

    def its_turn(self):
        return self.simulator == "its turn"

    @precondition(its_turn)
    @rule(some=st.lists(nodes, min_size=1, unique=True), value=st.integers(1, 9), paid=nodes)
    def decide(self, some, value, paid):
        if paid not in self.left:
            self.pending.append((paid, value, -1))
        if some := [node for node in some if not (node in FIXED and node in self.left)]:
            self.asked = list(range(self.count, self.count + len(some)))
            self.count += len(some)
            self.alive |= set(some)
            self.left -= set(some)
            self.send(Verb.DECIDE, some, self.asked)

    @precondition(lambda self: self.its_turn() and self.alive)
    @rule(data=st.data())
    def leave(self, data):
        node = data.draw(st.sampled_from(sorted(self.alive)))
        self.alive.remove(node)
        self.send(Verb.LEAVE, [node], [None])
        self.left.add(node)

    @precondition(its_turn)
    @rule()
    def end(self):
        self.send(Verb.END)
        assert not any(self.unheard.values())
        self.playing = set()

    @precondition(lambda self: self.simulator in ("its turn", "waiting"))
    @rule(truncate=st.booleans())
    def crash(self, truncate):
        for node in self.alive if truncate else ():
            self.tell(node, None, last=True)
        self.simulator = "gone"
        self.router.failed(SimulatorError("it died"), truncate=truncate)
        self.follow()

    @precondition(lambda self: self.simulator in ("stopped", "ended"))
    @rule()
    def wind_up(self):
        self.simulator = "gone"
        self.router.finished()
        self.follow()

    @precondition(lambda self: any(self.due.values()))
    @rule()
    def act(self):
        text = next(text for text in PATTERNS if self.due[text])
        due, self.due[text] = self.due[text], {}
        self.answers |= {token: b"%d" % token for token in due.values()}
        self.router.act(self.claims[text], {life: b"%d" % token for life, token in due.items()})
        self.follow()

    @precondition(lambda self: self.simulator == "gone")
    @rule()
    def all_reset(self):
        for text, claim in self.claims.items():
            if claim.status is Status.IDLE:
                self.change(text, "reset")

    @rule(text=claims, how=st.sampled_from(["reset", "away", "close"]))
    def change(self, text, how):
        self.forget(text)
        if how == "reset":
            self.router.ready(self.claims[text])
        else:
            self.router.withdraw(self.claims[text], Status.AWAY if how == "away" else Status.CLOSED)
        if how == "close":
            self.claims[text] = self.router.claim(Pattern(text))
        self.follow()

    @invariant()
    def nothing_is_stuck(self):
        statuses = {claim.status for claim in self.claims.values()}
        if self.simulator == "waiting":
            assert any(self.due.values())
        if self.simulator == "gone":
            assert self.router.phase is Phase.BETWEEN
            assert Status.PLAYING not in statuses
        if self.simulator in ("its turn", "waiting"):
            assert self.playing == {t for t, c in self.claims.items() if c.status is Status.PLAYING}
            assert self.playing

    def teardown(self):
        """From any state, agents that all reset get a new episode."""
        before = self.router.episodes
        for _ in range(3):
            for text in PATTERNS:
                if self.router.episodes == before:
                    self.change(text, "reset")
            if self.simulator in ("stopped", "ended"):
                self.wind_up()
        assert self.router.episodes > before


TestMachine = Machine.TestCase
TestMachine.settings = settings(
    max_examples=250, stateful_step_count=60, deadline=None, derandomize=True, database=None
)
