"""Node ids, their order, and patterns over them."""

import itertools
import math
import re
from collections.abc import Iterable

from cosimbridge import limits

_RANGE = re.compile(r"\[(\d{1,18})\.\.(\d{1,18})\]", re.ASCII)
_LIFE = re.compile(r"#\d+\Z", re.ASCII)
_DIGITS = re.compile(r"(\d+)", re.ASCII)


def natural_key(node: str) -> tuple[list[str | int], str]:
    """Sorts rsu[2] before rsu[10]."""
    parts = _DIGITS.split(node)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], node


def base_id(node: str) -> str:
    """The simulator's id of a node: car[4] for its second life, car[4]#2."""
    return _LIFE.sub("", node) if "#" in node else node


def check_id(node: str) -> None:
    """Raises ValueError unless a simulator may give a node this id."""
    if not node or len(node) > limits.ID_LENGTH:
        raise ValueError(f"a node id has 1 to {limits.ID_LENGTH} characters, not {len(node)}")
    if not node.isprintable():
        raise ValueError(f"the node id {node!r} holds a control character")
    if base_id(node) != node:
        raise ValueError(f"the node id {node!r} ends in #number, which marks a returning node")


class _Glob:
    """A term with `*`. It is matched by plain searches, so no pattern can take long."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._head, *self._middle, self._tail = text.split("*")

    def matches(self, node: str) -> bool:
        at, end = len(self._head), len(node) - len(self._tail)
        if at > end or not node.startswith(self._head) or not node.endswith(self._tail):
            return False
        for part in self._middle:
            at = node.find(part, at, end)
            if at < 0:
                return False
            at += len(part)
        return True

    def meets(self, other: "_Glob") -> bool:
        # The stars can swallow each other's middles, so only the ends can disagree.
        heads = self._head.startswith(other._head) or other._head.startswith(self._head)
        return heads and (self._tail.endswith(other._tail) or other._tail.endswith(self._tail))


class TermSet:
    """The terms of a pattern that take nodes, or those that leave them out."""

    def __init__(self, terms: Iterable[str]) -> None:
        unique = list(dict.fromkeys(terms))
        self.names = frozenset(term for term in unique if "*" not in term)
        self.globs = [_Glob(term) for term in unique if "*" in term]

    def matches(self, node: str) -> bool:
        return node in self.names or any(glob.matches(node) for glob in self.globs)


class Pattern:
    """Terms joined by commas: `rsu[2]`, `rsu[0..3]`, `car[*]`, and `!rsu[1]` to leave one out.

    A pattern that cannot be read raises ValueError.
    """

    def __init__(self, text: str | Iterable[str]) -> None:
        self.text = text if isinstance(text, str) else ", ".join(text)
        taken: list[str] = []
        left_out: list[str] = []
        for term in _split(self.text):
            room = limits.PATTERN_NODES - len(taken) - len(left_out)
            if term.startswith("!"):
                left_out += _expand(term[1:].strip(), room)
            else:
                taken += _expand(term, room)
        if not taken:
            raise ValueError(f"the pattern {self.text!r} only leaves nodes out; add `*` to it")
        self._taken, self._left_out = TermSet(taken), TermSet(left_out)
        #: The nodes that are named outright.
        self.names = frozenset(n for n in self._taken.names if not self._left_out.matches(n))
        #: The same, in the order in which they are written.
        self.listed = tuple(name for name in dict.fromkeys(taken) if name in self.names)
        #: The terms that hold a `*`.
        self.wildcards = tuple(glob.text for glob in self._taken.globs)
        #: The terms that stand after a `!`.
        self.left_out = tuple(left_out)

    def __str__(self) -> str:
        return self.text

    def matches(self, node: str) -> bool:
        node = base_id(node)
        return self._taken.matches(node) and not self._left_out.matches(node)

    def overlaps(self, other: "Pattern") -> bool:
        """Whether some id could match both."""
        if any(map(other.matches, self.names)) or any(map(self.matches, other.names)):
            return True
        left_out = self._left_out.globs + other._left_out.globs
        return any(
            a.meets(b) and not any(g.matches(a.text) or g.matches(b.text) for g in left_out)
            for a in self._taken.globs
            for b in other._taken.globs
        )


def _split(text: str) -> list[str]:
    terms, depth, start = [], 0, 0
    for at, char in enumerate(text):
        if char == "[":
            depth += 1
        elif char == "]":
            depth = max(depth - 1, 0)
        elif char == "," and not depth:
            terms.append(text[start:at].strip())
            start = at + 1
    if depth:
        raise ValueError(f"a [ is not closed in the pattern {text[:200]!r}")
    terms.append(text[start:].strip())
    if not all(terms):
        raise ValueError(f"the pattern {text[:200]!r} has an empty term")
    return terms


def _expand(term: str, room: int) -> list[str]:
    check_id(term)
    pieces = _RANGE.split(term)
    ranges = [range(int(a), int(b) + 1) for a, b in zip(pieces[1::3], pieces[2::3], strict=True)]
    if not all(ranges):
        raise ValueError(f"a range runs backwards in {term!r}")
    if math.prod(map(len, ranges)) > room:
        raise ValueError(f"{term!r} takes a pattern past {limits.PATTERN_NODES:,} nodes")
    return [
        pieces[0] + "".join(f"[{i}]{rest}" for i, rest in zip(indices, pieces[3::3], strict=True))
        for indices in itertools.product(*ranges)
    ]
