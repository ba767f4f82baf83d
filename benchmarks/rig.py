"""Builds the C++ peers of the benchmarks and the soak, under build/."""

import compileall
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import cosimbridge as cb
from cosimbridge.onboarding.opengym import include_flag
from cosimbridge.onboarding.sdk import build_sdk, compile_flags, link_flags

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build" / "benchmarks"


def build() -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(cb.__path__[0], quiet=1)  # As an install does.
    sdk = build_sdk()
    ours = f"{compile_flags(sdk)} {link_flags(sdk)}"
    libraries = {"idle": ours, "parrot": "-lzmq"}
    if has_ns3_gym():
        libraries["opengym.ours"] = f"{ours} {include_flag(sdk)} -lns3-core"
        libraries["opengym.theirs"] = f"{os.environ['NS3_GYM_FLAGS']} -lns3-core"
    for name, flags in libraries.items():
        source = (HERE / name).with_suffix(".cc")
        subprocess.run(["c++", "-O2", "-o", BUILD / name, source, *flags.split()], check=True)


def has_ns3_gym() -> bool:
    """Whether the compiler's flags for an installed ns3-gym, and its Python, have been named."""
    return bool(os.environ.get("NS3_GYM_FLAGS") and os.environ.get("NS3_GYM_PYTHON"))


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
