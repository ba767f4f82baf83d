"""How a learner's pace follows its steps so far.

No schedule needs the planned length of the run. So each fits a run of any length, and a run that
is extended equals an unbroken one.
"""

import math

#: In place of a temperature of 0, whose logarithm a policy file cannot hold.
COLDEST = 1e-100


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


def rollout_length(steps: int) -> int:
    return min(max(steps // 8, 32), 2048)
