"""`connect`, `connect_group` and `RemoteMaster`: the blocking clients of a served master.

They use no event loop, so they also work inside a running one, as in a notebook.
"""

import threading
from collections.abc import Sequence
from typing import Any, Self

from cosimbridge.envs.group import Group
from cosimbridge.envs.proxy import Proxy, one_node
from cosimbridge.envs.seat import Seat, find, read_pattern
from cosimbridge.errors import UsageError
from cosimbridge.links.keys import KeyPath
from cosimbridge.links.line import run
from cosimbridge.messages import EpisodeResult
from cosimbridge.nodes import Pattern
from cosimbridge.remote.channel import CONNECT_TIMEOUT, NOTHING, Target
from cosimbridge.remote.seat import RemoteSeat, take_seat
from cosimbridge.wire import remote_pb2 as pb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.remote import read_result
from cosimbridge.wire.spaces import Space


def connect(
    address: str,
    node: str,
    *,
    key: KeyPath | None = None,
    insecure: bool = False,
    connect_timeout: float | None = CONNECT_TIMEOUT,
) -> Proxy:
    """One node of a served master, as a Gymnasium env. See `RemoteMaster` for the arguments."""
    return Proxy(run(take_seat(Target.of(address, key, insecure), one_node(node), connect_timeout)))


def connect_group(
    address: str,
    nodes: str | Sequence[str],
    *,
    key: KeyPath | None = None,
    insecure: bool = False,
    connect_timeout: float | None = CONNECT_TIMEOUT,
) -> Group:
    """One loop for some nodes of a served master. See `RemoteMaster` for the arguments."""
    target = Target.of(address, key, insecure)
    return Group(run(take_seat(target, read_pattern(nodes), connect_timeout)))


class RemoteMaster:
    """A served master: its nodes and spaces, and claims on them. It holds no claim itself.

    Args:
        address: What the server has printed.
        key: This agent's file from `cosim keys`. By default, the one that COSIM_KEY names.
        insecure: Connect beyond loopback without a key.
        connect_timeout: Seconds to wait for a master that is not listening yet.
    """

    def __init__(
        self,
        address: str,
        *,
        key: KeyPath | None = None,
        insecure: bool = False,
        connect_timeout: float | None = CONNECT_TIMEOUT,
    ) -> None:
        self._target = Target.of(address, key, insecure)
        self.address = self._target.address
        self._channel = run(self._target.open(connect_timeout))
        self._lock = threading.RLock()
        self._seats: list[RemoteSeat] = []
        self._watching = self._closed = False

    @property
    def nodes(self) -> list[str]:
        """The fixed nodes that the key may see, sorted."""
        return self._catalog().nodes

    @property
    def open_ended(self) -> list[str]:
        """The patterns of the nodes that come and go, such as car[*]."""
        return list(self._catalog().open_ended)

    def observation_space(self, node: str) -> Space:
        return find(self._catalog(), node).observation_space

    def action_space(self, node: str) -> Space:
        return find(self._catalog(), node).action_space

    @property
    def state_space(self) -> Space | None:
        return self._catalog().state_space

    def proxy(self, node: str) -> Proxy:
        return Proxy(self._seat(one_node(node)))

    def group(self, nodes: str | Sequence[str]) -> Group:
        return Group(self._seat(read_pattern(nodes)))

    def expect(self, nodes: str | Sequence[str]) -> None:
        """The next episode waits until these fixed nodes are in `reset`, or have been closed."""
        run(self._channel.call(pb.Call(expect=read_pattern(nodes).text)))

    def _catalog(self) -> Catalog:
        return self._channel.catalog or run(self._channel.describe())

    def _results(self) -> list[EpisodeResult]:
        channel = self._channel
        with self._lock:
            if not self._watching:
                run(channel.call(pb.Call(watch=NOTHING)))
                self._watching = True
                for seat in self._seats:
                    seat.watcher = channel
                return []
            channel.collect()
            return [read_result(channel.results.popleft()) for _ in range(len(channel.results))]

    def _seat(self, pattern: Pattern, *, until_end: bool = False) -> Seat:
        self._channel.check()
        seat = run(take_seat(self._target, pattern, 0, until_end=until_end))
        seat.channel.catalog = self._channel.catalog
        with self._lock:
            seat.watcher = self._channel if self._watching else None
            self._seats = [*(s for s in self._seats if s.channel.usable), seat]
            if not self._closed:
                return seat
        seat.close()
        raise UsageError("the connection to the master is closed")

    def close(self) -> None:
        """Closes the claims that were made through it. The master runs on for the others."""
        with self._lock:
            self._closed = True
            # Those in a call first, or the others' going would open the barrier for them.
            seats = sorted(self._seats, key=lambda seat: not seat.calling)
        try:
            for seat in seats:
                seat.close()
        finally:
            for seat in seats:
                seat.channel.close()
            self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a RemoteMaster cannot be copied or pickled; pass its address instead")
