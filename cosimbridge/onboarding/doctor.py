"""Finds out which tools and libraries are installed."""

import contextlib
import importlib.metadata
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.launch.projects.frameworks import FRAMEWORKS, Framework, locate
from cosimbridge.launch.projects.project import Project

#: Debian's packages by the names that they have in Nix, where those differ.
_IN_NIX = {
    "g++": "gcc",
    "make": "gnumake",
    "libzmq3-dev": "zeromq",
    "libprotobuf-dev": "protobuf",
    "protobuf-compiler": "protobuf",
    "libns3-dev": "ns-3",
    "libgsl-dev": "gsl",
    "libsqlite3-dev": "sqlite",
    "libxml2-dev": "libxml2",
}
_EXTRAS = {
    "sb3": "stable-baselines3",
    "sb3-contrib": "sb3-contrib",
    "pettingzoo": "pettingzoo",
    "supersuit": "supersuit",
    "torchrl": "torchrl",
    "rllib": "ray",
    "flower": "flwr",
    "report": "matplotlib",
    "tensorboard": "tensorboardX",
}
#: The first SUMO to speak each version of TraCI, the protocol between Veins and SUMO.
_TRACI_SINCE = {
    15: (0, 30), 16: (0, 31), 17: (0, 32), 18: (1, 0), 19: (1, 1), 20: (1, 2), 21: (1, 19),
    22: (1, 23),
}  # fmt: skip


@dataclass(frozen=True)
class Finding:
    """What `cosim doctor` has found out about one tool."""

    name: str
    #: None if it is missing.
    version: str | None
    cure: str
    #: Why it will not do, though it is there.
    fault: str = ""

    def __str__(self) -> str:
        if self.fault:
            return f"{self.version}, but {self.fault}; {self.cure}"
        return self.version or f"missing; {self.cure}"


def _install(*packages: str) -> str:
    """The compiler of opp_env's Nix shell sees none of the system's libraries."""
    if os.environ.get("OPP_ENV_VERSION") and os.environ.get("NIX_BINTOOLS"):
        names = ",".join(dict.fromkeys(_IN_NIX.get(name, name) for name in packages))
        return f"leave this shell, then run opp_env shell --add-extra-nix-packages {names}"
    return f"on Debian or Ubuntu: sudo apt install {' '.join(packages)}"


def _version(*command: str) -> str | None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
        if found := re.search(r"\d+(\.\d+)+", done.stdout):
            return found[0]
    return None


def _package(name: str) -> str | None:
    return _version("pkg-config", "--modversion", name)


def client_tools() -> list[Finding]:
    return [
        Finding(
            "C++ compiler", _version(*os.environ.get("CXX", "c++").split(), "--version"), "g++"
        ),
        Finding("make", _version("make", "--version"), "make"),
        Finding("CMake", _version("cmake", "--version"), "cmake"),
        Finding("pkg-config", _version("pkg-config", "--version"), "pkg-config"),
        Finding("libzmq", _package("libzmq"), "libzmq3-dev"),
        Finding("libprotobuf", _package("protobuf"), "libprotobuf-dev"),
        Finding("protoc", _version("protoc", "--version"), "protobuf-compiler"),
    ]


def check_client_tools() -> list[Finding]:
    """Raises unless the C++ client can be built."""
    tools = client_tools()
    if missing := [tool for tool in tools if not tool.version]:
        raise UsageError(
            f"the C++ client needs {', '.join(tool.name for tool in missing)}; "
            + _install(*(tool.cure for tool in missing))
        )
    # From 22 on, the library says 4.22, 5.26 and so on, and protoc 22, 26.
    library, compiler = (str(tool.version) for tool in tools[-2:])
    if library != compiler and not f"{library}.".partition(".")[2].startswith(f"{compiler}."):
        if not f"{library}.".startswith(f"{compiler}."):
            raise UsageError(
                f"{shutil.which('protoc')} is version {compiler}, but libprotobuf is {library}, "
                "and they must match; a conda environment on the PATH is the usual cause"
            )
    return tools


def _framework(framework: Framework) -> Finding:
    """As `cosim run` would find it for a project in the current folder."""
    cure = f"install it ({framework.guide}), then set {framework.variable} to its folder"
    try:
        found = locate(framework, Project(Path.cwd(), {}).root)
    except ScenarioError as error:
        return Finding(framework.title, None, str(error))
    if not found:
        return Finding(framework.title, None, cure)
    fault = "" if found.libraries else "it is not built"
    where = f"{found.version} in {found.root}".strip()
    return Finding(framework.title, where, "run `make MODE=release` there", fault)


def _veins_sources() -> Path:
    with contextlib.suppress(ScenarioError):
        if found := locate(FRAMEWORKS["veins"], Project(Path.cwd(), {}).root):
            return found.root / "src"
    return Path(os.environ.get("VEINS_ROOT") or "/nowhere", "src")


def _numbers_in(path: Path, pattern: str) -> list[int]:
    with contextlib.suppress(OSError):
        return list(map(int, re.findall(pattern, path.read_text(errors="replace"), re.MULTILINE)))
    return []


def _traci_of_sumo(version: str) -> int:
    """SUMO itself would tell only on a port that is open to all, so its own tools are read."""
    prefix = Path(shutil.which("sumo") or "").resolve().parent.parent
    for home in (prefix, prefix / "share" / "sumo"):
        for stated in _numbers_in(home / "tools/traci/constants.py", r"^TRACI_VERSION = (\d+)"):
            return stated
    release = tuple(map(int, version.split(".")))
    return max((traci for traci, since in _TRACI_SINCE.items() if since <= release), default=0)


def _sumo() -> Finding:
    version = _version("sumo", "--version")
    # Veins has a table with a line for each version that it accepts.
    table = _veins_sources() / "veins/modules/mobility/traci/TraCICommandInterface.cc"
    accepted = _numbers_in(table, r"^\s*\{\s*(\d+),\s*\{\s*\d+,")
    if not version or not accepted or (spoken := _traci_of_sumo(version)) in accepted:
        return Finding("SUMO", version, _install("sumo"))
    fault = (
        f"this Veins refuses it: it speaks TraCI {spoken or 'before 15'}, "
        f"and Veins knows {min(accepted)} to {max(accepted)}"
    )
    if spoken < min(accepted):
        return Finding("SUMO", version, "put a later SUMO on the PATH", fault)
    refused = _TRACI_SINCE.get(max(accepted) + 1)
    earlier = f"a SUMO before {refused[0]}.{refused[1]}" if refused else "an earlier SUMO"
    return Finding("SUMO", version, f"put {earlier} on the PATH, or use a later Veins", fault)


def findings() -> dict[str, list[Finding]]:
    """By what they are needed for."""
    tools = [Finding(tool.name, tool.version, _install(tool.cure)) for tool in client_tools()]
    omnetpp = "install it (https://omnetpp.org/download/), then source its setenv"
    ns3 = _install("libns3-dev", "libgsl-dev", "libsqlite3-dev", "libxml2-dev")
    extras = []
    for extra, library in _EXTRAS.items():
        found = next(iter(importlib.metadata.distributions(name=library)), None)
        cure = f'in a checkout: pip install ".[{extra}]"'
        extras.append(Finding(library, found.version if found else None, cure))
    opp_run = shutil.which("opp_run_release") or "opp_run"
    return {
        "For any model in C++": tools,
        "Simulators": [
            Finding("OMNeT++", _version(opp_run, "-v"), omnetpp),
            *map(_framework, FRAMEWORKS.values()),
            _sumo(),
            Finding("ns-3", _package("ns3-core"), ns3),
        ],
        "Optional libraries": extras,
    }
