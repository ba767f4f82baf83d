"""VeinsEnv, with a test for each trouble that veins-gym's users have had."""

import socket

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support.agents import in_thread, play

import cosimbridge as cb
from cosimbridge.adapters.veins_gym import OldApi, VeinsEnv, veinsgym_pb2

SEEDED = "init()\nstep([SEED % 100])\nstep([1], 1.0)\nshutdown()"


def test_it_launches_as_veins_gym_does(simulation):
    env = simulation.env(
        "note(sys.argv[1:])\ninit()\nstep([0])\nshutdown()",
        config="Dense",
        user_interface="Qtenv",
        veins_kwargs={"--sim-time-limit": "30s", "--*.node[*].name": '"a b"', "--*.n": 3},
    )
    play(env, seed=5)
    *first, port = simulation.notes[0][:5]
    assert first == ["-uQtenv", "-cDense", "--seed-set=5", "--*.manager.seed=5"]
    assert port.startswith("--*.gym_connection.port=")
    assert simulation.notes[0][5:] == ["--sim-time-limit=30s", '--*.node[*].name="a b"', "--*.n=3"]


@pytest.mark.long
def test_spaces_are_known_before_reset_so_gymnasium_accepts_it(simulation):
    entry = "cosimbridge.adapters.veins_gym:VeinsEnv"
    spec = gymnasium.envs.registration.EnvSpec("veins-v1", entry)
    with gymnasium.make(spec, scenario_dir=simulation.write(SEEDED)) as env:
        assert env.observation_space == gymnasium.spaces.Box(0, 100, (1,))
        assert env.action_space == gymnasium.spaces.Discrete(8)
        check_env(env.unwrapped, skip_render_check=True)


def test_stable_baselines3_trains_on_it(simulation):
    sb3 = pytest.importorskip("stable_baselines3")
    env = simulation.env("init()\nfor n in range(20): step([n], 1.0)\nshutdown()")
    model = sb3.PPO("MlpPolicy", env, n_steps=48, batch_size=48, n_epochs=1, seed=0, device="cpu")
    model.learn(48)
    assert [(episode["l"], episode["r"]) for episode in model.ep_info_buffer] == [(20, 19.0)] * 2


def test_rewards_are_floats_and_the_last_step_repeats_the_last_observation(simulation):
    steps = play(simulation.env(), action=3)
    assert [(o.tolist(), *rest) for o, *rest, _ in steps[1:]] == [
        ([1], 0.5, False, False),
        ([2], 1.0, False, False),
        ([2], 0.0, True, False),
    ]
    assert {type(step[1]) for step in steps[1:]} == {float}
    assert steps[-1][4]["stale_observation"]
    assert simulation.notes == [3, 3, 3]


def test_a_dict_and_a_two_dimensional_box_arrive_whole(simulation):
    env = simulation.env("""
        init('''gym.spaces.Dict({
            "grid": gym.spaces.Box(0, 9, (2, 3), np.uint8),
            "exact": gym.spaces.Box(0, 1, (1,), np.float64),
            "rest": gym.spaces.Tuple((gym.spaces.Discrete(5, start=-2),
                gym.spaces.MultiBinary([2, 1]), gym.spaces.MultiDiscrete([3, 4])))})''')
        flags = pb.Space(multi_binary=pb.MultiBinary(values=[True, False]))
        counts = pb.Space(multi_discrete=pb.MultiDiscrete(values=[2, 3]))
        step({"rest": (2**64 - 2, flags, counts), "grid": [1, 2, 3, 4, 5, 6], "exact": [0.1]})
    """)
    seen, _ = env.reset()
    assert seen in env.observation_space
    assert (seen["grid"].tolist(), seen["grid"].dtype) == ([[1, 2, 3], [4, 5, 6]], np.uint8)
    assert seen["exact"].tolist() == [0.1]
    assert [part.tolist() for part in seen["rest"]] == [-2, [[1], [0]], [2, 3]]


