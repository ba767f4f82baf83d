"""Builds the C++ peers of the benchmarks and the soak, under build/."""

import compileall
import subprocess
import sys
from pathlib import Path
from typing import Any

import cosimbridge as cb
from cosimbridge.onboarding.sdk import build_sdk, compile_flags, link_flags

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build" / "benchmarks"


def build() -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(cb.__path__[0], quiet=1)  # As an install does.
    sdk = build_sdk()
    libraries = {"idle": f"{compile_flags(sdk)} {link_flags(sdk)}", "parrot": "-lzmq"}
    for name, flags in libraries.items():
        source = HERE / f"{name}.cc"
        subprocess.run(["c++", "-O2", "-o", BUILD / name, source, *flags.split()], check=True)


def idle(keys: dict[str, Any] | None = None, **parameters: int) -> cb.Scenario:
    """The simulator that does no work. idle.cc lists its parameters."""
    simulator = {"kind": "command", "command": "./idle", **(keys or {})}
    return cb.Scenario.from_dict(
        {"simulator": simulator, "simulator.parameters": parameters}, BUILD
    )


def rival_python() -> Path:
    """veins-gym needs an old protobuf, and the retired gym."""
    home = BUILD / "veins-gym"
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        wanted = ["veins-gym==0.3.3", "protobuf==3.20.3", "gym", "numpy<2"]
        subprocess.run([home / "bin" / "pip", "install", "-q", *wanted], check=True)
        (home / "installed").touch()
    return home / "bin" / "python"
