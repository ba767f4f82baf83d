"""Rules 14 to 17: crashes, clean-up, and masters side by side."""

import ast
import os
import signal
import threading
from pathlib import Path

import psutil
import pytest
from support.agents import WAIT, eventually, in_thread, is_waiting, play, play_group, together
from support.models import ROUNDS
from support.processes import is_gone
from support.programs import run_program, start_program

import cosimbridge as cb
from cosimbridge.launch import process

# It fails in its first episode only.
CRASHING = """
    gym.declare("a, b", OBS, ACT)
    gym.decide_many({{"a": [1], "b": [2]}})
    gym.reward("a", 5)
    gym.alive()
    if gym.seed == 0:
        print("my last words")
        {}
    gym.end_episode()
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("os._exit(3)", "exited with status 3"),
        ("os._exit(0)", "exited with status 0 in mid-episode"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "killed by SIGKILL"),
        ("raise KeyError('lane')", "failed: KeyError: 'lane'"),
        ("gym.close(); sys.exit()", "without calling end_episode"),
        ("forever()", "silent for 3 s"),
        ("os.kill(os.getpid(), signal.SIGSTOP)", "silent for 3 s"),
    ],
)
def test_rule_14_a_crash_raises_once_in_each_playing_claim(master_of, claims, line, complaint):
    timeout = 3 if "silent" in complaint else 60
    master = claims(master_of(CRASHING.format(line), timeout=timeout))
    envs = [master.proxy("a"), master.proxy("b")]

    def agent(env):
        with pytest.raises(cb.SimulatorError, match=f"(?s){complaint}.*my last words"):
            play(env)
        with pytest.raises(cb.UsageError):
            env.step(0)
        return play(env)[-1][2]

    assert together(*[lambda env=env: agent(env) for env in envs]) == [True, True]


def test_rule_14_a_death_is_seen_though_a_child_lives_on_and_no_timeout_is_set(master_of, model):
    deaf = "import signal, time; signal.signal(15, signal.SIG_IGN); print(); time.sleep(99)"
    line = (
        f"child = subprocess.Popen([sys.executable, '-c', {deaf!r}], stdout=-1, "
        "start_new_session=True); child.stdout.readline(); note(child.pid); os._exit(1)"
    )
    with pytest.raises(cb.SimulatorError, match="status 1"):
        play_group(master_of(CRASHING.format(line), timeout="none"))
    assert is_gone(model.notes()[0])


def test_rule_14_a_death_while_the_agent_thinks(master_of, claims, model):
    env = claims(master_of(ROUNDS, before="note(os.getpid())")).proxy("n[0]")
    env.reset()
    os.kill(int(model.notes()[0]), signal.SIGKILL)
    eventually(lambda: is_gone(model.notes()[0]))
    with pytest.raises(cb.SimulatorError, match="SIGKILL"):
        env.step(0)


@pytest.mark.long
def test_rule_14_alive_keeps_a_busy_simulator_from_timing_out(master_of):
    body = CRASHING.format("[(time.sleep(0.1), gym.alive()) for _ in range(40)]")
    assert play_group(master_of(body, timeout=3))["a"][-1][2]


def test_rule_14_on_crash_truncate(master_of):
    master = master_of(CRASHING.format("os._exit(3)"), on_crash="truncate")
    with pytest.warns(cb.CosimWarning, match="status 3"):
        observation, reward, terminated, truncated, info = play_group(master)["a"][-1]
    assert (observation[0], reward, terminated, truncated) == (1, 5, False, True)
    assert info["crashed"] and info["stale_observation"]
    assert "crashed" not in play_group(master)["a"][-1][4]


@pytest.mark.long
@pytest.mark.parametrize("crashes", [2, 3])
def test_rule_14_a_crash_before_any_decision_is_relaunched(master_of, model, crashes):
    before = f"""
        note(os.environ["COSIM_SEED"])
        if len(Path("notes.txt").read_text().split()) <= {crashes}:
            sys.exit(7)
    """
    master = master_of(ROUNDS, seed=4, before=before, on_crash="truncate", max_crashes=2)
    with pytest.warns(cb.CosimWarning, match="launching again"):
        if crashes == 2:
            assert len(play_group(master)) == 4
        else:
            with pytest.raises(cb.SimulatorError, match=r"3 launches in a row.*status 7"):
                master.reset()
    assert model.notes()[:3] == ["4"] * 3


def test_rule_14_a_cause_is_shown_whole_though_a_help_text_follows(master_of):
    cause = f"Invalid command-line argument: --{'x' * 400}=1"
    with pytest.raises(cb.SimulatorError, match=cause):
        master_of(f"print('{cause}' + 30 * '\\nhelp')\nos._exit(1)").reset()


def test_rule_14_a_simulators_warnings_outlive_its_crash(master_of):
    line = "gym.result_dir.joinpath('warnings.txt').write_text('no such lane'); os._exit(3)"
    with pytest.warns(cb.CosimWarning, match="no such lane"):
        with pytest.raises(cb.SimulatorError, match="status 3"):
            play_group(master_of(CRASHING.format(line)))


def test_rule_14_a_bad_exit_after_a_proper_end_is_a_warning(master_of):
    with pytest.warns(cb.CosimWarning, match="status 9 after its episode had ended"):
        nodes = play_group(master_of(ROUNDS, after="sys.exit(9)"))
    assert all(steps[-1][2] for steps in nodes.values())


# It ignores SIGTERM, has a child that detaches and does too, and never ends.
STUBBORN = """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.run(["sh", "-c", "sleep 999 &"], start_new_session=True)
    gym.declare("a", OBS, ACT)
    gym.decide("a", [0])
    note("stuck")
    forever()