def test_every_space_goes_back_with_no_serializer(simulation):
    env = simulation.env("""
        init(actions='''gym.spaces.Dict(power=gym.spaces.Box(0, 9, (2, 2)),
            rest=gym.spaces.Tuple((gym.spaces.Discrete(2), gym.spaces.Discrete(3, start=-1),
                gym.spaces.MultiBinary(2), gym.spaces.MultiDiscrete([3, 4]))))''')
        step([0])
        shutdown()
    """)
    env.reset()
    with pytest.raises(cb.InvalidAction, match=r"action\['power'\] has shape \(4,\)"):
        env.step({"power": [1, 2, 3, 4], "rest": (0, 0, [0, 0], [0, 0])})
    env.step({"power": [[1, 2.5], [3, 4]], "rest": (0, -1, [0, 1], [2, 3])})
    rest = [0, 2**64 - 1, {"multi_binary": [False, True]}, {"multi_discrete": [2, 3]}]
    assert simulation.notes == [{"power": {"box": [1, 2.5, 3, 4]}, "rest": {"tuple": rest}}]


SPEED = "init('gym.spaces.Dict(speed=gym.spaces.Box(0, 50, (2,)), lane=gym.spaces.Discrete(3))')\n"


@pytest.mark.parametrize(
    ("observation", "text"),
    [
        ("{'lane': 0, 'speed': [1, 2, 3]}", r"\['speed'\] is \[1.0, 2.0, 3.0\] .*expected 2"),
        ("{'lane': 0, 'speed': [1, float('nan')]}", r"\['speed'\]\[1\] is NaN"),
        ("{'lane': [0.5], 'speed': [1, 2]}", r"\['lane'\] is 0.5, expected an integer"),
        ("{'lane': 0, 'sped': [1, 2]}", r"dict with \['lane', 'sped'\], expected.*'speed'"),
    ],
)
def test_an_observation_that_does_not_fit_names_the_field_and_value(simulation, observation, text):
    with pytest.raises(cb.ProtocolError, match=text):
        simulation.env(f"{SPEED}step({observation})").reset()


def test_a_value_out_of_bounds_is_named_once_and_passed_on(simulation):
    env = simulation.env(f"{SPEED}for _ in 'ab': step(dict(lane=0, speed=[1, 51.5]))\nshutdown()")
    with pytest.warns(cb.CosimWarning, match=r"\['speed'\]\[1\] of node is 51.5, expected 0") as w:
        assert play(env)[1][0]["speed"][1] == 51.5
    assert len(w) == 1


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("init('os.getcwd()')", "observation_space 'os.getcwd..' is refused: os.getcwd is not"),
        ("step([0])", "first message must be init, not step"),
        ("init()\nsend(b'\\xff')", "1 bytes that are no veins-gym request"),
        ("init()\ninit(actions='gym.spaces.Discrete(2)')", "second init, with other spaces"),
        ("init()\nstep([0])\nstep([0], float('nan'))", r"reward of node is \[nan\]"),
    ],
)
def test_a_breach_of_the_protocol_is_named(simulation, body, text):
    with pytest.raises(cb.ProtocolError, match=text):
        play(simulation.env(body))


def test_episodes_get_different_seeds_unless_one_is_asked_for(simulation):
    env = simulation.env("note(SEED)\ninit()\nstep([0])\nshutdown()")
    for seed in (None, None, 7, None, 7, None):
        play(env, seed=seed)
    seeds = simulation.notes[::2]
    assert len(set(seeds[:4])) == 4
    assert seeds[2] == 7
    assert seeds[4:] == seeds[2:4]


@pytest.mark.parametrize("late", [False, True])
def test_a_simulator_started_by_hand_connects_before_or_after_the_agent(simulation, late):
    simulation.write("""
        socket.send(opening())
        print(flush=True)
        socket.recv()
        step([4])
        step([5], 2.0)
        shutdown()
    """)
    with socket.socket() as reserved:
        # Bound but not listening: nobody else gets the port, and ZeroMQ may still bind it.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        if not late:
            process = simulation.start_by_hand(port)
            process.stdout.readline()
        env = VeinsEnv(run_veins=False, port=port)
    with env:
        space = in_thread(lambda: env.action_space)
        if late:
            process = simulation.start_by_hand(port)
        assert space.result(60).n == 8
        # Neither a seed nor a second reset may cost the only simulator that there is.
        env.reset(seed=3)
        assert [step[1] for step in play(env)] == [None, 2.0, 0.0]
        assert process.wait(60) == 0
        process = simulation.start_by_hand(port)
        assert len(play(env)) == 3
        assert process.wait(60) == 0


