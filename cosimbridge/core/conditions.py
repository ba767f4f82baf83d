"""Which condition each episode gets."""

import json
from collections.abc import Iterable, Sequence

from cosimbridge.errors import ScenarioError, suggest
from cosimbridge.settings.conditions import find_name

_OPTION = "condition"


class ConditionPicker:
    """Takes the condition from the options of reset, or else the next of `in_turn`."""

    def __init__(self, known: Iterable[str] = (), in_turn: Sequence[str] = ()) -> None:
        self._known, self._in_turn = dict.fromkeys(known), in_turn
        self._previous = ""
        #: A guess at the next episode's, for a simulator that is started early.
        self.likely_next = self.at(0)

    def at(self, count: int) -> str:
        """Whose turn it is, `count` episodes after a seeded reset."""
        return self._in_turn[count % len(self._in_turn)] if self._in_turn else ""

    def split(self, options: str | None) -> tuple[str | None, str | None]:
        """The condition that was asked for, and the options that are left for the simulator."""
        given = json.loads(options) if options and self._known else {}
        if _OPTION not in given:
            return None, options
        asked = str(given.pop(_OPTION))
        if (name := find_name(asked, self._known)) is None:
            hint = suggest(asked[:200], self._known)
            raise ScenarioError(f"reset asks for the unknown condition {asked[:200]}; {hint}")
        return name, json.dumps(given) if given else None

    def take(self, asked: str | None, count: int) -> str:
        name = asked or self.at(count)
        stays = name not in self._in_turn or asked == self._previous
        self.likely_next = name if stays else self.at(self._in_turn.index(name) + 1)
        self._previous = name
        return name
