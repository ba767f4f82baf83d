"""`topology = gossip`"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from cosimbridge.errors import ScenarioError
from cosimbridge.federated.base import Participation
from cosimbridge.federated.parties import Receiver, Sender, Version
from cosimbridge.federated.strategies import Update
from cosimbridge.federated.timed import TimedFederation
from cosimbridge.federated.topology import Topology
from cosimbridge.policies.arrays import distance, only, without


class Gossip(Topology):
    """Each client sends to its neighbours, and merges what they send with its own model."""

    has_server = False

    def __init__(self, federation: TimedFederation) -> None:
        if federation.server.aggregator.asynchronous:
            raise ScenarioError("an asynchronous strategy needs a server, and gossip has none")
        self._federation = federation

    def add_receiver(self, name: str, version: Version) -> Receiver:
        federation = self._federation
        aggregator = federation.new_aggregator(version.weights, federation.make_strategy())
        others = federation.settings.min_clients - 1
        receiver = federation.receivers[name] = Receiver(name, aggregator, name, others)
        return receiver

    def receivers_of(self, client: Sender) -> Sequence[Receiver]:
        federation = self._federation
        near = dict.fromkeys(federation.exchanges.carrier.neighbours(client.name))
        names = [name for name in near if name in federation.living and name != client.name]
        for name in names:
            if name not in federation.receivers:
                version = federation.living[name].start.version
                self.add_receiver(name, version).adopt(version, new=False)
        return [federation.receivers[name] for name in names]

    def open_rounds(self) -> None:
        receivers = self._federation.receivers.values()
        self._federation.gather([each for each in receivers if each.awaited or each.inbox])

    def merge(self, receiver: Receiver, updates: list[Update]) -> None:
        federation = self._federation
        client = federation.living[receiver.name]
        client.has_heard |= bool(updates)
        part = Participation(client=client.name, status="", samples=client.samples)
        own = federation.collect(client, part, for_itself=True)
        # No model is ahead of another here, so only one that is late counts less.
        others = [dataclasses.replace(update, staleness=0) for update in updates]
        receiver.merge([own, *others] if own and part.drift else others, federation.rounds)
        federation.restart(client, receiver.version)

    def end_episode(self) -> None:
        """Notes how far the clients' models lie apart, and takes one of them for strangers."""
        federation = self._federation
        held = list(filter(None, map(federation.held_by, federation.fixed.values())))
        passed = [model for each in federation.last_models.models.values() for model in each]
        models = [only(model, federation.model) for model in [*passed, *held]]
        if not models:
            return
        model = models[0]
        if federation.private and not passed:  # Its own weights have not been changed yet.
            model = next(iter(federation.fixed.values())).start.version.weights
        federation.server.adopt(Version(model, federation.rounds))
        trained = without(federation.model, federation.statistics)
        mean = {k: np.asarray(np.mean([m[k] for m in models], 0, np.float64)) for k in trained}
        squares = [distance(mean, model) ** 2 for model in models]
        federation.figures = {"model_spread": math.sqrt(sum(squares) / len(squares))}
