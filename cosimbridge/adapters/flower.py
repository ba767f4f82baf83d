"""Federation on Flower: a `ClientApp` that plays one node of a served master.

Flower runs each round of a client in a new process. So the node is claimed for just that round,
and the policy is kept in `context.state`.
"""

import os
import tempfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from cosimbridge.core.seeds import episode_seed, evaluation_seed
from cosimbridge.errors import ConnectionLost, ScenarioError
from cosimbridge.extras import require
from cosimbridge.federated.strategies import FedAvg, Update
from cosimbridge.policies import normalizer
from cosimbridge.policies.arrays import (
    local_names,
    only,
    personal_names,
    statistic_names,
    typed_as,
)
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.key_order import check_key_order, key_order
from cosimbridge.policies.loading import load_policy
from cosimbridge.policies.packing import pack, unpack
from cosimbridge.policies.weights import mismatch
from cosimbridge.remote.client import RemoteMaster
from cosimbridge.training.episode_runner import PlannedEpisode
from cosimbridge.training.single import NodeRunner
from cosimbridge.wire.spaces import Space

require("flwr", "flower")

from flwr.app import (  # noqa: E402
    Array,
    ArrayRecord,
    ConfigRecord,
    Context,
    Message,
    MetricRecord,
    RecordDict,
)
from flwr.clientapp import ClientApp  # noqa: E402

__all__ = ["SharedEpisodes", "client_app"]

_KEPT = "cosimbridge"
# In a message's config, from `SharedEpisodes`.
_SHARED = "cosimbridge-shared"
_ROUND = "server-round"
_QUERY_SECONDS = 120.0


def client_app(
    policy: str | type,
    options: Mapping[str, Any] | None = None,
    *,
    personal: Sequence[str] = (),
    folder: str | os.PathLike[str] = ".",
) -> ClientApp:
    """`policy` is a class, or its name as in a scenario file in `folder`.

    A SuperNode's `--node-config` has `master` (its address) and `node`, and perhaps `key` or
    `insecure`. A strategy's config may have `episodes` for each round, and `seed`.
    """
    cls = load_policy(policy, Path(folder).resolve()) if isinstance(policy, str) else policy
    app = ClientApp()

    def answer(message: Message, context: Context) -> Message:
        with _master(context) as master:
            client = _FlowerClient(
                master, context, lambda *a, **k: cls(*a, **k, **(options or {})), personal
            )
            verb = message.metadata.message_type
            content = (
                client.describe() if verb == "query" else client.play(message, verb == "train")
            )
        return Message(RecordDict(content), reply_to=message)

    for register in (app.query, app.train, app.evaluate):
        register()(answer)
    return app


def _master(context: Context) -> RemoteMaster:
    given = context.node_config
    for name in {"master", "node"} - given.keys():
        raise ScenarioError(f"the SuperNode's --node-config has no {name}")
    if "*" in str(given["node"]):
        raise ScenarioError(
            f"a Flower client plays one node, not {given['node']}; for nodes that come and go, "
            "use `cosim run` with a period in [federation]"
        )
    key = str(given["key"]) if "key" in given else None
    return RemoteMaster(str(given["master"]), key=key, insecure=given.get("insecure") is True)


def _config(message: Message) -> dict[str, Any]:
    return dict(next(iter(message.content.config_records.values()), {}))


def _weights(record: ArrayRecord) -> Weights:
    return {name: array.numpy() for name, array in record.items()}


def _record(weights: Weights) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in weights.items()})


