"""Transfers, alarms and neighbours, with real simulators in Python."""

import gc
import tracemalloc

import pytest
from support.agents import in_thread, play_events, play_group, together

import cosimbridge as cb
from cosimbridge import limits

# It keeps the transfers that it is given, and has decided once.
HOLDS = """
gym.declare("a, b, car[*]", OBS, ACT)
held = []
gym.on_transfer(held.append)
gym.decide_many({"a": [0], "b": [0], "car[1]": [0]}, time=1)
"""


def step(group):
    return group.step(dict.fromkeys(group.due, 1))


def started(master):
    master.reset()
    return master, master.network


def test_rule_21_every_transfer_ends_once_and_a_later_word_is_harmless(master_of, model):
    master, network = started(
        master_of(
            HOLDS
            + """
note(*[(t.id, t.source, t.destination, t.size, t.kind) for t in held])
gym.delivered(held[0], time=2)
gym.lost(held[1], time=3)
gym.leave("car[1]", time=4)
for transfer in held[:3]:
    gym.lost(transfer, time=5)
    gym.delivered(transfer)
gym.end_episode(time=6)
gym.delivered(held[3])
"""
        )
    )
    ends = {"w": ("a", "cloud"), "x": ("cloud", "a"), "y": ("a", "car[1]"), "z": ("b", "a")}
    sent = [network.send(*pair, 10, kind, payload=[kind]) for kind, pair in ends.items()]
    assert play_events(master) == [
        (2, [], [("w", "delivered")], [], None),
        (3, [], [("x", "lost")], [], None),
        (4, [], [("y", "left")], ["car[1]"], None),
        (6, [], [("z", "unfinished")], [], None),
    ]
    assert [(t.sent, t.ended, t.payload) for t in sent] == [
        (1, 2, ["w"]), (1, 3, ["x"]), (1, 4, ["y"]), (1, 6, ["z"])
    ]  # fmt: skip
    expected = [(i, *pair, 10, kind) for i, (kind, pair) in enumerate(ends.items(), 1)]
    assert model.notes() == [" ".join(map(str, expected))]


@pytest.mark.parametrize("id_", [0, 2])
def test_rule_21_a_word_on_an_id_that_never_was_is_a_protocol_error(master_of, id_):
    lines = f"import dataclasses\ngym.delivered(dataclasses.replace(held[0], id={id_}))"
    master, network = started(master_of(HOLDS + lines))
    transfer = network.send("a", "b", 1)
    with pytest.raises(cb.ProtocolError, match=f"transfer {id_} was delivered, but .* given 1"):
        step(master)
    assert transfer.status == "unfinished"


@pytest.mark.long
def test_rule_21_a_crash_or_giving_up_leaves_transfers_unfinished(master_of):
    master, network = started(master_of(HOLDS + "os._exit(1)", on_crash="truncate"))
    network.send("a", "b", 1)
    with pytest.warns(cb.CosimWarning, match="in mid-episode"):
        assert play_events(master) == [(1, [], [("message", "unfinished")], [], None)]
    master.reset()
    unsent = network.send("a", "b", 1)
    master.reset()
    assert (unsent.status, unsent.ended, network.is_busy("a", "b")) == ("unfinished", 1, False)


def test_rule_21_a_node_that_never_decided_can_leave_and_one_that_returns_is_another(master_of):
    master, network = started(
        master_of(
            HOLDS
            + """
gym.leave("relay", time=2)
gym.leave("car[1]", time=3)
gym.decide("car[1]", [0], time=4)
assert [(t.source, t.destination) for t in held] == [("a", "relay"), ("car[1]", "a")]
gym.delivered(held[1], time=5)
gym.end_episode()
"""
        )
    )
    network.send("a", "relay", 1)
    step(master)
    assert (master.events.left, master.events.ended[0].status) == (["relay"], "left")
    assert step(master)[2] == {"car[1]": True}
    step(master)
    assert network.send("car[1]", "a", 1, "old").status == "left"
    network.send("car[1]#2", "a", 1, "new")
    assert play_events(master)[0] == (5, [], [("old", "left"), ("new", "delivered")], [], None)


# It can cancel, and notes what it is told.
CANCELS = """
gym.declare("a, b, car[*]", OBS, ACT)
held = []
gym.on_transfer(lambda transfer: (held.append(transfer), note("start", transfer.kind)))
gym.on_cancel(lambda transfer: note("stop", transfer.kind))
gym.decide_many({"a": [0], "b": [0], "car[1]": [0]}, time=1)
"""


