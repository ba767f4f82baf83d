"""[federation] with `flower`: an unchanged Flower app leads the rounds, in simulated time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.federated.clock import has_come, instant
from cosimbridge.federated.flower_processes import FIRST_NODE_ID, FlowerProcesses
from cosimbridge.federated.flower_trips import Trip, Trips
from cosimbridge.federated.simulated import News, Presence, SimulatedNetwork
from cosimbridge.federated.task_results import Moment, TaskResults
from cosimbridge.policies.packing import pack, read_packed
from cosimbridge.settings.federation import FederationSettings

_STATE = "flower.bin"


@dataclass
class _Round:
    """The rows that one round of the app has gathered so far."""

    started: float
    #: By client, the cells of rounds.csv for those that have not been asked.
    bystanders: dict[str, dict[str, Any]]
    parts: list[dict[str, Any]] = field(default_factory=list)


class FlowerServer:
    """A `RoundServer`. The app's clock goes on from one episode to the next."""

    #: Only the app has it.
    model = None

    def __init__(
        self,
        settings: FederationSettings,
        home: Path,
        seed: int,
        results: TaskResults,
        fixed_nodes: Callable[[], set[str]],
    ) -> None:
        self._settings, self._seed, self._results = settings, seed, results
        self._processes = FlowerProcesses(settings, home, seed)
        self._partitions, self._fixed_nodes = settings.partitions, fixed_nodes
        self._done = self._has_begun = self._has_sent = False
        # An earlier process has run the app, and stopped before its end.
        self._is_cut_off = False
        # The app's time at this episode's time 0, and when it wants to go on.
        self._offset = self._app_time = self._wake_at = 0.0
        self._replies: list[dict[str, Any]] = []
        # Those of fixed clients that an episode's end has cut off, each with the time left to it.
        self._held: dict[Trip, float] = {}
        self._present: dict[str, Presence] = {}
        # By Flower's numbers, which count from 1.
        self._rounds: dict[int, _Round] = {}
        self._ends: dict[int, Moment] = {}
        self._names: set[str] = set()

    @property
    def finished(self) -> bool:
        return self._done or (self._settings.stop_at_target and self._results.reached)

    @property
    def can_resume(self) -> bool:
        """Only the app has its state, so a run that is interrupted begins again."""
        return self.finished or not self._has_begun

    def play(self, network: SimulatedNetwork) -> None:
        if self._is_cut_off:
            raise UsageError("this run cannot go on, since only the Flower app had its state")
        self._network, self._has_begun, self._has_sent = network, True, False
        self._offset = self._app_time - network.now
        trips = self._trips = Trips(
            self._settings, network, self._seed, answer=self._answer, ended=self._trip_ended
        )
        until = math.inf
        while not (network.over or self.finished):
            self._take(network.wait(until))
            if network.over:
                break
            self._repeat_held()
            trips.advance()
            while not self.finished and (self._replies or has_come(self._alarm, network.now)):
                self._run_app()
            until = min(trips.wake_at, self._alarm)
            self._results.write_if_due()
        network.stop()
        trips.end_all()
        self._close_rounds()
        self._app_time = instant(self._offset + network.now)
        for node in list(self._present):
            self._leave(node)
        self._review_episode()

    @property
    def _alarm(self) -> float:
        return instant(self._wake_at - self._offset)

    def _take(self, news: News) -> None:
        self._present |= {presence.node: presence for presence in news.joined}
        for transfer in news.ended:
            self._trips.take(transfer)
        for node in news.left:
            self._trips.leave(node)
            self._leave(node)

    def _leave(self, node: str) -> None:
        if (presence := self._present.pop(node, None)) and not presence.is_fixed:
            self._processes.forget(presence.index)

    def _repeat_held(self) -> None:
        for old in [trip for trip in self._held if trip.client.node in self._present]:
            client, expires = self._present[old.client.node], self._held.pop(old)
            expires = instant(self._network.now + expires)
            trip = Trip(client, old.request, old.content, expires, old.answer, is_repeat=True)
            if trip.request["trains"]:
                self._rounds.setdefault(trip.request["round"], _Round(self._network.now, {}))
            self._trips.begin([trip])
            self._has_sent = True

    def _run_app(self) -> None:
        now = self._network.now
        clients = {FIRST_NODE_ID + each.index: each for each in self._present.values()}
        online = [id_ for id_, each in clients.items() if each.facts.get("in_reach", True)]
        replies, self._replies = self._replies, []
        said = self._processes.run_server(instant(self._offset + now), online, replies)
        self._wake_at, self._done = said["wake_at"], said["done"]
        for id_ in said["given_up"]:
            if trip := self._trips.open.get(id_):
                self._trips.end(trip, "dropped", "the app's timeout came first")
        self._held = {
            t: s for t, s in self._held.items() if t.request["id"] not in said["given_up"]
        }
        new = []
        for request in said["requests"]:
            self._has_sent = True
            if request["id"] in said["given_up"]:
                continue
            if client := clients.get(request["node"]):
                content = said["contents"][request["content"]]
                new.append(Trip(client, request, content, instant(now + request["ttl"])))
            else:
                reason = f"the node {request['node']} is not in the simulation"
                self._replies.append({"id": request["id"], "gone": True, "reason": reason})
        self._close_rounds(but={trip.request["round"] for trip in new if trip.request["trains"]})
        for trip in new:
            self._enter_round(trip)
        self._trips.begin(new)
        self._write_figures(said["figures"])

    def _answer(self, trips: Sequence[Trip]) -> None:
        if not self._partitions:
            stay = all(each.is_fixed for each in self._present.values())
            fixed = sum(map(self._network.is_client, self._fixed_nodes()))
            self._partitions = fixed if stay else self._processes.supernodes
        if not self._partitions:
            raise ScenarioError(
                "the clients come and go, and the Flower app does not say into how many parts to "
                "split its data; set partitions in [federation]"
            )
        self._processes.run_clients(trips, self._partitions)

    # Rounds

    def _enter_round(self, trip: Trip) -> None:
        if not trip.request["trains"]:
            return
        if (number := trip.request["round"]) not in self._rounds:
            others = {node: self._why_not(each) for node, each in self._present.items()}
            self._rounds[number] = _Round(self._network.now, others)
        self._rounds[number].bystanders.pop(trip.client.node, None)

    def _why_not(self, client: Presence) -> dict[str, Any]:
        status = "unsampled" if client.facts.get("in_reach", True) else "unreachable"
        status = "busy" if self._trips.is_busy(client.node) else status
        return {"status": status, "sim_time": self._network.now}

    def _trip_ended(self, trip: Trip) -> None:
        cells, answer, name = trip.cells, trip.answer or {}, trip.client.node
        reply: dict[str, Any] = {"id": trip.request["id"]}
        if arrived := cells["status"] in ("merged", "rejected"):
            reply |= {"head": answer["head"], "content": answer["content"]}
        else:
            gone = cells["status"] in ("left", "unfinished")
            reply |= {"gone": gone, "reason": f"{name}: {cells['reason'] or cells['status']}"}
        if cells["status"] == "unfinished" and trip.client.is_fixed and not self.finished:
            self._held[trip] = trip.expires - self._network.now
        else:
            self._replies.append(reply)
        if (power := self._settings.compute_power) is not None and "compute_time" in cells:
            cells["joules"] = power * cells["compute_time"]
            self._results.spend(cells["joules"])
        # What only prepares a round, such as an exchange of keys, has a row if it fails.
        if trip.is_training or (trip.request["trains"] and not arrived):
            own = {"client": name, "samples": answer.get("samples", 0)}
            self._rounds[trip.request["round"]].parts.append(cells | own)

    def _close_rounds(self, but: frozenset[int] | set[int] = frozenset()) -> None:
        """Ends those for which nothing is under way, and nothing has just been asked."""
        going = {t.request["round"] for t in self._trips.open.values() if t.request["trains"]}
        for number in sorted(self._rounds.keys() - going - but):
            round_, self._ends[number] = self._rounds.pop(number), self._results.moment()
            others = [{"client": node, **cells} for node, cells in round_.bystanders.items()]
            times = {"started": round_.started, "ended": self._network.now}
            for cells in [*others, *round_.parts]:
                server = self._settings.server
                self._results.part(round=number - 1, aggregator=server, **times, **cells)
            if not self._names:  # An app may have no figures. Its rounds are still shown live.
                self._results.evaluated(number, {})

    def _write_figures(self, figures: Sequence[tuple[int, str, float]]) -> None:
        """They are of the model that a round has made, however late it is evaluated."""
        by_round: dict[int, dict[str, float]] = {}
        for number, name, value in figures:
            by_round.setdefault(number, {})[name] = value
            self._names.add(name)
        for number, own in by_round.items():
            self._results.evaluated(number, own, at=self._ends.get(number))

    def _review_episode(self) -> None:
        if self._names or self._done:
            self._results.check_target(dict.fromkeys(sorted(self._names), 0.0))
        for trip in filter(lambda trip: trip.is_repeat, self._held):
            raise ScenarioError(
                f"a message to {trip.client.node} and its reply take longer than a whole episode; "
                "raise the simulation's time limit"
            )
        if self._network.has_had_client and not (self._has_sent or self.finished):
            raise ScenarioError(
                "the ServerApp has sent nothing for a whole episode. If it waits for nodes, fewer "
                "clients are in reach at once than its strategy asks for"
            )

    def save(self, folder: Path) -> None:
        """The model is not in it: the app saves that as it likes."""
        (folder / _STATE).write_bytes(pack([self._done, self._has_begun]))

    def load(self, folder: Path) -> None:
        self._done, self._has_begun = read_packed(folder / _STATE)
        self._is_cut_off = self._has_begun

    def close(self) -> None:
        self._processes.close()
