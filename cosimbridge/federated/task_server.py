"""[federation] with a `task`: joins its rounds to an episode, and evaluates their models."""

import logging
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from cosimbridge.agents.figures import Figures
from cosimbridge.clock import awake_time
from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.federated.last_models import KEPT
from cosimbridge.federated.own_time import OwnTimeFederation
from cosimbridge.federated.run_rounds import check_strategy_keys, make_strategy
from cosimbridge.federated.simulated import News, SimulatedNetwork
from cosimbridge.federated.task_results import TaskResults
from cosimbridge.federated.task_training import Fitter, InlineFitter, TaskClient, TaskTraining
from cosimbridge.federated.tasks import CheckedTask
from cosimbridge.federated.topologies import TOPOLOGIES
from cosimbridge.policies.arrays import only
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.packing import pack, read_packed
from cosimbridge.policies.weights import GLOBAL_MODEL, mismatch, read_weights
from cosimbridge.settings.federation import FederationSettings
from cosimbridge.text import number

log = logging.getLogger("cosimbridge")

_CLIENTS = "clients.bin"
# The name under which the federation knows the clients that come and go.
_PASSING = "the task"
# So many clients that are left out get a warning. rounds.csv has them all.
_WARNINGS = 5
# Seconds of real time until a run with no round yet says why. It then waits twice as long.
PATIENCE = 10.0


class RoundServer(Protocol):
    """What leads the rounds of a run with no agents."""

    @property
    def finished(self) -> bool:
        """No further episode is needed."""

    @property
    def can_resume(self) -> bool:
        """Whether `load` would go on from what `save` writes now."""

    @property
    def model(self) -> Weights | None:
        """The global model, if there is one and the server holds it."""

    def play(self, network: SimulatedNetwork) -> None:
        """One episode. If it returns before `network.over`, the simulator is stopped."""

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...


