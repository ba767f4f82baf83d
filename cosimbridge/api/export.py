"""Restores a run's policies as its test does, and writes them to files that need no Python."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cosimbridge.agents import saving
from cosimbridge.agents.agent import Agent
from cosimbridge.agents.assignments import Assignment, PolicyMap
from cosimbridge.agents.calls import Batch
from cosimbridge.core.seeds import testing_seed
from cosimbridge.envs.handle import read_pattern, select
from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.extras import require
from cosimbridge.federated.lives import models_of_lives
from cosimbridge.files import replacing_in, write_file
from cosimbridge.launch.conditions import list_conditions
from cosimbridge.launch.kinds import load_launcher
from cosimbridge.nodes import Pattern, natural_key
from cosimbridge.policies.export import check_agreement, narrowed
from cosimbridge.policies.interface import Decision
from cosimbridge.policies.onnx_model import read_labels, write_onnx
from cosimbridge.scenario import Scenario, open_scenario
from cosimbridge.store.folder import read_record, safe_name, stored_scenario
from cosimbridge.text import listed
from cosimbridge.training.runner import check_policies
from cosimbridge.training.stored import ask_simulator, find_checkpoint
from cosimbridge.wire import policy_pb2 as pb
from cosimbridge.wire.ns3_gym.dialect import PortCatalog
from cosimbridge.wire.ns3_gym.export import describe_ports
from cosimbridge.wire.policy_file import DensePolicy, PolicyFile, write_policy_file
from cosimbridge.wire.spaces import write_space

log = logging.getLogger("cosimbridge")


@dataclass(frozen=True)
class ExportEntry:
    """One network, the policies that it stands for, and its file."""

    assignments: list[Assignment]
    policy: DensePolicy
    path: Path

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(each.agent.name for each in self.assignments))

    @property
    def nodes(self) -> list[str]:
        return [node for each in self.assignments for node in (*each.fixed, *each.open_ended)]


@dataclass(frozen=True)
class Exported:
    """What an export has written."""

    entries: list[ExportEntry]
    #: The declared nodes that are left to the model's own rule.
    others: list[str]
    #: A shell's line that plays the test's first episode with the file. It may be empty.
    command: str


@dataclass(frozen=True, kw_only=True)
class ExportArguments:
    """The arguments of `cosim export`."""

    run: Path
    out: Path
    format: str | None = None
    nodes: str | None = None
    scenario: Path | None = None
    overrides: Sequence[str] = ()
    overwrite: bool = False

    def export(self) -> Exported:
        as_onnx = self._is_onnx()
        folder, checkpoint = find_checkpoint(self.run, best=True)
        scenario = self._scenario(folder)
        check_policies(scenario)
        # As in `cosim run`, a scenario file takes the place of all that the run was told.
        record = {} if self.scenario else read_record(folder)
        nodes, seed = self.nodes or record.get("nodes"), record.get("seed", scenario.run.seed or 0)
        only = read_pattern(nodes) if nodes else None
        catalog = ask_simulator(scenario, seed)
        if only:
            select(catalog, only)
        policy_map = PolicyMap(scenario.agents, catalog, only, federation=scenario.federation)
        networks = _restore(policy_map, scenario, seed, checkpoint)
        message, groups = _gather(networks)
        _add_rules(message, policy_map, scenario, only, groups)
        if isinstance(catalog, PortCatalog):
            message.ns3_gym.CopyFrom(describe_ports(catalog))
        try:
            policies = PolicyFile(message).policies
            files = {} if as_onnx else {self.out: write_policy_file(message)}
        except ValueError as error:
            raise UsageError(f"{error}; export some of the nodes at a time, with --nodes") from None
        paths = self._onnx_paths(groups) if as_onnx else [self.out] * len(groups)
        entries = list(map(ExportEntry, groups, policies, paths))
        for entry in entries if as_onnx else ():
            files[entry.path] = write_onnx(entry.policy, nodes=entry.nodes, agents=entry.agents)
        if self.out in files:
            self.out.parent.mkdir(parents=True, exist_ok=True)
            write_file(self.out, files[self.out])
        else:
            _replace_onnx_files(self.out, files)
        if checkpoint:
            log.info("the policies are those of %s", os.path.relpath(checkpoint))
        named = {node for entry in entries for node in entry.nodes}
        others = [n for n in [*catalog.nodes, *catalog.open_ended] if n not in named]
        return Exported(entries, others, "" if as_onnx else self._command(scenario, seed))

    def _command(self, scenario: Scenario, seed: int) -> str:
        conditions = list_conditions(launcher := load_launcher(scenario))
        first = next((conditions.launchers[name] for name in conditions.names("test")), launcher)
        return first.command_with_policy(self.out, testing_seed(seed, 0))

    def _is_onnx(self) -> bool:
        """It also refuses what can be refused before the simulator starts."""
        suffix = self.out.suffix.removeprefix(".")
        if self.format and suffix in ("cosim", "onnx") and suffix != self.format:
            raise UsageError(f"--format {self.format} does not go with the name {self.out}")
        if as_onnx := (self.format or suffix) == "onnx":
            require("onnx", "onnx")
        wants_folder = as_onnx and suffix != "onnx"
        if self.out.exists() and self.out.is_dir() != wants_folder:
            kind = "a folder, or a file that ends in .onnx" if wants_folder else "a file"
            raise UsageError(f"--out must name {kind}, and {self.out} is none")
        taken = any(self.out.glob("*.onnx")) if wants_folder else self.out.exists()
        if taken and not self.overwrite:
            what = "holds ONNX files" if wants_folder else "exists"
            raise UsageError(f"{self.out} {what} already; add --overwrite, or name another")
        return as_onnx

    def _scenario(self, folder: Path) -> Scenario:
        if self.scenario:
            return open_scenario(self.scenario, self.overrides)
        try:
            scenario = stored_scenario(folder)
        except UsageError as error:
            raise UsageError(f"{error} (--scenario FILE takes its place)") from None
        return scenario._with(self.overrides)

    def _onnx_paths(self, groups: Sequence[Sequence[Assignment]]) -> list[Path]:
        if self.out.suffix != ".onnx":
            return [self.out / _onnx_name(a.agent.name, a.name) for a, *_ in groups]
        if len(groups) > 1:
            raise UsageError(
                f"an ONNX file holds one network, and there is one for each of "
                f"{listed([group[0].name for group in groups])}; name a folder, as with "
                f"--format onnx --out {self.out.stem}, or choose one with --nodes"
            )
        return [self.out]


def _onnx_name(agent: str, policy: str) -> str:
    return f"{safe_name(agent)}-{safe_name(policy)}.onnx"


def _is_from_export(path: Path) -> bool:
    """A file that its user has named, or copied, is theirs."""
    agents, nodes = read_labels(path, "agents", "nodes") or ([], [])
    return any(path.name == _onnx_name(a, name) for a in agents for name in (a, *nodes))


def _replace_onnx_files(folder: Path, files: Mapping[Path, bytes]) -> None:
    """They take the place of the whole former export, which may have had other names."""
    former = list(filter(_is_from_export, folder.glob("*.onnx")))
    for path in files:
        if os.path.lexists(path) and path not in former:
            raise UsageError(f"{path} is not from an export; move it, or name another --out")
    with replacing_in(folder, former) as draft:
        for path, data in files.items():
            (draft / path.name).write_bytes(data)


def _refusal(assignment: Assignment, why: object) -> ScenarioError:
    agent = assignment.agent
    return ScenarioError(
        f"the policy {agent.policy} of {assignment.name} cannot be exported: {why}. To export the "
        f"others, leave the nodes of [agent.{agent.name}] out with --nodes"
    )


def _restore(
    policy_map: PolicyMap, scenario: Scenario, seed: int, checkpoint: Path | None
) -> dict[Assignment, pb.ExportedPolicy]:
    wanted = [each for each in policy_map.assignments if each.agent.policy != "simulator"]
    if not wanted:
        raise UsageError("there is nothing to export, since all these nodes use their own rule")
    with contextlib.ExitStack() as stack:
        agents = []
        for assignment in wanted:
            if assignment.agent.policy == "remote":
                raise _refusal(assignment, "it belongs to another process's run")
            if assignment.agent.control == "joint":
                raise _refusal(assignment, "it has control = joint, and a file decides by node")
            agents.append(Agent(assignment, scenario.folder, seed))
            stack.callback(agents[-1].close)
        for agent in agents:
            agent.find()
            if not agent.is_class:
                raise _refusal(agent.assignment, "it is a function, which owns its loop")
            agent.build()
            if "dense_network" not in agent.methods:
                raise _refusal(agent.assignment, "its class has no method dense_network")
        if checkpoint:
            saving.load_agents(checkpoint, agents, prefer_global=True)
            for agent in agents:
                if models_of_lives(checkpoint, agent):
                    log.warning(
                        "the file gives all of %s the last model of one of them. A test draws a "
                        "model for each, so its figures may differ",
                        agent.name,
                    )
        return dict(pair for agent in agents for pair in _networks_of(agent))


def _networks_of(agent: Agent) -> Iterator[tuple[Assignment, pb.ExportedPolicy]]:
    """A padded policy gives one for each size, since a file holds a node's own spaces."""
    whole, message = agent.assignment, _network_of(agent)
    if not agent.declared:
        yield whole, message
    for own in dict.fromkeys(agent.declared.values()):
        names = [name for name, spaces in agent.declared.items() if spaces is own]
        fixed = tuple(name for name in names if name in whole.fixed)
        open_ended = tuple(name for name in names if name not in fixed)
        part = replace(whole, name=names[0], fixed=fixed, open_ended=open_ended)
        yield part, narrowed(message, own, agent.spaces)