def test_rule_21_a_transfer_that_the_master_ends_is_stopped_in_the_model(master_of, model):
    lines = """
for count, transfer in enumerate(held, 1):
    gym.sent(transfer, count)
gym.decide("a", [0], time=2)
gym.sent(held[0], 9)
gym.delivered(held[0], time=3)
gym.leave("car[1]", time=4)
gym.lost(held[2], time=5)
gym.end_episode(time=6)
"""
    master, network = started(master_of(CANCELS + lines))
    ends = {"w": ("a", "cloud"), "x": ("a", "car[1]"), "y": ("a", "b"), "z": ("b", "a")}
    sent = [network.send(*pair, 10, kind) for kind, pair in ends.items()]
    sent.append(network.send("a", "b", 10, "never out"))
    assert network.cancel(sent[-1])
    step(master)
    assert network.cancel(sent[0]) and not network.cancel(sent[0])
    sent.append(network.send("a", "cloud", 10, "w"))
    heard = [each for events in play_events(master) for each in events[2]]
    assert [(t.status, t.ended, t.bytes_sent) for t in sent] == [
        ("cancelled", 2, 1), ("left", 4, 2), ("lost", 5, 3), ("unfinished", 6, 4),
        ("cancelled", 1, 0), ("unfinished", 6, None),
    ]  # fmt: skip
    assert heard.count(("w", "cancelled")) == 1
    assert model.notes() == [*(f"start {kind}" for kind in ends), "stop w", "start w", "stop x"]


def test_rule_21_a_model_that_cannot_cancel_carries_on_and_nothing_else_is_claimed(master_of):
    lines = 'gym.decide("a", [0], time=2)\ngym.delivered(held[0], time=3)\ngym.end_episode()'
    master, network = started(master_of(HOLDS + lines))
    transfer = network.send("a", "b", 10)
    step(master)
    with pytest.warns(cb.CosimWarning, match="cannot cancel a transfer"):
        assert not network.cancel(transfer) and network.is_busy("a", "b")
        step(master)
    assert (transfer.status, transfer.ended, transfer.bytes_sent) == ("delivered", 3, 10)
    last = network.send("a", "b", 10)
    step(master)
    assert (last.status, last.bytes_sent) == ("unfinished", 0)


@pytest.mark.parametrize(
    ("count", "text"), [(11, "up to its size of 10"), (2.5, "whole number"), (4, "5 to 10")]
)
def test_a_count_that_cannot_be_right_is_a_protocol_error(master_of, count, text):
    lines = f"gym.sent(held[0], 5)\ngym.alive()\ngym.sent(held[0], {count})\ngym.alive()"
    master, network = started(master_of(HOLDS + lines))
    network.send("a", "b", 10)
    with pytest.raises(cb.ProtocolError, match=text):
        step(master)


def test_rule_20_between_two_nodes_one_of_each_kind_is_under_way_at_a_time(master_of):
    master, network = started(master_of(HOLDS + "gym.lost(held[0])\ngym.end_episode()"))
    for arguments in [("a", "b", 1, "update"), ("a", "b", 1, "model"), ("b", "a", 1, "update")]:
        network.send(*arguments)
    assert network.is_busy("a", "b", "update")
    with pytest.raises(cb.UsageError, match="kind update is still under way from a to b"):
        network.send("a", "b", 2, "update")
    step(master)
    assert [network.is_busy("a", "b", kind) for kind in ("update", "model")] == [False, True]
    network.send("a", "b", 2, "update")


def test_rule_22_a_model_with_no_handler_is_known_at_its_first_decision(master_of):
    _, network = started(master_of(HOLDS.replace("gym.on_transfer", "print")))
    assert not network.has_handler
    with pytest.raises(cb.UsageError, match="carries no transfers; it must call on_transfer"):
        network.send("a", "b", 1)


def test_the_handler_runs_inside_the_verb_and_never_inside_itself(master_of, model):
    master, network = started(
        master_of("""
        gym.declare("a", OBS, ACT)
        def carry(transfer):
            note("begin", transfer.kind)
            gym.delivered(transfer)
            try:
                gym.decide("a", [0])
            except Exception as error:
                note(type(error).__name__)
        gym.on_transfer(carry)
        note("action", gym.decide("a", [0]))
        try:
            gym.on_transfer(carry)
        except Exception as error:
            note(error)
        gym.end_episode()
        """)
    )
    network.send("a", "b", 1, "first")
    network.send("a", "b", 1, "second")
    step(master)
    network.send("b", "a", 1, "third")
    assert len(play_events(master)) == 3
    handled = [(f"begin {kind}", "UsageError") for kind in ("first", "second", "third")]
    assert model.notes() == [
        *(line for pair in handled for line in pair),
        "action 1",
        "on_transfer comes after the first decision, which is too late",
    ]