"""


@pytest.mark.long
@pytest.mark.parametrize("way", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_rule_15_nothing_outlives_a_master_that_is_signalled(model, leftovers, tmp_path, way):
    (temporary := tmp_path / "t").mkdir()
    body = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        master = cb.MasterEnv(scenario)
        master.reset()
        master.step({"a": 0})
    """
    environment = os.environ | {"TMPDIR": str(temporary)}
    with start_program(model(STUBBORN), body, env=environment) as program:
        eventually(model.notes)
        assert len(leftovers()) >= 4
        assert list(temporary.iterdir())
        program.send_signal(getattr(signal, way))
        program.communicate(timeout=WAIT)
    eventually(lambda: not leftovers())
    assert not list(temporary.iterdir())


@pytest.mark.long
def test_rule_15_close_twice_and_from_another_thread(master_of, model, leftovers):
    master = master_of(STUBBORN)
    call = in_thread(play, master.proxy("a"))
    eventually(lambda: model.notes() and is_waiting(call))
    together(master.close, master.close)
    assert not leftovers()
    with pytest.raises(cb.UsageError, match="master was closed"):
        call.result(WAIT)
    with pytest.raises(cb.UsageError, match="closed"):
        master.reset()


@pytest.mark.long
def test_rule_15_close_from_a_signal_handler(model):
    body = """
        master = cb.MasterEnv(scenario)
        signal.signal(signal.SIGTERM, lambda *_: master.close())
        master.reset()
        try:
            master.step({"a": 0})
        except cb.UsageError as error:
            print(error)
    """
    with start_program(model(STUBBORN), body) as program:
        eventually(model.notes)
        program.terminate()
        assert "master was closed" in program.communicate(timeout=WAIT)[0]


def test_rule_15_a_simulator_outlives_the_thread_that_launched_it(master_of):
    master = master_of(ROUNDS)
    launching = in_thread(lambda: master.nodes)
    launching.thread.join(WAIT)
    assert len(play_group(master)) == 4


def test_rule_15_a_master_that_is_dropped_closes(model, leftovers):
    cb.MasterEnv(model(ROUNDS)).reset()
    assert not leftovers()


