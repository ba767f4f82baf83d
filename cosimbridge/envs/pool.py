"""Several masters of one scenario, for simulations side by side."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.envs.group import check_seed
from cosimbridge.envs.master import MasterEnv, ScenarioLike
from cosimbridge.errors import ProtocolError, UsageError
from cosimbridge.launch.kinds import load_kind
from cosimbridge.launch.kinds.base import Kind
from cosimbridge.launch.site import Site
from cosimbridge.links.listener import Listener
from cosimbridge.links.switchboard import Line, Switchboard
from cosimbridge.nodes import Pattern
from cosimbridge.scenario import Scenario
from cosimbridge.wire.catalog import Catalog


@contextlib.contextmanager
def open_masters(
    scenario: ScenarioLike,
    count: int,
    *,
    seed: int | None = None,
    output: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Iterator[list[MasterEnv]]:
    """`count` masters, to be driven from a thread each. `settings` go to `MasterEnv`.

    Master i has the seed `seed` + i and, unless it is the only one, the folder `output`/i. If
    someone else starts the simulators, all masters wait at the scenario's one address.
    """
    if not isinstance(count, int) or count < 1:
        raise UsageError(f"the number of simulators is a whole number from 1 on, not {count!r}")
    scenario = scenario if isinstance(scenario, Scenario) else Scenario.load(scenario)
    seed_from_scenario = seed is None and scenario.run.seed is not None
    seed = check_seed(scenario.run.seed if seed is None else seed)
    kind = load_kind(scenario)
    masters: list[MasterEnv] = []
    with contextlib.ExitStack() as stack:
        board = stack.enter_context(_switchboard(kind)) if count > 1 and not kind.launches else None
        for i in range(count):
            own: dict[str, Any] = settings | {
                "seed": None if seed is None else seed + i,
                "output": Path(output, str(i)) if output is not None and count > 1 else output,
            }
            if board:
                line = stack.enter_context(contextlib.closing(Line(board)))
                master: MasterEnv = _SharingMaster(scenario, line, masters, **own)
            else:
                master = MasterEnv(scenario, **own)
            master._engine.stream.seed_from_scenario = seed_from_scenario
            masters.append(stack.enter_context(master))
        yield list(masters)


def share_catalog(masters: Sequence[MasterEnv]) -> None:
    """Only the first builds and launches to learn the spaces, and the others take its word."""
    catalog = masters[0]._catalog()
    for master in masters[1:]:
        master._engine.reader.adopt(catalog)


@contextlib.contextmanager
def _switchboard(kind: Kind) -> Iterator[Switchboard]:
    # A site of its own listens, so the address is checked and guarded as a lone master's is.
    with contextlib.closing(Site(kind, None, _ignore)) as site:
        assert site.lobby and isinstance(site.lobby.listener, Listener)
        refusal = kind.dialect(_ignore).refusal("too many simulators are waiting already")
        board = Switchboard(site.lobby.listener, refusal)
        try:
            yield board
        finally:
            # As the site closes, it tells these that no episode follows.
            for peer, data in board.close():
                with contextlib.suppress(ProtocolError):
                    site.lobby.admit(peer, data)


def _ignore(key: str, text: str) -> None:
    pass


class _SharingMaster(MasterEnv):
    """Takes the spaces from a master that has them: asking for them would use up a simulator."""

    def __init__(
        self, scenario: Scenario, line: Line, others: list[MasterEnv], **settings: Any
    ) -> None:
        self._line, self._others = line, others
        super().__init__(scenario, **settings)

    def _kind(self) -> Kind:
        kind = super()._kind()
        kind.line = self._line
        return kind

    def _catalog(self) -> Catalog:
        self._borrow_catalog()
        return super()._catalog()

    def _prepare(self, pattern: Pattern) -> None:
        self._borrow_catalog()
        super()._prepare(pattern)

    def _borrow_catalog(self) -> None:
        for other in self._others:
            if catalog := other._engine.reader.catalog:
                self._engine.reader.adopt(catalog)
                return
