"""Drives transfers through loss, lateness, leaving and crashes, against books of its own."""

import threading
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.needs import examples

from cosimbridge.core.claim import Status
from cosimbridge.core.router import Phase, Router
from cosimbridge.envs.network import NetworkAccess
from cosimbridge.errors import ProtocolError, SimulatorError, UsageError
from cosimbridge.messages import Answer, NetworkEvents, NetworkReport, Report, Transfer, Verb
from cosimbridge.nodes import Pattern, base_id

DECIDERS = ["rsu", "car[0]", "car[1]"]
IDS = [*DECIDERS, "cloud"]
PATTERNS = ["car[*]", "rsu"]
pauses = st.sampled_from([0, 0, 1, 3])
ends = st.tuples(st.sampled_from(IDS), st.sampled_from(IDS)).filter(lambda p: p[0] != p[1])
#: What all runs together have come across.
MET = Counter()
wishes = st.lists(st.tuples(ends, st.sampled_from("uv")), max_size=3)


@dataclass
class Entry:
    transfer: Transfer
    owner: str
    fate: tuple = ("", None)
    id: int = 0


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.router = Router(0)
        self.claims = {text: self.router.claim(Pattern(text)) for text in PATTERNS}
        self.access = {
            text: NetworkAccess(self.router, threading.RLock(), claim)
            for text, claim in self.claims.items()
        }
        self.begin()

    def begin(self):
        for claim in self.claims.values():
            self.router.withdraw(claim, Status.IDLE)
        for claim in self.claims.values():
            self.router.ready(claim)
        self.router.commands.clear()
        self.now, self.entries, self.issued, self.announced = 0.0, [], 0, None
        self.lives, self.gone, self.playing = Counter(), set(), set(PATTERNS)
        # Who owes a step, and for each subscribed claim its alarm and what it has yet to hear.
        self.turns, self.alarms, self.unheard = set(), {}, {}
        self.decide(DECIDERS[:2], 0, NetworkReport(has_handler=True))

    def name(self, node):
        return f"{node}#{self.lives[node]}" if self.lives[node] > 1 else node

    def under_way(self):
        return [entry for entry in self.entries if not entry.fate[0]]

    def end(self, entry, status):
        entry.fate = status, self.now
        self.unheard[entry.owner].ended.append(entry.transfer)
        MET[status] += 1

    def give_up(self, text):
        for entry in self.under_way():
            if entry.owner == text:
                self.end(entry, "unfinished")
        self.playing.discard(text)
        self.turns.discard(text)
        self.alarms.pop(text, None)
        return self.unheard.pop(text, None)

    def say(self, verb, nodes=(), network=None, *, told=()):
        """`told` are the claims that this message must give the turn, besides by their alarms."""
        called = set(told) & self.playing
        for text, alarm in self.alarms.items():
            if alarm is not None and alarm <= self.now:
                self.unheard[text].woken, self.alarms[text] = alarm, None
                MET["late alarm" if alarm < self.now else "alarm"] += 1
                called.add(text)
        self.router.report(Report(verb, self.now, nodes, [0] * len(nodes), network=network))
        for text, claim in self.claims.items():
            assert len(claim.inbox) == (text in called)
            if text in called:
                expected = self.unheard.get(text, NetworkEvents())
                self.check_events(claim.inbox.pop().events, expected)
                if text in self.unheard:
                    self.unheard[text] = NetworkEvents()
        self.turns = called
        self.follow()

    def check_events(self, got, expected):
        got = got or NetworkEvents()
        assert Counter(got.ended) == Counter(expected.ended)
        assert (got.left, got.woken) == (expected.left, expected.woken)

    def follow(self):
        """The answer goes out when the last claim has had its turn, and not before."""
        answers = [command for command in self.router.commands if isinstance(command, Answer)]
        self.router.commands.clear()
        assert len(answers) == (not self.turns)
        for answer in answers:
            unsent = sorted((e for e in self.under_way() if not e.id), key=lambda e: e.owner)
            for entry, order in zip(unsent, getattr(answer, "orders", ()), strict=True):
                entry.id = self.issued = self.issued + 1
                asked = entry.transfer
                assert (order.id, order.size, order.kind) == (entry.id, asked.size, asked.kind)
                assert order.source == base_id(asked.source)
                assert order.destination == base_id(asked.destination)
            self.announced = getattr(answer, "wake_at", self.announced)
            assert self.announced == min(filter(None, self.alarms.values()), default=None)

    def simulators_turn(self):
        return not self.turns

    @precondition(simulators_turn)
    @rule(nodes=st.lists(st.sampled_from(DECIDERS), min_size=1, unique=True), pause=pauses)
    def decide(self, nodes, pause, network=None):
        self.now += pause
        for node in nodes:
            self.lives[node] += not self.lives[node] or node in self.gone
            self.gone.discard(node)
        told = ["rsu" if node == "rsu" else "car[*]" for node in nodes]
        self.say(Verb.DECIDE, nodes, network, told=told)

    @precondition(lambda self: self.simulators_turn() and self.issued)
    @rule(back=st.integers(0, 3), status=st.sampled_from(["delivered", "lost"]), pause=pauses)
    def word(self, back, status, pause):
        self.now += pause
        id_, told = max(self.issued - back, 1), []
        for entry in self.under_way():
            if entry.id == id_:
                self.end(entry, status)
                told.append(entry.owner)
        MET["later word"] += not told
        self.say(Verb.ALIVE, network=NetworkReport(endings=[(id_, status)]), told=told)

    @precondition(simulators_turn)
    @rule(node=st.sampled_from(IDS[1:]), pause=pauses)
    def leave(self, node, pause):
        self.now += pause
        name, told = self.name(node), [] if node in self.gone else list(self.unheard)
        for text in told:
            self.unheard[text].left.append(name)
        for entry in self.under_way():
            if name in (entry.transfer.source, entry.transfer.destination):
                self.end(entry, "left")
        if self.lives[node]:
            self.gone.add(node)
        self.say(Verb.LEAVE, [node], told=told)

    @precondition(simulators_turn)
    @rule(pause=pauses)
    def alive(self, pause):
        self.now += pause
        self.say(Verb.ALIVE)

    @precondition(lambda self: self.turns)
    @rule(first=st.booleans(), wishes=wishes, alarm=st.sampled_from(["keep", None, 1, 2]))
    def step(self, first, wishes, alarm, gives_up=False):
        text = (min if first else max)(self.turns)
        access, claim = self.access[text], self.claims[text]
        for pair, kind in wishes:
            self.send(text, *map(self.name, pair), kind)
        if alarm != "keep":
            self.unheard.setdefault(text, NetworkEvents())
            self.alarms[text] = alarm and self.now + alarm
            access.wake_at(self.alarms[text])
        if gives_up:
            self.give_up(text)
            self.router.withdraw(claim, Status.AWAY)
        else:
            self.turns.remove(text)
            self.router.act(claim, dict.fromkeys(claim.owed))
        self.follow()

    @precondition(lambda self: self.turns and len(self.playing) == 2 and self.issued > 2)
    @rule(first=st.booleans(), wishes=wishes)
    def go_away(self, first, wishes):
        self.step(first, wishes, "keep", gives_up=True)

    def send(self, text, source, destination, kind):
        access, key = self.access[text], (source, destination, kind)
        busy = [(t.source, t.destination, t.kind) for t in (e.transfer for e in self.under_way())]
        assert access.is_busy(*key) == (key in busy)
        if key in busy:
            MET["busy"] += 1
            with pytest.raises(UsageError, match="still under way"):
                access.send(source, destination, 1, kind)
            return
        self.unheard.setdefault(text, NetworkEvents())
        entry = Entry(access.send(source, destination, len(self.entries) + 1, kind), text)
        self.entries.append(entry)
        if self.gone & {base_id(source), base_id(destination)}:
            self.end(entry, "left")

    @precondition(lambda self: self.issued > 2)
    @rule(how=st.sampled_from(["end", "unknown id", "crash", "forgiven crash"]))
    def finish(self, how):
        router = self.router
        how = "crash" if self.turns and "crash" not in how else how
        MET[how] += 1
        expected = {text: self.give_up(text) for text in list(self.playing)}
        if how == "end":
            router.report(Report(Verb.END, self.now))
            router.finished()
        elif how == "unknown id":
            word = NetworkReport(endings=[(self.issued + 1, "lost")])
            with pytest.raises(ProtocolError) as caught:
                router.report(Report(Verb.ALIVE, self.now, network=word))
            router.failed(caught.value)
        else:
            router.failed(SimulatorError("it died"), truncate=how == "forgiven crash")
        for text, events in expected.items():
            (last,) = self.claims[text].inbox
            assert isinstance(last, Exception) == (how in ("unknown id", "crash"))
            if not isinstance(last, Exception):
                self.check_events(last.events, events or NetworkEvents())
        assert router.phase is Phase.BETWEEN and not self.under_way()
        self.each_transfer_has_its_fate()
        self.begin()

    @invariant()
    def each_transfer_has_its_fate(self):
        assert all((e.transfer.status, e.transfer.ended) == e.fate for e in self.entries)


@pytest.mark.long
def test_rule_21_fuzz_transfers_through_loss_lateness_leaving_and_crashes():
    keys = {"deadline": None, "derandomize": True, "database": None, "stateful_step_count": 50}
    run_state_machine_as_test(Machine, settings=settings(max_examples=examples(60), **keys))
    fates = {"delivered", "lost", "left", "unfinished", "later word", "busy"}
    rest = {"alarm", "late alarm", "end", "unknown id", "crash", "forgiven crash"}
    assert set(+MET) == fates | rest
