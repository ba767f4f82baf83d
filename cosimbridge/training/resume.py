"""Whether, and how, a job goes on in a folder that holds a run."""

import logging
from collections.abc import Mapping
from typing import Any

from cosimbridge.errors import UsageError
from cosimbridge.scenario import Scenario
from cosimbridge.settings import values
from cosimbridge.store import inputs
from cosimbridge.store.checkpoints import latest
from cosimbridge.store.folder import RunFolder
from cosimbridge.store.keys import changed_keys
from cosimbridge.store.progress import Progress
from cosimbridge.store.tables import read_rows
from cosimbridge.text import listed, plural
from cosimbridge.training.job import Job

log = logging.getLogger("cosimbridge")


def check_same(job: Job, folder: RunFolder) -> None:
    record = folder.record
    if (record["mode"] == "test") != job.test:
        raise UsageError(
            f"{folder.path} holds a {record['mode']} run, so it cannot be resumed like this"
        )
    changes = changed_keys(record, job.scenario)
    if (record["nodes"] or "") != (job.nodes or ""):
        changes["--nodes"] = record["nodes"], job.nodes or ""
    if job.scenario.run.seed not in (None, record["seed"]):
        changes["run.seed"] = str(record["seed"]), str(job.scenario.run.seed)
    for key, (then, now) in changes.items():
        raise UsageError(
            f"the run in {folder.path} cannot go on, since {key} was {then or 'not set'} and is "
            f"now {now or 'not set'}. Leave the scenario out to take the stored one, "
            "or begin a new run from its policies with --recover-from"
        )


def rewind(job: Job, folder: RunFolder, progress: Progress) -> dict[str, Any]:
    """Plans the way back to the checkpoint, or refuses. Returns what changes in run.json."""
    if not job.test and not latest(folder.path) and any(read_rows(folder.path, "episodes")):
        raise UsageError(
            f"{folder.path} has episodes but no checkpoint, so --recover would lose them all. "
            "Put its checkpoints back, or start again with --overwrite"
        )
    record, trained, wanted = folder.record, progress.trained, job.scenario.run.episodes
    stored = record["source"] and (folder.path / record["source"]).resolve()
    if job.source and job.source.resolve() != stored:
        raise UsageError(
            f"--recover-from can have no effect, since {job.out} holds a run to resume; leave it "
            "out, or name another --out"
        )
    if wanted is not None and wanted < trained:
        raise UsageError(
            f"{folder.path} has trained {plural(trained, 'episode')} already, so it cannot end "
            f"after {wanted:,}; raise --episodes"
        )
    if progress.episodes:
        _check_files(job, folder)
    folder.plan_rewind(progress)
    if (wanted or 0) > trained and has_wound_up(job.scenario, record, progress):
        return {"extended": sorted({*record["extended"], trained})}
    return {}


def has_wound_up(scenario: Scenario, record: Mapping[str, Any], progress: Progress) -> bool:
    """Whether the run has done something at its end that a longer run would not have done there."""
    run, trained = scenario.run, progress.trained
    planned = values.integer(0)(record["scenario"].get("run", {}).get("episodes", "0"))
    if not trained or trained < planned:
        return False
    is_due = run.eval_every and not trained % run.eval_every
    length = scenario.federation.episodes_per_round if scenario.federation else 1
    is_cut = trained % length or (run.simulators > 1 and not (is_due or scenario.federation))
    return bool(is_cut or progress.baselines_done or (progress.evaluated == trained and not is_due))


def _check_files(job: Job, folder: RunFolder) -> None:
    """Its episodes so far, and its baselines, would be of another model than the rest."""
    record, scenario = folder.record, job.scenario
    names = inputs.changed(record, scenario)
    if scenario.simulator.build:  # It makes the program again.
        names = [name for name in names if not inputs.is_missing_data(name, scenario)]
    if names:
        raise UsageError(
            f"the run in {folder.path} cannot go on, since {listed(names)} changed after it began. "
            f"Undo that, or begin a new run from its policies with --recover-from {folder.path}"
        )
    if names := inputs.newer(record, scenario):
        log.warning(
            "%s may have changed since the run began, which kept no checksums", listed(names)
        )
