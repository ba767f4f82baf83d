"""Writes down what comes of rounds on data: evaluations, each client's part, and transfers."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from cosimbridge.errors import ScenarioError, suggest
from cosimbridge.federated.run_rounds import round_row
from cosimbridge.federated.simulated import Ledger, SimulatedNetwork
from cosimbridge.settings.federation import FederationSettings
from cosimbridge.store.table_writer import Tables

#: Stands in the tables where an agent's name would.
AGENT = "task"
# Seconds between two writes, so that a running episode can be looked at.
_EVERY = 1.0

#: An episode and a time in it, with the seconds, the bytes and the joules so far.
Moment = tuple[int, float, float, int | None, float | None]


class Listener(Protocol):
    """Hears of the results as they come."""

    hears_rounds: bool

    def rounds(self, trained: int, rows: Sequence[Sequence[Any]]) -> None: ...

    def scored(
        self, rounds: int, time: float, sent: int | None, figures: Mapping[str, float]
    ) -> None:
        """An evaluation after so many rounds, simulated seconds and bytes."""


class TaskResults:
    """For all episodes of one server. Call `begin_episode` before each, and `write` after it."""

    def __init__(self, settings: FederationSettings, tables: Tables, listener: Listener) -> None:
        self._target, self._tables, self._listener = settings.target, tables, listener
        self.ledger = Ledger()
        #: Some evaluation has met the target.
        self.reached = False
        self.has_rounds = False
        self._rows: dict[str, list[Sequence[Any]]] = {"evaluations": [], "rounds": []}
        self._figures: Mapping[str, float] = {}
        self._network: SimulatedNetwork
        self.episode = self._trained = self._told = 0
        self._is_baseline = False
        self._write_at = 0.0

    def begin_episode(
        self, network: SimulatedNetwork, episode: int, trained: int, *, is_baseline: bool
    ) -> None:
        self._network, self.episode, self._trained = network, episode, trained
        self._is_baseline = is_baseline

    def moment(self) -> Moment:
        return self.episode, self._network.now, self.ledger.seconds, *self._network.totals()

    def evaluated(
        self, number: int, figures: Mapping[str, float], *, at: Moment | None = None
    ) -> None:
        """The figures of the model after `number` rounds, as it is now or was at that moment."""
        episode, now, seconds, sent, joules = at or self.moment()
        head = episode, number, now, sent
        self._rows["evaluations"] += [(*head, *each, joules, seconds) for each in figures.items()]
        self.reached |= bool(self._target and self._target.is_met(figures))
        self._figures = {name: x for name, x in figures.items() if not name.startswith("training.")}
        self._listener.scored(number, seconds, sent, figures)
        self.write_if_due()

    def unchanged(self, number: int) -> None:
        """After so many rounds, the model is still that of the latest evaluation."""
        _, _, seconds, sent, _ = self.moment()
        self._listener.scored(number, seconds, sent, self._figures)

    def check_target(self, figures: Mapping[str, float]) -> None:
        if self._target and (name := self._target.name) not in figures:
            hint = suggest(name, figures)
            raise ScenarioError(f"target in [federation]: the evaluation has no {name}; {hint}")

    def part(self, **cells: Any) -> None:
        """A row of rounds.csv, with any of its columns."""
        own = {"agent": AGENT, "episode": self.episode, "trained": self._trained}
        cells["reason"] = cells.get("reason", "").partition("\n")[0]
        self._rows["rounds"].append(round_row({"sim_time": self._network.now} | cells | own))
        self.has_rounds = True

    def spend(self, joules: float | None) -> None:
        """On computing. What transfers cost is counted by the network."""
        self.ledger.spend(joules)

    def learned(self, figures: Mapping[str, float]) -> None:
        """The episode's means of what the clients have said of their training."""
        if not self._is_baseline:
            rows = [(self._trained, AGENT, AGENT, *pair) for pair in sorted(figures.items())]
            self._tables.append({"learning": rows})

    def write_if_due(self) -> None:
        if self._listener.hears_rounds and not self._is_baseline:
            rows, self._told = self._rows["rounds"][self._told :], len(self._rows["rounds"])
            self._listener.rounds(self._trained, rows)
        if time.monotonic() >= self._write_at:
            self.write()

    def write(self) -> None:
        rows, self._rows = self._rows, {"evaluations": [], "rounds": []}
        transfers, self._network.rows = self._network.rows, []
        self._tables.append(rows | {"transfers": [(self.episode, *row) for row in transfers]})
        self._write_at, self._told = time.monotonic() + _EVERY, 0
