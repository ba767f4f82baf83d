"""Shows how far `cosim check` has come, if it takes long."""

import sys
import threading
import time
from typing import Self

from cosimbridge.text import plural, printable

# Seconds before the first line, and the most between two lines. The pauses double.
_FIRST_PAUSE, _LONGEST_PAUSE = 3.0, 15.0


class CheckProgress:
    """Shows progress from a thread of its own, since one call of a model may take minutes."""

    def __init__(self) -> None:
        #: The transitions and the simulated seconds of the episode so far.
        self.reached: tuple[int, float] | None = None
        self._title = "building and starting the simulator"
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True)

    def begin(self, title: str) -> None:
        self.reached, self._title = None, f"playing {title}"

    def _report(self) -> None:
        began, pause = time.monotonic(), _FIRST_PAUSE
        while not self._done.wait(pause):
            line = f"{time.monotonic() - began:4.0f} s  {self._title}"
            if reached := self.reached:
                line += f": {plural(reached[0], 'transition')}, {reached[1]:g} s simulated"
            print(printable(line), file=sys.stderr, flush=True)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
