"""Several jobs on one benchmark's folder."""

import contextlib
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.agents import WAIT, eventually
from support.cli import ROOT, cosim, line_with, record, rows, started, write_scenario
from support.held import HELD, hold_second_episode, played, release

from cosimbridge.sweeps.locks import JobLocks

JOB = ["benchmark", "b.ini", "--no-report"]
# An episode's return is its seed's last digit. `used.txt` looks like an input, but runs write it.
DIGIT = f"""
gym.declare("n", OBS, ACT)
gym.decide("n", [0])
Path("used.txt").write_text(str(time.time()))
{HELD}
gym.reward("n", gym.seed % 10)
gym.end_episode()
"""
AGENT = "[agent.a]\nnodes = n\npolicy = random\n[run]\nname = s\nepisodes = 2\n"
AGENT += "eval_every = 1\neval_episodes = 1"


def prepare(folder, seeds):
    write_scenario(folder, AGENT, DIGIT)
    (folder / "used.txt").touch()
    (folder / "b.ini").write_text(f"[benchmark]\nscenarios = .\nseeds = {seeds}")
    hold_second_episode(folder, seed=0)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.long
def test_jobs_divide_the_runs_and_one_takes_over_from_a_job_that_died(tmp_path, leftovers):
    prepare(tmp_path, "0..1")
    out = tmp_path / "runs/b"
    with started(tmp_path, *JOB) as first:
        eventually((tmp_path / "holding").exists)
        # A job that stands still has not died.
        first.send_signal(signal.SIGSTOP)
        with started(tmp_path, *JOB) as second:
            assert line_with(second, "to do").endswith("; other jobs are working on 1")
            assert line_with(second, "1/2").endswith("s/seed-1")
            line_with(second, "waiting for 1 run of other jobs")
            assert "the last job will write the summary" in cosim(tmp_path, *JOB).stderr
            assert not (out / "summary.json").exists()
            first.kill()
            assert line_with(second, "2/2").endswith("s/seed-0")
            assert second.wait(WAIT) == 0
    (result,) = summary(out)["results"]
    assert (result["seeds"], summary(out)["failed"]) == ([0, 1], {})
    assert played(tmp_path) == {0: [1, 2], 1: [1, 1]}
    for run in out.glob("s/seed-*"):
        assert [row["phase"] for row in rows(run)] == ["train", "eval"] * 2
        assert all(float(row["return"]) == int(row["seed"]) % 10 for row in rows(run))
    eventually(lambda: not leftovers())


@pytest.mark.slow
def test_a_run_that_a_job_with_other_settings_has_changed_is_left_out(tmp_path):
    prepare(tmp_path, "1, 0")
    with started(tmp_path, *JOB) as first:
        eventually((tmp_path / "holding").exists)
        cosim(tmp_path, *JOB, "--set=run.seed=1", "--set=run.episodes=3")
        release(tmp_path)
        assert first.wait(WAIT) == 1
    found = summary(tmp_path / "runs/b")
    assert found["results"][0]["seeds"] == [0]
    assert "with other settings" in found["failed"]["s/seed-1"]


@pytest.mark.long
def test_a_run_is_not_free_while_the_process_of_a_dead_job_still_writes(tmp_path):
    code = "from cosimbridge.sweeps.locks import *; lock_for_writing(Path(), Path('a'));"
    code += "print('held', flush=True); input()"
    with contextlib.closing(JobLocks(tmp_path, "plan")) as locks:
        reader, writer = os.pipe()
        with started(tmp_path, "-c", code, command=[sys.executable], stdin=reader) as process:
            line_with(process, "held")
            assert (locks.take(Path("a")), locks.take(Path("b"))) == (False, True)
        assert locks.take(Path("a"))
        os.close(reader), os.close(writer)


def test_of_two_jobs_that_end_together_one_is_the_last(tmp_path):
    first, second = JobLocks(tmp_path, "plan"), JobLocks(tmp_path, "plan")
    assert (first.take(Path("a")), second.take(Path("a"))) == (True, False)
    assert not second.may_leave(others_have_runs=True)
    first.release(Path("a"))
    for job in (first, second):
        with contextlib.closing(job):
            assert job.may_leave(others_have_runs=False)
            assert job.is_last() == (job is second)


@pytest.mark.long
@pytest.mark.parametrize("name", ["first-release", "with-checksums"])
def test_a_stored_benchmark_that_was_killed_goes_on(tmp_path, name):
    """Never make these anew: they stand for what users have stored."""
    shutil.copytree(ROOT / "tests/stored/benchmarks-1", tmp_path, True, dirs_exist_ok=True)
    finished, killed = sorted((tmp_path / name).glob("*/*/seed-*"))
    before = record(finished), rows(killed), record(killed)["started"]
    said = cosim(tmp_path, "benchmark", "sweep.ini", "--out", name, "--no-report").stderr
    assert "2 runs, of which 1 are still to do" in said
    after = rows(killed)
    assert [{key: row[key] for key in before[1][0]} for row in after[:2]] == before[1]
    assert (record(finished), record(killed)["started"], len(after)) == (before[0], before[2], 4)
    assert summary(tmp_path / name)["results"][0]["seeds"] == [0, 1]
