"""Names the runs that OMNeT++ lists for `-q runs`."""

import re
from collections import Counter


def name_runs(listing: str) -> dict[str, int]:
    """Each run's number, by a name such as "load=0.3 cars=20"."""
    runs: dict[int, dict[str, str]] = {}
    for number, text in re.findall(r"^Run (\d+): *(.*)$", listing, re.MULTILINE):
        _, *parts = re.split(r"(?:^|, )\$(\w+)=", text)
        runs[int(number)] = dict(zip(parts[::2], parts[1::2], strict=True))
    if all(variables.get("repetition", "0") == "0" for variables in runs.values()):
        for variables in runs.values():
            variables.pop("repetition", None)
    names = {number: " ".join(map(_word, each.items())) for number, each in runs.items()}
    uses = Counter(name.lower() for name in names.values())
    return {
        name if name and uses[name.lower()] == 1 else f"{name} run={number}".strip(): number
        for number, name in names.items()
    }


def _word(variable: tuple[str, str]) -> str:
    """It must fit into a list in a scenario file, so it has no comma, quote or comment."""
    name, value = variable
    plain = re.sub(r"[\s,#\\]+", "_", re.sub(r"[\"']", "", value).strip())
    return f"{'$' * name.isdecimal()}{name}={plain}"