class _FlowerClient:
    """Answers one of Flower's messages for one node."""

    def __init__(
        self, master: RemoteMaster, context: Context, make: Any, personal: Sequence[str]
    ) -> None:
        self._master, self._context, self._make = master, context, make
        self._node, self._personal = str(context.node_config["node"]), personal

    def _spaces(self) -> tuple[Space, Space]:
        return self._master.observation_space(self._node), self._master.action_space(self._node)

    def _policy(self, seed: int) -> Any:
        return self._make(*self._spaces(), seed=seed)

    def _shared(self, policy: Any) -> dict[str, Any]:
        weights = policy.get_weights()
        own = personal_names(self._personal, weights) | local_names(policy)
        return {name: array for name, array in weights.items() if name not in own}

    def describe(self) -> dict[str, Any]:
        policy = self._policy(0)
        who = ConfigRecord({"node": self._node, "key_order": key_order(*self._spaces())})
        who["statistics"] = sorted(statistic_names(policy, policy.get_weights()))
        return {"arrays": _record(self._shared(policy)), "who": who}

    def play(self, message: Message, learn: bool) -> dict[str, Any]:
        # The claim comes first: if anything fails from here on, its closing frees the others.
        runner = NodeRunner(self._master, self._node)
        config = _config(message)
        count, seed, done = config.get("episodes", 1), config.get("seed", 0), 0
        policy = self._policy((seed + zlib.crc32(self._node.encode())) % 2**31)
        self._restore(policy)
        (record,) = message.content.array_records.values()
        local = local_names(policy)
        model = {name: array for name, array in _weights(record).items() if name not in local}
        if reason := mismatch(model, like := self._shared(policy)):
            raise ScenarioError(f"the global model does not fit {self._node}'s policy: {reason}")
        # Flower's strategies make floats of whole numbers.
        policy.set_weights(policy.get_weights() | typed_as(like, model))
        if not learn and self._personal and _KEPT not in self._context.state:
            raise ScenarioError(
                f"{self._node} is left out of this evaluation, since its personal layers have "
                "not been trained yet"
            )
        if learn:
            shared: Any = message.content.config_records.get(_SHARED)
            if shared is None and normalizer.normalizers(model):
                raise ScenarioError(
                    "the strategy would take the normalizer's statistics for weights, which makes "
                    "them wrong; give it SharedEpisodes(grid, master) in place of the grid"
                )
            if shared is not None and hasattr(policy, "set_progress"):
                policy.set_progress(shared["steps"])
            done = (config.get(_ROUND, 1) - 1) * count
            if config.get("proximal-mu"):
                policy.set_proximal(config["proximal-mu"])
        stream = episode_seed if learn else evaluation_seed
        episodes = [PlannedEpisode(n, stream(seed, n)) for n in range(done, done + count)]
        played = runner.play(policy, episodes, learn=learn)
        steps, mean = sum(life.steps for life in played), fmean(life.total for life in played)
        metrics = MetricRecord({"num-examples": steps, "return": mean})
        if not learn:
            return {"metrics": metrics}
        if hasattr(policy, "catch_up"):
            policy.catch_up()
        if reason := mismatch(self._shared(policy), like):
            # Flower goes on without it, and its next round begins from its last sound state.
            raise ScenarioError(f"the update of {self._node} is left out: {reason}")
        self._keep(policy)
        # A server that has sent a target network expects one back, so it gets its own.
        return {"arrays": _record(_weights(record) | self._shared(policy)), "metrics": metrics}

    def _keep(self, policy: Any) -> None:
        if not hasattr(policy, "save"):
            kept = {"weights": policy.get_weights()}
        else:
            with tempfile.TemporaryDirectory() as folder:
                policy.save(Path(folder))
                files = filter(Path.is_file, Path(folder).rglob("*"))
                kept = {"files": {str(p.relative_to(folder)): p.read_bytes() for p in files}}
        self._context.state[_KEPT] = ConfigRecord({"policy": pack(kept)})

    def _restore(self, policy: Any) -> None:
        if _KEPT not in self._context.state:
            return
        data: Any = self._context.state.config_records[_KEPT]["policy"]
        kept = unpack(data)
        if "weights" in kept:
            policy.set_weights(kept["weights"])
            return
        with tempfile.TemporaryDirectory() as folder:
            for name, content in kept["files"].items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            policy.load(Path(folder))


