"""SUMO's seed, the tutorial, and the study of traffic densities. SUMO runs only confined."""

import re
import shutil
import subprocess

import pytest
from support import native
from support.cli import COSIM, cosim, record, rows
from support.confined import run_confined
from support.needs import need_modules
from support.pages import SHELL, changed, commands
from support.results import assert_agreement

import cosimbridge as cb

pytestmark = [pytest.mark.long, pytest.mark.timeout(600), pytest.mark.usefixtures("sdk_home")]

ONE_SHORT_EPISODE = [
    "--episodes=1",
    "--seed=77",
    "--set=run.eval_episodes=0",
    "--set=run.baselines=none",
    "--set=simulator.parameters.sim-time-limit=102s",
]

# Stands between Veins and SUMO, and notes the seed that SUMO is started with.
SUMO = """#!/bin/sh
echo "$@" | grep -o -- '--seed [0-9]*' >> seeds.txt
exec sumo "$@"
"""


@pytest.fixture
def project(veins, tmp_path):
    shutil.copytree(veins, tmp_path, dirs_exist_ok=True, symlinks=True)
    (tmp_path / "noting-sumo").write_text(SUMO)
    (tmp_path / "noting-sumo").chmod(0o755)
    with (tmp_path / "omnetpp.ini").open("a") as ini:
        ini.write('*.manager.command = "./noting-sumo"\n*.manager.seed = 3\n')
    return tmp_path


def run(project, *parameters):
    keys = [f"--set=simulator.parameters.{line}" for line in parameters]
    return [*COSIM, "run", project / "scenario.ini", *ONE_SHORT_EPISODE, *keys, "--out=a"]


def seeds(project):
    return [int(seed) for seed in re.findall(r"\d+", (project / "seeds.txt").read_text())]


@pytest.mark.parametrize(
    ("override", "seed", "warning"),
    [
        ("*.rsu[*].appl.seed=5", 77, "matched no parameter"),
        ("*.manager.seed=5", 5, ""),
        ("**.seed=5", 5, "also sets Beacons.manager.seed"),
    ],
)
def test_only_an_override_of_the_managers_seed_replaces_the_episodes(
    project, override, seed, warning
):
    run_confined(run(project, override), cwd=project)
    assert seeds(project) == [seed]
    said = " ".join(record(project / "a")["warnings"])
    assert warning in said
    assert ("SUMO" in said) == (override == "**.seed=5")


def test_a_command_line_with_no_seed_gets_the_episodes(project):
    line = '*.manager.commandLine="$command --remote-port $port -c $configFile"'
    run_confined(run(project, line), cwd=project)
    assert seeds(project) == [77]


def test_a_sumo_config_cannot_beat_the_seed(project):
    def figures():
        run_confined([*run(project), "--overwrite"], cwd=project)
        return [(row["node"], row["return"]) for row in rows(project / "a")]

    plain, config = figures(), project / "road.sumocfg"
    options = '<random value="true"/><seed value="1"/></configuration>'
    config.write_text(changed(config.read_text(), {"</configuration>": options}))
    assert figures() == plain


@pytest.mark.slow  # Veins and its daemon each try for many seconds.
@pytest.mark.parametrize(
    ("daemon", "said"), [("true", "Start the daemon"), ("veins_launchd", "road.rou.xml")]
)
def test_the_error_says_why_the_daemon_gave_no_sumo(project, veins_installed, daemon, said):
    """The launch file forgets the routes."""
    files = '<copy file="road.net.xml"/><copy file="road.sumocfg" type="config"/>'
    shutil.copy(project / "build/road.net.xml", project)
    config = project / "road.sumocfg"
    config.write_text(changed(config.read_text(), {"build/": ""}))
    (project / "launch.xml").write_text(f"<launch>{files}</launch>")
    ned, ini = project / "src/Beacons.ned", project / "omnetpp.ini"
    ned.write_text(changed(ned.read_text(), {"ManagerForker": "ManagerLaunchd"}))
    ini.write_text(ini.read_text() + '*.manager.launchConfig = xmldoc("launch.xml")\n')
    script = f'PATH="$PATH:{veins_installed}/bin"; {daemon} & trap "kill $! || true" EXIT; ! "$@"'
    error = run_confined(["sh", "-c", script, "sh", *run(project)], cwd=project)
    assert said in error.rpartition("Beacons.manager")[2]


