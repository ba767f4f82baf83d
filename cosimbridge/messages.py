"""The vocabulary between the layers: what a simulator reports, and what comes of it."""

import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


class Verb(enum.Enum):
    """What a simulator's message asks for."""

    DECIDE = "decide"
    LEAVE = "leave"
    END = "end"
    ALIVE = "alive"


@dataclass(frozen=True)
class EpisodePlan:
    """An episode that is to get a simulator."""

    index: int
    seed: int
    #: A JSON object.
    options: str
    condition: str = ""
    #: The condition that a standby is started with.
    likely_next: str = field(default="", compare=False)


class Sample(Protocol):
    """One value of a network figure. Its node is "" for the whole network."""

    node: str
    name: str
    value: float


@dataclass(slots=True)
class Report:
    """One checked and decoded message from a simulator, in either dialect."""

    verb: Verb
    time: float = 0.0
    nodes: Sequence[str] = ()
    #: One for each node; None where a last observation is missing.
    observations: Sequence[Any] = ()
    #: In columns: the nodes, their rewards, and the decisions that earned them or -1.
    rewards: tuple[Sequence[str], Sequence[float], Sequence[int]] = ((), (), ())
    metrics: Sequence[Sample] = ()
    #: By index into `nodes`: `simulator`, `action_mask` and `forced_action`, for its info.
    details: Mapping[int, dict[str, Any]] | None = None
    state: Any = None
    truncated: bool = False
    info: dict[str, Any] | None = None


@dataclass(slots=True)
class StepResult:
    """What one call of `reset` or `step` hands to a claim."""

    observations: dict[str, Any] = field(default_factory=dict)
    rewards: dict[str, float] = field(default_factory=dict)
    terminations: dict[str, bool] = field(default_factory=dict)
    truncations: dict[str, bool] = field(default_factory=dict)
    infos: dict[str, dict[str, Any]] = field(default_factory=dict)
    due: list[str] = field(default_factory=list)
    #: All reward to the claim's nodes since its previous result, early and late reward included.
    team_reward: float = 0.0
    state: Any = None
    #: The claim's episode is over, and if so, whether the simulator cut it short.
    over: bool = False
    truncated: bool = False
    crashed: bool = False
    seed: int = 0
    time: float = 0.0


#: What a claim knows while it is not playing. Nothing may write into it.
NO_RESULT = StepResult(over=True)


@dataclass(slots=True)
class Metric:
    """The samples of one network figure in one episode."""

    count: int = 0
    sum: float = 0.0
    min: float = math.inf
    max: float = -math.inf
    last: float = math.nan

    @property
    def mean(self) -> float:
        return self.sum / self.count


@dataclass(slots=True)
class NodeResult:
    """One life of one node."""

    steps: int = 0
    #: All its reward, early and late reward included.
    total: float = 0.0
    #: terminated, truncated, stopped (no agent played on), crashed, or absent (never decided).
    end: str = "absent"
    late_reward: float = 0.0


@dataclass(slots=True)
class EpisodeResult:
    """What is kept of an episode, whether or not an agent played its nodes."""

    index: int
    seed: int
    nodes: dict[str, NodeResult] = field(default_factory=dict)
    #: By node ("" for the whole network), then by name.
    metrics: dict[str, dict[str, Metric]] = field(default_factory=dict)
    sim_time: float = 0.0
    #: terminated, truncated, stopped or crashed; empty while it runs.
    end: str = ""
    #: Empty if the scenario has no conditions.
    condition: str = ""
