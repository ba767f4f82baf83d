"""The API of gym 0.21, for scripts that were written for other bridges."""

import secrets
from typing import Any, NamedTuple, Self

import gymnasium

from cosimbridge.core.seeds import MODULUS


class OldStepResult(NamedTuple):
    """What `step` returned in gym 0.21."""

    observation: Any
    reward: float
    done: bool
    info: Any


class OldApi:
    """Gives a Gymnasium env the API of gym 0.21: `seed`, one value from `reset`, four from `step`.

    It is no `gymnasium.Wrapper`, since nothing that takes a Gymnasium env could use it.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env = env
        self._seed: int | None = None

    def seed(self, seed: int | None = None) -> list[int]:
        """Sets the seed of the next episode, or draws one."""
        self._seed = secrets.randbelow(MODULUS) if seed is None else seed
        return [self._seed]

    def reset(
        self,
        seed: int | None = None,
        return_info: bool = False,
        options: dict[str, Any] | None = None,
    ) -> Any:
        result = self.env.reset(seed=self._seed if seed is None else seed, options=options)
        self._seed = None
        return result if return_info else result[0]

    def step(self, action: Any) -> OldStepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated and not terminated:
            info = info | {"TimeLimit.truncated": True}
        return OldStepResult(observation, float(reward), terminated or truncated, info)

    def close(self) -> None:
        self.env.close()  # type: ignore[no-untyped-call]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
