"""What a learner maximises, in units of its own: rewards of about unit size, and discounts."""

import math

import numpy as np

from cosimbridge.policies.parts import schedules
from cosimbridge.policies.parts.budget import Budget
from cosimbridge.policies.parts.network import Array
from cosimbridge.policies.parts.statistics import Statistics

# The columns of the statistics. Those from _TIMING on are the action's surprise times that of
# `elapsed`, whose mean is zero unless the action changes the time to the next decision.
_REWARD, _SQUARE, _ENDED, _ELAPSED, _TIMING = range(5)
# Those of the lives' statistics.
_DECISIONS, _END_TIME = range(2)
# So many standard errors are no chance, even though it looks after every few steps.
_EVIDENCE = 4.0
# A spread below this share of the mean is rounding, as in a difference of two times.
_ROUNDING = 1e-6
# These count at once, so that a learner knows about the clock before its first update.
_FIRST_STEPS = 8
# The discount, and that of a task in which nothing but the length of a life counts.
_USUAL_GAMMA, _LONG_GAMMA = 0.9, 0.99
# The variance from ends over that from rewards, if a task is mostly about lasting, and if only.
_MOSTLY, _ONLY = 10, 1000
# A life's end then still counts four fifths at its start.
_LIVES_AHEAD = 5
# For each step of the horizon: the square of the mean reward over that of its standard error.
_CERTAINTY_A_STEP = 20
# Or rounding would count, where each second earns the same.
_MOST_EVEN = 1e-4


