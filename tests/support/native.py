"""Builds what the C++ tests run. As a script, it only builds the client with sanitizers."""

import functools
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WARNINGS = "-Wall -Wextra -Werror"
STRICT = f"{WARNINGS} -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
HOME = {"COSIM_SDK_HOME": os.environ.get("COSIM_SDK_HOME") or str(ROOT / "build" / "sdk")}


@functools.cache
def sdk(*, strict=False):
    """The prefix of the installed client."""
    flags = {"CXXFLAGS": STRICT, "CMAKE_BUILD_TYPE": "Plain"} if strict else {}
    command = [sys.executable, "-m", "cosimbridge", "sdk", "--prefix"]
    printed = subprocess.check_output(command, env=os.environ | HOME | flags, text=True)
    return Path(printed.strip())


def make(folder, *words):
    """Returns what it printed."""
    environment = os.environ | HOME | {"COSIM": f"{sys.executable} -m cosimbridge"}
    return subprocess.check_output(["make", *words], cwd=folder, env=environment, text=True)


def compile_to(folder, source, *flags):
    subprocess.run(["c++", "-std=c++17", "-o", folder / "model", source, *flags], check=True)
    return folder


def package_flags(*names, prefix):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    command = ["pkg-config", "--cflags", "--libs", *names]
    return subprocess.check_output(command, env=environment, text=True).split()


if __name__ == "__main__":
    sdk(strict=True)
    sdk()
