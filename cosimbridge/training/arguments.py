"""From the arguments of `cosim run` to its jobs."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.scenario import Scenario
from cosimbridge.settings.omnetpp_ini import is_omnetpp_ini, kind_for
from cosimbridge.settings.sections import Override
from cosimbridge.store.folder import (
    RECORD,
    RUNS,
    latest_run,
    new_path,
    read_record,
    safe_name,
    slug,
    stored_scenario,
)
from cosimbridge.training.job import Job, MasterAddress
from cosimbridge.training.runner import check_policies
from cosimbridge.training.stored import run_to_test
from cosimbridge.training.unused import refuse_unused


def open_scenario(
    path: Path,
    overrides: Sequence[Override],
    *,
    agents: Path | None = None,
    config: str | None = None,
) -> Scenario:
    """Takes a scenario file, or an OMNeT++ ini file."""
    if config:
        overrides = [f"simulator.config={config}", *overrides]
    if path.is_file() and is_omnetpp_ini(path):
        keys = {"kind": kind_for(path), "ini": shlex.quote(path.name)}
        plain = Scenario.from_dict({"simulator": keys}, path.parent)
        return plain._with(overrides, agents=agents)
    return Scenario.load(path, overrides, agents=agents)


def as_written(path: Path, agents: Path | None = None) -> Scenario | None:
    """None if the file is no scenario without its overrides."""
    with contextlib.suppress(ScenarioError):
        return open_scenario(path, (), agents=agents)
    return None


def _as_word(given: Any) -> str:
    if isinstance(given, tuple):
        return f"{given[0]}={getattr(given[1], '__name__', given[1])}"
    return str(getattr(given, "__name__", given))


@dataclass(frozen=True, kw_only=True)
class RunArguments:
    """The arguments of `cosim run` and of `cosimbridge.run`."""

    scenario: Path | Scenario | None
    out: Path | None
    overrides: Sequence[Override]
    agents: Path | None
    policy: str | Callable[..., Any] | None
    nodes: str | None
    config: str | None
    test: bool
    episodes: int | None
    seed: int | None
    repeat: int
    recover: bool
    recover_from: Path | None
    name_from_config: bool
    overwrite: bool
    connect: str | None
    key: str | None
    insecure: bool
    verbose: bool
    record: bool

    def jobs(self) -> Iterator[Job]:
        self._check()
        scenario, written = self._scenario(), None
        if scenario:
            self._refuse_unused(scenario, written := self._as_written() or scenario)
        out = self._out(scenario)
        if scenario is None:
            scenario = self._stored(out)
        connect = None
        if self.connect:
            connect = MasterAddress(address=self.connect, key=self.key, insecure=self.insecure)
        job = Job(
            scenario=scenario,
            out=out,
            test=self.test,
            recover=self.recover,
            source=self.recover_from,
            overwrite=self.overwrite,
            connect=connect,
            nodes=None if self.policy else self.nodes,
            as_written=written,
        )
        stored = None if self.scenario or self.agents or self.policy else self._stored_run(out)
        stored = out if self.recover and (out / RECORD).exists() else stored
        if stored and self.nodes is None:
            job = dataclasses.replace(job, nodes=read_record(stored)["nodes"])
        if self.repeat == 1:
            yield job
            return
        first, sources = scenario.run.seed or 0, job.source
        if self.test and not sources:
            # Each seed's own run, and not the latest of them for all.
            with contextlib.suppress(UsageError):
                if (latest := run_to_test(scenario, written)).name.startswith("seed-"):
                    sources = latest.parent
        for seed in range(first, first + self.repeat):
            source = sources
            if source and (source / f"seed-{seed}").is_dir():
                source /= f"seed-{seed}"
            own = scenario._with({"run.seed": seed})
            yield dataclasses.replace(job, scenario=own, out=out / f"seed-{seed}", source=source)

    def _check(self) -> None:
        clashes = {
            "--recover and --overwrite": self.recover and self.overwrite,
            "--recover and --recover-from": self.recover and self.recover_from and not self.out,
            "--agents and --policy": self.agents and self.policy,
            "--out and --name-from-config": self.out and self.name_from_config,
        }
        for pair in filter(clashes.get, clashes):
            raise UsageError(f"{pair} do not go together")
        if (self.key or self.insecure) and not self.connect:
            raise UsageError("--key and --insecure belong to --connect")
        if self.record and self.connect:
            raise UsageError("the master records: cosim serve --out DIR --set simulator.record=yes")
        if self.overwrite and not (self.out or self.name_from_config):
            raise UsageError("--overwrite has no effect without --out or --name-from-config")
        if not (self.scenario or self.recover or self.recover_from):
            raise UsageError("name a scenario file; `cosim init DIR` writes one to start from")

    def _refuse_unused(self, scenario: Scenario, written: Scenario | None) -> None:
        use = ("test" if self.test else "train") + (" connect" if self.connect else "")
        refuse_unused(scenario, self._overrides(), use, written)

    def _as_written(self) -> Scenario | None:
        if isinstance(self.scenario, Path):
            return as_written(self.scenario, self.agents)
        return self.scenario

    def _overrides(self) -> list[Override]:
        keys: dict[str, Any] = {
            "run.test_episodes" if self.test else "run.episodes": self.episodes,
            "run.seed": self.seed,
            "simulator.echo": "yes" if self.verbose else None,
            "simulator.record": "yes" if self.record else None,
        }
        config = [f"simulator.config={self.config}"] if self.config else []
        return [*config, *self.overrides, *(f"{k}={v}" for k, v in keys.items() if v is not None)]

    def _scenario(self) -> Scenario | None:
        if self.scenario is None:
            return None
        if isinstance(self.scenario, Scenario):
            return self._finish(self.scenario)
        if not self.policy:
            overrides = self._overrides()
            return open_scenario(self.scenario, overrides, agents=self.agents)
        return self._finish(open_scenario(self.scenario, ()))

    def _finish(self, scenario: Scenario) -> Scenario:
        if not self.policy:
            return scenario._with(self._overrides(), agents=self.agents)
        policy = self.policy
        where, _, name = policy.rpartition(":") if isinstance(policy, str) else ("", "", "")
        if Path(where).is_file():  # In an argument, a path starts where the user is.
            policy = f"{Path(where).absolute()}:{name}"
        nodes = self.nodes or ", ".join(agent.nodes for agent in scenario.agents) or "*"
        section = {"agent.all": {"nodes": nodes, "policy": policy}}
        return scenario._with(self._overrides(), agents=section)

    def _out(self, scenario: Scenario | None) -> Path:
        if self.out:
            return self.out
        if self.name_from_config:
            if scenario is None:
                raise UsageError("--name-from-config needs the scenario file")
            parts = [scenario.name, self.config, self.agents and self.agents.stem]
            parts += [self.policy and _as_word(self.policy), *map(_as_word, self.overrides)]
            parts.append(None if self.seed is None else f"seed={self.seed}")
            parts.append("test" if self.test else None)
            name = "-".join(slug(str(part)) for part in parts if part)
            return RUNS / (name if len(name) < 100 else safe_name(name))
        if self.recover:
            found = latest_run(scenario.name if scenario else None)
            return found.parent if self.repeat > 1 else found
        scenario = scenario or self._stored(None)
        check_policies(scenario)
        return new_path(scenario.name + ("-test" if self.test else ""))

    def _stored_run(self, out: Path | None) -> Path:
        start = out if self.recover and out else self.recover_from
        if self.recover_from and start and not any([*start.glob(RECORD), *start.glob("seed-*")]):
            start = self.recover_from
        assert start
        # From a checkpoint up to its run, or from a --repeat down to its first.
        places = [start, *start.resolve().parents[1:2], *sorted(start.glob("seed-*"))]
        return next((place for place in places if (place / RECORD).is_file()), start)

    def _stored(self, out: Path | None) -> Scenario:
        stored = stored_scenario(self._stored_run(out))
        if stored.simulator.echo:
            stored = stored._with({"simulator.echo": "no"})
        self._refuse_unused(scenario := self._finish(stored), None)
        return scenario
