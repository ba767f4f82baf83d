"""A model that is written as OMNeT++'s samples are, and was built without us, runs as it is."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support.agents import play_group
from support.cli import cosim, rows
from support.exports import figures_of_test, printed_figures
from support.ready import rewards, seen

import cosimbridge as cb

pytestmark = [pytest.mark.long, pytest.mark.timeout(600), pytest.mark.usefixtures("sdk_home")]


@pytest.fixture(scope="module")
def built(tmp_path_factory, omnetpp_installed):
    """Its code is a library in a project beside it, whose root package has a @namespace."""
    if "Version: 5" in subprocess.check_output(["opp_run", "-v"], text=True):
        pytest.skip("GymNodes needs OMNeT++ 6")
    folder = tmp_path_factory.mktemp("stock")
    shutil.copytree(Path(__file__).parent / "stock", folder, dirs_exist_ok=True)
    script = "opp_makemake -f -s -o servers && make MODE=release"
    subprocess.run(script, shell=True, cwd=folder / "servers", check=True)
    return folder


@pytest.fixture
def load(built, tmp_path):
    """The scenario of a copy, with more lines in its config and in [simulator.parameters]."""
    home = shutil.copytree(built, tmp_path / "stock") / "model"
    plain = (home / "omnetpp.ini").read_text()

    def make(ini="", parameters=None, **keys):
        (home / "omnetpp.ini").write_text(f"{plain}{ini}\n")
        simulator = {"kind": "omnetpp", "config": "Learn"} | keys
        sections = {"simulator": simulator, "simulator.parameters": parameters or {}}
        return cb.Scenario.from_dict(sections, home)

    return make


def episode(scenario, seed=0):
    with cb.MasterEnv(scenario, seed) as master:
        return play_group(master, 0)["server"]


def times(steps):
    return [step[4]["sim_time"] for step in steps]


def test_it_needs_only_ini_lines_and_still_runs_alone(load):
    steps = episode(scenario := load())
    assert (times(steps), rewards(steps)) == ([1, 2, 3], [2, 2])
    for config in ("Alone", "Learn"):
        alone = ["opp_run", "-l", "../servers/servers", "-u", "Cmdenv", "-c", config]
        subprocess.run(alone, cwd=scenario.folder, check=True)


def test_the_ides_list_of_projects_names_the_library_too(load):
    folder = (scenario := load()).folder
    ini = folder / "omnetpp.ini"
    ini.write_text(ini.read_text().replace("ned-path = .;../servers\n", ""))
    (folder / ".project").write_text("<projects>\n<project>servers</project>\n</projects>")
    assert rewards(episode(scenario)) == [2, 2]


@pytest.mark.parametrize(
    ("ini", "expected"),
    [
        ("**.address = 7\n**.startTime = 1.25s", [1, 2, 3]),
        ("**.startTime = 0.1s\n*.nodes.startTime = 0.5s", [1.5, 2.5, 3]),
        ("**.interval = 2s", [2, 3]),  # The model has no parameter of this name.
    ],
)
def test_its_own_wildcard_lines_do_not_reach_our_modules(load, ini, expected):
    assert times(episode(load(ini))) == expected


def test_a_second_group_of_lines_adds_a_second_module(load):
    ini = '*.spares = 2\n*.figures.metrics = {jobs: "count(spare[*].done)"}'
    with cb.MasterEnv(load(ini), 0) as master:
        play_group(master, 0)
    assert master.metrics[""]["jobs"].last == 12


@pytest.mark.parametrize(
    ("key", "said"),
    [("*.server.wrok", "no NED type has a parameter wrok"), ("*.sevrer.work", "is called sevrer")],
)
def test_a_misspelt_override_gives_no_result(load, key, said):
    with pytest.raises(cb.SimulatorError, match=said):
        episode(load(parameters={key: "1s"}))


@pytest.mark.parametrize("key", ["*.nodes.work", "**.nodes.actionDelai"])
def test_a_line_for_no_parameter_of_ours_gives_no_result(load, key):
    with pytest.raises(cb.SimulatorError, match="has no effect; GymNodes has: actionDelay"):
        episode(load(f"{key} = 1s"))


def test_an_override_for_a_module_that_may_be_absent_is_only_warned_about(load):
    with pytest.warns(cb.CosimWarning, match="matched no parameter"):
        episode(load(parameters={"*.spare[*].work": "1s"}))


def test_a_warm_up_that_outlasts_the_run_is_named(load):
    with pytest.raises(cb.SimulatorError, match="warmup-period is 5 s and sim-time-limit is 3 s"):
        episode(load("warmup-period = 5s"))


@pytest.mark.filterwarnings("ignore:.*the episode's seed is used instead")
@pytest.mark.parametrize(
    "ini",
    [
        "seed-{0-9}-mt = 5",
        "seed-?-mt = ${repetition}",
        "seed-1-mt = 5",
        'rng-class = "cLCG32"',
    ],
)
def test_all_that_it_draws_follows_the_seed(load, ini):
    scenario = load(f"repeat = 4\n**.seed = 3 * ${{repetition}}\n{ini}")
    a, again, b = (seen(episode(scenario, 2**30 + i))[:4] for i in (0, 0, 256))
    assert a == again
    assert all(one != other for one, other in zip(a, b, strict=True))


def test_a_seed_that_the_ini_file_fixes_above_a_counter_stays(load):
    scenario = load("*.server.seed = 4\n**.seed = ${repetition}")
    assert seen(episode(scenario, 9))[3] == [4, 4, 4]


@pytest.mark.parametrize(("run", "traces"), [(0, [10, 11, 12]), (3, [20, 21, 22]), (4, [21] * 3)])
def test_episodes_go_through_the_repetitions_of_their_run(load, run, traces):
    scenario = load("repeat = 3\n**.trace = ${base = 10, 20} + ${repetition}", run=run)
    assert [seen(episode(scenario, seed))[4][0] for seed in (30, 31, 32)] == traces


@pytest.mark.parametrize("limit", ["real-time-limit = 0.05s", "cpu-time-limit = 1ms"])
def test_the_wall_clock_ends_no_episode(load, limit):
    def play_slowly(config):
        own = f"{limit}\n**.work = 0.125ms"
        lines = f"{own}\n[Config Open]\nextends = Endless\n{own}"
        with cb.MasterEnv(load(lines, config=config), 0) as master:
            master.reset()
            time.sleep(0.1)  # The agent thinks.
            while not master.episode_over:
                infos = master.step({"server": None})[4]
        return infos["server"]["sim_time"]

    assert play_slowly("Learn") == 3
    with pytest.raises(cb.SimulatorError, match=f"{limit.split()[0]} ended the episode"):
        play_slowly("Open")


def test_lines_keep_their_meaning_in_a_read_only_folder(load, monkeypatch):
    lines = {"*.server.trace": "1", "**.trace": "${n = 2}", "**.settings": 'xmldoc("my.xml")'}
    (folder := load().folder).joinpath("my.xml").write_text("<mine/>")
    monkeypatch.setattr("secrets.token_hex", lambda *_: "token")
    (folder / ".cosim-token.ini").mkdir()  # Unlike permissions, this stops root too.
    assert seen(episode(load(parameters=lines)))[4] == [1, 1, 1]


def test_check_names_a_trigger_that_never_fires(load):
    folder = load('*.nodes.interval = 0s\n*.nodes.trigger = "never"').folder
    words = "check", "omnetpp.ini", "--config=Learn", "--set=simulator.max_absences=2"
    assert "check its interval, trigger" in cosim(folder, *words, status=1).stdout


def test_the_command_that_export_prints_plays_the_test_with_no_python(load):
    folder = load('*.nodes.reward = "count(done) + sum(first) + seed / 1e9"').folder
    (folder / "s.ini").write_text(
        "[simulator]\nkind = omnetpp\nconfig = Learn\n"
        "[simulator.parameters]\nsim-time-limit = 9 s\n**.seed = ${repetition}\n"
        "[agent.a]\nnodes = server\npolicy = q-learning\n[run]\nseed = 0\neval_episodes = 0\n"
    )
    cosim(folder, "run", "s.ini", "--episodes=1", "--out=trained")
    cosim(folder, "run", "--test", "--recover-from=trained", "--episodes=1", "--out=tested")
    command = cosim(folder, "export", "trained", "--out=my policy").stdout.splitlines()[-1]
    bare = {"PATH": os.devnull}
    done = subprocess.run(command, shell=True, cwd="/", env=bare, capture_output=True, text=True)
    assert "took 8 of 8 decisions" in done.stderr
    assert [printed_figures(done.stderr)] == list(figures_of_test(folder / "tested").values())
    without_us = re.sub(r"-l \S+libcosimbridge-omnetpp.so", "", command)
    done = subprocess.run(without_us, shell=True, capture_output=True, text=True)
    assert done.returncode
    assert "option: cosim-policy" in done.stdout + done.stderr


def test_a_policy_for_a_config_with_no_hosts_is_refused(load):
    with pytest.raises(cb.SimulatorError, match="cosim-policy has no effect"):
        episode(load(parameters={"cosim-policy": "p.cosim"}, config="Alone"))


def test_metrics_need_no_hosts(load):
    ini = 'warmup-period = 1s\n*.nodes.metrics = {n: "count(server.done)"}'
    folder = load(f"[Config Only]\nextends = Alone\n{ini}").folder
    cosim(folder, "run", "omnetpp.ini", "--config=Only", "--policy=simulator", "--out=a")
    assert {(row["name"], float(row["mean"])) for row in rows(folder / "a", "metrics")} == {
        ("n", 4)
    }


def test_a_long_error_keeps_its_end(load):
    with pytest.raises(cb.SimulatorError, match="it has: done, first, never, plain, second"):
        episode(load(f'*.nodes.reward = "count({"x" * 300})"'))


def test_a_project_that_has_lost_the_ides_files_runs_by_its_script(load):
    root = load().folder.parent
    (root / "servers").rename(root / "src")
    home = (root / "model").rename(root / "runs here")
    ini = home / "omnetpp.ini"
    ini.write_text(ini.read_text().replace("ned-path = .;../servers\n", ""))
    (home / "run").write_text("#!/bin/sh\nopp_run -l ../src/servers -n .:../src $*\n")
    (home / "run").chmod(0o755)
    sections = {"simulator": {"kind": "omnetpp", "config": "Learn"}}
    assert rewards(episode(cb.Scenario.from_dict(sections, home))) == [2, 2]
