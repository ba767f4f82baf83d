"""Stands for `ns3gym.ns3env`, whose `Ns3Env` has the API of gym 0.21."""

import secrets
from typing import Any

from cosimbridge.adapters._old_api import OldApi, OldStepResult
from cosimbridge.adapters.ns3_gym._script_env import ScriptEnv
from cosimbridge.core.seeds import MODULUS
from cosimbridge.envs.group import check_seed
from cosimbridge.errors import UsageError
from cosimbridge.wire.ns3_gym.unchecked import Opened, State
from cosimbridge.wire.spaces import Space

__all__ = ["Ns3Env"]

# What scripts set on the env, by its name in `ScriptEnv`.
_SETTINGS = {"simSeed": "simSeed", "simArgs": "simArgs", "envDirty": "dirty"}


class Ns3ZmqBridge:
    """What scripts find as `env.ns3ZmqBridge`. It serves all episodes of its env."""

    def __init__(self, env: ScriptEnv) -> None:
        self._env = env
        self._opened: Opened | None = None
        self._must_stop = False

    def _spaces(self) -> Opened:
        """The same objects for as long as they are declared alike, since scripts seed them."""
        opened = self._env.state.opened
        if not self._opened or self._opened.opening != opened.opening:
            self._opened = opened
        return self._opened

    def get_observation_space(self) -> Space | None:
        return self._spaces().observation_space

    def get_action_space(self) -> Space | None:
        return self._spaces().action_space

    def get_obs(self) -> Any:
        return self._env.state.observation

    def get_reward(self) -> float:
        return self._env.state.reward

    def is_game_over(self) -> bool:
        return self._env.state.last

    def get_extra_info(self) -> Any:
        """The text, or an empty dict."""
        return self._env.state.text or {}

    obsData, reward = property(get_obs), property(get_reward)
    gameOver, extraInfo = property(is_game_over), property(get_extra_info)

    @property
    def simSeed(self) -> int:
        """The seed that the episode's simulation was given."""
        return self._env.episode_seed

    def send_actions(self, actions: Any) -> bool:
        """It does not wait, so one thread can serve several ports."""
        if self._must_stop:
            return self.send_close_command()
        self._env.send(actions)
        return True

    def rx_env_state(self) -> None:
        self._env.receive()

    def step(self, actions: Any) -> None:
        self.send_actions(actions)
        self.rx_env_state()

    def force_env_stop(self) -> None:
        """The next action ends the simulation."""
        self._must_stop = True

    def send_close_command(self) -> bool:
        self._must_stop = False
        self._env.stop()
        return True

    def close(self) -> None:
        self.send_close_command()


def _result(state: State) -> OldStepResult:
    return OldStepResult(state.observation, state.reward, state.last, state.text or {})


class OldNs3Env(OldApi):
    """An `Ns3Env` as ns3-gym's scripts expect it: values come as they were sent."""

    env: ScriptEnv

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(ScriptEnv(*arguments, **named))
        self.ns3ZmqBridge = Ns3ZmqBridge(self.env)

    def __getattr__(self, name: str) -> Any:
        if name in ("observation_space", "action_space"):
            return getattr(self.ns3ZmqBridge, f"get_{name}")()
        return super().__getattr__(_SETTINGS.get(name, name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTINGS:
            setattr(self.env, _SETTINGS[name], value)
        else:
            super().__setattr__(name, value)

    def seed(self, seed: int | None = None) -> list[int]:
        """A `simSeed` beats it. With no number, it leaves the simulation's seeds as they are."""
        if (seed := check_seed(seed)) is None:
            return [secrets.randbelow(MODULUS)]
        if not self.env.has_sim_seed:
            self.env.set_seed(seed)
        return [seed]

    def reset(
        self,
        seed: int | None = None,
        return_info: bool = False,
        options: dict[str, Any] | None = None,
    ) -> Any:
        if options:
            raise UsageError("the options of reset cannot reach an ns3-gym simulation; use simArgs")
        if (seed := check_seed(seed)) is not None:
            self.env.set_seed(seed)
        first = _result(self.env.begin())
        return (first.observation, first.info) if return_info else first.observation

    def step(self, action: Any) -> OldStepResult:
        self.ns3ZmqBridge.send_actions(action)
        return _result(self.env.receive())

    def get_state(self) -> OldStepResult:
        """What the latest step returned."""
        return _result(self.env.state)

    def get_random_action(self) -> Any:
        return self.action_space.sample()


Ns3Env = OldNs3Env