@pytest.mark.long
def test_the_silence_of_a_simulator_started_by_hand_is_a_clear_error(simulation):
    simulation.write("init()\nstep([0])\ntime.sleep(100)")
    with VeinsEnv(run_veins=False, port=0, timeout=1) as env:
        with pytest.raises(cb.SimulatorError, match=f":{env.bound_port} within 1 s .VeinsEnv's"):
            env.reset()
        simulation.write("socket.send(opening())\nprint(flush=True)\nsocket.recv()\ntime.sleep(99)")
        simulation.start_by_hand(env.bound_port).stdout.readline()
        with pytest.raises(cb.SimulatorError, match=r"silent for 1 s.*raise VeinsEnv's timeout$"):
            env.reset()


def test_a_refused_space_of_a_simulator_started_by_hand_is_an_error_at_once(simulation):
    simulation.write("init('range(3)')")
    with VeinsEnv(run_veins=False, port=0, timeout=-1) as env:
        simulation.start_by_hand(env.bound_port)
        with pytest.raises(cb.ProtocolError, match="range is not allowed"):
            env.reset()


ABORTS = "init()\nstep([7])\nprint('Socket operation on non-socket', file=sys.stderr)\nos.abort()"


def test_an_abort_is_reported_at_once_with_its_signal_and_output(simulation):
    # With no timeout, only noticing the death can end the step.
    with pytest.raises(cb.SimulatorError, match=r"(?s)SIGABRT.*Socket operation on non-socket"):
        play(simulation.env(ABORTS, timeout=None))


def test_an_abort_can_count_as_a_truncation(simulation):
    with pytest.warns(cb.CosimWarning, match="SIGABRT"):
        last = play(simulation.env(ABORTS, on_crash="truncate"))[-1]
    assert (last[0].tolist(), last[2], last[3], last[4]["crashed"]) == ([7], False, True, True)


def test_a_simulator_that_looks_at_sigterm_between_events_winds_up_in_order(simulation):
    env = simulation.env("""
        signals = []
        signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
        init()
        while not signals:
            step([0])
        step([0])
        shutdown()
        note("finished")
        sys.exit(2)
    """)
    env.reset()
    env.reset()
    env.close()
    assert simulation.notes.count("finished") == 2


@pytest.mark.long
def test_a_simulator_that_ignores_sigterm_is_ended_all_the_same(simulation, leftovers):
    body = "signal.signal(signal.SIGTERM, signal.SIG_IGN)\ninit()\nwhile True: step([0])"
    master = simulation.master(body, stop_timeout="200ms")
    master.reset()
    master.close()
    assert not leftovers()


def test_requests_after_the_goodbye_are_answered(simulation):
    env = simulation.env("init()\nstep([0])\nshutdown()\nstep([0])\nshutdown()\nnote('finished')")
    with pytest.warns(cb.CosimWarning, match="after its shutdown"):
        assert len(play(env)) == 2
    assert simulation.notes == [1, 0, "finished"]


def test_an_existing_serializer_gets_the_action_as_given_and_has_the_last_word(simulation):
    def serialize(action):
        reply = veinsgym_pb2.Reply()
        reply.action.box.values.extend(action)
        return reply.SerializeToString() if action else None

    env = simulation.env(action_serializer=serialize)
    env.reset()
    with pytest.raises(cb.InvalidAction, match="action_serializer returned None"):
        env.step([])
    env.step([0.15, 99])
    assert simulation.notes == [{"box": [0.15, 99]}]


def test_the_old_api_has_four_values_and_survives_close(simulation):
    with OldApi(simulation.env(SEEDED, shutdown="truncated")) as env:
        assert env.seed(42) == [42]
        assert env.reset().tolist() == [42]
        assert env.step(env.action_space.sample())[1:3] == (1.0, False)
        _, _, done, info = env.step(0)
        assert done and info["TimeLimit.truncated"]
        env.close()
        with pytest.raises(cb.UsageError, match="call reset"):
            env.step(0)
        assert env.reset(return_info=True)[1]["seed"] != 42


@pytest.mark.parametrize("shown", [False, True])
def test_output_is_shown_on_request(simulation, capfd, shown):
    play(simulation.env(f"print('Setting up network')\n{SEEDED}", print_veins_stdout=shown))
    assert ("Setting up network" in capfd.readouterr().out) == shown


def test_a_wrong_folder_is_named(tmp_path):
    with pytest.raises(cb.ScenarioError, match=r"scenario_dir is .*missing"):
        VeinsEnv(tmp_path / "missing")
    with VeinsEnv(tmp_path) as env, pytest.raises(cb.ScenarioError, match=r"there is no \./run"):
        env.reset()
