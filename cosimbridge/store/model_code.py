"""Notices when a model is edited or built again while a run is playing it."""

import os
from collections.abc import Iterable
from pathlib import Path

from cosimbridge.scenario import Scenario
from cosimbridge.store import checksums
from cosimbridge.store.input_search import CODE, search, walk

# Each launch reads these again, whereas C++ matters only once it is built.
_READ_AT_LAUNCH = (".py", ".ini", ".ned", ".sh")


class ModelCode:
    """Make it before the simulator starts. A policy's code is not in it, as that is read once."""

    def __init__(self, scenario: Scenario) -> None:
        self._home, self._named = scenario.folder, search(scenario, model_only=True).named
        self._stamps = _stamps(p for p in self._named if p.suffix in (*CODE, *_READ_AT_LAUNCH))
        self._checksums: dict[Path, str | None] = {}
        self._programs: dict[Path, checksums.Stamp | None] = {}

    def begin(self) -> None:
        """After the first launch. What the build or the launch has written is their own work."""
        kept = (path for path, then in self._stamps.items() if checksums.stamp(path) == then)
        self._checksums = {path: checksums.of_file(path) for path in kept}
        if any(path.suffix not in _READ_AT_LAUNCH for path in self._checksums):
            self._programs = _stamps(filter(_is_program, {*self._named, *walk(self._home)}))

    def edited(self) -> list[str]:
        """The files through which the latest episode may have met another model than the first."""
        is_rebuilt = _stamps(self._programs) != self._programs
        read = (path for path in self._checksums if is_rebuilt or path.suffix in _READ_AT_LAUNCH)
        saved = (path for path in read if checksums.stamp(path) != self._stamps[path])
        paths = (path for path in saved if checksums.of_file(path) != self._checksums[path])
        return sorted(os.path.relpath(path, self._home) for path in paths)


def _stamps(paths: Iterable[Path]) -> dict[Path, checksums.Stamp | None]:
    return {path: checksums.stamp(path) for path in paths}


def _is_program(path: Path) -> bool:
    return path.suffix in (".so", ".dylib") or (not path.suffix and os.access(path, os.X_OK))
