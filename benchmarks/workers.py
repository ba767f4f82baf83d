"""What a second simulator gains, as ratios of times within one run.

python benchmarks/workers.py [tests] [training] [highway] [veins] [--seeds FIRST LAST] [--rounds N]

Words pick what is measured, and on which scenario. Every time includes the start of workers and
simulators.
"""

import argparse
import compileall
import logging
import math
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

import cosimbridge as cb
from cosimbridge.analysis.estimates import Estimate
from cosimbridge.analysis.terminal import print_table
from cosimbridge.training.callbacks import Evaluation, ProgressCallback
from cosimbridge.training.job import Job
from cosimbridge.training.runner import run

SCENARIOS = Path(__file__).resolve().parent.parent / "scenarios"
CASES = "tests", "training"
#: For the policy, and for each of the scenario's baselines.
TEST_EPISODES = {"highway": 10, "veins": 3}
TEST_TARGET, TRAINING_TARGET = 1.6, 1.4
# Training is evaluated this often, on so many episodes, and is given up after the last number.
EVERY, EVALUATED, MOST_EPISODES = 2, 2, 20
#: The goal lies at this share of the way from random play to the model's own rule.
SHARE = 0.8
# The first and the last. No default was tuned on these.
SEEDS = 7101, 7110


def _run(name: str, keys: dict[str, Any], out: Path, *callbacks: Any, **job: Any) -> float:
    began = time.perf_counter()
    run(Job(scenario=cb.Scenario.load(SCENARIOS / name, keys), out=out, **job), callbacks)
    return time.perf_counter() - began


def _verdict(ratio: float, target: float) -> str:
    return f"{target}: {'met' if ratio >= target else 'MISSED'}"


def tests(name: str, rounds: int, scratch: Path) -> list[str]:
    """A test of a trained policy with the scenario's baselines, on one simulator and on two.

    One simulator also plays on a single core, which shows how much it gains from a second.
    """
    trained, tables, cores = scratch / f"{name}-trained", [], os.sched_getaffinity(0)
    ways = [(1, {min(cores)}), (1, cores), (2, cores)]
    seconds: list[list[float]] = [[] for _ in ways]
    _run(name, {"run.episodes": 1, "run.eval_episodes": 0, "run.baselines": "none"}, trained)
    for turn in range(rounds):
        for way in sorted(range(len(ways)), reverse=bool(turn % 2)):
            count, allowed = ways[way]
            keys = {"run.simulators": count, "run.test_episodes": TEST_EPISODES[name]}
            out = scratch / f"{name}-test-{turn}-{way}"
            os.sched_setaffinity(0, allowed)
            seconds[way].append(_run(name, keys, out, test=True, source=trained))
            os.sched_setaffinity(0, cores)
            tables.append({path.name: path.read_bytes() for path in out.glob("*.csv")})
    ratios = [one / two for _, one, two in zip(*seconds, strict=True)]
    return [
        name,
        str(len(list(out.glob("episodes/[0-9]*")))),
        *(f"{statistics.median(own):.1f}" for own in seconds),
        *(f"{pick(ratios):.2f}" for pick in (statistics.median, min, max)),
        _verdict(statistics.median(ratios), TEST_TARGET),
        "identical" if all(each == tables[0] for each in tables) else "DIFFERENT",
    ]


def _cpu_seconds() -> NDArray[np.float64]:
    """Of this process, and of all that it has started and that still run."""
    me = psutil.Process()
    others = sum(sum(child.cpu_times()[:4]) for child in me.children(recursive=True))
    return np.array([time.process_time(), others])


class _Race(ProgressCallback):
    """Stops at the first evaluation that reaches `goal`. Its clock stands still in evaluations."""

    def __init__(self, goal: float) -> None:
        self._goal, self._since = goal, time.perf_counter()
        self._cpu: NDArray[np.float64] | None = None
        self.seconds, self.cpu = 0.0, np.zeros(2)
        self.latest: Evaluation

    def on_stage(self, title: str, done: int, total: int | None) -> None:
        if title == "train":
            if done % EVERY:  # One simulator has a stage for each episode.
                return
            # The first stretch has the start-up in it, which says nothing of a long run's shares.
            self._cpu = _cpu_seconds() if done else None
            self._since = time.perf_counter() if done else self._since
        else:
            self.seconds += time.perf_counter() - self._since
            self.cpu += 0 if self._cpu is None else _cpu_seconds() - self._cpu

    def on_evaluation(self, evaluation: Evaluation) -> None:
        self.latest = evaluation
        if self.has_won:
            raise cb.StopRun

    @property
    def has_won(self) -> bool:
        return self.latest.team_return >= self._goal


