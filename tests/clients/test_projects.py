"""What `cosim init --kind` writes builds and runs, and the SDK fits other builds."""

import os
import subprocess

import pytest
from support import native
from support.cli import COSIM, cosim, rows, trained_and_random
from support.confined import run_confined

from cosimbridge.launch.sdk import write_makefrag

pytestmark = [pytest.mark.timeout(600), pytest.mark.usefixtures("sdk_home")]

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


def test_doctor_and_sdk_say_how_to_get_what_is_missing(tmp_path):
    bare = {**os.environ, "PATH": str(tmp_path), "VEINS_ROOT": ""}
    said = cosim(tmp_path, "doctor", env=bare).stdout
    assert "missing; install it (https://omnetpp.org" in said
    assert "apt install g++ make cmake" in cosim(tmp_path, "sdk", status=1, env=bare).stderr
