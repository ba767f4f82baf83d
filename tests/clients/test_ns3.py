"""The client within builds that are not ours: ns-3's own, and one with another protobuf."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.cli import ROOT, rows
from support.pages import shell

import cosimbridge as cb
from cosimbridge.onboarding.sdk import compile_flags

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


@pytest.mark.parametrize(("compiler", "added"), [("c++", []), ("c++ -std=c++14", ["-std=c++17"])])
def test_a_standard_is_named_only_to_a_compiler_that_is_behind(compiler, added, monkeypatch):
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    monkeypatch.setenv("CXX", compiler if added else f"{compiler} -std=c++20")
    assert compile_flags(Path("/sdk")).split() == [*added, "-I/sdk/include"]


@pytest.mark.parametrize("name", ["libprotobuf.so.99", "libwith-its-own-copy.so"])
def test_a_crash_with_a_second_protobuf_names_both(ns3, case, tmp_path, monkeypatch, name):
    """It stands for a real one: it has the symbols of ours, and they do something else."""
    (tmp_path / "other.cc").write_text("""
        extern "C" int puts(const char*);
        namespace google::protobuf { void ShutdownProtobufLibrary() {} }
        extern "C" int connect(int, const void*, unsigned)
        {
            for (int line = 0; line < 30; ++line) puts("other output");
            __builtin_trap();
        }
    """)
    subprocess.run(["c++", "-shared", "-fPIC", "other.cc", "-o", name], cwd=tmp_path, check=True)
    master = case("ns3", "ends", command=f"env LD_PRELOAD={tmp_path / name} stdbuf -oL ./model")
    with pytest.raises(cb.SimulatorError, match=r"(?s)two protobufs.*other output") as caught:
        with pytest.warns(cb.CosimWarning, match="two protobufs"):
            master.reset()
    assert name in str(caught.value) and "/libprotobuf.so." in str(caught.value)


def test_the_client_links_the_protobuf_that_pkg_config_names(ns3_installed, tmp_path, monkeypatch):
    (tmp_path / "libprotobuf.so").touch()
    (tmp_path / "protobuf.pc").write_text(
        f"Name: protobuf\nDescription: another\nVersion: 3.99\nLibs: -L{tmp_path} -lprotobuf\n"
    )
    monkeypatch.setenv("PKG_CONFIG_PATH", str(tmp_path))
    words = ["cmake", "-S", ROOT / "simulator_side", "-B", "made", "-G", "Unix Makefiles"]
    subprocess.run(words, cwd=tmp_path, check=True)
    linked = (tmp_path / "made/client/CMakeFiles/cosimbridge.dir/link.txt").read_text()
    assert f"-rpath,{tmp_path}" in linked


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_program_in_scratch_trains_as_the_docs_say(sdk_home, examples, tmp_path):
    if not os.environ.get("COSIM_TEST_NS3"):
        pytest.skip("COSIM_TEST_NS3 names no configured ns-3")
    home = Path(os.environ["COSIM_TEST_NS3"])
    *files, command = examples
    (folder := home / "scratch/mine").mkdir()
    try:
        for name, text in zip(["mine.cc", "CMakeLists.txt", "scenario.ini"], files, strict=True):
            (folder / name).write_text(text)
        shell(home, f"{command.strip()} --seed 0 --out {tmp_path}/run")
    finally:
        shutil.rmtree(folder)
    episodes = rows(tmp_path / "run")
    assert [row["steps"] for row in episodes] == ["200"] * 5
    assert float(episodes[-1]["return"]) > 150
