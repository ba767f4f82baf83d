"""The router's work for one node that is asked for again and again, in few operations."""

from typing import Any

from cosimbridge.core.claim import Claim
from cosimbridge.core.episode import Life, copy_value
from cosimbridge.core.router import Router
from cosimbridge.messages import News, Report


class Repeat:
    """`act` and `report` in turn do what the router's own would, and return the mail at once.

    That holds while nothing else has touched the router. After either, the router can take over.
    """

    def __init__(self, router: Router, claim: Claim, request: Report, life: Life) -> None:
        assert router.episode
        self._router, self._episode, self._claim = router, router.episode, claim
        self._request, self._life, self._owed = request, life, claim.owed
        self.name = life.name
        self._observations = request.observations = list(request.observations)

    @classmethod
    def of(cls, router: Router, claim: Claim) -> "Repeat | None":
        """None unless the request at hand is for one node, and the claim owes its action."""
        request, episode = router._request, router.episode
        if not (request and episode and claim.owed) or claim.mail or router.orders:
            return None
        if request.details or len(request.nodes) != 1:
            return None
        return cls(router, claim, request, episode.lives[request.nodes[0]])

    def act(self) -> None:
        """The action has gone out. While the simulator works, all is done that needs no report."""
        self._claim.owed, self._router._request = {}, None
        name, episode = self.name, self._episode
        seed, steps = episode.result.seed, self._life.result.steps
        self._info = {"node": name, "seed": seed, "sim_time": 0, "elapsed": 0, "decision": steps}
        ends = {name: False}
        self._news = news = News(
            {name: None}, {name: 0}, ends, ends.copy(), {name: self._info}, [name]
        )
        news.state, news.seed = episode.state, seed

    def report(self, time: float, observation: Any, reward: float) -> News:
        """Takes the node's next decision, with its reward since the previous one."""
        life, news, info = self._life, self._news, self._info
        info["elapsed"] = time - life.time
        info["sim_time"] = news.time = life.time = self._episode.result.sim_time = time
        news.observations[self.name] = self._observations[0] = observation
        news.rewards[self.name] = news.team_reward = reward
        life.result.steps += 1
        life.result.total += reward
        life.observation = copy_value(observation)
        self._claim.owed, self._router._request = self._owed, self._request
        return news
