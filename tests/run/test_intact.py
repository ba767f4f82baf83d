"""Each command that writes is made to fail, at its start and in its middle. Nothing is lost."""

import contextlib
import errno
import json
import os
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest
from support.cli import LEARNERS, SIGNS, cosim, record, rows, write_scenario
from support.needs import need_modules

import cosimbridge as cb
from cosimbridge.cli._main import cosim as commands
from cosimbridge.onboarding.sdk import build_once, write_makefrag
from cosimbridge.store.folder import RunFolder
from cosimbridge.store.report_files import PAGE, replacing_report

RUN = "[run]\nname = s\nseed = 0\nepisodes = 2\n"
# With a file `crash`, it ends in its second episode: by itself, or by killing its master.
MODEL = f"""
if Path("crash").exists() and (played := globals().get("played", 0) + 1) == 2:
    if Path("crash").read_text():
        import psutil
        psutil.Process().parent().parent().kill()
    os._exit(3)
{SIGNS}"""
BAD_POLICY = "class Bad:\n    def __init__(*_, **__): pass\n    def act(*_, **__): 1 / 0\n"


def call(words):
    """In this process, which saves a second."""
    commands.main(words.split(), standalone_mode=False)


def files(folder="."):
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"]
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths if "running" not in p.parts}


