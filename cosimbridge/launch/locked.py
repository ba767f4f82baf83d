"""Runs a build while it holds a folder's lock, so that masters side by side take turns.

A script, run with the folder and the command as its arguments.
"""

import contextlib
import fcntl
import os
import subprocess
import sys

if __name__ == "__main__":
    with contextlib.suppress(OSError):  # Some network file systems lock no folders.
        fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_EX)
    try:
        status = subprocess.call(sys.argv[2:])
    except OSError as error:
        sys.exit(f"{sys.argv[2]}: {error.strerror}")
    sys.exit(status if status >= 0 else 128 - status)
