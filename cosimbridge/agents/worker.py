"""The main program of a policy's own process: it answers the runner's calls."""

import contextlib
import sys
from typing import Any

from cosimbridge.agents import calls
from cosimbridge.agents.checked_policy import CheckedPolicy
from cosimbridge.envs.backend import backend_of
from cosimbridge.errors import CosimError, InvalidAction
from cosimbridge.links.stream import Stream
from cosimbridge.nodes import Pattern
from cosimbridge.policies.packing import pack, unpack
from cosimbridge.policies.user import UserCodeError, UserErrors
from cosimbridge.remote.client import RemoteMaster
from cosimbridge.settings import objects


class _ProcessWorker(CheckedPolicy):
    """Takes the runner's calls from a pipe."""

    def __init__(self, pipe: Stream) -> None:
        super().__init__()
        self._pipe = pipe

    def serve(self) -> None:
        self._pipe.send_all(pack(["done", calls.VERSION]))
        while True:
            verb, *arguments = unpack(self._pipe.next_message())
            self._pipe.send_all(self._answer(verb, arguments))

    def _answer(self, verb: str, arguments: list[Any]) -> bytes:
        try:
            if verb == "exchange":
                arguments = calls.read_exchange(*arguments)
            result = getattr(self, verb)(*arguments)
            try:
                return pack(["done", result])
            except (TypeError, ValueError, RuntimeError) as error:
                kind = InvalidAction if verb == "exchange" else UserCodeError
                raise kind(f"what {self._who} returned cannot leave its process: {error}") from None
        except (CosimError, OSError) as error:
            return pack(["failed", calls.write_error(error)])

    def find(self, policy: str, folder: str, who: str) -> bool:
        with UserErrors(f"bringing {who} into its process"):
            given = objects.unpack({"agent": {"policy": policy}})
        return super().find(given["agent"]["policy"], folder, who)

    def join(self, address: str, key: str | None, insecure: bool, node: str) -> None:
        """A function policy takes its node from a served master."""
        self._master = RemoteMaster(address, key=key, insecure=insecure)
        self._claim = backend_of(self._master).claim(Pattern(node))

    def train_joined(self, episodes: int | None, options: dict[str, Any]) -> None:
        self.train(self._claim, episodes, options, self._announce_close)

    def _announce_close(self) -> None:
        self._pipe.send_all(pack(["closing", None]))
        self._pipe.next_message()


def main() -> None:
    with contextlib.suppress(ConnectionError):
        _ProcessWorker(Stream.connect(sys.argv[1], calls.MOST_BYTES)).serve()


if __name__ == "__main__":
    main()
