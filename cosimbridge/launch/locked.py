"""Runs a build while it holds its folder's lock, so that masters side by side take turns.

A script, run in that folder with the command as its arguments.
"""

import contextlib
import signal
import subprocess
import sys
from pathlib import Path

from cosimbridge.locks import SilentHolder, wait_for_lock

BUILD_LOCK = ".cosim-build.lock"


def _build(words: list[str]) -> int:
    with contextlib.ExitStack() as stack:
        # In a folder that we may not write to, our build can ruin no other.
        with contextlib.suppress(OSError):
            stack.enter_context(wait_for_lock(Path(BUILD_LOCK)))
        # The build gets this signal too, and the lock is given back once that has ended.
        signal.signal(signal.SIGTERM, lambda *_: None)
        return subprocess.call(words)


if __name__ == "__main__":
    try:
        status = _build(sys.argv[1:])
    except SilentHolder as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{sys.argv[1]}: {error.strerror}")
    sys.exit(status if status >= 0 else 128 - status)
