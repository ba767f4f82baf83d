"""From the flags of `cosim run`, which are the arguments of `cosimbridge.run`, to its jobs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cosimbridge.errors import UsageError
from cosimbridge.scenario import Scenario, as_written, open_scenario
from cosimbridge.settings.sections import Override
from cosimbridge.store.folder import (
    RECORD,
    RUNS,
    latest_run,
    new_path,
    read_record,
    refuse_single_run,
    safe_name,
    slug,
    stored_scenario,
)
from cosimbridge.training.job import Job, MasterAddress
from cosimbridge.training.runner import check_policies
from cosimbridge.training.stored import run_to_test
from cosimbridge.training.unused import refuse_unused


@dataclass(frozen=True, kw_only=True)
class _Edits:
    """The flags that are short for a change of the scenario."""

    overrides: Sequence[Override]
    agents: Path | None
    policy: str | Callable[..., Any] | None
    nodes: str | None
    config: str | None
    test: bool
    episodes: int | None
    seed: int | None
    verbose: bool
    record: bool

    def keys(self) -> list[Override]:
        keys: dict[str, Any] = {
            "run.test_episodes" if self.test else "run.episodes": self.episodes,
            "run.seed": self.seed,
            "simulator.echo": "yes" if self.verbose else None,
            "simulator.record": "yes" if self.record else None,
        }
        config = [f"simulator.config={self.config}"] if self.config else []
        return [*config, *self.overrides, *(f"{k}={v}" for k, v in keys.items() if v is not None)]

    def apply(self, scenario: Path | Scenario) -> Scenario:
        if isinstance(scenario, Path):
            if not self.policy:
                return open_scenario(scenario, self.keys(), agents=self.agents)
            scenario = open_scenario(scenario, ())
        if not (policy := self.policy):
            return scenario._with(self.keys(), agents=self.agents)
        where, _, name = policy.rpartition(":") if isinstance(policy, str) else ("", "", "")
        if Path(where).is_file():  # In an argument, a path starts where the user is.
            policy = f"{Path(where).absolute()}:{name}"
        nodes = self.nodes or ", ".join(agent.nodes for agent in scenario.agents) or "*"
        return scenario._with(self.keys(), agents={"agent.all": {"nodes": nodes, "policy": policy}})

    def folder_name(self, scenario: Scenario) -> str:
        parts = [scenario.name, self.config, self.agents and self.agents.stem]
        parts += [self.policy and _as_word(self.policy), *map(_as_word, self.overrides)]
        parts.append(None if self.seed is None else f"seed={self.seed}")
        parts.append("test" if self.test else None)
        name = "-".join(slug(str(part)) for part in parts if part)
        return name if len(name) < 100 else safe_name(name)


def jobs_for(
    scenario: Path | Scenario | None,
    out: Path | None,
    *,
    recover: bool,
    recover_from: Path | None,
    name_from_config: bool,
    overwrite: bool,
    connect: str | None,
    key: str | None,
    insecure: bool,
    repeat: int = 1,
    **flags: Any,
) -> Iterator[Job]:
    """One job, or with `repeat` one for each seed. The other `flags` are those of `_Edits`."""
    edits = _Edits(**flags)
    refusals = {
        "--recover and --overwrite do not go together": recover and overwrite,
        "--recover and --recover-from do not go together": recover and recover_from and not out,
        "--agents and --policy do not go together": edits.agents and edits.policy,
        "--out and --name-from-config do not go together": out and name_from_config,
        "--key and --insecure belong to --connect": (key or insecure) and not connect,
        "the master records: cosim serve --out DIR --set simulator.record=yes": (
            edits.record and connect
        ),
        "--overwrite has no effect without --out or --name-from-config": (
            overwrite and not (out or name_from_config)
        ),
        "name a scenario file; `cosim init DIR` writes one to start from": (
            not (scenario or recover or recover_from)
        ),
        "--name-from-config needs the scenario file": name_from_config and not scenario,
    }
    for refusal in filter(refusals.get, refusals):
        raise UsageError(refusal)

    edited = written = stored = None
    if scenario:
        edited = edits.apply(scenario)
        written = as_written(scenario, edits.agents) if isinstance(scenario, Path) else scenario
        written = written or edited
    if recover and not out and not name_from_config:
        out = latest_run(edited.name if edited else None)
        out = out.parent if repeat > 1 else out
    if not edited:
        stored = _stored_run(out if recover else None, recover_from)
        edited = edits.apply(_without_echo(stored_scenario(stored)))
    use = ("test" if edits.test else "train") + (" connect" if connect else "")
    refuse_unused(edited, edits.keys(), use, written)
    if name_from_config:
        out = RUNS / edits.folder_name(edited)
    elif not out:
        check_policies(edited)
        out = new_path(edited.name + ("-test" if edits.test else ""))

    # A run that goes on, or lends its scenario and agents, keeps its --nodes.
    stored = None if edits.agents or edits.policy else stored
    stored = out if recover and (out / RECORD).exists() else stored
    nodes = None if edits.policy else edits.nodes
    job = Job(
        scenario=edited,
        out=out,
        test=edits.test,
        recover=recover,
        source=recover_from,
        overwrite=overwrite,
        connect=MasterAddress(address=connect, key=key, insecure=insecure) if connect else None,
        nodes=read_record(stored)["nodes"] if stored and edits.nodes is None else nodes,
        as_written=written,
    )
    return _with_seeds(job, repeat) if repeat > 1 else iter([job])


def _with_seeds(job: Job, count: int) -> Iterator[Job]:
    if not any(job.out.glob("seed-*")):  # Those that are there already may go on.
        refuse_single_run(job.out)
    first, sources = job.scenario.run.seed or 0, job.source
    if job.test and not sources:
        # Each seed's own run, and not the latest of them for all.
        with contextlib.suppress(UsageError):
            if (latest := run_to_test(job.scenario, job.as_written)).name.startswith("seed-"):
                sources = latest.parent
    for seed in range(first, first + count):
        source = sources
        if source and (source / f"seed-{seed}").is_dir():
            source /= f"seed-{seed}"
        own = job.scenario._with({"run.seed": seed})
        yield replace(job, scenario=own, out=job.out / f"seed-{seed}", source=source)


def _stored_run(resumed: Path | None, source: Path | None) -> Path:
    """The run whose scenario counts if none is named."""
    has_begun = resumed and any([*resumed.glob(RECORD), *resumed.glob("seed-*")])
    start = resumed if has_begun or not source else source
    assert start
    # From a checkpoint up to its run, or from a --repeat down to its first.
    places = [start, *start.resolve().parents[1:2], *sorted(start.glob("seed-*"))]
    return next((place for place in places if (place / RECORD).is_file()), start)


def _without_echo(stored: Scenario) -> Scenario:
    return stored._with({"simulator.echo": "no"}) if stored.simulator.echo else stored


def _as_word(given: Any) -> str:
    if isinstance(given, tuple):
        return f"{given[0]}={getattr(given[1], '__name__', given[1])}"
    return str(getattr(given, "__name__", given))
