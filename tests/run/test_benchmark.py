"""`cosim benchmark`, `cosim report` and `load_run`."""

import json
import os
import re
from urllib.parse import unquote

import pytest
from support.agents import eventually, in_thread
from support.cli import COSIM, SIGNS, cosim, write_scenario
from support.confined import run_confined
from support.needs import need_modules, need_program

import cosimbridge as cb
from cosimbridge.store import checksums
from cosimbridge.sweeps.process import pack_folder, unpack_folder

pytestmark = pytest.mark.long

SWEEP = """
[benchmark]
scenarios = scenario.ini
agents = chance.ini
seeds = 0..1
[set]
run.episodes = 2
run.eval_episodes = 2
[sweep]
simulator.parameters.length = 4, 8
[method.fedavg]
federation.strategy = fedavg
"""
NASTY = '=1+1;<script>document.title="broken"</script>$x_$../é'


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_a_sweep_gives_one_summary_in_one_process_in_two_jobs_and_on_ray(tmp_path):
    need_modules("ray", "matplotlib")
    (home := tmp_path / "mine").mkdir()
    write_scenario(home)
    (home / "chance.ini").write_text("[agent.nodes]\nnodes = n[*]\npolicy = random")
    (home / "sweep.ini").write_text(SWEEP)
    before = sorted(home.iterdir())
    cb.benchmark(home / "sweep.ini", tmp_path / "one", report=False)
    job = [tmp_path, "benchmark", "mine/sweep.ini", "--out=two", "--processes=2", "--no-report"]
    jobs = [in_thread(cosim, *job) for _ in range(2)]
    ended = re.findall(r"^\d+/\d+  (.*)", "".join(j.result().stderr for j in jobs), re.MULTILINE)
    assert len(ended) == len(set(ended)) == 8
    words = [*COSIM, "benchmark", "mine/sweep.ini", "--out=ray", "--ray=local"]
    run_confined(words, cwd=tmp_path, timeout=400)
    assert summary(tmp_path / "one") == summary(tmp_path / "two") == summary(tmp_path / "ray")
    results = summary(tmp_path / "one")["results"]
    assert [(r["figures"]["return"]["count"], r["seeds"]) for r in results] == [(2, [0, 1])] * 4
    assert sorted(home.iterdir()) == before
    figures = {path.stem.partition("_")[0] for path in (tmp_path / "ray/report").glob("*.png")}
    kinds = {"learning", "sweep", "differences", "distributions", "nodes", "rounds", "timeline"}
    assert figures == kinds
    cosim(tmp_path, "run", "--recover", "--episodes=3", "--out=ray/mine/length=4/fedavg/seed-0")


def test_a_run_folder_travels_to_a_cluster_whole(tmp_path):
    run = cb.run(write_scenario(tmp_path), out=tmp_path / "a", episodes=1, progress=False).folder
    unpack_folder(pack_folder(run), tmp_path / "b")
    assert checksums.of_folder(tmp_path / "b") == checksums.of_folder(run)
    assert (tmp_path / "b/checkpoints/latest").is_symlink()


def test_a_failed_run_stops_no_other_and_only_it_is_done_again(tmp_path):
    write_scenario(tmp_path, body='assert gym.seed != 1 or Path("mended").exists()' + SIGNS)
    (tmp_path / "b.ini").write_text(
        "[benchmark]\nscenarios = .\nseeds = 0..2\n[set]\nrun.episodes = 1"
    )
    job = ["benchmark", "b.ini", "--no-report"]
    assert "1 of 3 runs failed" in cosim(tmp_path, *job, status=1).stderr
    assert summary(tmp_path / "runs/b")["results"][0]["seeds"] == [0, 2]
    (tmp_path / "mended").touch()
    assert "of which 1 are still to do" in cosim(tmp_path, *job).stderr
    assert summary(tmp_path / "runs/b")["failed"] == {}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [("[sweep]\nrun.episodes = 0,5", "line 4: run.episodes = 0,5: a comma between digits"),
     ("[method.x]\nfederation.stratgy = none", "method x: the override of federation.stratgy")],
)  # fmt: skip
def test_a_bad_file_is_refused_before_any_run(tmp_path, line, complaint):
    write_scenario(tmp_path)
    (tmp_path / "b.ini").write_text(f"[benchmark]\nscenarios = .\n{line}")
    assert complaint in cosim(tmp_path, "benchmark", "b.ini", status=1).stderr
    assert not (tmp_path / "runs").exists()


def test_a_simulators_text_stays_text_in_tables_files_and_a_browser(tmp_path, leftovers):
    need_modules("pandas", "matplotlib")
    browser = need_program("chromium")
    body = f"""
    for node in ({NASTY!r}, "NA"):
        gym.declare(node, OBS, ACT)
    for node in ({NASTY!r}, "NA"):
        gym.reward(node, gym.decide(node, [0]))
        gym.metric({NASTY!r}, 1, node=node)
    gym.end_episode()
    """
    scenario = write_scenario(tmp_path, "[agent.all]\nnodes = *\npolicy = actor-critic", body)
    cosim(tmp_path, "run", scenario, "--out=a", "--episodes=3")
    cosim(tmp_path, "report", "a", "--format=pdf")
    assert set(cb.load_run(tmp_path / "a").episodes["node"]) == {NASTY, "NA"}
    assert not re.search(r'(^|,)"?=', (tmp_path / "a/metrics.csv").read_text(), re.MULTILINE)
    units = list((tmp_path / "a/checkpoints/latest/agents/all").iterdir())
    assert [bool(re.fullmatch(r"[\w.+-]+", unit.name, re.ASCII)) for unit in units] == [True] * 2
    assert (tmp_path / "a/report/nodes.pdf").read_bytes().startswith(b"%PDF")

    # Alone in a folder, in a frame, from which a script of the test's own looks at it.
    (tmp_path / "a/report/report.html").rename(tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(
        '<iframe src="report.html" onload="const d = this.contentDocument; document.body.append('
        "'FOUND ' + encodeURIComponent(JSON.stringify([d.scripts.length, d.body.innerText,"
        " [...d.images].map(i => i.naturalWidth > 0)])) + ' END')\"></iframe>"
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    )
    flags += "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    words = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    page = run_confined([*words, (tmp_path / "probe.html").as_uri()])
    scripts, text, drawn = json.loads(unquote(re.findall(r"FOUND (\S+) END", page)[-1]))
    assert (scripts, drawn) == (0, [True] * 4)
    assert NASTY in text
    eventually(lambda: not leftovers())
