"""[agent.NAME] and [agent.NAME.options]"""

from dataclasses import dataclass, field
from typing import Any

from cosimbridge.errors import ScenarioError
from cosimbridge.settings import values
from cosimbridge.settings.syntax import Section
from cosimbridge.settings.values import key


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    """The keys of one [agent.NAME]."""

    name: str
    nodes: str = key(values.pattern)
    policy: str = key(values.code)
    share: bool | None = key(values.flag, None)
    control: str = key(values.choice("separate", "joint"), "separate")
    reward: str = key(values.choice("own", "team"), "own")
    isolation: str | None = key(values.choice("inline", "thread", "process"), None)
    python: str | None = key(values.text, None)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def in_process(self) -> bool:
        """Whether each of its policies gets a process of its own."""
        return self.isolation == "process" or self.python is not None


def read_agent(name: str, section: Section, options: Section | None) -> AgentSettings:
    given = values.read_options(options)
    agent = values.read_section(AgentSettings, f"agent.{name}", section, name=name, options=given)

    def refuse(word: str, why: str) -> ScenarioError:
        return ScenarioError(f"{section.values[word].origin}: {why}")

    if agent.python and agent.isolation not in (None, "process"):
        raise refuse("python", f"another interpreter needs a process, not {agent.isolation}")
    if agent.control == "joint" and agent.share is False:
        raise refuse("share", "control = joint is one policy for all nodes, so leave share out")
    if agent.control == "joint" and "reward" in section.values:
        raise refuse("reward", "control = joint always learns from the team's, so leave reward out")
    if agent.policy == "remote":
        for word in section.values.keys() - {"nodes", "policy"}:
            raise refuse(word, f"policy = remote leaves these nodes to others, so it has no {word}")
    return agent
