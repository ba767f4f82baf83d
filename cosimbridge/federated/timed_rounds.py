"""[federation] in simulated time: joins its rounds to the episode loop and the network."""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from cosimbridge.agents.agent import Agent
from cosimbridge.agents.client import FederationClient
from cosimbridge.envs.handle import ClaimHandle
from cosimbridge.errors import ConnectionLost, ScenarioError
from cosimbridge.federated.clock import has_come
from cosimbridge.federated.episode_network import EpisodeNetwork
from cosimbridge.federated.lives import DecisionBatch, EvaluatedLives, new_lives
from cosimbridge.federated.own_time import OwnTimeFederation
from cosimbridge.federated.run_rounds import Rounds, as_clients, make_strategy, round_row
from cosimbridge.federated.timed import TimedFederation
from cosimbridge.federated.topologies import TOPOLOGIES
from cosimbridge.federated.uplink import DELAY, LOSS
from cosimbridge.messages import EpisodeResult, StepResult, Transfer
from cosimbridge.nodes import Pattern
from cosimbridge.once import OnceWarner
from cosimbridge.settings.federation import FederationSettings
from cosimbridge.store.progress import Progress
from cosimbridge.store.table_writer import Tables

log = logging.getLogger("cosimbridge")

# Rows are written while the episode runs, so that a long one does not fill the memory.
_ROWS_AT_ONCE = 1000
# Episodes differ in length, so one that is too short does not end the run.
_EPISODES_WITHOUT_ROUND = 5


class _Callbacks(Protocol):
    """Hears of the rows of rounds.csv."""

    hears_rounds: bool

    def rounds(self, trained: int, rows: Sequence[Sequence[Any]]) -> None: ...