def _race(name: str, seed: int, scratch: Path) -> list[_Race]:
    """Most of the way from random play to the model's own rule, on the evaluation's seeds."""
    keys = {"run.seed": seed, "run.eval_episodes": EVALUATED, "run.baselines": "none"}
    returns = {}
    for policy in ("random", "simulator"):
        fixed = keys | {"agent.rsus.policy": policy, "run.episodes": 0, "run.simulators": 2}
        _run(name, fixed, scratch / f"{name}-{seed}-{policy}", own := _Race(math.inf))
        returns[policy] = own.latest.team_return
    goal = returns["random"] + SHARE * (returns["simulator"] - returns["random"])
    keys |= {"run.episodes": MOST_EPISODES, "run.eval_every": EVERY}
    keys["agent.rsus.options.play"] = "likeliest"
    races = {}
    for count in (1, 2) if seed % 2 else (2, 1):
        races[count] = _Race(goal)
        out = scratch / f"{name}-{seed}-{count}"
        _run(name, keys | {"run.simulators": count}, out, races[count])
    times = " and ".join(f"{races[n].seconds:.2f} s ({races[n].latest.trained})" for n in (1, 2))
    print(f"seed {seed}: {times}", file=sys.stderr)
    return [races[1], races[2]]


def training(name: str, seeds: range, scratch: Path) -> None:
    pairs = [_race(name, seed, scratch) for seed in seeds]
    rows = [
        [
            str(seed),
            *(f"{r.seconds:.1f} s, {r.latest.trained}{'' if r.has_won else '+'}" for r in pair),
        ]
        for seed, pair in zip(seeds, pairs, strict=True)
    ]
    title = f"{name}: time and episodes until the RSUs reach the goal (+: not yet)"
    print_table(title, ["seed", "1 simulator", "2 simulators"], rows)
    logarithm = Estimate.of(math.log(one.seconds / two.seconds) for one, two in pairs)
    ratio, interval = math.exp(logarithm.mean), ""
    if logarithm.margin is not None:
        spread = math.exp(logarithm.margin)
        interval = f", 95% interval {ratio / spread:.2f} to {ratio * spread:.2f}"
    print(f"Two simulators are {ratio:.2f} times as soon (geometric mean{interval}).")
    print(f"Target {_verdict(ratio, TRAINING_TARGET)}")
    for count, races in enumerate(zip(*pairs, strict=True), 1):
        episodes, won = sum(r.latest.trained for r in races), sum(r.has_won for r in races)
        each = sum(race.seconds for race in races) / episodes
        print(
            f"With {count}: {won} of {len(seeds)} runs got there; {episodes / len(seeds):.1f} "
            f"episodes in the mean, {each:.2f} s for each."
        )
    if later := sum(two.latest.trained - EVERY for _, two in pairs):
        parent, others = np.sum([two.cpu for _, two in pairs], axis=0) / later
        share = parent / (parent + others)
        print(f"With 2, the parent has {share:.1%} of the CPU time: {parent:.2f} s an episode.")
        # It learns for all workers on one core.
        for cores in (8, 32):
            print(f"So at most {min(cores, 1 / share):.1f} of {cores} cores can be busy.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, nargs=2, default=SEEDS, help="of training")
    parser.add_argument("--rounds", type=int, default=3, help="of the tests")
    given = parser.parse_args()
    if unknown := set(given.words) - {*TEST_EPISODES, *CASES}:
        parser.error(f"there is no case {unknown.pop()}")
    cases, names = (
        [word for word in known if word in given.words] or list(known)
        for known in (CASES, TEST_EPISODES)
    )
    logging.disable(logging.WARNING)
    compileall.compile_dir(cb.__path__[0], quiet=1)  # As an install does.
    if "veins" in names and not (shutil.which("opp_run") and os.environ.get("VEINS_ROOT")):
        print("Veins is not measured: it needs opp_run and VEINS_ROOT.")
        names.remove("veins")
    with tempfile.TemporaryDirectory() as folder:
        if "tests" in cases:
            rows = [tests(name, given.rounds, Path(folder)) for name in names]
            columns = ["scenario", "episodes", "1 on one core", "1 simulator", "2"]
            columns += ["ratio", "least", "most", "target", "tables"]
            print_table("Seconds for a test and its baselines", columns, rows)
        for name in names if "training" in cases else ():
            training(name, range(given.seeds[0], given.seeds[1] + 1), Path(folder))


if __name__ == "__main__":
    main()