@pytest.mark.parametrize(("heeds", "woken"), [(True, (2.5, [])), (False, (4, ["a"]))])
def test_an_alarm_rings_on_time_or_else_at_the_next_message(master_of, heeds, woken):
    master, network = started(
        master_of(f"""
        gym.declare("a", OBS, ACT)
        assert gym.wake_at is None
        gym.decide("a", [0], time=1)
        gym.alive(time=2)
        if {heeds}:
            gym.alive(time=gym.wake_at)
            assert gym.wake_at is None
        gym.decide("a", [0], time=4)
        gym.end_episode(time=9)
        """)
    )
    network.wake_at(1.5)
    network.wake_at(2.5)
    assert [(*each[:2], each[4]) for each in play_events(master) if each[4]] == [(*woken, 2.5)]


def test_a_program_that_uses_no_transfers_gets_no_further_returns(master_of):
    lines = 'gym.neighbours("a", ["b"])\ngym.alive(time=2)\ngym.leave("car[1]")\ngym.end_episode()'
    master, network = started(master_of(HOLDS + lines))
    assert network.has_handler
    assert play_events(master) == [(2, [], [], [], None)]


def test_neighbours_are_the_latest_and_name_living_nodes(master_of):
    master, network = started(
        master_of("""
        gym.declare("a, car[*]", OBS, ACT)
        gym.neighbours("a", ["gone"])
        gym.neighbours("a", ["rsu", "car[1]", "a", "rsu", "van"])
        gym.neighbours("car[1]", ["a"])
        gym.decide("car[1]", [0])
        gym.leave("car[1]")
        gym.leave("van")
        gym.decide("a", [0])
        gym.neighbours("a", ["car[1]"])
        gym.decide("car[1]", [0])
        gym.neighbours("a", "rsu")
        """)
    )
    assert [network.neighbours(node) for node in ("a", "car[1]", "rsu")] == [
        ("rsu", "car[1]", "van"), ("a",), ()
    ]  # fmt: skip
    step(master)
    assert [network.neighbours(node) for node in ("a", "car[1]")] == [("rsu",), ()]
    step(master)
    assert [network.neighbours(node) for node in ("a", "car[1]#2")] == [("car[1]#2",), ()]
    with pytest.raises(cb.ProtocolError, match="neighbours of a are 'rsu', expected a list"):
        step(master)


def test_a_bad_transfer_or_alarm_is_refused_and_changes_nothing(master_of, monkeypatch):
    master, network = started(master_of(HOLDS + "assert len(held) == 1\ngym.end_episode()"))
    monkeypatch.setattr(limits, "TRANSFERS", 1)
    network.send("a", "b", limits.TRANSFER_BYTES)
    for arguments, text in [
        (("b", "a", 1), "1 transfers are under way, which is the limit"),
        (("a", "a", 1), "a is at both ends"),
        ((1, "a", 1), "named by a string"),
        (("a", "x" * 257, 1), "1 to 256 characters"),
        (("a", "car[1]#2", 1), r"there has been no car\[1\]#2"),
        *((("b", "a", size), "size is a whole number") for size in (0, 1.0, True, 2**30 + 1)),
        *((("b", "a", 1, kind), "kind has 1 to 32") for kind in ("", "k" * 33, "\ud800", None)),
    ]:
        with pytest.raises(cb.UsageError, match=text):
            network.send(*arguments)
    for time in (1, float("nan"), float("inf"), "2"):
        with pytest.raises(cb.UsageError, match=r"a time after the present 1\.0 s"):
            network.wake_at(time)
    assert len(play_events(master)) == 1
    with pytest.raises(cb.UsageError, match="send works only between the calls of a running"):
        network.send("a", "b", 1)


def test_rule_25_ids_do_not_depend_on_which_agent_is_first_and_each_hears_its_own(master_of, model):
    lines = """
note(*[t.source for t in held], gym.wake_at)
for transfer in held:
    gym.delivered(transfer)
gym.end_episode()
"""
    master = master_of(HOLDS + lines, wait_for="a, b")
    groups = {node: master.group(node) for node in "ba"}
    together(*(group.reset for group in groups.values()))
    for node, time in (("b", 7), ("a", 8)):
        groups[node].network.send(node, "cloud", 1, kind=node)
        groups[node].network.wake_at(time)
    heard = together(*(lambda group=group: play_events(group) for group in groups.values()))
    assert [[each[2] for each in own] for own in heard] == [
        [[(node, "delivered")], []] for node in "ba"
    ]
    assert model.notes() == ["a b 7.0"]


