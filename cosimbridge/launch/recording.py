"""Records what passes through a dialect."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cosimbridge.links.recording import FILE, REPLY, REQUEST, RecordingWriter
from cosimbridge.messages import Report
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.dialect import Dialect, Greeting, Terms

Reply = TypeVar("Reply", bytes, bytes | None)

# What a replay needs to read a dialect as it was read. Commands and paths stay out of a recording.
_KEYS = ("kind", "nodes", "node_id", "action_node_id", "reward_for", "default_action", "shutdown")


class RecordingDialect:
    """Passes all on to another dialect, and writes each message to the episode's folder."""

    def __init__(self, dialect: Dialect, simulator: Mapping[str, str]) -> None:
        self._dialect = dialect
        self._keys = {key: value for key, value in simulator.items() if key in _KEYS}
        self._writer: RecordingWriter | None = None
        self._first: bytes | None = None
        self._owed = False

    @property
    def catalog(self) -> Catalog:
        return self._dialect.catalog

    def greeting(self, data: bytes) -> Greeting:
        greeting = self._dialect.greeting(data)
        # Our own handshake holds only a token and a path, and a replay makes its own.
        self._first = data if greeting.actions_only else None
        return greeting

    def welcome(self, terms: Terms) -> bytes:
        header = {"seed": terms.seed, "options": terms.options, "simulator": self._keys}
        if terms.condition:
            header["condition"] = terms.condition
        self._writer = RecordingWriter(Path(terms.result_dir, FILE), header)
        if self._first is not None:
            self._record_request(self._first)
        return self._record_reply(self._dialect.welcome(terms))

    def read(self, data: bytes) -> Report:
        self._record_request(data)
        return self._dialect.read(data)

    def go_on(self, actions: Sequence[bytes | None]) -> bytes:
        return self._record_reply(self._dialect.go_on(actions))

    def stop(self) -> bytes | None:
        return self._record_reply(self._dialect.stop())

    def refusal(self, reason: str) -> bytes | None:
        return self._dialect.refusal(reason)

    def _record_request(self, data: bytes) -> None:
        assert self._writer
        self._writer.add(REQUEST, data)
        self._owed = True

    def _record_reply(self, data: Reply) -> Reply:
        if self._writer and self._owed and data is not None:
            self._owed = False
            self._writer.add(REPLY, data)
        return data
