"""Stands in for the master of a model that has none, with the actions of a policy file."""

import functools
import math
import sys
from pathlib import Path

import numpy as np

from cosimbridge.errors import UsageError
from cosimbridge.metrics import Metric
from cosimbridge.sim.evaluator import Evaluator, check_space
from cosimbridge.sim.noise import noise_key
from cosimbridge.wire import simulator_pb2 as pb
from cosimbridge.wire.catalog import Catalog, Spaces
from cosimbridge.wire.policy_file import DensePolicy, read_policy_file

_CACHED_IDS = 50_000


class FilePlayer:
    """Answers requests from a file, and prints the episode's figures at its end."""

    def __init__(self, path: Path, catalog: Catalog) -> None:
        """Raises UsageError if the file cannot be used."""
        self._path, self._catalog = path, catalog
        self._policy_of = functools.lru_cache(_CACHED_IDS)(read_policy_file(path).policy_of)
        self._evaluators: dict[tuple[DensePolicy, Spaces], Evaluator] = {}
        self._decisions = self._taken = 0
        self._return = 0.0
        #: By living node: the number of its latest decision.
        self._numbers: dict[str, int] = {}
        #: Those of the whole network.
        self._metrics: dict[str, Metric] = {}

    def answer(self, request: pb.Request, seed: int) -> pb.Reply:
        """Raises UsageError for a node with other spaces, and ValueError for a useless value."""
        for node, value in zip(request.reward_nodes, request.reward_values, strict=True):
            if self._policy_of(node):
                self._return += value
        for sample in request.metrics:
            if not (sample.node or math.isnan(sample.value)):
                weight = sample.weight if sample.HasField("weight") else 1.0
                self._metrics.setdefault(sample.name, Metric()).add(sample.value, weight)
        if request.verb == pb.VERB_END:
            self._print_figures()
        for node in request.nodes if request.verb == pb.VERB_LEAVE else ():
            self._numbers.pop(node, None)
        return self._decide(request, seed) if request.verb == pb.VERB_DECIDE else pb.Reply()

    def _evaluator(self, node: str, spaces: Spaces) -> Evaluator | None:
        if not (policy := self._policy_of(node)):
            return None
        if (policy, spaces) not in self._evaluators:
            try:
                check_space(policy.observation_space, spaces.observation_space, "observation")
                check_space(policy.action_space, spaces.action_space, "action")
            except ValueError as error:
                raise UsageError(
                    f"the policy file {self._path} is for other spaces: for {node}, {error}"
                ) from None
            self._evaluators[policy, spaces] = Evaluator(policy)
        return self._evaluators[policy, spaces]

    def _decide(self, request: pb.Request, seed: int) -> pb.Reply:
        details = {detail.index: detail for detail in request.details}
        data, at, actions, own_rule = request.observations, 0, [], []
        for index, node in enumerate(request.nodes):
            spaces, detail, action = self._catalog.find(node), details.get(index), None
            evaluator = self._evaluator(node, spaces)
            number = self._numbers[node] = self._numbers.get(node, -1) + 1
            if evaluator and not (detail and detail.HasField("forced")):
                given = detail.action_mask if detail else b""
                mask = np.frombuffer(given, np.int8) if given else None
                key = noise_key(seed, node, number, request.time)
                try:
                    action = evaluator.act(spaces.observation.decode(data, at), mask, key)
                except ValueError as error:
                    raise ValueError(f"for {node}, {error}") from None
            if action is None:
                own_rule.append(index)
            else:
                actions.append(spaces.action.encode(action))
            at += spaces.observation.size
        self._decisions += len(request.nodes)
        self._taken += len(actions)
        return pb.Reply(actions=b"".join(actions), own_rule=own_rule)

    def _print_figures(self) -> None:
        lead = "" if self._taken else "warning: "
        lines = [
            f"{lead}{self._path} took {self._taken} of {self._decisions} decisions",
            f"  return of its nodes: {self._return:.12g}",
            *(f"  mean of {name}: {m.mean:.12g}" for name, m in sorted(self._metrics.items())),
        ]
        print(*lines, sep="\n", file=sys.stderr)
