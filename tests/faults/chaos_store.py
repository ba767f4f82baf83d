"""Runs through many faults in their checkpoints' writing: chaos_store.py FAULTS SEED TIMEOUT.

Each attempt is a fork that fails at one of its operations on a checkpoint's files, and the next
recovers. A run that gets to its end must equal one that was left alone, byte for byte.
"""

import errno
import itertools
import json
import logging
import os
import random
import shutil
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path

from support.processes import suspend

import cosimbridge as cb
from cosimbridge import wire
from cosimbridge.store import checkpoints
from cosimbridge.training.job import Job
from cosimbridge.training.runner import run

FAULTS, SEED, TIMEOUT = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
KINDS = ["SIGKILL", "SIGKILL", "Ctrl-C", "full disk", "suspend"]
OPERATIONS = {"open", "os.mkdir", "os.rename", "os.symlink", "os.remove", "os.rmdir"}
# A little more than the writing of two checkpoints has.
MOST_OPERATIONS = 110
SECTIONS = {
    "simulator": {
        "kind": "command",
        "command": [sys.executable, Path(__file__).with_name("unruly.py"), *wire.__path__],
        "timeout": 10 * TIMEOUT,
    },
    "agent.all": {"nodes": "a, b", "policy": "q-learning"},
    "agent.all.options": {"batch_size": 2, "train_every": 1, "hidden": [4]},
    "federation": {"episodes_per_round": 1},
    "run": {"episodes": 3, "seed": SEED, "eval_every": 2, "eval_episodes": 1},
}


def fail_at(place, fault):
    operations = itertools.count()

    def hook(event, arguments):
        # Within a folder, rmtree names files from a descriptor.
        if event in OPERATIONS and ("checkpoints" in str(arguments) or event == "os.remove"):
            if is_writing() and next(operations) == place:
                Path("hit").touch()
                if fault == "SIGKILL":
                    os.kill(os.getpid(), signal.SIGKILL)
                elif fault == "suspend":
                    suspend([os.getpid()], 0.5)
                else:
                    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                    raise KeyboardInterrupt if fault == "Ctrl-C" else full

    sys.addaudithook(hook)


def is_writing():
    return any(
        frame.f_code is checkpoints.write.__code__ for frame, _ in traceback.walk_stack(None)
    )


def refuse_links(event, _):
    if event == "os.symlink":
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))


def play(out):
    run(Job(scenario=cb.Scenario.from_dict(SECTIONS, Path.cwd()), out=out, recover=True))


def attempt(out, links, place=None, fault=None):
    """Returns whether the run has finished."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, {"SIGKILL": -9, "Ctrl-C": 2, "full disk": 3}.get(fault)), status
        return status == 0
    status = 1
    try:
        fail_at(place, fault)
        if not links:
            sys.addaudithook(refuse_links)
        play(out)
        status = 0
    except KeyboardInterrupt:
        status = 2
    except (OSError, cb.CosimError) as error:
        status = 3 if "No space left" in str(error) else traceback.print_exc() or 1
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def contents(folder):
    paths = [
        Path(home, name) for home, _, names in os.walk(folder, followlinks=True) for name in names
    ]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def results(out):
    tables = {path.name: path.read_bytes() for path in out.glob("*.csv")}
    return tables, contents(out / "checkpoints"), sorted(os.listdir(out / "episodes"))


def main():
    logging.disable(logging.WARNING)
    Path("plan.json").write_text("[null, null]")
    dice, counts, out, links = random.Random(SEED), Counter(), Path("cut").absolute(), True
    play(Path("whole").absolute())  # In this process, so that no fork has anything to import.
    whole = results(Path("whole"))
    names = {name.partition("/")[2] for name in whole[1] if name.startswith("latest/")}
    while True:
        faults = counts.total() - counts["runs"]
        fault, place = dice.choice(KINDS), dice.randrange(MOST_OPERATIONS)
        print(fault, place, links, file=sys.stderr, flush=True)
        finished = attempt(out, links, place if faults < FAULTS else None, fault)
        if Path("hit").exists():
            Path("hit").unlink()
            counts[f"{fault} in a checkpoint"] += 1
        # Whatever has a proper name is whole, and the best one is there.
        for checkpoint in out.glob("checkpoints/[!.]*"):
            assert contents(checkpoint).keys() == names, checkpoint
        assert not checkpoints.latest(out) or checkpoints.find(out, best=True).is_dir()
        if finished:
            assert results(out) == whole
            shutil.rmtree(out)
            counts["runs"] += 1
            links = not links
            if counts.total() - counts["runs"] >= FAULTS:
                break
    print(json.dumps(counts))


main()