@contextlib.contextmanager
def room_for(size):
    """No file can grow beyond this, as on a disk that fills up."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write_scenario(folder, LEARNERS + RUN, MODEL, bad=BAD_POLICY)
    (folder / "b.ini").write_text("[benchmark]\nscenarios = .\nseeds = 0")
    with contextlib.chdir(folder):
        call("run . --out r --no-display")
    return folder


@pytest.fixture(autouse=True)
def project(original, tmp_path, monkeypatch, capsys):
    """A scenario, with a finished run in r."""
    shutil.copytree(original, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.mark.parametrize(
    "change", ["simulator.command=modle.py", "agent.nodes.policy=bad.py:Bad", "run.team=x"]
)
def test_overwrite_that_fails_at_its_start_leaves_the_old_run(change):
    before = files("r")
    with pytest.raises(cb.CosimError):
        call(f"run . --out r --overwrite --set {change}")
    assert files("r") == before
    assert Path("r/checkpoints/latest").is_symlink()


@pytest.mark.parametrize("flags", ["--overwrite", "--recover --episodes 3"])
def test_a_run_on_a_full_disk_leaves_the_old_run(flags):
    before = files("r")
    with pytest.raises(OSError, match=r"r/run\.json"), room_for(0):
        call(f"run . --out r --no-display {flags}")
    assert files("r") == before


@pytest.mark.long
@pytest.mark.parametrize("killed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_overwrite_that_fails_in_its_middle_keeps_the_old_run_until_the_end(killed):
    Path("r/checkpoints/mine").write_text("mine")
    before = files("r")
    del before["checkpoints/mine"]
    Path("crash").write_text("its master" * killed)
    words = ["run", ".", "--out=r", "--overwrite", "--seed=1"]
    said = cosim(".", *words, status=-signal.SIGKILL if killed else 1).stderr
    assert files("r/.replaced/1") == before
    assert killed or "is kept in r/.replaced/1" in said
    Path("crash").unlink()
    call("run --out r --recover")
    assert (record(Path("r"))["seed"], rows(Path("r"))[-1]["trained"]) == (1, "2")
    assert not Path("r/.replaced").exists()
    assert Path("r/checkpoints/mine").read_text() == "mine"


@pytest.mark.parametrize("moved", [["episodes.csv"], ["episodes", "metrics.csv", "run.json"]])
def test_a_kill_while_the_old_run_steps_aside_is_undone(moved):
    before = files("r")
    Path("r/.replaced/1").mkdir(parents=True)
    for name in moved:
        Path("r", name).rename(Path("r/.replaced/1", name))
    RunFolder(Path("r"), resume=True).close()
    assert files("r") == before


@pytest.mark.long
def test_recover_that_fails_in_its_middle_keeps_what_was_trained():
    before = rows(Path("r")), files("r/episodes")
    with pytest.raises(OSError), room_for(2500):
        call("run --out r --recover --episodes 9 --no-display")
    assert rows(Path("r"))[: len(before[0])] == before[0]
    assert files("r/episodes").items() >= before[1].items()
    call("run --out r --recover --episodes 3")
    call("run . --out whole --episodes 3")
    assert rows(Path("r")) == rows(Path("whole"))


@pytest.mark.long
def test_data_sets_outlast_a_full_disk_and_their_episodes_files(monkeypatch):
    need_modules("minari")
    import minari

    def lives(run):
        dataset = minari.MinariDataset(Path(run, "datasets/nodes-train-v0/data").absolute())
        facts = dataset.storage.get_episode_metadata(dataset.episode_indices)
        own = [(e.observations, e.actions, e.rewards, *e.infos.values()) for e in dataset]
        return list(facts), [[array.tolist() for array in arrays] for arrays in own]

    call("run . --out d --set run.dataset=yes --episodes 1")
    Path("d/episodes/00000/transitions.bin").unlink()
    before = files("d/datasets")
    with pytest.raises(OSError, match="d/datasets'") as error, room_for(60_000):
        call("run --out d --recover --episodes 2")
    assert (error.value.errno, files("d/datasets")) == (errno.EFBIG, before)
    (killed := Path("d/datasets/.draft-0123456789ab")).mkdir()
    call("run --out d --recover")
    assert not killed.exists()
    call("run . --out whole --set run.dataset=yes")
    assert lives("d") == lives("whole")
    shutil.rmtree("d/datasets")
    before = files("d")
    with pytest.raises(cb.ScenarioError, match=r"00000/transitions\.bin is missing"):
        call("run --out d --recover --episodes 3")
    assert files("d") == before


@pytest.mark.parametrize("name", ["summary.csv", "summary.json", "report/report.html", "report"])
def test_a_benchmark_refuses_a_users_file_before_its_first_run(name):
    (path := Path("results", name)).parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(cb.UsageError, match=f"results/{name} is"):
        call("benchmark b.ini --out results")
    assert files("results") == {name: b"mine"}


@pytest.mark.long
def test_a_benchmark_that_fails_keeps_its_runs_and_its_summary():
    # More than one argument of a process may have.
    with Path("scenario.ini").open("a") as file:
        file.write("[simulator.parameters]\n")
        file.writelines(f"p{n} = {'x' * 999}\n" for n in range(150))
    call("benchmark b.ini --out b --no-report")
    before = files("b")
    assert json.loads(before["summary.json"])["version"] == cb.__version__
    with pytest.raises(OSError, match="b/summary"), room_for(0):
        call("benchmark b.ini --out b --no-report")
    assert files("b") == before
    Path("crash").touch()
    with pytest.raises(cb.CosimError, match="1 of 1 runs failed"):
        call("benchmark b.ini --out b --no-report --set simulator.parameters.length=3")
    kept = {k: v for aside in Path("b/.outdated").iterdir() for k, v in files(aside).items()}
    assert kept == {name: data for name, data in before.items() if not name.startswith(".locks")}


@pytest.mark.parametrize(
    ("first", "second", "middle"),
    [
        ("keys k", "keys k --agent a --agent b", 200),
        ("keys new", "init new", 2000),
        ("export r --out p.cosim", "export r --out p.cosim --overwrite --nodes n[0]", 1000),
        ("export r --out o --format onnx", "export r --out o --format onnx --overwrite", 1000),
        ("report r --figures return", "report r --figures right --size 3x2in", 20_000),
    ],
    ids=["keys", "init", "export", "onnx", "report"],
)
@pytest.mark.long
def test_the_other_commands_change_nothing_on_a_full_disk(first, second, middle):
    need_modules("onnx", "matplotlib")
    call(first)
    before = files()
    for size in (0, middle):
        with pytest.raises((OSError, cb.CosimError)) as error, room_for(size):
            call(second)
        assert files() == before
    assert (error.value.errno, ".draft" in error.value.filename) == (errno.EFBIG, False)


def test_sdk_leaves_a_makefrag_as_it_was_and_no_half_build():
    Path("makefrag").write_text("CFLAGS += -Wall\n")
    for size in (0, 100):
        with pytest.raises(OSError), room_for(size):
            write_makefrag(Path(), veins=False)
        assert Path("makefrag").read_text() == "CFLAGS += -Wall\n"
    with pytest.raises(OSError):
        build_once(Path("sdk"), lambda _, whole: whole.mkdir() or whole.mkdir())
    assert not Path("sdk").exists()


@pytest.mark.parametrize(("build", "error"), [("cp", "status 1"), ("ls", "not declared")])
def test_serve_writes_over_no_log(build, error):
    """It fails in its build, or once its simulator runs."""
    Path("logs/00000").mkdir(parents=True)
    for name in ("build.log", "00000/simulator.log"):
        Path("logs", name).write_text("mine")
    with pytest.raises(cb.CosimError, match=error):
        call(f"serve . --out logs --wait-for nobody --set simulator.build={build}")
    assert re.match("mine.", Path("logs/build.log").read_text())
    assert Path("logs/00000/simulator.log").read_text() == "mine"


@pytest.mark.long
def test_an_onnx_export_replaces_the_former_one_and_no_other_model():
    need_modules("onnx")
    import onnx

    call("export r --out o --format onnx")
    Path("o/mine.onnx").write_bytes(b"mine")
    shutil.copy("o/nodes-n.0.onnx", "o/nodes-n.0-copy.onnx")
    call("export r --out o --format onnx --overwrite --nodes n[1]")
    assert sorted(os.listdir("o")) == ["mine.onnx", "nodes-n.0-copy.onnx", "nodes-n.1.onnx"]
    assert onnx.load("o/nodes-n.1.onnx").producer_version == cb.__version__
    Path("o/mine.onnx").rename("o/nodes-n.0.onnx")
    before = files("o")
    with pytest.raises(cb.UsageError, match=r"nodes-n\.0\.onnx is not from"):
        call("export r --out o --format onnx --overwrite")
    assert files("o") == before


def test_a_report_replaces_only_its_own_files_and_keeps_figures_that_still_hold():
    def report(results, *names):
        with replacing_report(Path("r/report"), results) as draft:
            for name in (PAGE, *names):
                (draft / name).write_text(results)
        return sorted(name for name in files("r/report") if name[0] != ".")

    Path("r/report").mkdir()
    Path("r/report/mine.png").write_text("mine")
    report("old", "a.png", "b.png")
    assert report("old", "a.pdf") == ["a.pdf", "a.png", "b.png", "mine.png", PAGE]
    assert report("new", "a.png") == ["a.png", "mine.png", PAGE]
    with pytest.raises(cb.UsageError, match=r"mine\.png is not from a report"):
        report("newer", "a.png", "mine.png")
    assert Path("r/report/a.png").read_text() == "new"
    call("run . --out r --overwrite --episodes 1")
    assert files("r/report") == {"mine.png": b"mine"}