class SharedEpisodes:
    """Stands in for a ServerApp's `Grid`, so that the clients of a round play the same episodes.

    Before any message goes out, it has the master expect the nodes of all that will get one. So
    `master` needs a key that reaches them all, which no single party has.

    It also merges the running statistics of the clients, whatever the strategy does to them.
    """

    def __init__(self, grid: Any, master: RemoteMaster) -> None:
        self._grid, self._master = grid, master
        self._described: dict[int, RecordDict] = {}
        self._statistics: Weights = {}
        # The transitions that all clients have learned from.
        self._steps = 0
        # The model of the round that is being merged, and its statistics as the strategy had them.
        self._lent: tuple[ArrayRecord, Weights] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._grid, name)

    def _describe(self, clients: Iterable[int]) -> None:
        new = [client for client in clients if client not in self._described]
        queries = [Message(RecordDict(), dst_node_id=c, message_type="query") for c in new]
        for reply in self._grid.send_and_receive(queries, timeout=_QUERY_SECONDS) if new else ():
            if reply.has_content():
                self._described[reply.metadata.src_node_id] = reply.content
        whos: list[Any] = [content.config_records["who"] for content in self._described.values()]
        for who in whos[1:]:
            check_key_order(whos[0].get("key_order", ()), who.get("key_order", ()), who["node"])

    def initial_arrays(self) -> ArrayRecord:
        """A first global model, from any client that is connected."""
        self._describe(self._grid.get_node_ids())
        for content in self._described.values():
            return _record(_weights(content.array_records["arrays"]))
        raise ConnectionLost(
            "no SuperNode has answered; wait for them to connect, or see their logs"
        )

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        messages = list(messages)
        playing = [m.metadata for m in messages if m.metadata.message_type != "query"]
        self._describe(clients := [metadata.dst_node_id for metadata in playing])
        known = [self._described[client] for client in clients if client in self._described]
        if known:
            self._master.expect([str(content.config_records["who"]["node"]) for content in known])
        if self._lent:
            _overwrite(*self._lent)
        sent, self._lent = self._send_statistics(messages), None
        replies: list[Message] = list(self._grid.send_and_receive(messages, timeout=timeout))
        if sent is not None:
            self._pool(sent, [r.content for r in replies if r.has_content()])
        return replies

    def with_statistics(self, arrays: ArrayRecord) -> ArrayRecord:
        """A strategy's model, with the statistics as they were merged, and the clients' dtypes."""
        model = _weights(arrays) | only(self._statistics, arrays)
        for content in list(self._described.values())[:1]:
            model |= typed_as(only(_weights(content.array_records["arrays"]), model), model)
        return _record(model)

    def _send_statistics(self, messages: Sequence[Message]) -> ArrayRecord | None:
        """Returns the model that the clients are to train."""
        sent = None
        for message in messages:
            trains = message.metadata.message_type == "train"
            if trains and _config(message).get(_ROUND) == 1:
                self._statistics, self._steps = {}, 0  # A strategy starts, with a model of its own.
            for record in message.content.array_records.values():
                _overwrite(record, self._statistics)
                sent = record if trains else sent
        # The messages of a round may have one content, whose first config is the strategy's.
        for message in messages:
            if message.metadata.message_type == "train":
                message.content[_SHARED] = ConfigRecord({"steps": self._steps})
        return sent

    def _pool(self, record: ArrayRecord, contents: Sequence[RecordDict]) -> None:
        """The replies and the strategy's own model all get the merged statistics.

        So any mean of the replies has them too, and they add nothing to a norm that is clipped.
        """
        sent, updates = _weights(record), []
        contents = [content for content in contents if "arrays" in content]
        for content in contents:
            metrics: Any = next(iter(content.metric_records.values()), {})
            end, samples = _weights(content.array_records["arrays"]), metrics.get("num-examples", 1)
            if samples and not mismatch(end, sent):
                updates.append(Update(client="", weights=end, samples=samples, start=sent))
        if not updates:
            return
        self._steps += sum(update.samples for update in updates)
        whos: list[Any] = [content.config_records["who"] for content in self._described.values()]
        own = only(sent, {name for who in whos for name in who["statistics"]})
        pooled = normalizer.pooled(sent, [(sent, update.weights) for update in updates])
        self._statistics = typed_as(own, FedAvg().aggregate(own, updates)) | pooled
        self._lent = record, only(sent, self._statistics)
        for each in [record, *(content.array_records["arrays"] for content in contents)]:
            _overwrite(each, self._statistics)


def _overwrite(record: ArrayRecord, weights: Weights) -> None:
    """Writes into its arrays, since a strategy may hold those in a record of its own too."""
    for name, array in only(weights, record).items():
        old, new = record[name], Array(array)
        old.dtype, old.shape, old.stype, old.data = new.dtype, new.shape, new.stype, new.data
