"""`connect`, `connect_group` and `RemoteMaster`: the blocking clients of a served master.

They use no event loop, so they also work inside a running one, as in a notebook.
"""

import threading
from collections.abc import Sequence

from cosimbridge.envs.backend import Master
from cosimbridge.envs.group import Group
from cosimbridge.envs.handle import read_pattern
from cosimbridge.envs.proxy import Proxy, one_node
from cosimbridge.errors import UsageError
from cosimbridge.links.client import run
from cosimbridge.links.keys import KeyPath
from cosimbridge.messages import EpisodeResult
from cosimbridge.nodes import Pattern
from cosimbridge.remote.channel import CONNECT_TIMEOUT, NOTHING, Target
from cosimbridge.remote.claim import RemoteClaim, open_claim
from cosimbridge.wire import remote_pb2 as pb
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.remote import read_result


def connect(
    address: str,
    node: str,
    *,
    key: KeyPath | None = None,
    insecure: bool = False,
    connect_timeout: float | None = CONNECT_TIMEOUT,
) -> Proxy:
    """One node of a served master, as a Gymnasium env. See `RemoteMaster` for the arguments."""
    return Proxy(
        run(open_claim(Target.of(address, key, insecure), one_node(node), connect_timeout))
    )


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
    return Group(run(open_claim(target, read_pattern(nodes), connect_timeout)))


class RemoteMaster(Master):
    """A served master: its nodes and spaces, and claims on them. `close` closes only those.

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
        target = Target.of(address, key, insecure)
        self.address, self._backend = target.address, RemoteBackend(target, connect_timeout)

    @property
    def open_ended(self) -> list[str]:
        """The patterns of the nodes that come and go, such as car[*]."""
        return list(self._backend.catalog().open_ended)


class RemoteBackend:
    """The `Backend` of a `RemoteMaster`."""

    def __init__(self, target: Target, connect_timeout: float | None) -> None:
        self._target, self._channel = target, run(target.open(connect_timeout))
        self._lock = threading.RLock()
        self._claims: list[RemoteClaim] = []
        self._watching = self._closed = False

    def catalog(self) -> Catalog:
        return self._channel.catalog or run(self._channel.describe())

    def expect(self, nodes: Pattern) -> None:
        run(self._channel.call(pb.Call(expect=nodes.text)))

    def results(self) -> list[EpisodeResult]:
        channel = self._channel
        with self._lock:
            if not self._watching:
                run(channel.call(pb.Call(watch=NOTHING)))
                self._watching = True
                for claim in self._claims:
                    claim.results_channel = channel
                return []
            channel.collect()
            return [read_result(channel.results.popleft()) for _ in range(len(channel.results))]

    def claim(self, pattern: Pattern, *, until_end: bool = False) -> RemoteClaim:
        self._channel.check()
        claim = run(open_claim(self._target, pattern, 0, until_end=until_end))
        claim.channel.catalog = self._channel.catalog
        with self._lock:
            claim.results_channel = self._channel if self._watching else None
            self._claims = [*(s for s in self._claims if s.channel.usable), claim]
            if not self._closed:
                return claim
        claim.close()
        raise UsageError("the connection to the master is closed")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            # Those in a call first, or the others' going would open the barrier for them.
            claims = sorted(self._claims, key=lambda claim: not claim.calling)
        try:
            for claim in claims:
                claim.close()
        finally:
            for claim in claims:
                claim.channel.close()
            self._channel.close()
