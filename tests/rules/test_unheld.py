"""The simulator does not wait for nodes that no agent holds, and no result shows that."""

import pytest
from support.agents import eventually, play, play_events, play_group

import cosimbridge as cb
from cosimbridge.envs.backend import backend_of
from cosimbridge.messages import NodeResult
from cosimbridge.nodes import Pattern

# n[0] decides at every 50th second. n[1] and a car decide in each, and the car returns at 100 s.
BUSY = """
gym.declare("n[0..1], car[*]", OBS, ACT)
for t in range(200):
    if t % 50 == 0:
        gym.reward("n[0]", gym.decide("n[0]", [t], time=t) or 0)
    gym.reward("n[1]", gym.decide("n[1]", [t], time=t) or 0.5)
    assert gym.decide("car[0]", [t], forced=3, info={"t": t}) == 3
    gym.reward("car[0]", 1, decision=gym.last_decision("car[0]"))
    gym.metric("t", t, node="car[0]")
    if t == 99:
        gym.leave("car[0]")
gym.end_episode(time=200, truncated=True)
"""
BUSY_NODES = {
    "n[0]": NodeResult(4, 4, "truncated"),
    "n[1]": NodeResult(200, 100, "truncated"),
    "car[0]": NodeResult(100, 100, "terminated"),
    "car[0]#2": NodeResult(100, 100, "truncated"),
}
# A busy machine must not add the messages by which a slow model shows that it is alive.
NO_CLOCK = "import cosimbridge.sim.exchange\ncosimbridge.sim.exchange._UNASKED_SECONDS = 1e9"


def results_of(master):
    found = []
    backend_of(master).coordinator.listeners.append(found.append)
    return found


def test_only_a_lifes_first_decision_is_sent_and_all_are_counted(master_of, claims, asked):
    master = master_of(BUSY, before=NO_CLOCK, restart=True)
    results, env = results_of(master), claims(master).proxy("n[0]")
    for _ in range(2):
        assert [step[4]["sim_time"] for step in play(env)] == [0, 50, 100, 150, 200]
    assert [result.nodes for result in results] == [BUSY_NODES] * 2
    assert [master.metrics[car]["t"].mean for car in ("car[0]", "car[0]#2")] == [49.5, 149.5]
    others = [pair for pair in asked if pair[0] != "n[0]"]
    assert others == [("n[1]", 0), ("car[0]", 0), ("car[0]", 100)] * 2


def test_a_node_is_let_go_in_mid_episode_and_is_asked_for_again_in_the_next(master_of, asked):
    master = master_of(BUSY, before=NO_CLOCK, restart=True)
    results, backend = results_of(master), backend_of(master)
    first, second = (backend.claim(Pattern(node)) for node in ("n[0]", "n[1]"))
    first.submit_reset(None, None)
    second.submit_reset(None, None)
    first.receive()
    first.submit_step({"n[0]": None})
    second.receive()
    second.close()
    while not first.receive().over:
        first.submit_step({"n[0]": None})
    first.close()
    assert [time for node, time in asked if node == "n[1]"] == [0, 1]
    assert len(play(master.proxy("n[1]"), 2)) == 201
    assert [result.nodes["n[1]"].total for result in results] == [100, 400]


def test_a_fallback_still_answers_each_decision(master_of):
    master = master_of(BUSY, fallback=lambda node, observation: 2)
    results = results_of(master)
    play(master.proxy("n[0]"))
    assert results[0].nodes["n[1]"] == NodeResult(200, 400, "truncated")


def test_a_recording_has_every_decision_for_a_replay_with_other_agents(master_of, tmp_path):
    with master_of(BUSY, record="yes", output=tmp_path / "out") as master:
        play(master.proxy("n[0]"))
    keys = {"kind": "replay", "recording": str(tmp_path / "out")}
    with cb.MasterEnv(cb.Scenario.from_dict({"simulator": keys}, tmp_path), 0) as replay:
        lives = play_group(replay.group("n[0], car[*]"))
    assert [step[0][0] for step in lives["car[0]#2"][:-1]] == list(range(100, 200))


def test_a_crashed_episode_that_counts_has_all_rewards_up_to_the_last_decision(master_of):
    body = """
    gym.declare("n[0..1]", OBS, ACT)
    gym.decide("n[0]", [0])
    for t in range(9):
        gym.reward("n[0]", 1)
        gym.decide("n[1]", [t], time=t)
    os._exit(1)
    """
    with pytest.warns(cb.CosimWarning, match="in mid-episode"):
        last = play(master_of(body, on_crash="truncate").proxy("n[0]"))[-1]
    assert (last[1], last[4]["sim_time"]) == (9, 8)


def test_an_alarm_rings_and_a_report_comes_at_a_decision_that_no_agent_holds(master_of):
    body = """
    gym.declare("n[0..1]", OBS, ACT)
    for t in range(9):
        if t == 6:
            gym.report("n[0]", time=t)
        gym.decide("n[1]", [t], time=t)
    gym.end_episode(time=9)
    """
    with master_of(body, before=NO_CLOCK).listen() as group:
        group.reset()
        group.network.wake_at(2.5)
        assert [each[0] for each in play_events(group)] == [3, 6, 9]


def test_a_bad_observation_is_still_named(master_of):
    body = BUSY.replace('"n[1]", [t]', '"n[1]", [{70: 2e6, 120: np.nan}.get(t, t)]')
    with pytest.warns(cb.CosimWarning, match=r"observation.* of n\[1\] is 2"):
        with pytest.raises(cb.ProtocolError, match=r"(?i)for n\[1\].*nan"):
            play(master_of(body).proxy("n[0]"))


def test_a_bad_mask_is_still_named(master_of):
    body = BUSY.replace('"n[1]", [t]', '"n[1]", [t], action_mask=[1] if t == 70 else None')
    with pytest.raises(cb.ProtocolError, match=r"for n\[1\], action_mask has 1 elements"):
        play(master_of(body).proxy("n[0]"))


@pytest.mark.long
def test_a_model_that_decides_alone_is_not_silent_and_hears_a_stop(master_of, model):
    body = """
    gym.declare("n[0..1]", OBS, ACT)
    for t in range(300):
        gym.decide("n[0]" if t in (0, 299) else "n[1]", [t], time=t)
        time.sleep(0.01)
    note("alone")
    while True:
        gym.decide("n[1]", [0])
        time.sleep(0.1)
    """
    master = master_of(body, after='note("wound up")', timeout="2.5s")
    claim = backend_of(master).claim(Pattern("n[0]"))
    claim.submit_reset(None, None)
    for _ in range(2):
        claim.receive()
        claim.submit_step({"n[0]": None})
    eventually(model.notes)
    master.close()
    assert model.notes() == ["alone", "wound up"]


@pytest.mark.parametrize("node", ["n[0]", "n[1]"])
def test_a_simulator_cannot_decide_for_a_held_or_unknown_node(master_of, node):
    body = f"""
    gym.declare("n[0..1]", OBS, ACT)
    gym.decide("n[0]", [0])
    gym._exchange.next.request.unasked.append("{node}")
    gym.decide("n[0]", [0])
    """
    with pytest.raises(cb.ProtocolError, match="without asking"):
        play(master_of(body).proxy("n[0]"))
