"""Simulated times, which are floats: when two are the same, and when a round is due."""

import math

# Seconds.
_INSTANT = 1e-9
# Seconds by which a model with a coarse clock may miss an alarm.
_PUNCTUAL = 1e-3

#: How an error ends that a model's late message has caused.
WAKE_UP = "The model must call gym.alive(time=gym.wake_at) when that time comes (wakeAt in C++)"


def slack(time: float) -> float:
    """Times that differ by no more than this are the same. A large clock has coarser steps."""
    return max(_INSTANT, 2 * math.ulp(time))


def instant(time: float) -> float:
    """So that 3 times 0.1 s is a time that a simulator's clock has."""
    return round(time, 9)


def has_come(time: float, now: float) -> bool:
    return time <= now + slack(now)


def is_overdue(time: float, now: float) -> bool:
    return now > time + _PUNCTUAL


def next_multiple(period: float, now: float) -> float:
    count = math.floor(now / period)
    while has_come(time := instant(count * period), now):
        count += 1
    return time
