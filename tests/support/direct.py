"""A model and its learners in one process, for studies with many seeds.

It hands over what the runner would, at a fraction of the CPU time.
"""

from collections import defaultdict

import numpy as np

from cosimbridge import Decision, LateReward, Transition


class DirectGym:
    """One episode's connection. `policy_of(node, spaces)` gives a node's policy, or None."""

    wake_at = None

    def __init__(self, policy_of, seed, episode=0, *, learn=False):
        self.seed, self.total, self._time = seed, 0.0, 0.0
        self._policy_of, self._episode, self._learn = policy_of, episode, learn
        self._spaces, self._policies, self._open, self._left = {}, {}, {}, set()
        self._rewards, self._credits = defaultdict(float), defaultdict(list)

    def declare(self, nodes, *spaces):
        self._spaces[nodes.partition("[")[0]] = spaces

    def _policy(self, node):
        if node not in self._policies:
            self._policies[node] = self._policy_of(node, self._spaces[node.partition("[")[0]])
        return self._policies[node]

    def last_decision(self, node):
        return self._open[node][1]["decision"]

    def reward(self, node, value, decision=None):
        if not (policy := self._policy(node)):
            return
        self.total += value
        if node not in self._left:
            self._rewards[node] += value
            self._credits[node] += [] if decision is None else [(decision, value)]
        elif self._learn:
            late = LateReward(episode=self._episode, node=node, decision=decision, reward=value)
            policy.observe_late([late])

    def _tell(self, node, seen, time, end=None, **more):
        before, then, action = self._open.get(node, (None, {"decision": -1, "sim_time": time}, 0))
        info = {"seed": self.seed, "sim_time": time, "elapsed": time - then["sim_time"], **more}
        info |= {"decision": then["decision"] + 1, "credits": self._credits.pop(node, ())}
        outcome = {"action": action, "reward": self._rewards.pop(node, 0.0), "info": info}
        if self._learn and before is not None and (policy := self._policy(node)):
            outcome |= {"terminated": end == "terminated", "truncated": end == "truncated"}
            outcome |= {"observation": before, "next_observation": before if seen is None else seen}
            step = Transition(episode=self._episode, node=node, decision_info=then, **outcome)
            policy.observe([step])
        return info

    def decide(self, node, seen, *, time, **more):
        seen = np.asarray(seen, float)
        info, action = self._tell(node, seen, time, **more), None
        if policy := self._policy(node):
            asked = Decision(episode=self._episode, node=node, observation=seen, info=info)
            (action,) = policy.act([asked], explore=self._learn)
        self._open[node] = seen, info, action
        return action

    def decide_many(self, observations, *, time):
        return {node: self.decide(node, seen, time=time) for node, seen in observations.items()}

    def leave(self, node, seen=None, *, time, truncated=False):
        if node in self._open and node not in self._left:
            self._tell(node, seen, time, "truncated" if truncated else "terminated")
            self._left.add(node)

    def end_episode(self, *, time, truncated, observations=None):
        for node in self._open:
            self.leave(node, (observations or {}).get(node), time=time, truncated=truncated)

    def metric(self, *_, **__):
        pass

    neighbours = on_transfer = on_cancel = metric
