"""A simulator's end of the link to its master."""

import contextlib
import os
import weakref

from cosimbridge.errors import ConnectionLost
from cosimbridge.links.address import check_address
from cosimbridge.links.stream import Stream


class MasterLink:
    """Sends a request and waits for its reply, for as long as the master is there.

    It takes the local link where the launch offers it and it can be reached, or else ZeroMQ.
    """

    def __init__(self, address: str, connect_timeout: float | None) -> None:
        self._address = address
        self._stream: Stream | None = None
        if address == os.environ.get("COSIM_ADDRESS") and os.environ.get("COSIM_LOCAL_ADDRESS"):
            with contextlib.suppress(OSError):
                self._stream = Stream.connect(os.environ["COSIM_LOCAL_ADDRESS"])
        if not self._stream:
            # ZeroMQ takes long to import, and most launches never need it.
            from cosimbridge.links.client import open_client, run
            from cosimbridge.links.keys import key_to_connect

            address = check_address(address)
            key = key_to_connect(address, None, False)
            # No heartbeats: a master that stands still in a debugger must keep its simulator.
            self._client = run(open_client(address, key, connect_timeout, heartbeats=False))
        self.close = weakref.finalize(self, (self._stream or self._client).close)

    def call(self, request: bytes) -> bytes:
        try:
            if stream := self._stream:
                stream.send_all(request)
                stream.spin()
                return stream.next_message()
            if self.close.alive:
                return self._client.call(request)
        except (ConnectionError, ConnectionLost):
            pass
        if self.close.alive:
            raise ConnectionLost(f"the master at {self._address} is gone")
        raise ConnectionLost("the connection to the master is closed")
