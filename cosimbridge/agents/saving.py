"""Puts a run's policies into a checkpoint, and takes them out."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from cosimbridge.agents.agent import Agent
from cosimbridge.agents.client import FederationClient
from cosimbridge.agents.origins import PolicyOrigin, read_origins, write_origins
from cosimbridge.errors import ScenarioError
from cosimbridge.nodes import natural_key
from cosimbridge.policies import released
from cosimbridge.policies import weights as stored
from cosimbridge.policies.arrays import local_names
from cosimbridge.policies.interface import Weights
from cosimbridge.policies.loading import BUILT_IN
from cosimbridge.store.checkpoints import agent_folder
from cosimbridge.store.folder import safe_name

log = logging.getLogger("cosimbridge")


def policy_folder(checkpoint: Path, agent: Agent) -> Path:
    name = "+shared" if agent.assignment.shared else safe_name(agent.name)
    return agent_folder(checkpoint, agent.settings.name) / name


def save_agents(checkpoint: Path, agents: Sequence[Agent]) -> None:
    origins = {}
    for agent in agents:
        if agent.can_save:
            (folder := policy_folder(checkpoint, agent)).mkdir(parents=True)
            agent.host.call("save", str(folder.absolute()))
            origins[folder] = PolicyOrigin.of(agent)
    write_origins(checkpoint, origins)


def load_agents(checkpoint: Path, agents: Sequence[Agent], *, prefer_global: bool = False) -> None:
    """Without `prefer_global`, they are to go on just where they were."""
    origins = read_origins(checkpoint)
    for agent in agents:
        if agent.can_save:
            _load(checkpoint, agent, origins, prefer_global)
        elif agent.learns:
            raise ScenarioError(
                f"{agent.who} learns, but cannot be loaded: it needs get_weights and set_weights, "
                "or save and load"
            )


def _load(
    checkpoint: Path, agent: Agent, origins: Mapping[Path, PolicyOrigin], prefer_global: bool
) -> None:
    own = policy_folder(checkpoint, agent)
    # The same node under another section's name, or else a model that is every node's.
    renamed = sorted(checkpoint.glob(f"agents/*/{own.name}"))
    renamed.sort(key=lambda place: place in origins and not origins[place].shares_nodes(agent))
    found = next((p for p in [own, *renamed, own.with_name("+shared")] if p.is_dir()), None)
    model = (found or own).with_name("+federation") / stored.GLOBAL_MODEL
    left_out = found is not None and found in origins and not origins[found].federated
    use_model = model.is_file() and agent.has_weights and (prefer_global or not found)
    use_model = use_model and not left_out
    if not found and not use_model:
        if not agent.learns:
            return
        held = [p.relative_to(checkpoint / "agents") for p in sorted(checkpoint.glob("agents/*/*"))]
        listed = ", ".join(map(str, held[:8])) or "no policy"
        raise ScenarioError(f"{checkpoint} has nothing for {agent.who}; it holds {listed}")
    source = found or _donor(model, origins) or own
    if origin := origins.get(source):
        origin.adapt(agent, checkpoint, other_section=source.parent != own.parent)
    agent.trained = bool(found) and (origin is None or origin.trained)
    if not found and agent.settings.policy in BUILT_IN and (source / stored.FILE).is_file():
        if released.made(stored.read_weights(source / stored.FILE), agent.host.call("get_weights")):
            agent.options = released.OPTION | agent.options
            agent.build()
    lent = {}
    if use_model:
        shared = stored.read_weights(model)
        if not agent.trained and (donor := _donor(model, origins)):
            lent = _borrow(agent, donor, shared, origins)
        agent.trained |= bool(lent)
    elif prefer_global and agent.learns and not agent.trained:
        log.warning("%s had not learned anything yet in %s", agent.who, checkpoint)
    if found:
        agent.host.call("load", str(found.absolute()))
    if use_model:
        weights = dict(agent.host.call("get_weights"))
        merged = weights | lent | shared
        if reason := stored.mismatch(merged, weights):
            raise ScenarioError(f"{model} does not fit {agent.who}: {reason}")
        agent.host.call("set_weights", merged)


def _donor(model: Path, origins: Mapping[Path, PolicyOrigin]) -> Path | None:
    """The folder of the first client of a federation that has learned."""
    home = model.parent.parent
    if origins:
        learned = (p for p, origin in origins.items() if origin.trained and origin.federated)
        return next((path for path in learned if path.parent == home), None)
    clients = (path for path in home.iterdir() if path.is_dir() and path != model.parent)
    return min(clients, key=lambda path: natural_key(path.name), default=None)


def _borrow(
    agent: Agent, donor: Path, shared: Weights, origins: Mapping[Path, PolicyOrigin]
) -> Weights:
    """A donor's weights, if the agent has personal ones. Its memory and random numbers stay."""
    own = agent.host.call("get_weights").keys() - local_names(FederationClient(agent))
    if own <= shared.keys():
        return {}
    warn_of_borrowing(agent, origins[donor].nodes[0] if origins else donor.name)
    agent.host.call("load", str(donor.absolute()))
    weights = stored.copied(agent.host.call("get_weights"))
    agent.build()
    return weights


def federation_folder(checkpoint: Path, section: str) -> Path:
    return agent_folder(checkpoint, section) / "+federation"


def warn_of_borrowing(agent: Agent, donor: str) -> None:
    log.warning("%s has not been trained, so it gets the personal layers of %s", agent.name, donor)
