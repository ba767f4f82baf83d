"""What an agent may ask for: the nodes of its key, and text within the limits."""

import json
from typing import Any

from cosimbridge import limits
from cosimbridge.envs.handle import read_pattern
from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.links.keys import Holder
from cosimbridge.nodes import Pattern, _split, natural_key
from cosimbridge.wire.catalog import Catalog
from cosimbridge.wire.remote import read_catalog, write_catalog


def check_pattern(text: str) -> Pattern:
    """Matching takes time for each wildcard, and all agents would have to wait for it."""
    if len(text) > limits.TEXT_LENGTH:
        raise ScenarioError(f"a pattern has more than {limits.TEXT_LENGTH:,} characters")
    pattern = read_pattern(text)
    starred = [term.removeprefix("!").strip() for term in _split(text) if "*" in term]
    if starred and len(read_pattern(starred).wildcards) > limits.PATTERN_WILDCARDS:
        raise ScenarioError(f"a pattern has more than {limits.PATTERN_WILDCARDS} terms with a *")
    return pattern


def check_options(text: str) -> str:
    """The options in the form that a local claim gives, so that equal ones compare equal."""
    try:
        if len(text) > limits.TEXT_LENGTH:
            raise ValueError(f"they have more than {limits.TEXT_LENGTH:,} characters")
        options = json.loads(text)
        if not isinstance(options, dict):
            raise ValueError(f"they are a {type(options).__name__}")
        level: list[Any] = [options]
        for _ in range(limits.OPTIONS_DEPTH):
            inner = (item.values() if isinstance(item, dict) else item for item in level)
            level = [item for items in inner for item in items if isinstance(item, dict | list)]
        if level:
            raise RecursionError
        return json.dumps(options, allow_nan=False)
    except RecursionError:
        why = f"they are nested more than {limits.OPTIONS_DEPTH} deep"
    except ValueError as error:
        why = str(error)
    raise UsageError(f"the options of reset must be a dict that fits JSON: {why}")


class Access:
    """The master as the holder of one key sees it."""

    def __init__(self, holder: Holder | None) -> None:
        self._name = holder.name if holder else ""
        self._nodes = holder.nodes if holder and str(holder.nodes) != "*" else None
        self.restricted = self._nodes is not None
        self._view: Catalog | None = None

    def sees(self, node: str) -> bool:
        """The empty name is the whole network's, though a pattern like `*, !n[1]` matches it."""
        return self._nodes is None or (bool(node) and self._nodes.matches(node))

    def view(self, catalog: Catalog) -> Catalog:
        """The global state tells of all nodes, so a key that is held to some does not get it."""
        if self._nodes is None:
            return catalog
        if self._view is None:
            part = Catalog()
            part.fixed = {node: s for node, s in catalog.fixed.items() if self.sees(node)}
            for text, spaces in catalog.open_ended.items():
                if Pattern(text).overlaps(self._nodes):
                    part.open_ended[text] = spaces
            self._view = read_catalog(write_catalog(part))
        return self._view

    def narrow(self, pattern: Pattern, catalog: Catalog | None) -> Pattern:
        """Wildcards shrink to the key's nodes. To name any other node is an error."""
        allowed = self._nodes
        if allowed is None:
            return pattern
        assert catalog
        held = f"the key {self._name} is held to {allowed}"
        for node in sorted(pattern.names, key=natural_key):
            if not allowed.matches(node):
                raise ScenarioError(f"{held}, so it does not reach {node}")
        if not pattern.wildcards:
            return pattern
        # A term that matches the text of another, stars and all, matches whatever that one does.
        terms: list[str] = []
        if allowed.wildcards:
            terms += filter(Pattern(allowed.wildcards).matches, pattern.wildcards)
            terms += filter(Pattern(pattern.wildcards).matches, allowed.wildcards)
        names = {*pattern.names, *allowed.names, *catalog.fixed}
        both = [node for node in names if pattern.matches(node) and allowed.matches(node)]
        terms += sorted(both, key=natural_key)
        if not terms:
            raise ScenarioError(f"{held}, so it reaches no node of {pattern}")
        left_out = [t for p in (pattern, allowed) for t in _split(p.text) if t.startswith("!")]
        return Pattern(dict.fromkeys([*terms, *left_out]))