def _network_of(agent: Agent) -> pb.ExportedPolicy:
    assignment = agent.assignment
    nodes = [*assignment.fixed, *(term.replace("*", "0") for term in assignment.open_ended)]

    def act(decisions: list[Decision]) -> list[object]:
        return list(agent.host.call("exchange", Batch(explore=False, decisions=decisions))[0])

    try:
        message = pb.ExportedPolicy.FromString(agent.host.call("dense_network"))
        # The agent's spaces have their keys in the order of its training.
        message.observation_space.CopyFrom(write_space(agent.spaces.observation_space))
        message.action_space.CopyFrom(write_space(agent.spaces.action_space))
        check_agreement(DensePolicy(message), act, nodes)
    except (ScenarioError, ValueError) as error:
        raise _refusal(assignment, error) from None
    return message


def _gather(
    networks: Mapping[Assignment, pb.ExportedPolicy],
) -> tuple[pb.PolicyFile, list[list[Assignment]]]:
    """Equal networks, such as those of a federation's clients, are stored once."""
    groups: dict[bytes, list[Assignment]] = {}
    for assignment, network in networks.items():
        groups.setdefault(network.SerializeToString(deterministic=True), []).append(assignment)
    message = pb.PolicyFile()
    for data, group in groups.items():
        policy = message.policies.add()
        policy.MergeFromString(data)
        policy.name = listed([each.name for each in group])
        policy.nodes.extend(node for each in group for node in each.fixed)
    return message, list(groups.values())


def _add_rules(
    message: pb.PolicyFile,
    policy_map: PolicyMap,
    scenario: Scenario,
    only: Pattern | None,
    groups: Sequence[Sequence[Assignment]],
) -> None:
    """They give a node that is not fixed to the policy that `assignment_of` gives it to."""

    def add(place: int | None, *patterns: Pattern | None) -> None:
        rule = message.rules.add(policy=place)
        for pattern in filter(None, patterns):
            terms = [*sorted(pattern.names, key=natural_key), *pattern.wildcards]
            rule.patterns.add(terms=terms, left_out=pattern.left_out)

    for agent in scenario.agents:
        places = {a: i for i, group in enumerate(groups) for a in group if a.agent is agent}
        by_term = {term: place for a, place in places.items() for term in a.open_ended}
        pattern = Pattern(agent.nodes)
        if agent.share and len(places) == 1:
            add(next(iter(places.values())), only, pattern)
            continue
        for term in policy_map.catalog.open_ended if by_term else ():
            add(by_term.get(term), only, pattern, Pattern(term))
        add(None, pattern)
    while message.rules and not message.rules[-1].HasField("policy"):
        del message.rules[-1]
