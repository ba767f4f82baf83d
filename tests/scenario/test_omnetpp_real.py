"""A real OMNeT++ model plays the same with a line in its ini file as with that line pasted."""

import re
import shutil
import subprocess

import pytest
from support import native
from support.cli import cosim

import cosimbridge as cb
from cosimbridge.launch.kinds import load_launcher
from cosimbridge.launch.kinds.base import Launch

pytestmark = pytest.mark.timeout(600)

BUSY = "*.road.arrivalRate = 0.9Hz"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not shutil.which("opp_run"):
        pytest.skip("opp_run is not on the PATH; source OMNeT++'s setenv to run these")
    folder = tmp_path_factory.mktemp("real")
    cosim(folder, "init", "p", "--kind", "omnetpp")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COSIM_SDK_HOME", native.HOME["COSIM_SDK_HOME"])
        with cb.MasterEnv(folder / "p") as master:
            assert master.nodes
    return folder / "p"


@pytest.fixture
def load(built, tmp_path):
    """The model is in a folder with a space, behind a script as the IDE writes it."""
    home = shutil.copytree(built, tmp_path / "my model", symlinks=True)
    (home / "run").write_text("#!/bin/sh\nbuild/model $*\n")
    (home / "run").chmod(0o755)
    plain = (built / "omnetpp.ini").read_text().replace("60s", "5s")

    def make(parameters="", *overrides, ini="", name="omnetpp.ini"):
        (home / name).write_text(f"{plain}\n{ini}\n")
        head = f"[simulator]\nkind = omnetpp\nini = {name}\n[simulator.parameters]\n"
        (home / "s.ini").write_text(head + parameters)
        return cb.Scenario.load(home / "s.ini", overrides)

    return make


def decisions(scenario, seed=1, output=None, **options):
    with cb.MasterEnv(scenario, seed, output=output) as master:
        master.reset(options=options)
        count = 0
        while not master.episode_over:
            count += len(master.due)
            master.step(dict.fromkeys(master.due))
    return count


def test_pasted_lines_mean_what_they_mean_in_the_ini_file(load):
    calm, right = "**.arrivalRate = 0.4Hz", decisions(load(ini=BUSY))
    assert decisions(load(calm)) != right
    assert decisions(load(calm, f"simulator.parameters.{BUSY}")) == right
    for lines in (
        f"{BUSY}\n{calm}",
        "**.arrivalRate = ${load = 0.9}Hz",
        "**.arrivalRate =\n 0.9 Hz",
    ):
        assert decisions(load(lines, "simulator.config=A", ini=f"[Config A]\n{calm}")) == right
    assert decisions(load(BUSY, name="my own.ini", ini=calm)) == right
    with pytest.raises(cb.SimulatorError, match="No such config: Typo"):
        decisions(load("**.arrivalRate = 0.9 Hz", "simulator.config=Typo"))


@pytest.mark.parametrize("script", ["$*", "omnetpp.ini $*", "-f omnetpp.ini $*"])
def test_the_launch_of_veins_gym_keeps_the_order_whatever_the_script_names(load, tmp_path, script):
    def fingerprint(parameters, ini):
        folder = load(ini=f"fingerprint = 0000-0000/t\n[Config A]\n{ini}").folder
        (folder / "run").write_text(f"#!/bin/sh\nbuild/model {script}\n")
        simulator = {"kind": "veins-gym", "config": "A"}
        sections = {"simulator": simulator, "simulator.parameters": parameters}
        kind = load_launcher(cb.Scenario.from_dict(sections, folder))
        words = kind.prepare(Launch("tcp://127.0.0.1:1", "token", 1, tmp_path)).words
        said = subprocess.run(words, cwd=folder, capture_output=True, text=True).stdout
        return re.findall(r"calculated: \S+", said)

    calm, pasted = (
        "**.arrivalRate = 0.4Hz",
        {"*.road.arrivalRate": "0.9Hz", "**.arrivalRate": "1Hz"},
    )
    assert fingerprint(pasted, calm) == fingerprint({}, BUSY) != fingerprint({}, calm)


def test_a_pinned_generator_gives_way(load):
    with pytest.warns(cb.CosimWarning, match="seed-0-mt"):
        pinned = [decisions(load(ini="seed-0-mt = 77"), seed) for seed in (1, 2)]
    assert pinned == [decisions(load(), seed) for seed in (1, 2)] != pinned[::-1]


def test_result_files_are_in_the_episodes_folder(load, tmp_path):
    ini = (
        "output-scalar-file = out/${configname}.sca\nrecord-eventlog = true\neventlog-file = e.elog"
    )
    decisions(scenario := load(ini=ini), output=tmp_path / "first try")
    assert {"General.sca", "e.elog"} <= {path.name for path in tmp_path.glob("first try/*/*")}
    assert not (scenario.folder / "out").exists()


def test_runs_become_conditions(load):
    ini, right = "*.road.arrivalRate = ${load = 0.2, 0.4, 0.9}Hz", decisions(load(ini=BUSY))
    with pytest.warns(cb.CosimWarning, match="each value of load, and only run 0"):
        decisions(load(ini=ini))
    for run in ("1..2", "$load > 0.3"):
        with cb.MasterEnv(load("", f"simulator.run={run}", ini=ini)) as master:
            assert master.conditions() == ("load=0.4", "load=0.9")
    assert decisions(load(ini, "simulator.run=all"), condition="load=0.9") == right
    for run, complaint in (("0..5", "out of range"), ("$load > 1", "matches no run")):
        with pytest.raises(cb.ScenarioError, match=complaint):
            cb.MasterEnv(load("", f"simulator.run={run}", ini=ini))


def test_the_command_after_a_crash_plays_the_same_events(load):
    scenario = load("*.road.arrivalRate = 0.9 Hz\nfingerprint = 0000-0000/t")
    (scenario.folder / "run").write_text("#!/bin/sh\nbuild/model $* | grep calculated\nexit 3\n")
    said = []
    for seed in (5, 6):
        with pytest.warns(cb.CosimWarning, match="Its command") as caught:
            decisions(scenario, seed)
        said.append(str(caught[0].message))
    command = said[0].partition("Its command: ")[2].splitlines()[0]
    again = subprocess.run(command, shell=True, capture_output=True, text=True).stdout.strip()
    assert [again in text for text in said] == [True, False]