class TaskServer:
    """A `RoundServer`. With `source`, it starts from the global model in that folder."""

    can_resume = True

    def __init__(
        self,
        settings: FederationSettings,
        home: Path,
        seed: int,
        results: TaskResults,
        *,
        fitter: Fitter | None = None,
        source: Path | None = None,
    ) -> None:
        assert settings.task
        self._settings, self._home, self._seed, self._results = settings, home, seed, results
        self._task = CheckedTask(settings.task, settings.task_options, home, seed)
        self._first = first = self._task.initial_weights()
        if source:
            if not (source / GLOBAL_MODEL).is_file():
                raise UsageError(f"{source.parent} has no global model: its clients trained alone")
            self._first = first | read_weights(source / GLOBAL_MODEL)
            if reason := mismatch(self._first, first):
                raise ScenarioError(f"{source / GLOBAL_MODEL} does not fit the task: {reason}")
        self._fitter = fitter or InlineFitter(self._task)
        self._fixed: dict[str, TaskClient] = {}
        self._build()
        # The rounds and the version of the latest evaluation.
        self._evaluated: Sequence[int] = ()
        # The last round that was shown as having changed nothing.
        self._told = 0
        self._left_out: set[str] = set()

    @property
    def model(self) -> Weights | None:
        return self._federation.model if self._federation.sends_models else None

    def _build(self) -> None:
        settings = self._settings
        self._federation = federation = OwnTimeFederation(
            {_PASSING: self._new_client(), **self._fixed},
            lambda: make_strategy(settings, self._home),
            TOPOLOGIES["star" if settings.strategy == "none" else settings.topology],
            settings,
            self._seed,
        )
        check_strategy_keys(settings, federation.strategy)
        if not federation.model:
            raise ScenarioError(
                "personal in [federation] leaves no weight to share; for clients that train "
                "alone, set strategy = none"
            )
        federation.hint_if_unchanged = "fit must return the weights as they are after its training"
        #: The weights that are a client's own. None stands for all.
        self._own = self._first.keys() - federation.model if federation.sends_models else None
        self._training = TaskTraining(settings, self._fitter, self._own)
        federation.training, federation.on_progress = self._training, self._evaluate_if_due
        federation.on_last_merge = lambda: self._evaluate_if_due(last=True)
        federation.on_spending = self._results.spend

    def _new_client(self) -> TaskClient:
        return TaskClient(self._first, self._task.task)

    @property
    def finished(self) -> bool:
        settings, federation = self._settings, self._federation
        if settings.stop_at_target and self._results.reached:
            return True
        return federation.rounds >= (settings.max_rounds or np.inf) and federation.is_at_rest

    def play(self, network: SimulatedNetwork) -> None:
        federation = self._federation
        federation.begin_episode(network, network.now)
        if not self._evaluated:
            figures = self._task.evaluate(self._first)
            self._results.check_target(figures)
            self._results.evaluated(0, figures)
            self._evaluated = 0, 0
        news, until, began, patience = News(), np.inf, awake_time(), PATIENCE
        while not (network.over or self.finished):
            news = network.wait(until)
            self._take(news, network)
            if not network.over:
                federation.advance(network.now)
            until = federation.wake_at
            self._write()
            if not federation.rounds and awake_time() - began >= patience:
                patience *= 2
                self._tell_why_waiting(network)
        last = news.ended if network.over else []
        federation.end_episode([*last, *network.stop()], network.now)
        self._write()
        federation.review_episode(self._results.episode)
        self._results.learned(self._training.figures.means() | federation.figures)
        self._training.figures, self._training.latest = Figures(), Figures()

    def _tell_why_waiting(self, network: SimulatedNetwork) -> None:
        counts = Counter(why or "ready" for why in self._federation.obstacles().values())
        clients = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none"
        why = f"the clients now: {clients}" if network.has_had_client else network.why_no_client()
        log.warning("waiting for the first round, at %s simulated s; %s", number(network.now), why)

    def _take(self, news: News, network: SimulatedNetwork) -> None:
        federation = self._federation
        for presence in news.joined:
            client = self._fixed.get(presence.node) or self._new_client()
            if presence.is_fixed:
                self._fixed[presence.node] = client
            client.presence = presence
            client.reports.clear()
            federation.join(presence.node, client, None if presence.is_fixed else _PASSING)
        for report in news.reports:
            if (reports := federation.living[report.node].policy.reports).maxlen:
                reports.append({**(reports[-1] if reports else {}), **report.facts})
                reports[-1]["time"] = report.time
            federation.look_again()
        for node in news.left:
            federation.leave(node, network.now)
        for transfer in () if network.over else news.ended:
            federation.ended(transfer, network.now)

    def _write(self) -> None:
        for row in self._federation.take_rows():
            self._results.part(**row)
            name = row["client"]
            if row["status"] == "rejected" and len(self._left_out) < _WARNINGS:
                if name not in self._left_out:
                    self._left_out.add(name)
                    log.warning("round %d leaves %s out: %s", row["round"], name, row["reason"])
        self._results.write_if_due()

    # Evaluation

    def _evaluate_if_due(self, *, last: bool = False) -> None:
        federation = self._federation
        rounds, (before, evaluated) = federation.rounds_ended, self._evaluated
        version = federation.server.count if federation.sends_models else rounds
        is_due = last or rounds - before >= self._settings.evaluate_every
        # In a hierarchy, the server's model may follow after the round has ended.
        if version != evaluated and (is_due or self._settings.evaluate_every == 1):
            if models := self._models():
                fits = {f"training.{k}": x for k, x in self._training.latest.means().items()}
                self._results.evaluated(rounds, self._score(models) | fits)
                self._evaluated, self._training.latest = (rounds, version), Figures()
        elif version == evaluated and (last or rounds > max(before, self._told)):
            self._results.unchanged(rounds)
            self._told = rounds
        if self._settings.stop_at_target and self._results.reached:
            federation.most_rounds = 0

    def _models(self) -> list[Weights]:
        """Those that someone really holds: the server's, or else those of some clients."""
        federation = self._federation
        if self._own is not None and not self._own:
            return [federation.model]
        clients = [sender.policy for sender in federation.living.values()]
        if federation.topology.has_server:  # Under gossip, a client may only have listened.
            clients = [client for client in clients if client.has_trained]
        dice = np.random.default_rng([self._seed, federation.rounds_ended])
        drawn = [clients[place].weights for place in sorted(dice.permutation(len(clients))[:KEPT])]
        if self._own is None:
            return drawn
        return [self._first | federation.model | only(own, self._own) for own in drawn]

    def _score(self, models: Sequence[Weights]) -> dict[str, float]:
        scores = [self._task.evaluate(model) for model in models]
        if self._own is not None and not self._own:
            return scores[0]
        values = {name: [each[name] for each in scores if name in each] for name in scores[0]}
        spreads = {f"{name}:spread": float(np.std(some)) for name, some in values.items()}
        return {name: statistics.fmean(some) for name, some in values.items()} | spreads

    # Checkpoints

    def save(self, folder: Path) -> None:
        self._federation.save(folder)
        own = self._first if self._own is None else self._own
        clients = {
            name: [only(client.weights, own), client.has_trained, client.mu, client.state]
            for name, client in self._fixed.items()
        }
        try:
            data = pack(
                {"clients": clients, "notes": (self._evaluated, self._training.gives_joules)}
            )
        except (TypeError, ValueError, RuntimeError) as error:
            # The run itself is sound, so only a --recover of it has to fail.
            data = pack({"unsaved": str(error)})
        (folder / _CLIENTS).write_bytes(data)

    def load(self, folder: Path) -> None:
        if "unsaved" in (stored := read_packed(folder / _CLIENTS)):
            raise UsageError(
                f"this run cannot go on, since client.state could not be saved: {stored['unsaved']}"
            )
        for name, (weights, *rest) in stored["clients"].items():
            client = self._fixed[name] = self._new_client()
            client.weights = self._first | weights
            client.has_trained, client.mu, client.state = rest
        self._build()
        self._federation.load(folder)
        self._evaluated, self._training.gives_joules = stored["notes"]
