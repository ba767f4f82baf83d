"""The keys of a scenario that decide a run's results."""

from collections.abc import Mapping
from typing import Any

from cosimbridge.scenario import Scenario

# These change how long a run is or where it runs, but not what comes of an episode.
_FREE = {
    "run": {"episodes", "test_episodes", "test_on", "name", "serve", "keys", "agent_timeout"},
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


def changed_keys(record: Mapping[str, Any], scenario: Scenario) -> dict[str, tuple[str, str]]:
    """The keys that would change the stored run's results, each as it was and as it is."""
    then, now = essential_keys(record["scenario"]), essential_keys(scenario.to_dict())
    # For OMNeT++ the first line that matches wins, and conditions take turns in their order.
    ordered: tuple[str, ...] = ("condition.",)
    if "files" in record and scenario.simulator.kind in ("omnetpp", "veins-gym"):
        ordered += ("simulator.parameters.",)
    if then.keys() == now.keys():
        for keys in (then, now):
            keys["the order of lines"] = ", ".join(key for key in keys if key.startswith(ordered))
    pairs = {key: (then.get(key, ""), now.get(key, "")) for key in sorted({*then, *now})}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1] and key != "run.seed"}
