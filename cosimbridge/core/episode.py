"""One episode's books: the lives of its nodes, their rewards, and the network figures."""

import math
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from cosimbridge.core.claim import Claim, Status
from cosimbridge.errors import ProtocolError
from cosimbridge.messages import EpisodeResult, Metric, NodeResult, Report

_PLAYING, _ARRAY = Status.PLAYING, np.ndarray
_SCALARS = frozenset([float, int, str, bool])


class Life:
    """A node from its first reward or decision on. It is alive from that decision to its leave."""

    __slots__ = (
        "claim", "credits", "left", "name", "number", "observation", "result", "reward", "time"
    )  # fmt: skip

    def __init__(self, name: str, number: int, claim: Claim | None) -> None:
        self.name, self.number = name, number
        #: Its agent, for as long as that claim plays.
        self.claim = claim
        self.result = NodeResult()
        self.left = False
        self.time = 0.0
        self.observation: Any = None
        # Not yet delivered.
        self.reward = 0.0
        self.credits: list[tuple[int, float]] | None = None


class Episode:
    def __init__(
        self,
        result: EpisodeResult,
        holder: Callable[[str], Claim | None],
        warn_once: Callable[[str, str], None],
    ) -> None:
        self.result = result
        self.fixed: Container[str] = ()
        self.state: Any = None
        #: The latest life of each of the simulator's ids.
        self.lives: dict[str, Life] = {}
        self._holder, self._warn_once = holder, warn_once

    def book(self, report: Report) -> None:
        """Takes in all that rides along with a message."""
        self.result.sim_time = report.time
        for node, value, decision in report.rewards:
            self._reward(node, value, decision)
        for node, name, value in report.metrics:
            self._measure(node, name, value)
        if report.state is not None:
            self.state = report.state

    def _begin(self, node: str, number: int) -> Life:
        name = node if number == 1 else f"{node}#{number}"
        life = self.lives[node] = Life(name, number, self._holder(node))
        self.result.nodes[name] = life.result
        return life

    def _reward(self, node: str, value: float, decision: int) -> None:
        life = self.lives.get(node) or self._begin(node, 1)
        if decision >= life.result.steps or decision < -1:
            raise ProtocolError(
                f"the simulator credits a reward to decision {decision} of {life.name}, "
                f"which has made {life.result.steps} (they count from 0)"
            )
        life.result.total += value
        if life.claim and life.claim.status is _PLAYING:
            life.claim.news.team_reward += value
        if life.left:
            life.result.late_reward += value
            self._warn_once(
                "late reward",
                f"the simulator rewarded {life.name} after it had left; such reward counts in the "
                "results, but reaches no agent, so give it before `leave`",
            )
            return
        life.reward += value
        if decision >= 0:
            if life.credits is None:
                life.credits = []
            life.credits.append((decision, value))

    def _measure(self, node: str, name: str, value: float) -> None:
        if not math.isfinite(value):
            self._warn_once(
                f"metric {name}", f"the simulator's metric {name} is {value}; such are left out"
            )
            return
        life = self.lives.get(node)
        figures = self.result.metrics.setdefault(life.name if life else node, {})
        metric = figures.get(name) or figures.setdefault(name, Metric())
        metric.count += 1
        metric.sum += value
        metric.last = value
        if value < metric.min:
            metric.min = value
        if value > metric.max:
            metric.max = value

    def decide(
        self, node: str, observation: Any, time: float, detail: dict[str, Any] | None
    ) -> Life:
        """Counts a decision, and puts it into the news of the node's agent, if one plays."""
        life = self.lives.get(node)
        if life is None:
            life = self._begin(node, 1)
        elif life.left:
            if node in self.fixed:
                raise ProtocolError(
                    f"the simulator asks for a decision of {node}, a fixed node that has left; "
                    "declare nodes that return with an open-ended pattern"
                )
            life = self._begin(node, life.number + 1)
        claim = life.claim
        if claim and claim.status is _PLAYING:
            if not life.result.steps:
                claim.alive += 1
                claim.has_decided = True
            # A copy, since the agent may write into its own, and this one may be repeated.
            life.observation = copy_value(observation)
            self._tell(life, claim, observation, time, detail)
            claim.news.due.append(life.name)
        life.result.steps += 1
        life.time, life.reward, life.credits = time, 0.0, None
        return life

    def leave(
        self, node: str, observation: Any, time: float, end: str, detail: dict[str, Any] | None
    ) -> Claim | None:
        """Ends a life. Returns the playing claim that got its last transition."""
        life = self.lives.get(node)
        if life is None or life.left or not life.result.steps:
            return None
        life.left, life.result.end = True, end
        previous, life.observation = life.observation, None
        claim = life.claim
        if not claim or claim.status is not _PLAYING:
            return None
        stale = observation is None
        detail = {**(detail or {}), "stale_observation": stale}
        if end == "crashed":
            detail["crashed"] = True
        self._tell(life, claim, previous if stale else observation, time, detail)
        claim.news.terminations[life.name] = end == "terminated"
        claim.news.truncations[life.name] = end != "terminated"
        claim.alive -= 1
        claim.yet_to_leave.discard(node)
        return claim

    def _tell(
        self, life: Life, claim: Claim, observation: Any, time: float, detail: dict[str, Any] | None
    ) -> None:
        name, steps, news = life.name, life.result.steps, claim.news
        info = {
            "node": name,
            "seed": self.result.seed,
            "sim_time": time,
            "elapsed": time - life.time if steps else 0.0,
            "decision": steps,
        }
        if not steps:
            info["early_reward"] = life.reward
        if life.credits:
            info["credits"] = life.credits
        if detail:
            info.update(detail)
        news.observations[name] = observation
        news.rewards[name] = life.reward if steps else 0.0
        news.terminations[name] = news.truncations[name] = False
        news.infos[name] = info


def copy_value(value: Any) -> Any:
    """Of a value of any space, or of an info. It is deep, and far cheaper than `deepcopy`."""
    if isinstance(value, _ARRAY):
        return value.copy()
    if isinstance(value, dict):
        return {k: v if type(v) in _SCALARS else copy_value(v) for k, v in value.items()}
    if isinstance(value, tuple | list):
        return type(value)([v if type(v) in _SCALARS else copy_value(v) for v in value])
    return value
