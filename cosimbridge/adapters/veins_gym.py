"""What a script that was written for veins-gym imports instead."""

import contextlib
import copy
import functools
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import gymnasium
from google.protobuf.message import DecodeError

from cosimbridge.core.seeds import MODULUS
from cosimbridge.envs.group import check_seed
from cosimbridge.envs.master import MasterEnv
from cosimbridge.errors import InvalidAction, ScenarioError, SimulatorError, UsageError
from cosimbridge.launch.kinds.base import Kind
from cosimbridge.launch.kinds.veins_gym import VeinsGymLauncher
from cosimbridge.scenario import Scenario
from cosimbridge.wire import veins_gym_pb2 as veinsgym_pb2
from cosimbridge.wire.dialect import Dialect, WarnOnce
from cosimbridge.wire.spaces import Space
from cosimbridge.wire.veins_gym.dialect import NODE, VeinsGymDialect

__all__ = ["OldApi", "VeinsEnv", "veinsgym_pb2"]


class _SerializingLauncher(VeinsGymLauncher):
    """Launches a simulation whose actions may come from a user's serializer."""

    #: What the user's serializer made of the latest action. It is sent as it is.
    reply: bytes | None = None

    def dialect(self, warn: WarnOnce) -> Dialect:
        return _SerializingDialect(self, warn)


class _SerializingDialect(VeinsGymDialect):
    """veins-gym's dialect, which sends the serializer's bytes if there are any."""

    def __init__(self, launcher: _SerializingLauncher, warn: WarnOnce) -> None:
        super().__init__(launcher.settings, warn)
        self._launcher = launcher

    def go_on(self, actions: Sequence[bytes | None]) -> bytes:
        return self._launcher.reply or super().go_on(actions)


class _VeinsMaster(MasterEnv):
    """A master with a launcher that `VeinsEnv` has made."""

    def __init__(self, launcher: _SerializingLauncher) -> None:
        self.launcher = launcher
        super().__init__(launcher.scenario)

    def _kind(self) -> Kind:
        return self.launcher


class VeinsEnv(gymnasium.Env[Any, Any]):
    """A veins-gym simulation as a Gymnasium env. Asking for a space launches it.

    Args:
        scenario_dir: The folder that holds `run`.
        run_veins: False waits at `port` for a simulator that is started by hand.
        port: By default a free one, or 5555 if `run_veins` is False.
        timeout: Seconds that the simulator may be silent. None or a negative number is for ever.
        print_veins_stdout: Whether to show the simulator's output.
        action_serializer: Turns an action into a `veinsgym_pb2.Reply` or its bytes. It is only
            needed if the simulator reads something other than its action space.
        veins_kwargs: More options for `run`, such as {"--sim-time-limit": "30s"}.
        user_interface: OMNeT++'s -u.
        config: OMNeT++'s -c.
        on_crash: "truncate" makes a crash the end of the episode, not an error.
        shutdown: Whether the simulator's goodbye means "terminated" or "truncated".
    """

    default_scenario_dir: ClassVar[str | os.PathLike[str] | None] = None

    def __init__(
        self,
        scenario_dir: str | os.PathLike[str] | None = None,
        run_veins: bool = True,
        port: int | None = None,
        timeout: float | None = 60.0,
        print_veins_stdout: bool = False,
        action_serializer: Callable[[Any], bytes | veinsgym_pb2.Reply] | None = None,
        veins_kwargs: Mapping[str, Any] | None = None,
        user_interface: str = "Cmdenv",
        config: str = "General",
        *,
        on_crash: str = "raise",
        shutdown: str = "terminated",
    ) -> None:
        self.scenario_dir = self.default_scenario_dir if scenario_dir is None else scenario_dir
        if run_veins and (self.scenario_dir is None or not Path(self.scenario_dir).is_dir()):
            raise ScenarioError(
                f"scenario_dir is {self.scenario_dir!r}, expected the folder that holds ./run "
                f"(the current folder is {Path.cwd()})"
            )
        if timeout is not None and not 0 <= timeout < 1e9:
            timeout = None
        simulator = {
            "kind": "veins-gym",
            "launch": bool(run_veins),
            "timeout": timeout,
            # Some simulators say goodbye long before they have finished.
            "stop_timeout": None if timeout is None else max(timeout, 10),
            "ui": user_interface,
            "config": config,
            "on_crash": on_crash,
            "shutdown": shutdown,
        }
        if port is not None:
            simulator["address"] = f"tcp://127.0.0.1:{port}"
        parameters = {key: str(value) for key, value in (veins_kwargs or {}).items()}
        sections: dict[str, Any] = {"simulator": simulator, "simulator.parameters": parameters}
        self._launcher = _SerializingLauncher(
            Scenario.from_dict(sections, self.scenario_dir or ".")
        )
        self._launcher.echo = print_veins_stdout
        self._action_serializer = action_serializer
        self._master: _VeinsMaster | None = _VeinsMaster(self._launcher)
        #: What `reset` returned, until the first step.
        self._start: tuple[Any, dict[str, Any]] | None = None

    @functools.cached_property
    def observation_space(self) -> Space:  # type: ignore[override]
        with self._using() as master:
            return copy.deepcopy(master.observation_space(NODE))

    @functools.cached_property
    def action_space(self) -> Space:  # type: ignore[override]
        with self._using() as master:
            return copy.deepcopy(master.action_space(NODE))

    @property
    def bound_port(self) -> int | None:
        """Where a simulator that is started by hand must connect."""
        address = self._master.address if self._master else None
        return int(address.rpartition(":")[2]) if address else None

    @contextlib.contextmanager
    def _using(self) -> Iterator[_VeinsMaster]:
        # Scripts for veins-gym close an env after each episode, and then reset it again.
        self._master = self._master or _VeinsMaster(self._launcher)
        try:
            yield self._master
        except SimulatorError as error:
            # This env's users have no scenario file to look at.
            error.args = (str(error).replace("timeout in [simulator]", "VeinsEnv's timeout"),)
            raise

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=check_seed(seed))
        # A simulator that was started by hand cannot be started again, nor is there any need to.
        if self._start is None or self._launcher.launches:
            if seed is None and self._master is None:
                seed = int(self.np_random.integers(MODULUS))
            with self._using() as master:
                observations, infos = master.reset(seed=seed, options=options)
            self._start = observations[NODE], infos[NODE]
        return copy.deepcopy(self._start)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._master is None or self._master.episode_over:
            raise UsageError("no episode is running; call reset first")
        if self._action_serializer:
            self._launcher.reply, action = _reply(self._action_serializer(action)), None
        self._start = None
        with self._using() as master:
            observations, rewards, terminations, truncations, infos = master.step({NODE: action})
        return observations[NODE], rewards[NODE], terminations[NODE], truncations[NODE], infos[NODE]

    def close(self) -> None:
        if self._master:
            self._master.close()
        self._master = self._start = None


def _reply(made: Any) -> bytes:
    data = made.SerializeToString() if hasattr(made, "SerializeToString") else made
    with contextlib.suppress(DecodeError):
        if isinstance(data, bytes) and veinsgym_pb2.Reply.FromString(data).HasField("action"):
            return data
    raise InvalidAction(
        f"action_serializer returned {repr(made)[:200]}, expected a Reply with an action, "
        "or its bytes"
    )


class OldStepResult(NamedTuple):
    """What `step` returned in gym 0.21."""

    observation: Any
    reward: float
    done: bool
    info: dict[str, Any]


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
