"""A master that only waits for agents."""

import shlex
import time
from pathlib import Path

from cosimbridge.envs.backend import backend_of
from cosimbridge.envs.master import MasterEnv
from cosimbridge.messages import EpisodeResult
from cosimbridge.remote.server import serve
from cosimbridge.scenario import Scenario
from cosimbridge.text import number, printable
from cosimbridge.training.own_loop import limit_episodes, wait_for_disconnects

_TICK = 0.1
_LISTED = 12


def serve_scenario(
    scenario: Scenario,
    file: str,
    *,
    address: str | None,
    keys: Path | None,
    insecure: bool,
    wait_for: str | None,
    episodes: int | None,
    seed: int | None,
    out: Path | None,
) -> None:
    if keys is None and scenario.run.keys:
        keys = scenario.folder / scenario.run.keys
    with MasterEnv(scenario, seed, output=out) as master:
        backend_of(master).results()
        if episodes:
            limit_episodes(master, episodes)
        # Agents must not get in before the barrier knows whom it waits for.
        if master.address:
            _say(scenario.simulator.waiting_at(master.address))
        catalog = backend_of(master).catalog()
        if wait_for:
            master.expect(wait_for)
        with serve(master, address or scenario.run.serve, keys=keys, insecure=insecure) as server:
            _greet(server.address, file, [*catalog.nodes, *catalog.open_ended], keys, insecure)
            done = 0
            while episodes is None or done < episodes:
                time.sleep(_TICK)
                for result in backend_of(master).results():
                    done += 1
                    _say(_describe(result))
            wait_for_disconnects(master)


def _greet(address: str, file: str, nodes: list[str], keys: Path | None, insecure: bool) -> None:
    _say(f"serving at {address}")
    _say(f"nodes: {', '.join(nodes[:_LISTED])}{', ...' if len(nodes) > _LISTED else ''}")
    address = address.replace("0.0.0.0", "THIS-HOST").replace("[::]", "THIS-HOST")
    flag = " --key NAME.key" if keys else " --insecure" if insecure else ""
    keyword = ', key="NAME.key"' if keys else ", insecure=True" if insecure else ""
    call = "connect_group" if "*" in nodes[0] else "connect"
    _say("connect with either of:")
    _say(f"  cosim run {shlex.quote(file)} --connect {address}{flag}")
    _say(f'  env = cosimbridge.{call}("{address}", "{nodes[0]}"{keyword})')


def _describe(result: EpisodeResult) -> str:
    steps = sum(node.steps for node in result.nodes.values())
    total = number(sum(node.total for node in result.nodes.values()))
    return (
        f"episode {result.index}  seed {result.seed}  {steps:,} decisions  "
        f"all nodes' return {total}  {result.end}"
    )


def _say(line: str) -> None:
    print(printable(line), flush=True)
