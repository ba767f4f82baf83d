"""Several masters of one scenario, for simulations side by side."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cosimbridge.envs.group import check_seed
from cosimbridge.envs.master import LauncherMaster, MasterEnv, ScenarioLike
from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.launch.kinds import load_launcher
from cosimbridge.launch.pending import ignore_warning
from cosimbridge.launch.workspace import Workspace
from cosimbridge.scenario import Scenario


def check_count(scenario: Scenario, count: int) -> None:
    if count > 1 and scenario.simulator.runs_alone:
        raise ScenarioError(
            f"a simulation with fixed ports runs alone, so there cannot be {count}; make its C++ "
            "count them from --openGymPort on, and say port_count in place of ports"
        )


@contextlib.contextmanager
def open_masters(
    scenario: ScenarioLike,
    count: int,
    *,
    seed: int | None = None,
    output: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Iterator[list[MasterEnv]]:
    """`count` masters, for one thread or for a thread each. `settings` go to `MasterEnv`.

    Master i has the seed `seed` + i and, unless it is the only one, the folder `output`/i. If
    someone else starts the simulators, all masters wait at the scenario's one address.
    """
    if not isinstance(count, int) or count < 1:
        raise UsageError(f"the number of simulators is a whole number from 1 on, not {count!r}")
    scenario = scenario if isinstance(scenario, Scenario) else Scenario.load(scenario)
    check_count(scenario, count)
    seed_from_scenario = seed is None and scenario.run.seed is not None
    seed = check_seed(scenario.run.seed if seed is None else seed)
    launcher = load_launcher(scenario)
    masters: list[MasterEnv] = []
    with contextlib.ExitStack() as stack:
        shared = None
        if count > 1 and not launcher.launches:
            # A workspace of its own listens, so the address is guarded as a lone master's is.
            workspace = Workspace(launcher, None, ignore_warning, None)
            shared = stack.enter_context(contextlib.closing(workspace)).pending
        for i in range(count):
            own: dict[str, Any] = settings | {
                "seed": None if seed is None else seed + i,
                "output": Path(output, str(i)) if output is not None and count > 1 else output,
            }
            master: MasterEnv = LauncherMaster(load_launcher(scenario), shared=shared, **own)
            master._coordinator.seed_use.seed_from_scenario = seed_from_scenario
            masters.append(stack.enter_context(master))
        for master in masters if shared else ():
            master._backend.siblings = [other._backend for other in masters]
        yield list(masters)
