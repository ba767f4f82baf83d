"""Reads the lines of a scenario file, the way that people type OMNeT++ files.

configparser cannot: it takes indented keys for continued values, and cuts at a `#` in quotes.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from cosimbridge import limits
from cosimbridge.errors import ScenarioError

T = TypeVar("T")


@dataclass(frozen=True)
class Value:
    text: str
    #: For messages, such as "scenario.ini, line 3".
    origin: str


@dataclass
class Section:
    origin: str
    values: dict[str, Value] = field(default_factory=dict)

    def read(self, word: str, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.values[word].text)
        except ValueError as error:
            raise self.refusal(word, str(error)) from None

    def refusal(self, word: str, why: str) -> ScenarioError:
        value = self.values[word]
        return ScenarioError(f"{value.origin}: {word} = {value.text[:80]}: {why}")


def read_lines(path: Path) -> Iterator[tuple[str, str | None, Value]]:
    """Yields (section, None, origin) for each header, and (section, key, value) for each key."""
    section = None
    for number, line in _logical_lines(_read_text(path), path):
        origin = f"{path}, line {number}"
        if line.startswith("["):
            if not line.endswith("]"):
                raise ScenarioError(f"{origin}: a section's name ends with ], and stands alone")
            section = line[1:-1].strip()
            yield section, None, Value("", origin)
            continue
        key, equals, text = line.partition("=")
        if not equals or not key.strip():
            raise ScenarioError(f"{origin}: expected `key = value`, got {line[:80]!r}")
        if text.strip().startswith(("\u201c", "\u201e", "\u2018")):
            raise ScenarioError(f'{origin}: the value is in curly quotes; write plain ones, "')
        if section is None:
            raise ScenarioError(f"{origin}: {key.strip()} comes before any [section]")
        yield section, key.strip(), Value(text.strip(), origin)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limits.SCENARIO_BYTES + 1)
    except OSError as error:
        raise ScenarioError(f"cannot read the scenario {path}: {error.strerror}") from None
    if len(data) > limits.SCENARIO_BYTES:
        raise ScenarioError(f"{path} has more than {limits.SCENARIO_BYTES:,} bytes")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:2]:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise ScenarioError(f"{path} is no text in UTF-8, UTF-16 or Windows-1252")


def _logical_lines(text: str, path: Path) -> Iterator[tuple[int, str]]:
    """Without comments, and with continued lines joined."""
    parts: list[str] = []
    quote, first = "", 0
    for number, raw in enumerate([*re.split(r"\r\n|\r|\n", text), ""], 1):
        line, quote = _cut_comment(raw, quote)
        if not parts:
            first = number
        elif raw.strip() and not line.strip():
            continue  # A comment between continued lines.
        gap = " " if parts and line[:1].isspace() and not parts[-1][-1:].isspace() else ""
        line = gap + line.strip()
        if line.endswith("\\"):
            parts.append(line[:-1])
            continue
        if quote:
            raise ScenarioError(f"{path}, line {first}: a {quote} is not closed")
        whole, parts = "".join([*parts, line]).strip(), []
        if whole:
            yield first, whole


def _cut_comment(line: str, quote: str) -> tuple[str, str]:
    escaped, chars = False, list(line)
    for at, char in enumerate(line):
        before = line[at - 1] if at else " "
        if escaped:
            escaped = False
        elif quote:
            escaped = char == "\\" and quote == '"'
            quote = "" if char == quote else quote
        elif char == '"' or (char == "'" and not before.isalnum()):
            quote = char
        elif char == "#" or (char == ";" and before.isspace()):
            return "".join(chars[:at]), ""
        elif char.isspace() and not char.isascii():
            # As pasted from a web page. It would not part the words of a command.
            chars[at] = " "
    return "".join(chars), quote
