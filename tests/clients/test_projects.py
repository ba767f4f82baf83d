"""What `cosim init --kind` writes builds and runs, and the SDK fits other builds."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import native
from support.cli import COSIM, cosim, rows, trained_and_random
from support.confined import run_confined
from support.results import assert_agreement

import cosimbridge as cb
from cosimbridge.cli import doctor
from cosimbridge.onboarding.sdk import write_makefrag

pytestmark = [pytest.mark.long, pytest.mark.timeout(600), pytest.mark.usefixtures("sdk_home")]

SHORT = ["--episodes=2", "--set=run.eval_episodes=0", "--set=run.baselines=none"]


def run(folder, kind, *words):
    if kind == "veins":  # SUMO listens on all interfaces.
        run_confined([*COSIM, "run", "p", *words], cwd=folder, timeout=550)
    else:
        cosim(folder, "run", "p", *words)


@pytest.mark.parametrize("kind", ["ns3", "omnetpp", "veins"])
def test_a_new_project_builds_and_one_seed_gives_one_table(request, tmp_path, kind):
    request.getfixturevalue(f"{kind}_installed")
    cosim(tmp_path, "init", "p", "--kind", kind)
    short = [*SHORT, "--set=simulator.parameters.duration=0.3"] if kind == "ns3" else SHORT
    run(tmp_path, kind, *short, "--out=a")
    run(
        tmp_path, kind, *short, "--out=b", "--set=simulator.standby=yes", "--set=simulator.link=zmq"
    )
    for table in ("episodes", "metrics"):
        assert rows(tmp_path / "a", table) == rows(tmp_path / "b", table) != []
    lives = rows(tmp_path / "a")
    assert len({row["node"] for row in lives if row["policy"] == "actor-critic"}) >= 3
    if kind != "ns3":
        ends = {row["end"] for row in lives if row["declared"] == "car[*]"}
        assert {"terminated", "truncated"} <= ends
        assert_agreement(cb.load_run(tmp_path / "a"))
    else:
        keys = ["federation.period=0.4s", "simulator.parameters.duration=1.2", "run.episodes=1"]
        sets = [f"--set={key}" for key in keys]
        cosim(tmp_path, "run", "p/federation.ini", *SHORT[1:], *sets, "--out=c")
        fates = {(row["kind"], row["status"]) for row in rows(tmp_path / "c", "transfers")}
        assert {("update", "delivered"), ("model", "delivered")} <= fates
    native.make(tmp_path / "p", "clean")
    assert not (tmp_path / "p/build").exists()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ns3", "omnetpp", "veins"])
def test_trained_agents_beat_random_ones_on_unseen_seeds(request, tmp_path, kind):
    request.getfixturevalue(f"{kind}_installed")
    cosim(tmp_path, "init", "p", "--kind", kind)
    run(tmp_path, kind, "--out=a")
    trained, chance = trained_and_random(tmp_path / "a")
    assert trained > chance


def test_an_omnetpp_ini_file_runs_with_no_scenario_file(omnetpp, tmp_path, monkeypatch):
    monkeypatch.setenv("CASE", "warm-up")
    ini = omnetpp / "omnetpp.ini"
    cosim(tmp_path, "run", ini, "--policy=random", "--config=WarmUp", "--nodes=n[0]", "--out=a")
    assert [(row["policy"], row["return"]) for row in rows(tmp_path / "a")] == [("random", "3.0")]


def test_cmake_finds_the_package_and_its_headers_need_no_other(cpp, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(m CXX)\nfind_package(cosimbridge REQUIRED)\n"
        "add_executable(m m.cc)\ntarget_link_libraries(m cosimbridge::cosimbridge)\n"
    )
    (tmp_path / "m.cc").write_text(
        "#include <cosimbridge/connection.h>\n#include <cosimbridge/layer.h>\n"
        "#if defined(ZMQ_VERSION) || defined(GOOGLE_PROTOBUF_VERSION)\n#error\n#endif\n"
        "int main() { return cosim::GymConnection().hasMaster(); }\n"
    )
    script = f"cmake -DCMAKE_PREFIX_PATH={native.sdk()} . && make && ./m"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)


def test_the_makefrag_keeps_the_users_lines(tmp_path):
    path = tmp_path / "makefrag"
    path.write_text("MINE = 1")
    write_makefrag(tmp_path, veins=True)
    path.write_text(path.read_text() + "MORE = 2\n")
    text = write_makefrag(tmp_path, veins=False).read_text()
    assert text.startswith("MINE = 1\n#")
    assert text.endswith("\nMORE = 2\n")
    assert (text.count("COSIM_SDK :="), text.count("Veins")) == (1, 0)


@pytest.mark.parametrize(
    ("before", "after", "standard"),
    [
        ("CXXFLAGS += -std=c++20", "", "c++20"),
        ("", "CXXFLAGS += -std=gnu++20", "gnu++20"),
        ("COPTS += -std=c++2a", "", "c++2a"),
        ("CFLAGS += -std=c++14", "", "c++17"),  # Our headers need that much.
        ("", "CFLAGS += -std=gnu++11", "gnu++17"),
    ],
)
def test_the_makefrag_keeps_a_projects_goal_and_any_standard_that_will_do(
    omnetpp_installed, tmp_path, before, after, standard
):
    (tmp_path / "Mine.cc").touch()
    goal = ".DEFAULT_GOAL := mine\nmine: all\n\techo my goal\n"
    (tmp_path / "makefrag").write_text(f"{goal}{before}\n")
    path = write_makefrag(tmp_path, veins=False)
    path.write_text(f"{path.read_text()}{after}\n")
    subprocess.run(["opp_makemake", "-o", "model"], cwd=tmp_path, check=True)
    planned = native.make(tmp_path, "--dry-run", "MODE=release").splitlines()
    compiled = [re.findall(r"-std=(\S+)", line)[-1] for line in planned if " -c " in line]
    assert len(compiled) >= 2
    assert set(compiled) == {standard}
    assert "echo my goal" in planned


def test_the_template_builds_messages_and_subfolders_once_and_cleans_up(areas, tmp_path):
    shutil.copytree(areas, tmp_path, dirs_exist_ok=True)
    assert " -c " not in native.make(tmp_path, "--dry-run")
    (tmp_path / "src/messages/Base.msg").touch()
    planned = native.make(tmp_path, "--dry-run")
    assert ("src/apps/App.cc" in planned, "src/Clerk.cc" in planned) == (True, False)

    def files(folder):
        return {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*")}

    native.make(tmp_path, "clean")
    assert files(tmp_path) == files(Path(__file__).with_name("areas")) | {"Makefile"}


@pytest.mark.parametrize(
    ("sumo", "stated", "newest", "said"),
    [
        ("1.22.0", None, 21, "1.22.0\n"),
        ("1.23.1", None, 21, "speaks TraCI 22, and Veins knows 18 to 21; put a SUMO before 1.23"),
        ("1.19.0", None, 20, "speaks TraCI 21, and Veins knows 18 to 20; put a SUMO before 1.19"),
        ("1.23.1", None, 22, "1.23.1\n"),
        ("2.5.0", 23, 22, "speaks TraCI 23, and Veins knows 18 to 22; put an earlier SUMO"),
        ("0.32.0", None, 21, "speaks TraCI 17, and Veins knows 18 to 21; put a later SUMO"),
    ],
)
def test_doctor_passes_only_a_sumo_that_the_installed_veins_accepts(
    tmp_path, monkeypatch, sumo, stated, newest, said
):
    files = {
        "bin/sumo": f"#!/bin/sh\necho Eclipse SUMO sumo Version {sumo}\n",
        "share/sumo/tools/traci/constants.py": f"TRACI_VERSION = {stated}\n" if stated else "",
        "src/veins/modules/mobility/traci/TraCICommandInterface.cc": "".join(
            f"    {{{n}, {{{n}, A, B, C}}}},\n" for n in range(18, newest + 1)
        ),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "bin/sumo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("VEINS_ROOT", str(tmp_path))
    assert said in CliRunner().invoke(doctor.command).output


def test_doctor_and_sdk_say_how_to_get_what_is_missing(tmp_path):
    bare = {**os.environ, "PATH": str(tmp_path), "VEINS_ROOT": ""}
    said = cosim(tmp_path, "doctor", env=bare).stdout
    assert "missing; install it (https://omnetpp.org" in said
    assert "apt install g++ make cmake" in cosim(tmp_path, "sdk", status=1, env=bare).stderr
    in_nix = bare | {"OPP_ENV_VERSION": "0.36.2", "NIX_BINTOOLS": "/nix/store/bintools"}
    said = cosim(tmp_path, "doctor", env=in_nix).stdout
    assert "opp_env shell --add-extra-nix-packages zeromq" in said and "apt " not in said
