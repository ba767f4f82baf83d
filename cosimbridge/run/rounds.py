"""[federation] in a run: one federation for each agent section whose nodes learn separately."""

import contextlib
import logging
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cosimbridge.errors import ScenarioError
from cosimbridge.federated import FedAvg, Federation, FedProx, Uplink
from cosimbridge.federated.uplink import DELAY, LOSS
from cosimbridge.messages import EpisodeResult
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.loading import check_call, load
from cosimbridge.policies.user import UserErrors
from cosimbridge.policies.weights import copied
from cosimbridge.run import saving
from cosimbridge.run.units import FederationClient, PolicyUnit
from cosimbridge.settings.federation import FederationSettings

log = logging.getLogger("cosimbridge")


class Rounds:
    """Begins and ends the rounds of all federations of a run."""

    def __init__(
        self, settings: FederationSettings, units: Sequence[PolicyUnit], folder: Path, seed: int
    ) -> None:
        self.length = settings.episodes_per_round
        self._members: dict[str, dict[str, PolicyUnit]] = {}
        for unit in units:
            if unit.learns and unit.assignment.fixed and not unit.assignment.shared:
                self._members.setdefault(unit.agent.name, {})[unit.name] = unit
        if not self._members:
            raise ScenarioError(
                "[federation] has no clients: it needs fixed nodes that each learn with a policy "
                "class of their own (share = no)"
            )
        for text in [*settings.without_effect(), *self._left_out(units)]:
            log.warning("%s", text)
        keys = ("loss", "bandwidth", "deadline", "late", "staleness")
        uplink = Uplink(**{key: getattr(settings, key) for key in keys})
        self._federations = {
            agent: Federation(
                _clients(members),
                _strategy(settings, folder),
                fraction=settings.fraction,
                min_clients=settings.min_clients,
                personal=settings.personal,
                uplink=uplink,
                seed=seed + (zlib.crc32(agent.encode()) << 32 if place else 0),
            )
            for place, (agent, members) in enumerate(self._members.items())
        }
        self._reported: dict[tuple[str, str], list[float]] = {}
        self._failed: list[PolicyUnit] = []
        self._personal = settings.personal
        self._borrowers: set[PolicyUnit] = set()

    def _left_out(self, units: Sequence[PolicyUnit]) -> Iterator[str]:
        for unit in units:
            if unit.learns and unit not in self._members.get(unit.agent.name, {}).values():
                why = "share one policy" if unit.assignment.shared else f"{unit.name} come and go"
                yield (
                    f"[federation] has no effect on {unit.name} in [agent.{unit.agent.name}], "
                    f"since the nodes {why}"
                )

    def begin(self) -> None:
        self._reported = {}
        for agent, federation in self._federations.items():
            sampled = federation.begin_round()
            for name, unit in self._members[agent].items():
                unit.sampled, unit.may_fail, unit.samples = name in sampled, True, 0

    def note(self, result: EpisodeResult) -> None:
        for node, metrics in result.metrics.items():
            for name in metrics.keys() & {DELAY, LOSS}:
                entry = self._reported.setdefault((node, name), [0.0, 0])
                entry[0] += metrics[name].sum
                entry[1] += metrics[name].count

    def end(self, figures: Mapping[PolicyUnit, Mapping[str, float]]) -> list[dict[str, Any]]:
        """Returns the rows of rounds.csv, still without the run's own columns."""
        reported: dict[str, dict[str, float]] = {}
        for (node, name), (total, count) in self._reported.items():
            reported.setdefault(node, {})[name] = total / count
        rows = []
        for agent, federation in self._federations.items():
            members = self._members[agent]
            ended = federation.end_round(
                {name: unit.samples for name, unit in members.items()},
                {name: figures.get(unit, {}) for name, unit in members.items()},
                {name: reported.get("", {}) | reported.get(name, {}) for name in members},
            )
            for part in ended.parts:
                unit = members[part.client]
                if unit.lost and not part.age:
                    part.status, part.reason = "died", str(unit.lost)
                part.reason = part.reason.partition("\n")[0]
                if part.status in ("died", "rejected"):
                    log.warning("round %d leaves %s out: %s", ended.number, unit.name, part.reason)
                    self._failed.append(unit)
                rows.append({"round": ended.number, "agent": agent, **vars(part)})
            for unit in members.values():
                unit.may_fail = False
        return rows

    def restart_failed(self, checkpoint: Path | None) -> None:
        """Starts the clients that died or went wrong anew, from the last round."""
        while self._failed:
            unit = self._failed.pop()
            unit.restart()
            if checkpoint:
                saving.load_units(checkpoint, [unit])
            self._federations[unit.agent.name].install(unit.name)

    @contextlib.contextmanager
    def global_model(self) -> Iterator[None]:
        """An exception ends the run, so then no call goes to a policy that may be stuck."""
        kept: dict[str, dict[str, Weights]] = {agent: {} for agent in self._federations}
        for agent, federation in self._federations.items():
            federation._lend(kept[agent])
            if self._personal and kept[agent]:
                self._lend_personal_layers(list(self._members[agent].values()))
        yield
        for agent, federation in self._federations.items():
            federation._take_back(kept[agent])

    def _lend_personal_layers(self, members: Sequence[PolicyUnit]) -> None:
        """As a test of the checkpoint will."""
        donor = next((unit for unit in members if unit.trained), None)
        for unit in members:
            if donor and not unit.trained:
                if unit not in self._borrowers:
                    self._borrowers.add(unit)
                    saving.warn_of_borrowing(unit, donor.name)
                unit.handle.call("set_weights", copied(donor.handle.call("get_weights")))

    def save(self, checkpoint: Path) -> None:
        for agent, federation in self._federations.items():
            (folder := _home(checkpoint, agent)).mkdir(parents=True)
            federation.save(folder)

    def load(self, checkpoint: Path) -> None:
        for agent, federation in self._federations.items():
            federation.load(_home(checkpoint, agent))


def _home(checkpoint: Path, agent: str) -> Path:
    return saving.agent_folder(checkpoint, agent) / "+federation"


def _clients(members: Mapping[str, PolicyUnit]) -> dict[str, FederationClient]:
    first = next(iter(members.values()))
    for unit in members.values():
        if not unit.has_weights:
            raise ScenarioError(f"{unit.who} needs get_weights and set_weights to be federated")
        if unit.spaces.key != first.spaces.key:
            raise ScenarioError(
                f"{first.name} and {unit.name} have different spaces, so they cannot have one "
                "model; give them an [agent.*] section each"
            )
    return {name: FederationClient(unit) for name, unit in members.items()}


def _strategy(settings: FederationSettings, folder: Path) -> Any:
    if ":" not in settings.strategy:
        return {"none": None, "fedavg": FedAvg(), "fedprox": FedProx(settings.mu)}[
            settings.strategy
        ]
    target, who = load(settings.strategy, folder, "strategy"), f"the strategy {settings.strategy}"
    try:
        check_call(target, 0, settings.options, "Class(**options)")
    except ScenarioError as error:
        raise ScenarioError(f"{who}: {error}") from None
    with UserErrors(who):
        strategy = target(**settings.options)
    if not hasattr(strategy, "aggregate"):
        raise ScenarioError(f"{who} has no method aggregate(model, updates)")
    return strategy
