"""What cosimbridge needs to know of OMNeT++'s own ini files. Their faults are left to OMNeT++."""

import re
from collections.abc import Iterator
from pathlib import Path

from cosimbridge import limits
from cosimbridge.settings.syntax import omnetpp_lines

#: The (key, value) lines of each config, in their order.
Configs = dict[str, list[tuple[str, str]]]

_OUR_SECTION = re.compile(r"simulator(\..*)?|(agent|condition|method)\..*", re.IGNORECASE)
_OUR_KEYS = ("kind", "command")
_WILDCARDS = re.compile(r"[*?]|\{.*?\}|\[\d*\.\.\d*\]")


def is_omnetpp_ini(path: Path) -> bool:
    """Whether a file is for OMNeT++, and no scenario file, not even one with a mistake."""
    configs = read_configs(path)
    if any(map(_OUR_SECTION.fullmatch, configs)):
        return False
    keys = [key for entries in configs.values() for key, _ in entries]
    if any(key.lower() in _OUR_KEYS for key in keys):
        return False
    marked = (re.match(r"include\s|\[\s*(General\s*\]|Config\s)", line) for line in _lines(path))
    return any(marked) or any(key == "network" or "." in key or "-" in key for key in keys)


def read_configs(path: Path) -> Configs:
    """With all that the file includes. A file that cannot be read counts as empty."""
    configs: Configs = {}

    def read(file: Path, name: str, within: tuple[Path, ...]) -> None:
        for line in () if file in within else _lines(file):
            if line.startswith("["):
                name = line.strip("[] \t").removeprefix("Config ").strip()
                configs.setdefault(name, [])
            elif re.match(r"include\s", line):
                read((file.parent / line[8:].strip()).resolve(), name, (*within, file))
            else:
                key, _, value = line.partition("=")
                configs.setdefault(name, []).append((key.strip(), value.strip()))

    read(path.absolute(), "General", ())
    return configs


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as file:
            data = file.read(limits.SCENARIO_BYTES)
    except OSError:
        return
    # OMNeT++ takes bytes in any encoding, and hands them on as they are.
    for _, line in omnetpp_lines(data.decode("utf-8-sig", "surrogateescape")):
        yield line


def config_entries(configs: Configs, name: str) -> list[tuple[str, str]]:
    """The lines that hold in a config. Of those that match, the first wins."""
    chain: list[str] = []
    waiting = [name]
    while waiting and len(chain) < 1000:  # Configs that extend each other in a circle never end.
        chain.append(current := waiting.pop(0))
        bases = next((value for key, value in configs.get(current, ()) if key == "extends"), "")
        waiting[:0] = bases.replace(",", " ").split()
    # A base that several configs share comes after all of them.
    order = reversed(dict.fromkeys(reversed([*chain, "General"])))
    return [entry for config in order for entry in configs.get(config, ())]


def may_overlap(one: str, other: str) -> bool:
    """False only if no parameter can match both keys."""
    first, second = _WILDCARDS.split(one), _WILDCARDS.split(other)
    if len(first) == len(second) == 1:
        return one == other
    starts = first[0].startswith(second[0]) or second[0].startswith(first[0])
    return starts and (first[-1].endswith(second[-1]) or second[-1].endswith(first[-1]))