def test_a_group_that_sits_on_its_events_is_sent_away_and_the_others_go_on(master_of):
    lines = 'gym.alive(time=2)\ngym.delivered(held[0])\ngym.decide("b", [0])\ngym.end_episode()'
    master = master_of(HOLDS + lines, wait_for="a, b", agent_timeout=0.3)
    slow, other = master.group("a"), master.group("b")
    played = in_thread(play_group, other)
    slow.reset()
    transfer = slow.network.send("a", "b", 1)
    slow.network.wake_at(2)
    step(slow)
    assert len(played.result(60)["b"]) == 3
    assert transfer.status == "unfinished"
    with pytest.raises(cb.AgentTimeout, match="a held up the simulator"):
        step(slow)


def test_a_remote_claim_refuses_and_a_served_masters_own_group_sends(master_of):
    master = master_of(HOLDS + "gym.delivered(held[0])\ngym.end_episode()")
    with cb.serve(master) as server:
        with cb.connect_group(server.address, "b") as remote:
            with pytest.raises(cb.UsageError, match="only in the master's own process"):
                remote.network  # noqa: B018
        with master.group("a") as group:
            group.reset()
            group.network.send("a", "b", 1)
            assert play_events(group)[0][2] == [("message", "delivered")]


def test_the_handler_lasts_into_the_next_episode_of_a_process(master_of):
    body = """
    gym.declare("a", OBS, ACT)
    if not handlers:
        gym.on_transfer(gym.delivered)
        handlers.append(os.getpid())
    gym.decide("a", [len(handlers)])
    gym.end_episode()
    """
    master = master_of(body, before="handlers = []", restart=True)
    for _ in range(2):
        master.reset()
        master.network.send("a", "b", 1)
        assert play_events(master)[0][2] == [("message", "delivered")]


@pytest.mark.long
def test_a_recording_replays_transfers_until_others_are_asked_for(master_of, tmp_path):
    lines = "gym.alive(time=gym.wake_at)\ngym.lost(held[1], time=3)\ngym.delivered(held[0], time=4)"

    def play(master, sizes):
        with master:
            master.reset()
            master.network.wake_at(2)
            for kind, size in zip("xy", sizes, strict=False):
                master.network.send("a", "b", size, kind)
            return play_events(master)

    def replay(**keys):
        simulator = {"kind": "replay", "recording": str(tmp_path / "out"), **keys}
        return cb.MasterEnv(cb.Scenario.from_dict({"simulator": simulator}), 0)

    body = HOLDS + lines + "\ngym.end_episode()"
    live = play(master_of(body, record="yes", output=tmp_path / "out"), [5, 6])
    assert [each[2] for each in live] == [[], [("y", "lost")], [("x", "delivered")], []]
    assert play(replay(), [5, 6]) == live
    with pytest.raises(cb.SimulatorError, match=r"transfers first differ .* 1 s: 7 bytes \(y\)"):
        play(replay(), [5, 7])
    with pytest.warns(cb.CosimWarning, match=r"none in place of 6 bytes \(y\) from a to b"):
        assert play(replay(on_difference="warn"), [5]) == [live[0], *live[2:]]


@pytest.mark.long
def test_memory_stays_flat_while_nodes_and_transfers_pass(master_of, model):
    master, network = started(
        master_of("""
        import tracemalloc
        tracemalloc.start()
        gym.declare("a", OBS, ACT)
        held = []
        gym.on_transfer(held.append)
        for i in range(601):
            gym.neighbours(f"v{i}", ["a", f"v{i + 1}"])
            gym.decide("a", [i], time=i)
            gym.delivered(held[0])
            gym.lost(held[1])
            gym.leave(f"v{i}")
            held.clear()
            if i % 300 == 0:
                note(tracemalloc.get_traced_memory()[0])
        gym.end_episode()
        """)
    )
    ours, ended = [], 0
    tracemalloc.start()
    try:
        while not master.episode_over:
            if master.due:
                i = int(network.time)
                network.wake_at(i + 0.5)
                for kind in "xyz":
                    network.send(f"v{i}", "a", 1, kind, payload=bytes(1000))
                if i % 300 == 0:
                    gc.collect()
                    ours.append(tracemalloc.get_traced_memory()[0])
            step(master)
            ended += len(master.events.ended)
    finally:
        tracemalloc.stop()
    theirs = [int(line) for line in model.notes()]
    # That is 10 bytes for each node, and the smallest object has 16.
    assert ended == 1803 and ours[2] - ours[1] < 3000 and theirs[2] - theirs[1] < 3000
