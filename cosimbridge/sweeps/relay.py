"""Carries a run's events from its own process to the callbacks in the caller's."""

import dataclasses
import json
import select
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cosimbridge.launch.process import Process
from cosimbridge.links.address import private_folder
from cosimbridge.links.stream import Stream, StreamServer
from cosimbridge.training.callbacks import CallbackWatcher
from cosimbridge.training.job import EpisodeOutcome, Evaluation, Watcher

# Both ends are ours, and a long episode may have very many rounds.
_LIMIT = (1 << 32) - 1


class RelayWatcher(Watcher):
    """In the run's process. After each event it waits to hear whether the run must stop."""

    def __init__(self, path: str) -> None:
        self._stream, self._stopping = Stream.connect(path, _LIMIT), False
        self.hears_rounds = json.loads(self._stream.next_message())

    @property
    def stopping(self) -> bool:
        return self._stopping

    def episode(self, outcome: EpisodeOutcome) -> None:
        self._tell("episode", dataclasses.asdict(outcome))

    def rounds(self, trained: int, rows: Sequence[Sequence[Any]]) -> None:
        self._tell("rounds", [trained, rows])

    def evaluated(self, evaluation: Evaluation) -> None:
        self._tell("evaluated", dataclasses.asdict(evaluation))

    def _tell(self, kind: str, facts: object) -> None:
        self._stream.send_all(json.dumps([kind, facts], default=_plain).encode())
        self._stopping = json.loads(self._stream.next_message())


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist()


class CallbackRelay:
    """In the caller's process, for one run. Its `RelayWatcher` connects to `path`."""

    def __init__(self, callbacks: Sequence[Any], folder: Path) -> None:
        self._watcher = CallbackWatcher(callbacks, folder)
        private = private_folder()
        self._remover = Process(remove=[private])
        self.path = f"{private}/events"
        self._server = StreamServer(self.path, _LIMIT)
        self._stream: Stream | None = None

    def watched(self) -> dict[int, int]:
        """What to poll before `update`."""
        return self._stream.watched() or {} if self._stream else {self._server.fd: select.POLLIN}

    def update(self) -> None:
        """Calls the callbacks, if an event has come."""
        if not self._stream:
            self._stream = self._server.accept()
            if self._stream:
                self._stream.send(json.dumps(self._watcher.hears_rounds).encode())
        elif not self._stream.closed and (data := self._stream.receive()):
            match json.loads(data):
                case "episode", facts:
                    self._watcher.episode(_outcome(facts))
                case "rounds", (trained, rows):
                    self._watcher.rounds(trained, rows)
                case "evaluated", facts:
                    facts["episodes"] = list(map(_outcome, facts["episodes"]))
                    self._watcher.evaluated(Evaluation(**_with_path(facts)))
            self._stream.send(json.dumps(self._watcher.stopping).encode())

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._server.close()
        self._remover.close()


def _with_path(facts: dict[str, Any]) -> dict[str, Any]:
    return facts | {"folder": Path(facts["folder"])}


def _outcome(facts: dict[str, Any]) -> EpisodeOutcome:
    return EpisodeOutcome(**_with_path(facts))
