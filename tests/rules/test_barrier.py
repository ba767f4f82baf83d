"""Rules 8 to 13: when episodes start and stop, and on which seed."""

import logging
import threading

import pytest
from support.agents import WAIT, eventually, in_thread, is_waiting, play, play_group, together
from support.models import ROUNDS
from support.programs import run_program

import cosimbridge as cb
from cosimbridge.core.seeds import episode_seed, evaluation_seed
from cosimbridge.envs import watchdog


def seed_of(steps):
    return steps[0][4]["seed"]


def waiting(function, *arguments, **keywords):
    future = in_thread(function, *arguments, **keywords)
    eventually(lambda: is_waiting(future) or future.done())
    return future


@pytest.mark.long
def test_rule_8_twenty_episodes_of_four_threads_and_no_launch_before_all_finish(
    master_of, claims, model
):
    master = claims(master_of(ROUNDS))
    envs = [master.proxy(f"n[{i}]") for i in range(4)]

    def agent(i):
        seeds = []
        with envs[i] as env:
            for episode in range(10 if i == 2 else 20):
                _, info = env.reset()
                seeds.append(info["seed"])
                steps, over = 0, False
                while not over and not (i == 1 and episode % 2 and steps == 2):
                    observation, reward, over, _, info = env.step(i)
                    steps += 1
                    assert (observation[0], reward) == (100 * i + steps, i)
                    assert len(model.notes()) == episode + 1
                assert not over or steps == 3 + i + seeds[-1] % 3
        return seeds

    seeds = together(*[lambda i=i: agent(i) for i in range(4)])
    expected = [episode_seed(0, n) for n in range(20)]
    assert seeds == [expected, expected, expected[:10], expected]
    assert model.notes() == [f"start {seed}" for seed in expected]
    assert len({seed % 3 for seed in expected}) == 3


def test_rule_8_an_idle_claim_holds_the_barrier(master_of, claims):
    master = claims(master_of(ROUNDS))
    a, b = master.proxy("n[0]"), master.proxy("n[1]")
    first = waiting(play, a)
    assert seed_of(play(b)) == seed_of(first.result(WAIT)) == 0


@pytest.mark.long
def test_rule_8_wait_for_and_expect_hold_it_for_agents_yet_to_come(master_of, claims):
    master = claims(master_of(ROUNDS, wait_for="n[0..1]"))
    a = master.proxy("n[0]")
    first = waiting(play, a)
    with master.proxy("n[1]") as b:
        assert seed_of(play(b)) == seed_of(first.result(WAIT)) == 0
    a.expect("n[2..3]")
    second = waiting(play, a)
    master.proxy("n[3]").close()
    with master.proxy("n[2]") as c:
        assert seed_of(play(c)) == seed_of(second.result(WAIT)) == episode_seed(0, 1)
    assert seed_of(play(a)) == episode_seed(0, 2)


@pytest.mark.parametrize("way", ["reset", "close", "away"])
def test_rule_9_giving_up_does_not_disturb_another(master_of, claims, way):
    master = claims(master_of(ROUNDS))
    quitter, stayer = master.proxy("n[0]"), master.proxy("n[3]")

    def quit_early():
        quitter.reset()
        quitter.step(1)
        return getattr(quitter, way)()

    other = in_thread(quit_early)
    steps = play(stayer, action=2)
    assert [step[1] for step in steps[1:]] == [2] * 6
    assert steps[-1][2]
    stayer.close()
    result = other.result(WAIT)
    if way == "reset":
        assert (result[0][0], result[1]["seed"]) == (0, episode_seed(0, 1))


@pytest.mark.long
def test_rule_9_away_lasts_until_the_next_reset(master_of, claims):
    master = claims(master_of(ROUNDS))
    a, b = master.proxy("n[0]"), master.proxy("n[1]")
    a.away()
    play(b), play(b)
    back = waiting(play, a)
    assert seed_of(play(b)) == seed_of(back.result(WAIT)) == episode_seed(0, 2)


