"""Proxies and groups of a served master, for asyncio and Trio.

They behave as the blocking ones do. A call that is cancelled sends its claim away, so that the
other agents need not wait for it; `reset` brings it back.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import anyio

from cosimbridge.envs.group import GroupView, Infos, Step, check_seed, encode_actions, write_options
from cosimbridge.envs.proxy import one_node
from cosimbridge.envs.seat import read_pattern
from cosimbridge.links.keys import KeyPath
from cosimbridge.links.line import PAUSE, TICK, Steps
from cosimbridge.messages import NO_NEWS, News
from cosimbridge.nodes import Pattern
from cosimbridge.remote.channel import CONNECT_TIMEOUT, Target
from cosimbridge.remote.seat import RemoteSeat, take_seat

__all__ = ["Group", "Proxy", "connect", "connect_group"]

T = TypeVar("T")

# How long `aclose` goes on in a cancelled task, in seconds.
_CLOSING = 5.0


async def _run(steps: Steps[T]) -> T:
    try:
        while True:
            try:
                fd = next(steps)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if fd is None:
                await anyio.sleep(PAUSE)
            else:
                with anyio.move_on_after(TICK):
                    await anyio.wait_readable(fd)
    finally:
        steps.close()


class Group(GroupView):
    _seat: RemoteSeat

    async def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        news = await self._call(self._seat.resetting(check_seed(seed), write_options(options)))
        return news.observations, news.infos

    async def step(self, actions: Mapping[str, Any]) -> Step:
        news = await self._call(
            self._seat.stepping(encode_actions(self._seat, self._news, actions))
        )
        return news.observations, news.rewards, news.terminations, news.truncations, news.infos

    async def _call(self, steps: Steps[News]) -> News:
        self._news = NO_NEWS
        self._news = await _run(steps)
        return self._news

    async def expect(self, nodes: str | Sequence[str]) -> None:
        await _run(self._seat.expecting(read_pattern(nodes)))

    async def away(self) -> None:
        self._news = NO_NEWS
        await _run(self._seat.leaving())

    async def aclose(self) -> None:
        self._news = NO_NEWS
        with anyio.move_on_after(_CLOSING, shield=True):
            await _run(self._seat.closing())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class Proxy:
    """Gymnasium's interface, with `await`."""

    def __init__(self, group: Group, node: str) -> None:
        self._group, self.node = group, node
        self.observation_space = copy.deepcopy(group.observation_space(node))
        self.action_space = copy.deepcopy(group.action_space(node))
        self.state, self.expect = group.state, group.expect
        self.away, self.aclose = group.away, group.aclose

    async def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observations, infos = await self._group.reset(seed=seed, options=options)
        return observations[self.node], infos[self.node]

    async def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        node = self.node
        seen, rewards, terminations, truncations, infos = await self._group.step({node: action})
        return seen[node], rewards[node], terminations[node], truncations[node], infos[node]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def connect(
    address: str,
    node: str,
    *,
    key: KeyPath | None = None,
    insecure: bool = False,
    connect_timeout: float | None = CONNECT_TIMEOUT,
) -> Proxy:
    """As `cosimbridge.connect`."""
    pattern = one_node(node)
    group = await _claim(Target.of(address, key, insecure), pattern, connect_timeout)
    return Proxy(group, min(pattern.names))


async def connect_group(
    address: str,
    nodes: str | Sequence[str],
    *,
    key: KeyPath | None = None,
    insecure: bool = False,
    connect_timeout: float | None = CONNECT_TIMEOUT,
) -> Group:
    """As `cosimbridge.connect_group`."""
    return await _claim(Target.of(address, key, insecure), read_pattern(nodes), connect_timeout)


async def _claim(target: Target, pattern: Pattern, patience: float | None) -> Group:
    seat = await _run(take_seat(target, pattern, patience))
    try:
        # Now, since the calls that ask for spaces cannot wait.
        await _run(seat.channel.describe())
    except BaseException:
        seat.channel.close()
        raise
    return Group(seat)
