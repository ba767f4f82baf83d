"""OMNeT++'s result files: what we record in them, their labels, and reading them."""

import csv
import io
import os
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from support.agents import play
from support.cli import cosim
from support.needs import need_modules
from support.results import assert_agreement

import cosimbridge as cb
from cosimbridge.store.result_labels import label_results

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

STORED = Path(__file__).parents[1] / "stored"
SQLITE = [
    f"--output{kind.lower()}manager-class=omnetpp::envir::SqliteOutput{kind}Manager"
    for kind in ("Scalar", "Vector")
]


@pytest.fixture(autouse=True)
def _pandas():
    need_modules("pandas")


@pytest.fixture(scope="module")
def folder(areas, tmp_path_factory):
    """Two episodes of training, one of evaluation, and one of the baseline."""
    home = tmp_path_factory.mktemp("results")
    cosim(home, "run", areas / "scenario.ini", "--out=a b")
    return home / "a b"


def alone(areas, folder, *options):
    """Runs the model with no master."""
    command = ["build/model", "-u", "Cmdenv", "-c", "Busy", f"--result-dir={folder}", *options]
    subprocess.run(command, cwd=areas, check=True, env=os.environ | {"COSIM_ADDRESS": ""})
    return folder


def export(*words):
    command = ["opp_scavetool", "export", "-F", "CSV-R", "-o", "-", *map(str, words)]
    return list(csv.DictReader(io.StringIO(subprocess.check_output(command, text=True))))


def is_version_5():
    return "Version: 5" in subprocess.check_output(["opp_scavetool"], text=True)


def results(folder, *options):
    records = export(*options, *folder.glob("*.sca"), *folder.glob("*.vec"))
    cells = ("module", "name", "value", "vectime", "vecvalue")
    items = [r for r in records if r["type"] in ("scalar", "vector")]
    return sorted(tuple(r.get(cell) or "" for cell in cells) for r in items)


def test_scalars_and_vectors_agree_with_the_tables(folder):
    run = cb.load_run(folder)
    assert {"server#2", "ghost", "area[0].host[1]"} <= set(run.episodes["node"])
    assert_agreement(run)
    earned = run.vectors("gym:reward:vector").groupby(["episode", "node"])["value"].sum()
    returns = run.episodes.set_index(["episode", "node"])["return"]
    assert earned.to_dict() == returns[returns != 0].to_dict()
    late = run.vectors("gym:reward:*", module="**.area[1].host[0]", episodes=[1])
    assert late[["sim_time", "value"]].values.tolist() == [[1, 3], [2, 6], [2.5, 0.25]]


@pytest.mark.filterwarnings("ignore:.*metric broken")
def test_the_warm_up_and_what_follows_a_stop_count_as_they_do_for_the_master(areas, tmp_path):
    scenario = cb.Scenario.load(areas / "scenario.ini", overrides={"simulator.config": "Stopped"})
    with cb.MasterEnv(scenario, 0, output=tmp_path) as master:
        earned = sum(step[1] for step in play(master.proxy("server"))[1:])
    found = {cells[:2]: cells[2] for cells in results(tmp_path / "00000")}
    assert float(found["Areas.server", "gym:reward:sum"]) == earned == 2 + 3
    assert float(found["Areas.area[1].host[1]", "gym:reward:sum"]) == 4 * 2
    assert float(found["Areas.gym", "gym:load:count"]) == master.metrics[""]["load"].count


def test_a_models_own_results_have_their_episode_node_and_policy(folder):
    run = cb.load_run(folder)
    pay = run.scalars.query("name == 'pay' and node == 'area[0].host[0]'")
    assert pay[["episode", "phase", "policy", "condition", "value"]].values.tolist() == [
        [0, "train", "random", "", 2],
        [1, "train", "random", "", 2],
        [2, "eval", "random", "", 2],
        [3, "baseline", "simulator", "", 2],
    ]
    network = run.scalars.query("name == 'gym:load:count'")
    assert network[["node", "policy"]].values.tolist()[2:] == [["", "random"], ["", "simulator"]]
    counts = run.scalars.query("name == 'paid:stats:count' and episode == 0")
    assert counts.set_index("node")["value"]["server"] == 4
    assert set(run.vectors("paid:vector", module="**.server.*")["node"]) == {"server"}
    assert run.vectors("no such name").empty
    with pytest.raises(cb.UsageError, match="no episode 4"):
        run.vectors(episodes=[4])


