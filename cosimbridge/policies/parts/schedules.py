"""How a learner's pace follows its steps so far.

No schedule needs the planned length of the run. So each fits a run of any length, and a run that
is extended equals an unbroken one.
"""

import math

#: In place of a temperature of 0, whose logarithm a policy file cannot hold.
COLDEST = 1e-100
# A share of the rewards' variance. Few models with a network in them have less.
_HARDLY_ANY_NOISE = 0.02


def learning_rate(steps: int) -> float:
    return 0.01 / math.sqrt(1 + steps / 300)


def temperature(steps: int) -> float:
    """Of two actions whose values differ by so many deviations, one is e times as likely."""
    return 0.3 / math.sqrt(1 + steps / 2000)


def curiosity(steps: int) -> float:
    """The share of random choices, without which an early belief might never be corrected."""
    return math.pow(1 + steps / 50, -0.75)


def steps_between_updates(steps: int) -> int:
    """From a replay memory. The first steps teach the most, so they get the most updates."""
    return min(1 + math.isqrt(steps) // 8, 16)


def batch_size(steps: int) -> int:
    """Later updates are fewer and larger, or the policy would follow the noise of the last few."""
    return min(max(24 * steps_between_updates(steps), 64), 256)


def largest_loss(steps: int, noise: float) -> float:
    """An action that loses half of so many deviations is hardly drawn, however bad it is.

    Where the values explain nearly all, only such an action can still teach something: it may be
    bad in most situations, and the best in one. So it is then tried more often.
    """
    return (8 if noise > _HARDLY_ANY_NOISE else 4) * temperature(steps)


def foresight(steps: int, noise: float, *, needed: bool) -> float:
    """The share of the usual discount that so many steps can bear.

    `noise` is the share of the rewards' variance that the learner's values do not explain.
    Where it seems not to be `needed`, it still comes in the end, since that may be a mistake.
    """
    return min(steps / ((700 if needed else 30_000) * noise), 1.0) if noise else 1.0


def weight_decay(steps: int, noise: float) -> float:
    """For a network of values, so that it does not memorise a few noisy samples."""
    return 3 * min(noise, 1.0) / (steps + 30)


def is_time_to_look(steps: int) -> bool:
    """At the whole memory, for the kind of the task. That is whenever the steps have doubled."""
    return steps >= 128 and steps.bit_count() == 1


def rollout_length(steps: int) -> int:
    return min(max(steps // 8, 32), 2048)