ENDLESS = """
    gym.declare("a, b", OBS, ACT)
    gym.declare("car[*]", OBS, ACT)
    try:
        gym.decide_many({"a": [0], "car[0]": [0]})
        gym.leave("car[0]")
        gym.leave("a")
        for n in range(50):
            gym.decide("b", [n])
            note("b", n)
        gym.end_episode()
    finally:
        gym.result_dir.joinpath("result.txt").write_text("written")
"""


def test_rule_10_the_simulator_stops_in_order_once_no_claim_plays(master_of, claims, model):
    master = master_of(ENDLESS, after="note('exited')", output=model.folder / "out")
    play(claims(master).proxy("a"))
    assert model.notes() == ["exited"]
    assert (model.folder / "out/00000/result.txt").read_text() == "written"


def test_rule_10_an_open_ended_group_plays_until_the_end(master_of, claims, model):
    play_group(claims(master_of(ENDLESS)).group("car[*]"))
    assert len(model.notes()) == 50


@pytest.mark.long
def test_rule_10_a_simulator_that_does_not_stop_is_killed(master_of):
    master = master_of(
        ENDLESS,
        before="signal.signal(signal.SIGTERM, signal.SIG_IGN)",
        after="forever()",
        stop_timeout="300ms",
    )
    with pytest.warns(cb.CosimWarning, match="did not wind up within 0.3 s"):
        assert play(master.proxy("a"))[-1][2]


SOMETIMES = """
    gym.declare("a, b", OBS, ACT)
    note(gym.seed)
    gym.decide("a", [0])
    if len(Path("notes.txt").read_text().split()) == 3:
        gym.decide("b", [0])
    gym.end_episode()
"""


def test_rule_11_reset_waits_through_episodes_without_the_node(master_of, claims, model):
    env = claims(master_of(SOMETIMES, max_absences=3, restart=True)).proxy("b")
    assert seed_of(play(env, seed=0)) == episode_seed(0, 2)
    with pytest.raises(cb.ScenarioError, match="no decision of b in 3 episodes in a row"):
        env.reset()
    assert len(model.notes()) == 6


def test_rule_11_an_undeclared_node_raises_with_the_nearest_names(master_of, claims):
    master = claims(master_of(ROUNDS))
    with pytest.raises(cb.ScenarioError, match=r"n\[7\] is not declared; did you mean n\[\d\]"):
        master.proxy("n[7]")
    with pytest.raises(cb.ScenarioError, match=r"no declared node matches car\[\*\]"):
        master.group("car[*]")


def test_rule_11_step_when_not_playing_raises(master_of, claims):
    env = claims(master_of(ROUNDS)).proxy("n[0]")
    for before in (lambda: None, lambda: play(env), lambda: (env.reset(), env.away())):
        before()
        with pytest.raises(cb.UsageError, match="call reset first"):
            env.step(0)
    env.close()
    with pytest.raises(cb.UsageError, match="closed"):
        env.reset()


def test_rule_11_a_call_whose_claim_is_closed_under_it_raises(master_of, claims):
    master = claims(master_of(ROUNDS))
    a, _idle = master.proxy("n[0]"), master.proxy("n[1]")
    call = waiting(a.reset)
    a.close()
    with pytest.raises(cb.UsageError, match="closed"):
        call.result(WAIT)


def test_claims_do_not_overlap(master_of, claims):
    master = claims(master_of(ROUNDS))
    with master.group("n[*], !n[3]"):
        with pytest.raises(cb.UsageError, match=r"n\[1\] overlaps n\[\*\]"):
            master.proxy("n[1]")
        master.proxy("n[3]")
    assert master.proxy("n[1]").node == "n[1]"


