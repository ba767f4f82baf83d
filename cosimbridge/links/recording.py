"""One episode's messages in a file.

It begins with a line of JSON. Each message follows as one byte for its side (> from the simulator,
< from the master), its length as a little-endian uint32, and its bytes.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from cosimbridge import limits
from cosimbridge.errors import ScenarioError
from cosimbridge.links.stream import LENGTH
from cosimbridge.wire.dialect import Terms

FILE = "messages.rec"
REQUEST, REPLY = b">", b"<"
_FORMAT = 1
# What a replay needs to read a dialect as it was read. Commands and paths stay out of a recording.
_KEYS = (
    "kind", "nodes", "node_id", "action_node_id", "reward_for", "default_action", "shutdown",
    "action_as", "ports", "port_count",
)  # fmt: skip


class RecordingWriter:
    """Puts each message on disk at once, since a crash is what a recording is most wanted for."""

    def __init__(self, terms: Terms, simulator: Mapping[str, str]) -> None:
        keys = {key: value for key, value in simulator.items() if key in _KEYS}
        header = {"recording": _FORMAT, "seed": terms.seed, "options": terms.options}
        header |= {"simulator": keys} | ({"condition": terms.condition} if terms.condition else {})
        self._path, self._latest = Path(terms.result_dir, FILE), REPLY
        self._path.write_bytes(json.dumps(header).encode() + b"\n")

    def add(self, side: bytes, data: bytes) -> None:
        """A reply is left out if its request was."""
        if side != self._latest:
            self._latest = side
            with self._path.open("ab") as file:
                file.write(side + LENGTH.pack(len(data)) + data)


def _header(file: BinaryIO, path: Path) -> dict[str, Any]:
    try:
        header = json.loads(file.readline(4 * limits.SCENARIO_BYTES))
    except (ValueError, RecursionError):
        header = None
    kinds = {"recording": int, "seed": int, "simulator": dict}
    if not isinstance(header, dict) or any(type(header.get(k)) is not t for k, t in kinds.items()):
        raise ScenarioError(f"{path} is no recording; `cosim run --record` makes them")
    if header["recording"] > _FORMAT:
        raise ScenarioError(f"{path} was recorded by a later cosimbridge; install that")
    return header


def read_header(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return _header(file, path)


def read_exchanges(path: Path) -> Iterator[tuple[bytes, bytes | None]]:
    """Each request with its reply. The last may have none, and one cut short is left out."""
    with path.open("rb") as file:
        _header(file, path)
        request = None
        while len(head := file.read(5)) == 5:
            (length,) = LENGTH.unpack(head[1:])
            if head[:1] != (REQUEST if request is None else REPLY) or length > limits.MESSAGE_BYTES:
                raise ScenarioError(f"{path} is damaged at byte {file.tell() - 5:,}")
            if len(data := file.read(length)) < length:
                break
            if request is None:
                request = data
            else:
                yield request, data
                request = None
        if request is not None:
            yield request, None
