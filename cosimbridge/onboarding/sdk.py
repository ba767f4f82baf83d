"""Builds the C++ client once for this machine, and fits it into a model's build."""

import contextlib
import fcntl
import hashlib
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from cosimbridge import bundled
from cosimbridge.errors import UsageError
from cosimbridge.launch.process import Process
from cosimbridge.onboarding.doctor import check_client_tools

log = logging.getLogger("cosimbridge")

_BEGIN, _END = "# Written by `cosim sdk --makefrag`, from here", "# to here."
_MAKEFRAG = """
COSIM ?= cosim
COSIM_SDK := $(shell $(COSIM) sdk --prefix)
$(if $(COSIM_SDK),,$(error `$(COSIM) sdk` has failed; is its Python environment active?))
COSIM_PARTS := {parts}
include $(COSIM_SDK)/share/cosimbridge/omnetpp/makefrag.mk
"""


def _home() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("COSIM_SDK_HOME") or cache / "cosimbridge").absolute()


def build_sdk() -> Path:
    """Returns its prefix. Other sources, tools or flags get a prefix of their own."""
    sources = bundled.folder("simulator_side")
    facts = [check_client_tools(), *map(os.environ.get, ("CXX", "CXXFLAGS", "LDFLAGS"))]
    digest = hashlib.sha256(repr(facts).encode())
    for path in sorted([*sources.rglob("*"), *bundled.folder("proto").rglob("*.proto")]):
        digest.update(path.name.encode() + (path.read_bytes() if path.is_file() else b""))
    prefix = _home() / f"sdk-{digest.hexdigest()[:12]}"
    if re.search(r"[\s$#:;,]", str(prefix)):
        raise UsageError(f"make cannot work with the path {prefix}; set COSIM_SDK_HOME to another")
    if prefix.exists():
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("a") as lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            _build(sources, prefix)
    return prefix


def _build(sources: Path, prefix: Path) -> None:
    log.info("building the C++ client in %s, once", prefix)
    work = prefix.with_suffix(".build")
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    _cmake(["-S", sources, "-B", work, f"-DPROTOC={shutil.which('protoc')}"], work)
    _cmake(["--build", work, "--parallel", str(min(os.cpu_count() or 1, 8))], work)
    _cmake(["--install", work, "--prefix", work / "whole"], work)
    (work / "whole").rename(prefix)
    shutil.rmtree(work)


def _cmake(arguments: Sequence[str | Path], work: Path) -> None:
    # Under a model's make, these would pass its options on to the client's own.
    environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}
    command, kept = ["cmake", *map(str, arguments)], work / "cmake.log"
    with contextlib.closing(Process(command, environment=environment, log=kept)) as process:
        process.wait()
    if process.status:
        raise UsageError(f"cmake {process.fate()}; all is in {kept}{process.last_output()}")


def compile_flags(prefix: Path) -> str:
    """A standard would beat the model's own, so only a compiler that needs one is given it."""
    ask = [*os.environ.get("CXX", "c++").split(), "-E", "-P", "-x", "c++", "-"]
    year = subprocess.run(ask, input="__cplusplus", capture_output=True, text=True).stdout
    behind = year.strip().startswith(("199", "2011", "2014"))
    return f"{'-std=c++17 ' * behind}-I{prefix}/include"


def link_flags(prefix: Path) -> str:
    return f"-L{prefix}/lib -Wl,-rpath,{prefix}/lib -lcosimbridge"


def write_makefrag(folder: Path, *, veins: bool) -> Path:
    """Keeps whatever else the file holds."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is no folder; name the one in which opp_makemake runs")
    path = folder / "makefrag"
    parts = "omnetpp/GymConnection" + (" veins/VeinsGymConnection" if veins else "")
    ours = f"{_BEGIN}{_MAKEFRAG.format(parts=parts)}{_END}\n".encode()
    text = path.read_bytes() if path.exists() else b""
    before, begun, rest = text.partition(_BEGIN.encode())
    _, ended, after = rest.partition(_END.encode())
    if begun and not ended:
        raise UsageError(f"{path} lacks the line `{_END}` after our part; remove that part")
    gap = b"\n" if before and not begun else b""
    path.write_bytes(before + gap + ours + after.removeprefix(b"\n"))
    return path
