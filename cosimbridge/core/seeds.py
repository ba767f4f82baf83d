"""Which seed each episode gets."""

MODULUS = 2**31

# Seed `count` of stream `s` is s + count * _STRIDE. The stride is odd, so a stream repeats only
# after 2^31 episodes. Its inverse is 2^31 over the golden ratio, which spreads neighbouring
# streams as far apart as can be: any two of 1,000 consecutive seeds share nothing for 900,000
# episodes.
_STRIDE = pow(1_327_217_885, -1, MODULUS)


def episode_seed(seed: int, count: int) -> int:
    """The seed of the episode that comes `count` episodes after `reset(seed=seed)`."""
    return (seed + count * _STRIDE) % MODULUS


def evaluation_seed(seed: int, count: int) -> int:
    """From far before the stream's start, so that training has seen none of these."""
    return episode_seed(seed, count - 200_000)


def testing_seed(seed: int, count: int) -> int:
    """From further back still, since the best checkpoint is picked on the evaluation's seeds."""
    return episode_seed(seed, count - 400_000)


def trial_seed(seed: int, count: int) -> int:
    """For the episodes that choose how learners play. No result comes from these."""
    return episode_seed(seed, count - 600_000)


class SeedStream:
    """The seeds of the episodes that follow a seeded reset."""

    def __init__(self, seed: int) -> None:
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self._seed = seed
        #: How many seeds were taken since.
        self.count = 0

    def peek(self) -> int:
        return episode_seed(self._seed, self.count)

    def take(self, seed: int | None) -> int:
        if seed is not None:
            self.restart(seed)
        result = self.peek()
        self.count += 1
        return result
