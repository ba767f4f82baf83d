"""What a served master tells its agents, to and from the schema. Bad input is a ValueError."""

import dataclasses
from collections.abc import Callable
from typing import Any

from cosimbridge import errors
from cosimbridge.messages import EpisodeResult, NodeResult, StepResult
from cosimbridge.metrics import Distribution, Metric
from cosimbridge.wire import remote_pb2 as pb
from cosimbridge.wire.catalog import Catalog, Spaces
from cosimbridge.wire.extras import read_info, read_mask, write_info, write_mask
from cosimbridge.wire.spaces import write_space

VERSION = 1

_KINDS: dict[Any, type[errors.CosimError]] = {
    pb.Fault.KIND_SCENARIO: errors.ScenarioError,
    pb.Fault.KIND_SIMULATOR: errors.SimulatorError,
    pb.Fault.KIND_PROTOCOL: errors.ProtocolError,
    pb.Fault.KIND_INVALID_ACTION: errors.InvalidAction,
    pb.Fault.KIND_USAGE: errors.UsageError,
    pb.Fault.KIND_AGENT_TIMEOUT: errors.AgentTimeout,
    pb.Fault.KIND_CONNECTION_LOST: errors.ConnectionLost,
}
_LIVES, _TERMINATED, _TRUNCATED = (
    pb.News.END_UNSPECIFIED,
    pb.News.END_TERMINATED,
    pb.News.END_TRUNCATED,
)
# Every info has node, seed, sim_time, elapsed and decision.
_PLAIN_INFO = 5


def write_fault(error: Exception) -> pb.Fault:
    kind = next((kind for kind, cls in _KINDS.items() if isinstance(error, cls)), None)
    text = str(error)
    if not isinstance(error, errors.CosimError):
        text = f"the master met {type(error).__name__}: {error}"
    return pb.Fault(kind=kind, text=text.encode(errors="replace").decode())


def read_fault(fault: pb.Fault) -> errors.CosimError:
    return _KINDS.get(fault.kind, errors.CosimError)(fault.text)


def write_catalog(catalog: Catalog) -> pb.Catalog:
    alike: dict[Spaces, list[str]] = {}
    for node, spaces in catalog.fixed.items():
        alike.setdefault(spaces, []).append(node)
    fixed = [(", ".join(nodes), spaces) for spaces, nodes in alike.items()]
    message = pb.Catalog()
    for pattern, spaces in [*fixed, *catalog.open_ended.items()]:
        message.declarations.add(
            nodes=pattern,
            observation_space=write_space(spaces.observation_space),
            action_space=write_space(spaces.action_space),
        )
    if catalog.state_space is not None:
        message.state_space.CopyFrom(write_space(catalog.state_space))
    return message


def read_catalog(message: pb.Catalog) -> Catalog:
    catalog = Catalog()
    for declaration in message.declarations:
        catalog.declare(declaration)
    if message.HasField("state_space"):
        catalog.declare_state(message.state_space)
    catalog.closed = True
    return catalog


def write_step(step: StepResult, catalog: Catalog) -> pb.News:
    """The state is left out unless the catalog has its space."""
    values, ends, details = [], [], []
    for index, (node, observation) in enumerate(step.observations.items()):
        spaces, info = catalog.find_life(node), step.infos[node]
        values.append(spaces.observation.encode(observation))
        cut = _TRUNCATED if step.truncations[node] else _LIVES
        ends.append(_TERMINATED if step.terminations[node] else cut)
        if len(info) > _PLAIN_INFO:
            details.append(_write_detail(index, info, spaces))
    infos = step.infos.values()
    has_state = step.state is not None
    return pb.News(
        nodes=list(step.observations),
        observations=b"".join(values),
        rewards=list(step.rewards.values()),
        ends=ends,
        times=[info["sim_time"] for info in infos],
        elapsed=[info["elapsed"] for info in infos],
        decisions=[info["decision"] for info in infos],
        details=details,
        due=step.due,
        team_reward=step.team_reward,
        state=catalog.state.encode(step.state) if catalog.state and has_state else None,
        over=step.over,
        truncated=step.truncated,
        crashed=step.crashed,
        seed=step.seed,
        time=step.time,
        late_rewards=[
            pb.News.LateReward(node=node, decision=decision, reward=reward)
            for node, decision, reward in step.late_rewards
        ],
    )