class Objective:
    """Leaves the order of any two policies as it is, whatever the units of reward and time.

    Results are sums over an episode. Where actions set the time to the next decision, the best sum
    has the most reward for each second, so discounts must follow the clock. Elsewhere, the clock
    would only add noise. With `discount_by` = auto, the steps so far tell which is the case.
    """

    def __init__(
        self, gamma: float | None, discount_by: str, *, scale: bool, surprises: int
    ) -> None:
        self._gamma = _USUAL_GAMMA if gamma is None else gamma
        self._discount_by, self._scale = discount_by, scale
        #: Whether the discount follows the task.
        self.adapts = gamma is None and scale and discount_by != "elapsed"
        #: The share of an outcome's variance that the learner's values have lately not explained.
        self.noise = 0.0
        #: Whether actions change the next observation. None until there are samples enough to tell.
        self.has_influence: bool | None = None
        #: Whether actions have been seen to change when a life ends.
        self.sets_ends = False
        #: What ends a life by running out. The rewards that it is given have paid for that.
        self.budget: Budget | None = None
        #: How much rewards differ from even pay for their time, as a share of the two variances.
        self.unevenness = 1.0
        self._outcomes = Statistics("outcome.", _TIMING + surprises)
        self._lengths = Statistics("life.", 2)
        self.statistics = [self._outcomes, self._lengths] if scale or discount_by == "auto" else []
        #: What has been paid since the latest step: the change of the rewards and of their squares.
        self.paid = [0.0, 0.0]

    @property
    def count(self) -> int:
        """The steps that its statistics hold. In a federation, those of all clients."""
        return self._outcomes.moments.count

    def pay(self, before: float, after: float) -> None:
        """A decision's reward has changed."""
        self.paid[0] += after - before
        self.paid[1] += (after - before) * (after + before)

    @property
    def needs_surprise(self) -> bool:
        """Whether `note` has a use for it."""
        moments = self._outcomes.moments
        irregular = moments.variance[_ELAPSED] > (_ROUNDING * moments.mean[_ELAPSED]) ** 2
        return self._discount_by == "auto" and self._gamma > 0 and bool(irregular)

    def note(self, elapsed: float, terminated: bool, surprise: Array) -> None:
        """One step. `surprise` is how the latest actions differ from what the policy expected."""
        if self.statistics:
            moments = self._outcomes.moments
            longer = elapsed - moments.mean[_ELAPSED] if moments.count else 0.0
            self._outcomes.pending.append([*self.paid, terminated, elapsed, *(longer * surprise)])
            if moments.count < _FIRST_STEPS:
                self._outcomes.flush()
        self.paid = [0.0, 0.0]

    def note_life(self, decisions: int, end_time: float) -> None:
        if self.statistics:
            self._lengths.pending.append([decisions, end_time])

    def measure_unevenness(self, reward: Array, elapsed: Array) -> None:
        """A long step that earns much is nothing special, and must not dwarf what actions gain."""
        even = elapsed * (reward.sum() / (elapsed.sum() or math.inf))
        if both := reward.var() + even.var():
            self.unevenness = max(float((reward - even).var() / both), _MOST_EVEN)

    def _all_lives_share(self, column: int) -> bool:
        lives = self._lengths.moments
        return lives.count > 1 and lives.variance[column] <= (_ROUNDING * lives.mean[column]) ** 2

    @property
    def ends_are_fixed(self) -> bool:
        """No action puts off a life's end, so the reward that an end forgoes is only noise."""
        is_fixed = self._all_lives_share(_DECISIONS) or self._all_lives_share(_END_TIME)
        return is_fixed and self._discount_by != "elapsed"

    @property
    def follows_clock(self) -> bool:
        if not self.needs_surprise:
            return self._discount_by == "elapsed"
        # If each life has the same number of decisions, a slow one takes no other's place.
        if self._all_lives_share(_DECISIONS):
            return False
        outcomes = self._outcomes.moments
        mean, variance = outcomes.mean[_TIMING:], outcomes.variance[_TIMING:]
        return bool((outcomes.count * mean**2 > _EVIDENCE**2 * (variance + mean**2)).any())

    @property
    def gamma(self) -> float:
        """Unless it is given, it is as high as the task needs and the samples allow.

        A noisy value of the next situation drowns the little that an action changes in it. So with
        few samples it is better to judge an action by its own reward, unless it may end a life.
        """
        if not self.adapts:
            return self._gamma
        if self.budget and (horizon := self.budget.horizon(self._life)):
            return max(self._gamma, 1 - 1 / horizon)
        if self._ends:
            if self.is_only_about_lasting:
                return _LONG_GAMMA
            far = max(self._gamma, 1 - 1 / self._horizon) if self.sets_ends else self._gamma
            if not self._ends_outweigh_rewards(_MOSTLY, far):
                return self._gamma
            # A time limit takes the steps after it, as a discount does.
            truncated = 1 / max(self._life, 1.0) - self._ends
            return max(self._gamma, min(far, 1 - truncated))
        needed = self.has_influence is not False or self.follows_clock
        return self._gamma * schedules.foresight(max(self.count, 1), self.noise, needed=needed)

    @property
    def looks_far(self) -> bool:
        """Whether it has seen a reason to look as far as a life's end."""
        return self.sets_ends or self.budget is not None

    @property
    def _horizon(self) -> float:
        """The steps to look ahead, where a gain now may cost the last steps of a life.

        What those are worth follows from the mean reward, so that must be known well enough.
        """
        reward = self._rewards[0]
        variance = self._scales(self._gamma)[1]
        certainty = self.count * reward**2 / variance if variance else 0.0
        return max(min(_LIVES_AHEAD * self._life, certainty / _CERTAINTY_A_STEP), 1.0)

    @property
    def _life(self) -> float:
        return float(self._lengths.moments.mean[_DECISIONS])

    def flush(self) -> None:
        for statistics in self.statistics:
            statistics.flush()

    def terms(self, reward: Array, elapsed: Array, carry: Array) -> tuple[Array, Array]:
        """Each step's reward, and the discount of what follows it. `carry` is 0 at a life's end."""
        gamma, mean = self.gamma, self._outcomes.moments.mean
        follows_clock = self.follows_clock
        discount = np.full(reward.shape, gamma)
        if self._discount_by == "elapsed":
            discount = gamma**elapsed
        elif follows_clock:
            steps = np.maximum(elapsed / mean[_ELAPSED], _ROUNDING)
            discount = gamma**steps
            if gamma < 1:  # As if it were paid evenly, so that equal rates have equal values.
                reward = reward * (1 - discount) / (steps * (1 - gamma))
        if not self._scale:
            return reward, discount * carry
        # All values are counted from the usual one, so that a network starts near its targets.
        usual, by_rewards, by_ends = self._scales(gamma)
        if follows_clock and mean[_ELAPSED]:  # Equal rewards in unequal times differ too.
            rate = self._rewards[0] / mean[_ELAPSED]
            by_rewards += rate**2 * self._outcomes.moments.variance[_ELAPSED]
            by_rewards *= self.unevenness
        reward = reward - (1 - discount * (1 if self.ends_are_fixed else carry)) * usual
        return reward / (math.sqrt(by_rewards + by_ends) or math.inf), discount * carry

    @property
    def _ends(self) -> float:
        """The share of the steps that end a life, if actions may have a part in that."""
        ended = float(self._outcomes.moments.mean[_ENDED])
        return ended if ended and not self.ends_are_fixed else 0.0

    @property
    def _rewards(self) -> tuple[float, float]:
        """The means of the rewards and of their squares."""
        if self.budget:
            return self.budget.reward, self.budget.square
        reward, square = self._outcomes.moments.mean[:_ENDED].tolist()
        return reward, square

    def _scales(self, gamma: float) -> tuple[float, float, float]:
        """The usual value, and the variance of a step's outcome from rewards and from ends."""
        (reward, square), ended = self._rewards, self._ends
        lasting = 1 - gamma * (1 - ended)
        usual = reward / lasting if lasting > _ROUNDING else 0.0
        by_rewards = max(square - reward**2, _ROUNDING**2 * square, 0.0)
        return usual, by_rewards, ended * (1 - ended) * (gamma * usual) ** 2

    def _ends_outweigh_rewards(self, times: float, gamma: float) -> bool:
        if not self._ends:
            return False
        _, by_rewards, by_ends = self._scales(gamma)
        return by_ends > times * by_rewards

    @property
    def is_only_about_lasting(self) -> bool:
        """Whether all steps earn the same, so that returns differ only by how long lives last."""
        return self._ends_outweigh_rewards(_ONLY, self._gamma)

    @property
    def return_length(self) -> int:
        """Where rewards hardly differ, more steps add no noise to a return, and teach sooner."""
        if self.is_only_about_lasting:
            return 16
        return 4 if self._ends_outweigh_rewards(_MOSTLY, self.gamma) else 1