def test_rule_15_the_library_installs_no_handler_and_starts_no_thread(master_of):
    def seen():
        return [signal.getsignal(n) for n in signal.valid_signals()], threading.active_count()

    before = seen()
    master_of(ROUNDS).reset()
    assert seen()[0] == before[0]
    assert seen()[1] <= before[1]


@pytest.mark.long
def test_a_master_can_be_used_again_after_ctrl_c(model):
    body = """
        with cb.MasterEnv(scenario, seed=0) as master:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            master.reset()
            try:
                master.step({"a": 0, "b": 0})
            except KeyboardInterrupt:
                master.reset()
                print(master.step({"a": 0, "b": 0})[1])
    """
    line = "import psutil; psutil.Process().parent().parent().send_signal(2); "
    scenario = model(CRASHING.format(line + "[gym.alive() for _ in iter(int, 1)]"))
    assert run_program(scenario, body).endswith("{'a': 5.0, 'b': 0.0}\n")


@pytest.mark.long
@pytest.mark.parametrize("address", [{}, {"address": "tcp://127.0.0.1:0"}])
def test_rule_16_masters_run_side_by_side(master_of, address):
    masters = [master_of(ROUNDS, seed=seed, **address) for seed in range(5)]
    episodes = together(*[lambda master=master: play_group(master) for master in masters])
    assert [len(episode["n[0]"]) for episode in episodes] == [4, 5, 6, 4, 5]


def test_rule_16_another_launchs_message_is_not_taken(master_of, model):
    before = """
        token, os.environ["COSIM_TOKEN"] = os.environ["COSIM_TOKEN"], "of another launch"
        try:
            GymConnection()
        except Exception as error:
            note(error)
        os.environ["COSIM_TOKEN"] = token
    """
    with pytest.warns(cb.CosimWarning, match="turned away"):
        assert len(play_group(master_of(ROUNDS, before=before))) == 4
    assert "waits for another launch" in model.notes()[0]


def test_rule_17_nothing_goes_to_eval_or_pickle():
    package, found = Path(cb.__file__).parent, []
    sources = list(package.rglob("*.py"))
    for path in sources:
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Name("eval" | "exec") | ast.Attribute(attr="recv_pyobj" | "read_pickle"):
                    found.append((path.name, node.lineno))
                case ast.alias(name) | ast.ImportFrom(str(name)) if "pickle" in name:
                    found.append((path.name, node.lineno))
                case ast.keyword("allow_pickle", ast.Constant(True)):
                    found.append((path.name, node.lineno))
    assert len(sources) > 40
    # Its two imports are for objects that a parent hands to its child, by no socket and no file.
    assert [name for name, _ in found] == ["objects.py"] * 2


@pytest.fixture
def without_prctl(tmp_path, monkeypatch):
    """Guardians find no such call in the C library, as on macOS."""
    script = tmp_path / "guardian.py"
    script.write_text(
        "import ctypes, runpy\nctypes.CDLL = lambda name: object()\n"
        f"runpy.run_path({process._GUARDIAN!r}, run_name='__main__')"
    )
    monkeypatch.setattr(process, "_GUARDIAN", str(script))


@pytest.mark.long
@pytest.mark.usefixtures("without_prctl")
@pytest.mark.parametrize("then", ["kill -KILL $$", "exec sleep 999"], ids=["dead", "alive"])
def test_rule_15_without_prctl_the_orphans_of_a_command_end_too(tmp_path, leftovers, then):
    script = f"(trap '' TERM; sleep 999 & echo $! >orphan.new); mv orphan.new orphan; {then}"
    tree = process.Process(["sh", "-c", script], folder=tmp_path)
    try:
        eventually((tmp_path / "orphan").exists)
        orphan = psutil.Process(int((tmp_path / "orphan").read_text()))
        assert "kill" not in then or tree.wait(WAIT)
        assert orphan not in psutil.Process(tree._guardian.pid).children()
    finally:
        tree.close()
    eventually(lambda: is_gone(orphan.pid) and not leftovers(), 10)