def test_the_docs_read_scalars_and_vectors(folder, tmp_path, monkeypatch, examples, capsys):
    (code,) = examples
    (tmp_path / "first").symlink_to(folder)
    (tmp_path / "example.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    runpy.run_path("example.py")
    printed = capsys.readouterr().out
    assert "server#2" in printed
    assert "Empty" not in printed


def test_with_no_master_the_same_is_recorded(areas, folder, tmp_path):
    assert results(alone(areas, tmp_path)) == results(folder / "episodes/00000") != []


@pytest.mark.parametrize(
    ("switch", "kept"),
    [
        ("**.scalar-recording=false", "vector"),
        ("**.vector-recording=false", "count sum mean min max last"),
        ("**.gym:*.statistic-recording=false", ""),
        ("**.result-recording-modes=-vector,-min", "count sum mean max last"),
        ("**.gym:*.result-recording-modes=sum", "sum"),
        ("**.result-recording-modes=-", ""),
    ],
)
def test_the_recording_switches_are_obeyed(areas, tmp_path, switch, kept):
    alone(areas, tmp_path, f"--{switch}")
    found = results(tmp_path) if any(tmp_path.iterdir()) else []
    names = {name for module, name, *_ in found if module == "Areas.server"}
    assert {name[11:] for name in names if name.startswith("gym:reward:")} == set(kept.split())


def test_a_runs_files_can_be_filtered_by_phase_and_policy(folder):
    field = "attr" if is_version_5() else "runattr"
    for pattern in ("*.sca", "*.vec"):
        files = folder.glob(f"episodes/*/{pattern}")
        records = export("-f", f"{field}:phase =~ baseline AND {field}:policy =~ simulator", *files)
        assert [r["attrvalue"] for r in records if r["attrname"] == "episode"] == ["3"]


@pytest.mark.parametrize("options", [[], SQLITE], ids=["text", "sqlite"])
def test_labels_change_no_result_and_leave_the_index_valid(areas, tmp_path, options):
    many_blocks = ["--sim-time-limit=300s", "--**.vector-buffer=1KiB", "--measurement-label=a b"]
    before = results(alone(areas, tmp_path, *many_blocks, *options))
    labels = {"phase": "test", "policy": 'my "é\\".py:P', "condition": "load=0.3 cars=20"}
    label_results(tmp_path, episode=12, **labels)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert len(files) == (2 if options else 3)
    assert results(tmp_path) == before
    # The tool would have replaced an index that does not fit.
    assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}
    for index in tmp_path.glob("*.vci"):
        index.unlink()
    for path in [*tmp_path.glob("*.sca"), *tmp_path.glob("*.vec")]:
        found = {r["attrname"]: r["attrvalue"] for r in export(path) if r["type"] == "runattr"}
        assert (labels | {"episode": "12", "replication": "#12"}).items() <= found.items()
        assert found["measurement"].startswith("a b, $phase=test, $policy=my")


def test_a_released_run_folder_has_its_results_by_node(omnetpp_installed, tmp_path):
    if is_version_5():
        pytest.skip("OMNeT++ 5 cannot read the stored files, which are from OMNeT++ 6")
    run = cb.load_run(shutil.copytree(STORED / "format-1-omnetpp", tmp_path / "run"))
    pay = run.scalars.query("name == 'pay' and module.str.contains('area.0')")
    assert pay[["episode", "condition", "node", "policy", "value"]].values.tolist() == [
        [0, "", "host[0]", "random", 2],
        [0, "", "host[1]", "random", 0],
    ]
    assert run.vectors(module="*.server.app")["sim_time"].tolist() == [1, 2, 3, 4]


def test_the_tool_is_needed_only_where_there_are_result_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    without = cb.load_run(STORED / "format-1/run")
    assert without.scalars.empty
    assert {"episode", "node", "sim_time", "value"} <= set(without.vectors())
    run = cb.load_run(STORED / "format-1-omnetpp")
    with pytest.raises(cb.UsageError, match="opp_scavetool, which is not on the PATH; source"):
        run.vectors()


def test_a_damaged_file_is_named_and_left_out_only_after_a_crash(folder, tmp_path, caplog):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.glob("episodes/00001/*.sca")
    path.write_text(path.read_text() + "scalar cut\n")
    with pytest.raises(cb.ScenarioError, match=r"cannot read the results in .*00001"):
        len(cb.load_run(tmp_path).scalars)
    table = tmp_path / "episodes.csv"
    table.write_text(table.read_text().replace("truncated", "crashed"))
    assert set(cb.load_run(tmp_path).scalars["episode"]) == {0, 2, 3}
    assert "episode 1 crashed, and is left out" in caplog.text
