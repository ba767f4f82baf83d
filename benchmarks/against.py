"""Times this checkout and another in turn, and prints the ratios against their targets.

python benchmarks/against.py CHECKOUT [ROUNDS [WORD]]

The targets are for a checkout whose simulators wait for the master at every decision.
Each measurement is a process that imports one checkout's cosimbridge, and calls only what
both have. The first use of a checkout builds its C++ client, and its Veins scenario.
"""

import compileall
import copy
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cosimbridge as cb
from cosimbridge.analysis.terminal import print_table
from cosimbridge.onboarding.sdk import build_sdk, compile_flags, link_flags

HERE = Path(__file__).resolve().parent


class _Stopwatch:
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_episode(self, episode: object) -> None:
        self.times.append(time.perf_counter())


def highway(checkout: Path, folder: Path, **options: str) -> float:
    """Seconds for the scenario's training, evaluation and baselines, after the first episode."""
    keys: dict[str, Any] = {"run.episodes": 3, "run.eval_episodes": 1, "run.simulators": 1}
    keys |= {f"agent.rsus.options.{name}": value for name, value in options.items()}
    watch = _Stopwatch()
    scenario = checkout / "scenarios" / "highway"
    cb.run(scenario, folder / "run", overrides=keys, callbacks=[watch], progress=False)
    return (watch.times[-1] - watch.times[0]) / (len(watch.times) - 1)


def traffic(checkout: Path, folder: Path, steps: int = 20_000) -> float:
    """Seconds a decision, as in cases.py: all eight nodes are held, and each asks by itself."""
    flags = f"{compile_flags(sdk := build_sdk())} {link_flags(sdk)}".split()
    if not (folder.parent / "idle").exists():
        subprocess.run(
            ["c++", "-O2", "-o", folder.parent / "idle", HERE / "idle.cc", *flags], check=True
        )
    simulator = {"kind": "command", "command": "./idle"}
    sections = {"simulator": simulator, "simulator.parameters": {"messages": "1000000000"}}
    with cb.MasterEnv(cb.Scenario.from_dict(sections, folder.parent), 0) as master:
        group = master.group("n[*]")
        group.reset()
        for count in (steps // 10, steps):
            began = time.perf_counter()
            for _ in range(count):
                group.step(dict.fromkeys(group.due, 1))
        return (time.perf_counter() - began) / steps


class _OwnClass:
    """A user's learner, of which workers can make no copy."""

    def __init__(self, observation_space: Any, action_space: Any, *, seed: int) -> None:
        self._actions = copy.deepcopy(action_space)
        self._actions.seed(seed)

    def act(self, decisions: Sequence[Any], *, explore: bool) -> list[Any]:
        return [self._actions.sample() for _ in decisions]

    def observe(self, transitions: Sequence[Any]) -> None:
        pass


def veins(checkout: Path, folder: Path, episodes: int = 8) -> float:
    """Seconds for a whole run with two simulators, but for the build."""
    with cb.MasterEnv(scenario := checkout / "scenarios" / "veins") as master:
        master.observation_space("rsu[0]")
    keys = {"run.episodes": episodes, "run.eval_episodes": 0, "run.baselines": "none"}
    own = {"agent.rsus.policy": _OwnClass, "run.simulators": 2}
    loaded, began = cb.Scenario.load(scenario, keys | own), time.perf_counter()
    cb.run(loaded, folder / "run", callbacks=[watch := _Stopwatch()], progress=False)
    return watch.times[-1] - began


#: Each with its title, and the most that this checkout's time over the other's is to be.
CASES: dict[str, tuple[Callable[[Path, Path], float], str, float]] = {
    "highway": (highway, "an episode of the highway, only RSUs as agents", 0.7),
    "highway-alike": (
        functools.partial(highway, defaults="0.1"),
        "the same, both with the learner of release 0.1",
        0.7,
    ),
    "traffic": (traffic, "a decision of real traffic", 1.0),
    "veins": (veins, "training a class of one's own on two Veins simulators", 1.0),
}


def measure(name: str, checkout: Path, folder: Path) -> float:
    folder.mkdir(exist_ok=True)
    command = [sys.executable, __file__, "--one", name, str(checkout), str(folder)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}))


def _pair(name: str, sides: Sequence[tuple[Path, Path]], count: int) -> list[float]:
    """The sides take turns in going first."""
    step = -1 if count % 2 else 1
    return [measure(name, *side) for side in sides[::step]][::step]


def main(other: str, rounds: str = "3", word: str = "") -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        sides = [
            (HERE.parent, Path(scratch, "this")),
            (Path(other).resolve(), Path(scratch, "other")),
        ]
        for checkout, _ in sides:
            compileall.compile_dir(checkout / "cosimbridge", quiet=1)  # As an install does.
        for name, (_, title, most) in CASES.items():
            if word not in name or (name == "veins" and not os.environ.get("VEINS_ROOT")):
                continue
            pairs = [_pair(name, sides, count) for count in range(int(rounds))]
            ratios = [this / that for this, that in pairs]
            times = [f"{statistics.median(side) * 1e3:.4g}" for side in zip(*pairs, strict=True)]
            spread = [f"{pick(ratios):.2f}" for pick in (statistics.median, min, max)]
            verdict = "met" if statistics.median(ratios) <= most else "MISSED"
            rows.append([title, *times, *spread, f"{most:g}", verdict])
    columns = ["case", "this, ms", "other, ms", "ratio", "least", "most", "target", ""]
    print_table(f"Against {other}", columns, rows)


def _one(name: str, checkout: str, folder: str) -> None:
    if not Path(cb.__file__).is_relative_to(checkout):
        sys.exit(f"{checkout} is no checkout of cosimbridge")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        print(CASES[name][0](Path(checkout), Path(scratch)))


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    _one(*sys.argv[2:]) if sys.argv[1] == "--one" else main(*sys.argv[1:])