class Lines(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines, self.three = [], threading.Event()

    def emit(self, record):
        self.lines.append((record.created, record.getMessage()))
        if len(self.lines) == 3:
            self.three.set()


def test_rule_12_a_slow_agent_is_waited_for_and_logged_ever_less_often(master_of, monkeypatch):
    monkeypatch.setattr(watchdog, "FIRST_LOG_SECONDS", 0.2)
    monkeypatch.setattr(watchdog.log, "handlers", [log := Lines()])
    master = master_of(ROUNDS)
    slow, other = master.proxy("n[0]"), master.proxy("n[1]")
    episode = waiting(play, other)
    in_thread(slow.reset).thread.join(WAIT)
    assert log.three.wait(WAIT)
    assert "n[0], which owes an action" in log.lines[-1][1]
    assert "has ended" in log.lines[-1][1]
    assert log.lines[2][0] - log.lines[1][0] >= 0.39
    assert slow.step(3)[1] == 3
    slow.close()
    assert episode.result(WAIT)[-1][2]


@pytest.mark.long
@pytest.mark.parametrize("what", ["decision", "next episode"])
def test_rule_12_with_agent_timeout_a_claim_that_holds_up_goes_away(master_of, claims, what):
    master = claims(master_of(ROUNDS, agent_timeout=1))
    slow, other = master.proxy("n[0]"), master.proxy("n[1]")
    episode = in_thread(play, other)
    if what == "decision":
        slow.reset()
    assert [step[1] for step in episode.result(WAIT)[1:]] == [1] * 4
    with pytest.raises(cb.AgentTimeout, match=rf"n\[0\] held up the {what}"):
        slow.step(0) if what == "decision" else slow.reset()
    other.close()
    assert play(slow)[-1][2]


def test_rule_12_the_only_thread_is_told_what_to_do_instead(model):
    output = run_program(
        model(ROUNDS),
        """
        with cb.MasterEnv(scenario) as master:
            a, b = master.proxy("n[0]"), master.proxy("n[1]")
            try:
                a.reset()
            except cb.UsageError as error:
                print(error)
            b.close()
            print(a.reset()[0])
        """,
    )
    assert "n[1], which has not called reset" in output
    assert "master.group()" in output
    assert output.endswith("[0.]\n")


def test_rule_13_seeds(master_of, claims):
    env = claims(master_of(ROUNDS, restart=True)).proxy("n[0]")
    seeds = [seed_of(play(env, seed=seed)) for seed in (2**31 + 5, None, None, 5, None)]
    assert seeds == [5, episode_seed(5, 1), episode_seed(5, 2), 5, episode_seed(5, 1)]


def test_rule_13_streams_do_not_overlap():
    streams = [episode_seed(s, n) for s in range(100) for n in range(3000)]
    streams += [evaluation_seed(s, n) for s in range(100) for n in range(100)]
    assert len(set(streams)) == len(streams)
    assert episode_seed(7, 1) == 828_308_348  # Stored runs depend on it.


def test_rule_13_the_first_nodes_seed_and_options_win(master_of, model):
    master = master_of("""
        gym.declare("n[1..10]", OBS, ACT)
        note(gym.seed, gym.options)
        gym.decide_many({f"n[{i}]": [0] for i in (1, 2, 10)})
        gym.end_episode()
    """)
    late, early, silent = master.proxy("n[10]"), master.proxy("n[2]"), master.proxy("n[1]")
    with pytest.warns(cb.CosimWarning) as warned:
        together(
            lambda: play(late, seed=10, options={"k": 10}),
            lambda: play(early, seed=2, options={"k": [2]}),
            lambda: play(silent),
        )
    assert model.notes()[-1] == "2 {'k': [2]}"
    assert ["2 of n[2] wins over 10 of n[10]" in str(w.message) for w in warned] == [True, False]


def test_rule_13_with_no_seed_one_is_drawn(master_of):
    seeds = {master_of(ROUNDS, seed=None).reset()[1]["n[0]"]["seed"] for _ in range(2)}
    assert len(seeds) == 2


@pytest.mark.long
def test_rule_13_inline_and_threads_give_the_same_trajectories(master_of, claims):
    def plain(steps):
        return [(o.tolist(), r or 0.0, *rest) for o, r, *rest in steps]

    group = master_of(ROUNDS, seed=3).group("*")
    inline = [play_group(group) for _ in range(3)]
    master = claims(master_of(ROUNDS, seed=3))
    envs = [master.proxy(f"n[{i}]") for i in range(4)]
    threads = together(*[lambda env=env: [play(env) for _ in range(3)] for env in envs])
    for env, episodes in zip(envs, threads, strict=True):
        assert list(map(plain, episodes)) == [plain(episode[env.node]) for episode in inline]
