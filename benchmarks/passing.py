"""Memory and time of a federation while vehicles pass through it as clients.

python benchmarks/passing.py [VEHICLES]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cosimbridge as cb
from cosimbridge.store.tables import read_rows
from cosimbridge.training.job import Job
from cosimbridge.training.runner import run

_MOST_SLOWDOWN = 1.5
# An episode keeps each life's totals until its end, for episodes.csv. A policy is far larger.
_MOST_BYTES_A_VEHICLE = 2000


def measure(episodes: int, vehicles: int) -> tuple[int, float]:
    """The most bytes that the run's process has held, and its CPU seconds for each decision."""
    overrides = {"run.episodes": episodes, "condition.long.simulator.parameters.vehicles": vehicles}
    scenario = cb.Scenario.load(Path(__file__).with_name("vehicles"), overrides)
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run(Job(scenario=scenario, out=Path(folder)))
        seconds = time.process_time() - began
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        decisions = sum(int(row["steps"]) for row in read_rows(Path(folder), "episodes"))
        merged = sum(row["status"] == "merged" for row in read_rows(Path(folder), "rounds"))
    print(
        f"{episodes} x {vehicles:,} vehicles: {decisions:,} decisions, {merged:,} updates merged, "
        f"{memory / 1e6:.1f} MB at most, {seconds / decisions * 1e6:.0f} us of CPU a decision",
        flush=True,
    )
    return memory, seconds / decisions


def main(vehicles: int = 10_000) -> bool:
    few = vehicles // 10
    # A process for each, or the first would leave its memory to the next.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        (memory, seconds), *others = pool.map(measure, [1, 10, 1], [few, few, vehicles])
    growth = max(each[0] - memory for each in others) / (vehicles - few)
    slowdown = max(each[1] for each in others) / seconds
    print(f"at most {growth:.0f} bytes more for each vehicle, and {slowdown:.2f} times the time")
    return growth < _MOST_BYTES_A_VEHICLE and slowdown <= _MOST_SLOWDOWN


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
