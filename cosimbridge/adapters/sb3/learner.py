"""What the three policy classes share: options, random numbers, weights and checkpoints."""

import contextlib
import json
import threading
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3.common.logger import Logger
from torch.utils.hooks import RemovableHandle

from cosimbridge.adapters.sb3.layers import dense_layers
from cosimbridge.adapters.sb3.options import library_options
from cosimbridge.adapters.sb3.translate import MaskKeepingExtractor, Translator
from cosimbridge.errors import ScenarioError
from cosimbridge.policies.interface import Decision, DenseNetwork, Transition, Weights
from cosimbridge.policies.key_order import check_key_order, key_order
from cosimbridge.wire.spaces import Space

# The library draws from NumPy's and torch's global generators, so learners take turns with them.
_GLOBAL_GENERATORS = threading.RLock()
# In the names of the weights of a target network, as in q_net_target.q_net.0.bias.
_TARGET = "_target."


class LibraryLearner:
    """A Stable-Baselines3 algorithm as a policy class, fed by the runner's transitions."""

    name: ClassVar[str]
    _algorithm: ClassVar[type]
    _network: ClassVar[Any] = "MlpPolicy"
    _unfit_options: ClassVar[set[str]] = set()

    def __init__(
        self, observation_space: Space, action_space: Space, *, seed: int, **options: Any
    ) -> None:
        options = library_options(
            self.name, self._algorithm, options, ["total_timesteps"], self._unfit_options
        )
        self._horizon = options.pop("total_timesteps", 100_000)
        self._spaces = Translator(observation_space, action_space)
        self._key_order = key_order(observation_space, action_space)
        if needed := self._needs():
            raise ScenarioError(f"{self.name} needs {needed}, not {action_space}; try sb3-ppo")
        options["policy_kwargs"] |= {
            "features_extractor_class": MaskKeepingExtractor,
            "features_extractor_kwargs": {"features": self._spaces.features},
        }
        self._numpy_state: Any = np.random.RandomState(seed % 2**32).get_state(legacy=False)
        self._torch_state = torch.Generator().manual_seed(seed % 2**63).get_state()
        self._proximal: list[RemovableHandle] = []
        try:
            with self._own_generators():
                #: The library's own object.
                self.model = self._algorithm(self._network, self._spaces, device="cpu", **options)
        except (AssertionError, TypeError, ValueError) as error:
            raise ScenarioError(f"the options of {self.name} do not work: {error}") from error
        self.model.set_logger(Logger(None, []))
        self.model.policy.set_training_mode(False)
        self._prepare()

    # What each algorithm fills in

    def _needs(self) -> str | None:
        """The kind of actions that it needs, if the node's are not of that kind."""
        return None

    def _prepare(self) -> None:
        pass

    def _explore(self, decisions: Sequence[Decision], rows: torch.Tensor) -> NDArray[Any]:
        raise NotImplementedError

    def _take(self, transition: Transition) -> None:
        raise NotImplementedError

    def _acting_modules(self) -> list[torch.nn.Module]:
        """What leads from a row to an action, when it does not explore."""
        raise NotImplementedError

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.model.policy.optimizer]

    def _experience(self) -> Weights:
        """What it has seen and will still learn from."""
        raise NotImplementedError

    def _restore_experience(self, arrays: Weights) -> None:
        raise NotImplementedError

    # Acting and learning

    def act(self, decisions: Sequence[Decision], *, explore: bool) -> list[Any]:
        if not decisions:
            return []
        rows = torch.from_numpy(
            np.stack([self._spaces.row(d.observation, d.info) for d in decisions])
        )
        with self._own_generators(), torch.no_grad():
            if explore:
                actions = self._explore(decisions, rows)
            else:
                actions = self.model.policy._predict(rows, deterministic=True).numpy()
        return [self._spaces.to_node(action) for action in actions]

    def dense_network(self) -> DenseNetwork:
        return DenseNetwork(layers=dense_layers(self._acting_modules()), **self._spaces.scaling())

    def observe(self, transitions: Sequence[Transition]) -> dict[str, float] | None:
        """Returns the library's figures, if there was an update."""
        logged = self.model.logger.name_to_value
        logged.clear()
        if not self.model.num_timesteps:  # It may have been given a model since it was built.
            tensors = self._tensors()
            for name in self.local_weights():
                tensors[name].copy_(tensors[name.replace(_TARGET, ".", 1)])
        for transition in transitions:
            self._count(self.model.num_timesteps + 1)
            self._take(transition)
        if "train/n_updates" not in logged:
            return None
        return {key.split("/")[-1]: float(v) for key, v in logged.items() if np.isfinite(v)}

    def _count(self, steps: int) -> None:
        self.model.num_timesteps = steps
        self.model._update_current_progress_remaining(min(steps, self._horizon), self._horizon)

    def _train(self, **arguments: int) -> None:
        with self._own_generators():
            self.model.train(**arguments)
        self.model.policy.set_training_mode(False)

    @contextlib.contextmanager
    def _own_generators(self) -> Iterator[None]:
        with _GLOBAL_GENERATORS:
            # With networks this small, more threads only fight the simulator for its core.
            if torch.get_num_threads() != 1:
                torch.set_num_threads(1)
            outer = np.random.get_state(legacy=False), torch.get_rng_state()
            np.random.set_state(self._numpy_state)
            torch.set_rng_state(self._torch_state)
            try:
                yield
            finally:
                self._numpy_state = np.random.get_state(legacy=False)
                self._torch_state = torch.get_rng_state()
                np.random.set_state(outer[0])
                torch.set_rng_state(outer[1])

    # Weights

    def _tensors(self) -> dict[str, torch.Tensor]:
        return dict(self.model.policy.state_dict())

    def get_weights(self) -> Weights:
        return {name: tensor.numpy().copy() for name, tensor in self._tensors().items()}

    def local_weights(self) -> list[str]:
        """Those of the target networks, which follow the others."""
        return [name for name in self._tensors() if _TARGET in name]

    def set_weights(self, weights: Mapping[str, NDArray[Any]]) -> None:
        tensors = self._tensors()
        for name in sorted({*tensors, *weights}):
            expected = tuple(tensors[name].shape) if name in tensors else "absent"
            given = np.shape(weights[name]) if name in weights else "absent"
            if given != expected:
                raise ScenarioError(
                    f"the weights do not fit this {self.name}: {name} is {given}, expected "
                    f"{expected}; were they made with other spaces or options?"
                )
        for name, tensor in tensors.items():
            tensor.copy_(torch.tensor(weights[name]))

    def set_proximal(self, mu: float) -> None:
        """Adds mu/2 |w - w0|^2 to each loss, by way of its gradient, before that is clipped."""
        while self._proximal:
            self._proximal.pop().remove()
        for weight in self.model.policy.parameters() if mu else ():
            now = weight.detach()  # It shares its memory, so it follows each update.
            start = now.clone()
            hook = weight.register_hook(lambda grad, w=now, w0=start: grad + mu * (w - w0))
            self._proximal.append(hook)

    # Checkpoints

    def save(self, folder: Path) -> None:
        arrays = {f"experience/{name}": array for name, array in self._experience().items()}
        for i, optimizer in enumerate(self._optimizers()):
            for index, state in optimizer.state_dict()["state"].items():
                arrays |= {f"optimizer{i}/{index}/{k}": np.asarray(v) for k, v in state.items()}
        arrays["torch_generator"] = self._torch_state.numpy()
        progress = {
            "key_order": self._key_order,
            "steps": self.model.num_timesteps,
            "updates": self.model._n_updates,
            "numpy_generator": self._numpy_state,
        }
        folder.mkdir(parents=True, exist_ok=True)
        _write(folder / "weights.npz", self.get_weights())
        _write(folder / "training.npz", arrays)
        (folder / "training.json").write_text(json.dumps(progress, default=np.ndarray.tolist))

    def load(self, folder: Path) -> None:
        """weights.npz alone is enough to act, or to start training from."""
        try:
            path = folder / "training.json"
            progress = dict(json.loads(path.read_text())) if path.exists() else {}
            check_key_order(self._key_order, progress.get("key_order", ()), "the checkpoint")
            self.set_weights(_read(folder / "weights.npz"))
            if path.exists():
                self._resume(progress, _read(folder / "training.npz"))
        except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise ScenarioError(f"{folder} is no checkpoint of {self.name}: {error!r}") from None

    def _resume(self, progress: dict[str, Any], arrays: Weights) -> None:
        for i, optimizer in enumerate(self._optimizers()):
            state: dict[int, dict[str, torch.Tensor]] = {}
            for path, array in _under(f"optimizer{i}/", arrays).items():
                index, key = path.split("/")
                state.setdefault(int(index), {})[key] = torch.tensor(array)
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        self._count(progress["steps"])
        self.model._n_updates = progress["updates"]
        self._restore_experience(_under("experience/", arrays))
        generator = np.random.RandomState()
        generator.set_state(progress["numpy_generator"])
        self._numpy_state = generator.get_state(legacy=False)
        self._torch_state = torch.tensor(arrays["torch_generator"])


def _write(path: Path, arrays: dict[str, Any]) -> None:
    np.savez(path, **arrays)


def _read(path: Path) -> Weights:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def _under(prefix: str, arrays: Weights) -> Weights:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
