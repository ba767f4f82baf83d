"""Puts a run's policies into a checkpoint, and takes them out."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from cosimbridge.agents.agent import PolicyUnit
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


def unit_folder(checkpoint: Path, unit: PolicyUnit) -> Path:
    name = "+shared" if unit.assignment.shared else safe_name(unit.name)
    return agent_folder(checkpoint, unit.agent.name) / name


def save_units(checkpoint: Path, units: Sequence[PolicyUnit]) -> None:
    origins = {}
    for unit in units:
        if unit.can_save:
            (folder := unit_folder(checkpoint, unit)).mkdir(parents=True)
            unit.handle.call("save", str(folder.absolute()))
            origins[folder] = PolicyOrigin.of(unit)
    write_origins(checkpoint, origins)


def load_units(
    checkpoint: Path, units: Sequence[PolicyUnit], *, prefer_global: bool = False
) -> None:
    """Without `prefer_global`, they are to go on just where they were."""
    origins = read_origins(checkpoint)
    for unit in units:
        if unit.can_save:
            _load(checkpoint, unit, origins, prefer_global)
        elif unit.learns:
            raise ScenarioError(
                f"{unit.who} learns, but cannot be loaded: it needs get_weights and set_weights, "
                "or save and load"
            )


def _load(
    checkpoint: Path, unit: PolicyUnit, origins: Mapping[Path, PolicyOrigin], prefer_global: bool
) -> None:
    own = unit_folder(checkpoint, unit)
    # The same node under another section's name, or else a model that is every node's.
    renamed = sorted(checkpoint.glob(f"agents/*/{own.name}"))
    renamed.sort(key=lambda place: place in origins and not origins[place].shares_nodes(unit))
    found = next((p for p in [own, *renamed, own.with_name("+shared")] if p.is_dir()), None)
    model = (found or own).with_name("+federation") / stored.GLOBAL_MODEL
    left_out = found is not None and found in origins and not origins[found].federated
    use_model = model.is_file() and unit.has_weights and (prefer_global or not found)
    use_model = use_model and not left_out
    if not found and not use_model:
        if not unit.learns:
            return
        held = [p.relative_to(checkpoint / "agents") for p in sorted(checkpoint.glob("agents/*/*"))]
        listed = ", ".join(map(str, held[:8])) or "no policy"
        raise ScenarioError(f"{checkpoint} has nothing for {unit.who}; it holds {listed}")
    source = found or _donor(model, origins) or own
    if origin := origins.get(source):
        origin.adapt(unit, checkpoint, other_section=source.parent != own.parent)
    unit.trained = bool(found) and (origin is None or origin.trained)
    if not found and unit.agent.policy in BUILT_IN and (source / stored.FILE).is_file():
        if released.made(
            stored.read_weights(source / stored.FILE), unit.handle.call("get_weights")
        ):
            unit.options = released.OPTION | unit.options
            unit.build()
    lent = {}
    if use_model:
        shared = stored.read_weights(model)
        if not unit.trained and (donor := _donor(model, origins)):
            lent = _borrow(unit, donor, shared, origins)
        unit.trained |= bool(lent)
    elif prefer_global and unit.learns and not unit.trained:
        log.warning("%s had not learned anything yet in %s", unit.who, checkpoint)
    if found:
        unit.handle.call("load", str(found.absolute()))
    if use_model:
        weights = dict(unit.handle.call("get_weights"))
        merged = weights | lent | shared
        if reason := stored.mismatch(merged, weights):
            raise ScenarioError(f"{model} does not fit {unit.who}: {reason}")
        unit.handle.call("set_weights", merged)


def _donor(model: Path, origins: Mapping[Path, PolicyOrigin]) -> Path | None:
    """The folder of the first client of a federation that has learned."""
    home = model.parent.parent
    if origins:
        learned = (p for p, origin in origins.items() if origin.trained and origin.federated)
        return next((path for path in learned if path.parent == home), None)
    clients = (path for path in home.iterdir() if path.is_dir() and path != model.parent)
    return min(clients, key=lambda path: natural_key(path.name), default=None)


def _borrow(
    unit: PolicyUnit, donor: Path, shared: Weights, origins: Mapping[Path, PolicyOrigin]
) -> Weights:
    """A donor's weights, if the unit has personal ones. Its memory and random numbers stay."""
    own = unit.handle.call("get_weights").keys() - local_names(FederationClient(unit))
    if own <= shared.keys():
        return {}
    warn_of_borrowing(unit, origins[donor].nodes[0] if origins else donor.name)
    unit.handle.call("load", str(donor.absolute()))
    weights = stored.copied(unit.handle.call("get_weights"))
    unit.build()
    return weights


def federation_folder(checkpoint: Path, agent: str) -> Path:
    return agent_folder(checkpoint, agent) / "+federation"


def warn_of_borrowing(unit: PolicyUnit, donor: str) -> None:
    log.warning("%s has not been trained, so it gets the personal layers of %s", unit.name, donor)
