"""Keeps the checksums in a run's run.json to the files that it reads."""

import logging
import time

from cosimbridge.running.job import EpisodeOutcome, Watcher
from cosimbridge.scenario import Scenario
from cosimbridge.store.folder import RunFolder
from cosimbridge.store.inputs import RunInputs
from cosimbridge.text import listed, plural

log = logging.getLogger("cosimbridge")

# Looking at the files takes at most this share of the time.
_SHARE = 0.02
# A model that writes a file has done so within these first episodes.
_FIRST_EPISODES = 2


class InputWatcher(Watcher):
    """Drops outputs as they show, so that even a killed run is not held to them."""

    def __init__(self, scenario: Scenario, folder: RunFolder) -> None:
        self._inputs, self._folder = RunInputs(scenario), folder
        self._episodes, self._due = 0, 0.0

    def note_checksums(self) -> None:
        """Those of a run that goes on stay as they were."""
        self._folder.update(files=self._inputs.checksums() | self._folder.record["files"])

    def episode(self, outcome: EpisodeOutcome) -> None:
        self._episodes += 1
        if (began := time.monotonic()) < self._due and self._episodes > _FIRST_EPISODES:
            return
        if (names := self.drop_outputs()) and self._episodes > _FIRST_EPISODES:
            log.warning(
                "%s changed while the run went on. If that is not the model's own output, "
                "the first %s read something else",
                listed(names),
                plural(self._episodes, "episode"),
            )
        self._due = time.monotonic() + (time.monotonic() - began) / _SHARE

    def drop_outputs(self) -> list[str]:
        files = self._folder.record["files"]
        if names := self._inputs.outputs(files):
            self._folder.update(files={n: old for n, old in files.items() if n not in names})
        return names