def test_a_makefrag_brings_veins(veins_installed, tmp_path):
    (src := tmp_path / "src").mkdir()
    (src / "App.cc").write_text('#include "veins/veins.h"\n')
    cosim(tmp_path, "sdk", "--makefrag=src", "--veins")
    subprocess.run(["opp_makemake", "-f", "-o", "model"], cwd=src, check=True)
    goal = ["--eval", ".SECONDEXPANSION:", "--eval", "one: $$O/App.o; @echo $(LIBS)", "one"]
    assert "-lveins" in native.make(src, "MODE=release", *goal)


@pytest.mark.parametrize(("overrides", "seed"), [([], 77), (["*.manager.seed=5"], 5)])
def test_the_command_shown_after_a_crash_gives_sumo_the_same_seed(project, overrides, seed):
    failing = ["sh", "-c", '! "$@"', "sh"]
    said = run_confined([*failing, *run(project, "**.beaconSize=-1B", *overrides)], cwd=project)
    command = re.search(r"Its command: (.*)", said)[1]
    assert "Error" in run_confined([*failing, "sh", "-c", command], cwd=project)
    assert seeds(project) == [seed, seed]


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_one_federated_policy_trains_in_three_densities_and_is_tested_in_a_fourth(
    veins_installed, tmp_path, examples
):
    need_modules("pandas", "matplotlib")
    (script,) = examples
    run_confined([*SHELL, script], cwd=tmp_path, timeout=1400)
    trained, tested = cb.load_run(tmp_path / "trained"), cb.load_run(tmp_path / "tested")
    assert set(trained.episodes["condition"]) == {"light", "medium", "heavy"}
    assert set(trained.rounds.query("status == 'merged'")["client"]) == {
        f"rsu[{i}]" for i in range(3)
    }
    cars = tested.episodes.query("declared == 'car[*]'").groupby("condition").size()
    assert 3 * cars["light"] < 2 * cars["medium"] < 2 * cars["unseen"] < 2 * cars["heavy"]
    rsus = tested.episodes.query("agent == 'rsus'")
    returns = rsus.groupby(["condition", "baseline"])["return"].sum()
    page = (tmp_path / "tested/report/report.html").read_text()
    for condition in cars.index:
        assert returns[condition, ""] > returns[condition, "random"]
        assert f">{condition}<" in page
    assert_agreement(tested)


def test_the_veins_tutorial(veins_installed, tmp_path, examples):
    need_modules("pandas", "matplotlib")
    install, init, check, federation, train, draw = examples
    assert "pip install '.[report]'" in install  # test_installed.py has the fresh environments.
    train = changed(
        train, {"eval_episodes=10": "eval_episodes=1 --episodes 2 --set run.baselines=simulator"}
    )
    steps = [commands(init), commands(check), f"echo '{federation}' >> scenario.ini"]
    script = "\n".join([*steps, commands(train), commands(draw)])
    assert "No problems" in run_confined([*SHELL, script], cwd=tmp_path, timeout=550)
    run = cb.load_run(tmp_path / "beacons/together")
    assert list(run.rounds["status"]) == ["merged"] * 6
    # Each RSU gets an equal share of all scores.
    returns = run.episodes.query("agent == 'rsus'").groupby("episode")["return"]
    assert (returns.max() - returns.min()).max() < 1e-9 < returns.min().min()
    assert (tmp_path / "beacons/together/report/learning.png").exists()