def _write_detail(index: int, info: dict[str, Any], spaces: Spaces) -> pb.News.Detail:
    detail = pb.News.Detail(
        index=index,
        early_reward=info.get("early_reward"),
        crashed=info.get("crashed", False),
    )
    if "stale_observation" in info:
        detail.stale_observation = info["stale_observation"]
    for decision, reward in info.get("credits", ()):
        detail.credit_decisions.append(decision)
        detail.credit_rewards.append(reward)
    if "simulator" in info:
        detail.simulator.CopyFrom(pb.News.Info(entries=write_info(info["simulator"])))
    if "action_mask" in info:
        detail.action_mask = write_mask(info["action_mask"], spaces.action_space)
    if "forced_action" in info:
        detail.forced_action = spaces.action.encode(info["forced_action"])
    return detail


def read_step(message: pb.News, catalog: Catalog) -> StepResult:
    seed = message.seed
    step = StepResult(
        due=message.due[:],
        team_reward=message.team_reward,
        over=message.over,
        truncated=message.truncated,
        crashed=message.crashed,
        seed=seed,
        time=message.time,
    )
    if message.late_rewards:
        step.late_rewards = [(x.node, x.decision, x.reward) for x in message.late_rewards]
    nodes, data, at = message.nodes[:], message.observations, 0
    # Slices, since iterating over a repeated field ends in an exception, which is slow.
    columns = message.rewards, message.ends, message.times, message.elapsed, message.decisions
    rows = zip(nodes, *[column[:] for column in columns], strict=True)
    for node, reward, end, time, elapsed, decision in rows:
        codec = catalog.find_life(node).observation
        if at + codec.size > len(data):
            raise ValueError(f"the observation of {node} is cut short")
        step.observations[node] = codec.decode(data, at)
        at += codec.size
        step.rewards[node] = reward
        step.terminations[node], step.truncations[node] = end == _TERMINATED, end == _TRUNCATED
        step.infos[node] = {
            "node": node,
            "seed": seed,
            "sim_time": time,
            "elapsed": elapsed,
            "decision": decision,
        }
    for detail in message.details[:]:
        if detail.index >= len(nodes):
            raise ValueError(f"a detail is for node {detail.index} of {len(nodes)}")
        node = nodes[detail.index]
        _read_detail(detail, step.infos[node], catalog.find_life(node))
    if catalog.state and message.HasField("state"):
        if len(message.state) != catalog.state.size:
            raise ValueError(f"the state has {len(message.state)} bytes")
        step.state = catalog.state.decode(message.state, 0)
    return step


def _read_detail(detail: pb.News.Detail, info: dict[str, Any], spaces: Spaces) -> None:
    if detail.HasField("early_reward"):
        info["early_reward"] = detail.early_reward
    if detail.credit_decisions:
        info["credits"] = list(zip(detail.credit_decisions, detail.credit_rewards, strict=True))
    if detail.HasField("simulator"):
        info["simulator"] = read_info(detail.simulator.entries)
    if detail.action_mask:
        info["action_mask"] = read_mask(detail.action_mask, spaces.action_space)
    if detail.forced_action:
        if len(detail.forced_action) != spaces.action.size:
            raise ValueError(f"a forced action has {len(detail.forced_action)} bytes")
        info["forced_action"] = spaces.action.decode(detail.forced_action, 0)
    if detail.HasField("stale_observation"):
        info["stale_observation"] = detail.stale_observation
    if detail.crashed:
        info["crashed"] = True


def write_result(result: EpisodeResult, visible: Callable[[str], bool]) -> pb.Result:
    message = pb.Result(
        index=result.index, seed=result.seed, sim_time=result.sim_time, end=result.end
    )
    message.condition = result.condition
    for node, life in result.nodes.items():
        if visible(node):
            message.nodes.add(name=node, **dataclasses.asdict(life))
    keys = "count", "sum", "min", "max", "last", "weight"
    for node, figures in result.metrics.items():
        if visible(node):
            for name, metric in figures.items():
                cells = {key: getattr(metric, key) for key in keys}
                written = message.metrics.add(node=node, name=name, **cells)
                written.values.extend(metric.distribution.values)
                written.weights.extend(metric.distribution.weights)
    return message


def read_result(message: pb.Result) -> EpisodeResult:
    result = EpisodeResult(message.index, message.seed, sim_time=message.sim_time, end=message.end)
    result.condition = message.condition
    for node in message.nodes:
        result.nodes[node.name] = NodeResult(node.steps, node.total, node.end, node.late_reward)
    for m in message.metrics:
        figures = result.metrics.setdefault(m.node, {})
        weight = m.weight if m.HasField("weight") else m.count
        points = Distribution(m.values, m.weights)
        figures[m.name] = Metric(m.count, m.sum, m.min, m.max, m.last, weight, points)
    return result
