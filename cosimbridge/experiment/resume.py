"""Whether a job may go on in a folder that holds a run."""

from collections.abc import Mapping

from cosimbridge.errors import UsageError
from cosimbridge.experiment.folder import RunFolder
from cosimbridge.experiment.job import Job

# These change how long a run is or where it runs, but not what comes of an episode.
_FREE = {
    "run": {"episodes", "test_episodes", "name", "serve", "keys", "agent_timeout"},
    "simulator": {
        "timeout",
        "stop_timeout",
        "echo",
        "record",
        "address",
        "link",
        "standby",
        "keys",
    },
    "agent": {"isolation", "python"},
}


def essential_keys(sections: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, keys in sections.items():
        is_agent = name.startswith("agent.") and name.count(".") == 1
        free = _FREE.get("agent" if is_agent else name, set())
        flat |= {f"{name}.{key}": value for key, value in keys.items() if key not in free}
    return flat | ({"federation": "there"} if "federation" in sections else {})


def check_same(job: Job, folder: RunFolder) -> None:
    record = folder.record
    if (record["mode"] == "test") != job.test:
        raise UsageError(f"{folder.path} holds a {record['mode']} run, so this cannot go on there")
    then = essential_keys(record["scenario"]) | {
        "--nodes": record["nodes"],
        "run.seed": str(record["seed"]),
    }
    now = essential_keys(job.scenario.to_dict()) | {"--nodes": job.nodes}
    now["run.seed"] = (
        then["run.seed"] if job.scenario.run.seed is None else str(job.scenario.run.seed)
    )
    for key in sorted(then.keys() | now.keys()):
        if then.get(key) != now.get(key):
            raise UsageError(
                f"the run in {folder.path} cannot go on, since {key} was "
                f"{then.get(key) or 'not set'} and is now {now.get(key) or 'not set'}. Leave the "
                "scenario out to take the stored one, "
                "or begin a new run from its policies with --recover-from"
            )