class TimedRounds(Rounds[TimedFederation]):
    """The episode loop calls `before` and `after` around each exchange with the policies.

    Policies act first, and only then does a round go on. So it is the same whether a transfer
    ends in the simulator's next message or, under the formula, at once.
    """

    def __init__(
        self,
        settings: FederationSettings,
        agents: Sequence[Agent],
        folder: Path,
        seed: int,
        tables: Tables,
        progress: Progress,
        callbacks: _Callbacks,
    ) -> None:
        super().__init__(settings, agents, folder, seed)
        self._tables, self._progress, self._callbacks = tables, progress, callbacks
        # Callbacks hear of whole rounds, so their rows wait for the episode's end.
        self._untold: list[Sequence[Any]] = []
        self._pattern = Pattern(settings.clients or "*")
        self._of = {
            agent: self._federations[section]
            for section, members in self._members.items()
            for agent in members.values()
        }
        if settings.topology == "hierarchy" and len(self._federations) > 1:
            raise ScenarioError(
                "an aggregator holds one model, so a hierarchy needs all its clients in one "
                f"[agent.*] section, not in {' and '.join(self._members)}; see `clients`"
            )
        for agent in self._of:
            agent.per_life = not agent.assignment.fixed
            if agent.per_life and settings.strategy == "none":  # Even with no training.
                self._of[agent].last_models.models[agent.name] = []
            # Under gossip, each is tested with its own model.
            agent.federated = self._of[agent].topology.has_server
        self._network: EpisodeNetwork
        self._living: dict[str, Agent] = {}
        self._rounds: list[Sequence[Any]] = []
        self._transfers: list[Sequence[Any]] = []
        self._episode = self._trained = self._rounds_before = 0
        # Of the last episode that had no round.
        self._short = ""
        self._warn_once = OnceWarner()

    def _federation(self, members: Mapping[str, Agent], seed: int) -> TimedFederation:
        settings, clients = self._settings, as_clients(members)
        fixed = all(agent.assignment.fixed for agent in members.values())
        if fixed and settings.min_clients > len(clients):
            raise ScenarioError(
                f"min_clients is {settings.min_clients}, with {len(clients)} clients"
            )
        return (OwnTimeFederation if settings.own_time else TimedFederation)(
            clients,
            lambda: make_strategy(settings, self._folder),
            TOPOLOGIES["star" if settings.strategy == "none" else settings.topology],
            settings,
            seed,
        )

    # Between episodes

    def begin(self) -> None:
        for agent in self._of:
            agent.may_fail = True

    def note(self, result: EpisodeResult) -> None:
        for name in (DELAY, LOSS):
            if any(name in metrics for metrics in result.metrics.values()):
                text = f"the metric {name} has no effect with a period; see network = simulator"
                self._warn_once(name, text)

    def end(self, figures: Mapping[Any, Mapping[str, float]]) -> list[dict[str, Any]]:
        """Its rows are written already."""
        for agent, federation in self._of.items():
            try:
                # No round has reached these, but a checkpoint holds them.
                if agent.per_life or not (agent.federated or agent.name in federation.fixed):
                    federation.install(agent.name)
                else:
                    agent.host.call("check")
            except ConnectionLost as error:
                self._fail(agent, str(error))
            agent.may_fail = False
        rows, self._untold = self._untold, []
        self._callbacks.rounds(self._progress.trained, rows)
        return []

    def check_training(self, *, over: bool) -> None:
        federation, trained = next(iter(self._federations.values())), self._progress.trained
        in_vain = self._short and not federation.rounds and self._settings.strategy != "none"
        if in_vain and (over or trained >= _EPISODES_WITHOUT_ROUND):
            raise ScenarioError(f"there has been no round, since {self._short}; shorten the period")

    def lives(self) -> EvaluatedLives:
        return EvaluatedLives({u: each.last_models for u, each in self._of.items() if u.per_life})

    def global_model(self) -> contextlib.AbstractContextManager[None]:
        for federation in self._federations.values():
            federation.review_model()
        return super().global_model()

    def _fail(self, agent: Agent, reason: str) -> None:
        if agent not in self._failed:
            self._failed.append(agent)
            reason = reason.partition("\n")[0]
            log.warning("%s starts anew after episode %d: %s", agent.name, self._episode, reason)

    def restart_failed(self, load: Callable[[Any], None]) -> None:
        for agent in self._failed:
            self._of[agent].forget(agent.name)
        super().restart_failed(load)

    # In an episode

    def start(self, claim: ClaimHandle, first: StepResult, skipped: int) -> None:
        """`skipped` episodes have just gone by without a decision."""
        seeds = [self._seed, first.seed]
        self._network = EpisodeNetwork(self._settings, claim.network, seeds, first.time)
        self._episode = self._progress.episodes + skipped
        self._trained = self._progress.trained + skipped + 1
        for federation in self._federations.values():
            federation.begin_episode(self._network, first.time)
            self._rounds_before = federation.rounds

    def before(self, batches: Mapping[Any, DecisionBatch]) -> None:
        for life in new_lives(batches, self._of, self._living):
            self._join(*life)

    def _join(self, agent: Agent, node: str, episode_seed: int) -> None:
        if not self._pattern.matches(node):
            raise ScenarioError(
                f"{node} is not among the clients, but other nodes {agent.name} of "
                f"[agent.{agent.settings.name}] are; give the clients a section of their own"
            )
        self._living[node] = agent
        if agent.per_life:
            with contextlib.suppress(ConnectionLost):  # The exchange that follows tells of that.
                agent.add_life(node, episode_seed)
        life, pattern = (node, agent.name) if agent.per_life else (None, None)
        self._of[agent].join(node, FederationClient(agent, life), pattern)

    def after(self, result: StepResult, batches: Mapping[Any, DecisionBatch]) -> None:
        for agent, batch in batches.items():
            if batch.transitions and (federation := self._of.get(agent)):
                figures, agent.latest_figures = agent.latest_figures, {}
                for node, count in Counter(each.node for each in batch.transitions).items():
                    federation.learned(node, count, figures.get(node))
        now, events = result.time, result.events
        self._network.set_time(now)
        if self._settings.own_time:
            self._network.check_woken(now)
        if events or result.over:
            ended = list(events.ended) if events else []
            for node in events.left if events else ():
                ended += self._leave(node, now)
            if result.over:
                self._finish(result, ended)
                return
            self._end(ended, now)
        elif self._network.has_alarm and not has_come(self._next_work(), now):
            return
        self._advance(now)

    def _leave(self, node: str, now: float) -> list[Transfer]:
        for federation in self._federations.values():
            federation.leave(node, now)
        self._free(node)
        return self._network.leave(node)

    def _free(self, node: str) -> None:
        if (agent := self._living.pop(node, None)) and agent.per_life:
            with contextlib.suppress(ConnectionLost):
                agent.host.call("drop_life", node)

    def _end(self, transfers: Iterable[Transfer], now: float) -> None:
        for transfer in transfers:
            self._record(transfer)
            for federation in self._federations.values():
                federation.ended(transfer, now)

    def _advance(self, now: float) -> None:
        while has_come(self._next_work(), now):
            self._end(self._network.due(), now)
            for federation in self._federations.values():
                federation.advance(now)
            self._end(self._network.due(), now)
        self._network.set_alarm(self._next_work())
        self._write(_ROWS_AT_ONCE)

    def _next_work(self) -> float:
        times = [federation.wake_at for federation in self._federations.values()]
        return min(self._network.wake_at, *times)

    def _finish(self, result: StepResult, ended: list[Transfer]) -> None:
        ended += self._network.finish()
        for transfer in ended:
            self._record(transfer)
        for section, federation in self._federations.items():
            federation.end_episode(ended, result.time)
            federation.review_episode(self._episode)
            if rows := [
                (self._trained, section, section, *pair) for pair in federation.figures.items()
            ]:
                self._tables.append({"learning": rows})
        if (
            federation.rounds == self._rounds_before
            and self._settings.period
            and not result.crashed
        ):
            self._short = (
                f"episode {self._episode} was too short for any round: it ended at "
                f"{result.time:g} s, and period in [federation] is {self._settings.period:g} s"
            )
            self._warn_once("short", self._short)
        self._write(0)
        for node in list(self._living):
            self._free(node)

    def _record(self, t: Transfer) -> None:
        self._transfers.append((self._episode, *self._network.record(t)))

    def _write(self, least: int) -> None:
        for section, federation in self._federations.items():
            for row in federation.take_rows():
                if row["status"] == "rejected" and (agent := self._living.get(row["client"])):
                    if agent.per_life:
                        self._warn_once("rejected", f"{row['client']} is left out: {row['reason']}")
                    else:
                        self._fail(agent, row["reason"])
                row["reason"] = row["reason"].partition("\n")[0]
                own = {"agent": section, "episode": self._episode, "trained": self._trained}
                self._rounds.append(round_row(row | own))
        if len(self._rounds) + len(self._transfers) >= least:
            self._tables.append({"rounds": self._rounds, "transfers": self._transfers})
            self._untold += self._rounds if self._callbacks.hears_rounds else ()
            self._rounds, self._transfers = [], []
