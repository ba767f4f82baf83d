"""What cosimbridge needs to know of OMNeT++'s own ini files. Their faults are left to OMNeT++."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from cosimbridge import limits
from cosimbridge.settings.syntax import omnetpp_lines

#: The (key, value) lines of each config, in their order.
Configs = dict[str, list[tuple[str, str]]]

_OUR_SECTION = re.compile(r"simulator(\..*)?|(agent|condition|method)\..*", re.IGNORECASE)
_OUR_KEYS = ("kind", "command")
DEFINES_VARIABLE = re.compile(r"\$\{(?!\w+\})")
_PLACE = re.compile(r"\*\*|\{.+?\}|\\?.")
_NUMBERS = re.compile(r"(?<=\[)\d*\.\.\d*(?=\])|\{\d*\.\.\d*\}")
_TOKEN = re.compile(r"\*\*|(?<=\[)\d*\.\.\d*(?=\])|\{\^?+.[^}]*\}|\\?.", re.DOTALL)
_RANGE = re.compile(r"\{?(\d*)\.\.(\d*)\}?")
_ANY = frozenset(map(chr, range(128)))
# A range of numbers becomes a digit, \0, and any more digits, \1.
_CHARACTERS = {"**": _ANY, "\0": frozenset("0123456789"), "\1": frozenset("0123456789")}
_CHARACTERS |= dict.fromkeys("*?", _ANY - {"."})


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


def kind_for(path: Path) -> str:
    """The kind that runs an OMNeT++ ini file. veins-gym's spaces are lines of Python in it."""
    lines = (line for entries in read_configs(path).values() for line in entries)
    foreign = any(key.endswith("_space") and "gym.spaces." in value for key, value in lines)
    return "veins-gym" if foreign else "omnetpp"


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


def without_dashes(lines: Mapping[str, str]) -> dict[str, str]:
    """The keys of veins_kwargs bring their own dashes. Of two spellings, the first wins."""
    plain: dict[str, str] = {}
    for key, value in lines.items():
        plain.setdefault(key.removeprefix("--"), value)
    return plain


def rivals(lines: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The pairs of keys whose order may matter, each with the one that wins first."""
    for a, b in itertools.combinations(lines, 2):
        # The order of variables decides which run has which number.
        both_define = DEFINES_VARIABLE.search(lines[a]) and DEFINES_VARIABLE.search(lines[b])
        if both_define or (lines[a] != lines[b] and may_overlap(a, b)):
            yield a, b


def hidden_keys(lines: Mapping[str, str]) -> Iterator[str]:
    """The keys that never win. A key above must match any name for their wildcards."""
    for a, b in itertools.combinations(lines, 2):
        names = (
            re.sub(r"\*|\?|\{.+?\}|\.\.", "~" * 9, b.replace("**", x))
            for x in ("*", "*." * 9 + "*")
        )
        if "{" not in a and all(may_overlap(a, name) for name in names):
            yield b


def is_option(key: str) -> bool:
    """Whether it is for the whole run, and not for modules. The dots of a range do not count."""
    return "." not in re.sub(r"\[.*?\]|\{.*?\}", "", key)


def key_matches(key: str, name: str) -> bool:
    """As OMNeT++ decides it."""
    places = {0}
    for token in _TOKEN.findall(key):
        places = {at + length for at in places for length in _lengths(token, name[at:])}
    return len(name) in places


def _lengths(token: str, text: str) -> Iterable[int]:
    """How many of the text's first characters one part of a key can stand for."""
    if token in ("*", "**"):
        return range(len(text if token == "**" else text.partition(".")[0]) + 1)
    if ends := _RANGE.fullmatch(token):
        number = re.match(r"[0-9]+", text)
        fits = number and int(ends[1] or 0) <= int(number[0]) <= float(ends[2] or "inf")
        return [number.end()] if number and fits else []
    if not text:
        return []
    if token[0] == "{":
        spans = re.findall(r"(.)(?:-(.))?", token[1:-1].removeprefix("^"))
        is_in = any(low <= text[0] <= (high or low) for low, high in spans)
        return [1] * (is_in != token.startswith("{^"))
    return [1] * (text[0] != "." if token == "?" else text[0] == token[-1])


def may_overlap(one: str, other: str) -> bool:
    """Whether some name matches both keys. In doubt, as for what is in braces, it says yes."""
    first, second = _places(one), _places(other)
    waiting, seen = {(0, 0)}, set[tuple[int, int]]()
    while waiting:
        seen.add(at := waiting.pop())
        i, j = at
        (a, a_repeats, a_low, a_high), (b, b_repeats, b_low, b_high) = first[i], second[j]
        steps = {(i + a_repeats, j), (i, j + b_repeats)}
        if not a.isdisjoint(b) and max(a_low, b_low) <= min(a_high, b_high):
            steps.add((i + (not a_repeats), j + (not b_repeats)))
        waiting |= steps - seen
    return (len(first) - 1, len(second) - 1) in seen


@functools.lru_cache(4096)
def _places(key: str) -> list[tuple[frozenset[str], bool, float, float]]:
    """From the key's end: the characters, whether they repeat, and the indexes that a ] closes."""
    places = [(frozenset[str](), False, 0.0, math.inf)]
    for part in re.split(r"(?<=\])", key.encode("ascii", "replace").decode()):
        for text in _PLACE.findall(_NUMBERS.sub("\0\1", part)):
            plain = _ANY if text[0] == "{" else frozenset(text[-1])
            places.append((_CHARACTERS.get(text, plain), text in ("*", "**", "\1"), 0, math.inf))
        if index := re.search(r"\[(\d*)(?:\.\.(\d*))?\]$", part):
            low, high = index[1], index[1] if index[2] is None else index[2]
            places[-1] = (*places[-1][:2], float(low or 0), float(high or "inf"))
    return places[::-1]
