"""Proxies and groups of a served master, for asyncio and Trio.

They behave as the blocking ones do. A call that is cancelled sends its claim away, so that the
other agents need not wait for it; `reset` brings it back.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import anyio

from cosimbridge.envs.group import GroupView, Infos, Step, check_seed, encode_actions, write_options
from cosimbridge.envs.handle import read_pattern
from cosimbridge.envs.proxy import one_node
from cosimbridge.links.client import PAUSE, TICK, Steps
from cosimbridge.links.keys import KeyPath
from cosimbridge.messages import NO_RESULT, StepResult
from cosimbridge.nodes import Pattern
from cosimbridge.remote.channel import CONNECT_TIMEOUT, Target
from cosimbridge.remote.claim import RemoteClaim, open_claim

__all__ = ["AsyncGroup", "AsyncProxy", "connect", "connect_group"]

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


class AsyncGroup(GroupView):
    """A group whose calls are awaited."""

    _handle: RemoteClaim

    async def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        result = await self._call(self._handle.resetting(check_seed(seed), write_options(options)))
        return result.observations, result.infos

    async def step(self, actions: Mapping[str, Any]) -> Step:
        encoded = encode_actions(self._handle, self._latest, actions)
        result = await self._call(self._handle.stepping(encoded))
        ended, cut = result.terminations, result.truncations
        return result.observations, result.rewards, ended, cut, result.infos

    async def _call(self, steps: Steps[StepResult]) -> StepResult:
        self._latest = NO_RESULT
        self._latest = await _run(steps)
        return self._latest

    async def expect(self, nodes: str | Sequence[str]) -> None:
        await _run(self._handle.expecting(read_pattern(nodes)))

    async def away(self) -> None:
        self._latest = NO_RESULT
        await _run(self._handle.leaving())

    async def aclose(self) -> None:
        self._latest = NO_RESULT
        with anyio.move_on_after(_CLOSING, shield=True):
            await _run(self._handle.closing())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class AsyncProxy:
    """Gymnasium's interface, with `await`."""

    def __init__(self, group: AsyncGroup, node: str) -> None:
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
) -> AsyncProxy:
    """As `cosimbridge.connect`."""
    pattern = one_node(node)
    group = await _claim(Target.of(address, key, insecure), pattern, connect_timeout)
    return AsyncProxy(group, min(pattern.names))


async def connect_group(
    address: str,
    nodes: str | Sequence[str],
    *,
    key: KeyPath | None = None,
    insecure: bool = False,
    connect_timeout: float | None = CONNECT_TIMEOUT,
) -> AsyncGroup:
    """As `cosimbridge.connect_group`."""
    return await _claim(Target.of(address, key, insecure), read_pattern(nodes), connect_timeout)


async def _claim(target: Target, pattern: Pattern, patience: float | None) -> AsyncGroup:
    handle = await _run(open_claim(target, pattern, patience))
    try:
        # Now, since the calls that ask for spaces cannot wait.
        await _run(handle.channel.describe())
    except BaseException:
        handle.channel.close()
        raise
    return AsyncGroup(handle)
