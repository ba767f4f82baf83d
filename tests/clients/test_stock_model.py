"""A model that is written as OMNeT++'s samples are, and was built without us, runs as it is."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.agents import play_group
from support.ready import rewards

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


def test_an_override_for_a_module_that_may_be_absent_is_only_warned_about(load):
    with pytest.warns(cb.CosimWarning, match="matched no parameter"):
        episode(load(parameters={"*.spare[*].work": "1s"}))


def test_a_warm_up_that_outlasts_the_run_is_named(load):
    with pytest.raises(cb.SimulatorError, match="warmup-period is 5 s and sim-time-limit is 3 s"):
        episode(load("warmup-period = 5s"))
