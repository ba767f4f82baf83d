"""[agent.NAME] and [agent.NAME.options]"""

from dataclasses import dataclass, field
from typing import Any

from cosimbridge.errors import ScenarioError
from cosimbridge.settings import values
from cosimbridge.settings.syntax import Section
from cosimbridge.settings.values import key


def _policy(value: str) -> str:
    name = values.text(value)
    return name if ":" in name or "." in name else name.lower()


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    name: str
    nodes: str = key(values.pattern)
    policy: str = key(_policy)
    share: bool | None = key(values.flag, None)
    options: dict[str, Any] = field(default_factory=dict)


def read_agent(name: str, section: Section, options: Section | None) -> AgentSettings:
    read = {}
    for word, value in options.values.items() if options else ():
        try:
            read[word] = values.option(value.text)
        except ValueError as error:
            raise ScenarioError(f"{value.origin}: {word} = {value.text[:80]}: {error}") from None
    return values.read_section(AgentSettings, f"agent.{name}", section, name=name, options=read)
