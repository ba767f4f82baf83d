"""Measures all cases in turn, several times over, and prints ratios against their targets.

python benchmarks/measure.py [ROUNDS]
"""

import os
import platform
import shutil
import statistics
import sys
from collections.abc import Callable, Sequence

import cases
import rig

from cosimbridge.experiment.text import number, print_table

TIMED: dict[str, Callable[[], float]] = {
    "floor": cases.floor,
    "proxy.step": cases.proxy,
    "cosim run": cases.runner,
    "100 nodes a message": lambda: cases.batches(100),
    "1,000 nodes a message": lambda: cases.batches(1000),
    "10,000 nodes a message": lambda: cases.batches(10_000),
    "proxy.step, link = zmq": lambda: cases.proxy(2000, "zmq"),
    "veins-gym 0.3.3": cases.veins_gym,
    "proxy in another process": cases.remote,
    "16 proxies in threads": lambda: cases.threads(16),
    "256 proxies in threads": lambda: cases.threads(256),
    "4 simulations, spinning": lambda: cases.crowd(True),
    "4 simulations, not spinning": lambda: cases.crowd(False),
}
VEINS: dict[str, Callable[[], float]] = {
    "Veins reset, cold": lambda: cases.veins_reset(False),
    "Veins reset, standby": lambda: cases.veins_reset(True),
}
SHARES: dict[str, Callable[[], float]] = {
    "master, while the simulator is slow": lambda: cases.waiting("simulator"),
    "simulator, while the agent is slow": lambda: cases.waiting("agent"),
}
#: The first over the second is to be at most the third.
TARGETS = [
    ("proxy.step", "floor", 2),
    ("proxy.step", "veins-gym 0.3.3", 1 / 15),
    ("100 nodes a message", "floor", 0.5),
    ("cosim run", "floor", 4),
    ("proxy in another process", "veins-gym 0.3.3", 1),
    ("10,000 nodes a message", "1,000 nodes a message", 1.5),
    ("256 proxies in threads", "16 proxies in threads", 1.5),
    ("4 simulations, spinning", "4 simulations, not spinning", 1),
    ("Veins reset, standby", "Veins reset, cold", 0.1),
]


def spread(values: Sequence[float], scale: float = 1) -> list[str]:
    return [number(scale * f(values)) for f in (statistics.median, min, max)]


def verdict(values: Sequence[float], most: float, scale: float = 1) -> list[str]:
    met = statistics.median(values) <= most
    return [*spread(values, scale), number(most * scale), "met" if met else "MISSED"]


def main(rounds: int) -> None:
    rig.build()
    has_veins = shutil.which("opp_run") and os.environ.get("VEINS_ROOT")
    timed = TIMED | (VEINS if has_veins else {})
    found: dict[str, list[float]] = {name: [] for name in timed | SHARES}
    for count in range(rounds):
        print(f"round {count + 1} of {rounds}", file=sys.stderr)
        for name, case in (timed | SHARES).items():
            found[name].append(case())
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    columns = ["median", "least", "most"]
    times = [[name, *spread(found[name], 1e6)] for name in timed]
    print_table("Microseconds a decision, or a reset", ["case", *columns], times)
    ratios = []
    for one, other, most in TARGETS:
        if one in found:
            each = [a / b for a, b in zip(found[one], found[other], strict=True)]
            ratios.append([f"{one} / {other}", *verdict(each, most)])
    print_table("Ratios within each round", ["ratio", *columns, "target", ""], ratios)
    shares = [[name, *verdict(found[name], 0.05, 100)] for name in SHARES]
    print_table("Percent of a core", ["who waits", *columns, "target", ""], shares)
    memory = [
        ["a decision, of a million", number(cases.in_new_process(cases.growth, 1_000_000, 0))],
        ["a vehicle, of 100,000", number(cases.in_new_process(cases.growth, 100_000, 1))],
    ]
    print_table("Growth of resident memory", ["for", "bytes"], memory)
    if not has_veins:
        print("\nThe resets of Veins were not measured: they need opp_run and VEINS_ROOT.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
