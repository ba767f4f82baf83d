"""What the three policy classes share: options, random numbers, weights and checkpoints."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from torch.utils.hooks import RemovableHandle

from cosimbridge.adapters.sb3.layers import dense_layers
from cosimbridge.adapters.sb3.options import library_options
from cosimbridge.adapters.sb3.translate import MaskKeepingExtractor, Translator
from cosimbridge.errors import ScenarioError
from cosimbridge.policies import released
from cosimbridge.policies.interface import Decision, DenseNetwork, Transition, Weights, flat_mask
from cosimbridge.policies.learner import Figures, Learner
from cosimbridge.policies.parts import schedules
from cosimbridge.policies.parts.heads import Dice, make_head
from cosimbridge.policies.parts.memory import Batch, Memory
from cosimbridge.policies.parts.network import Array, Layer
from cosimbridge.policies.parts.options import Options

# The library draws from NumPy's and torch's global generators, so learners take turns with them.
_GLOBAL_GENERATORS = threading.RLock()
# In the names of the weights of a target network, as in q_net_target.q_net.0.bias.
_TARGET = "_target."
# The library's own rates suit millions of steps. This share of the built-in ones suits few.
_RATE_SHARE = 0.3


class LibraryLearner(Learner):
    """A Stable-Baselines3 algorithm as a policy class, fed by the runner's transitions."""

    _algorithm: ClassVar[type]
    _network: ClassVar[Any] = "MlpPolicy"
    _unfit_options: ClassVar[set[str]] = set()
    #: Those that differ from the library's.
    _defaults: ClassVar[dict[str, Any]] = {}

    def _build(self, options: dict[str, Any]) -> None:
        options = library_options(
            self.name, self._algorithm, options, ["total_timesteps"], self._unfit_options
        )
        shared = Options.of(options)
        #: The options that are to count as the library defines them. The others follow the run.
        self._fixed = set(options)
        if shared.defaults == released.VERSION:
            self._fixed |= {"n_steps", "train_freq", "total_timesteps"}
        else:
            network = self._defaults.get("policy_kwargs", {}) | options["policy_kwargs"]
            own = {"learning_rate": self._learning_rate, **self._defaults}
            options = own | options | {"policy_kwargs": network}
        options = {key: value for key, value in options.items() if key not in Options.rules()}
        self._horizon = options.pop("total_timesteps", 100_000)
        self._spaces = Translator(self._observation_space, self._action_space)
        if needed := self._needs():
            raise ScenarioError(
                f"{self.name} needs {needed}, not {self._action_space}; try sb3-ppo"
            )
        options["policy_kwargs"] |= {
            "features_extractor_class": MaskKeepingExtractor,
            "features_extractor_kwargs": {"features": self._spaces.features},
        }
        self._head = make_head(self._spaces.action_space)
        self._prepare(
            shared, self._make_memory(options), self._spaces.choices or self._head.code_size
        )
        self._numpy_state: Any = np.random.RandomState(self._seed % 2**32).get_state(legacy=False)
        self._torch_state = torch.Generator().manual_seed(self._seed % 2**63).get_state()
        self._proximal: list[RemovableHandle] = []
        #: By trajectory: the action before clipping, its log-probability, and its surprise.
        self._chosen: dict[tuple[int, str], tuple[Array, float, Array]] = {}
        try:
            with self._own_generators():
                #: The library's own object. Each sample brings its discount, so its gamma is 1.
                self.model = self._algorithm(
                    self._network, self._spaces, device="cpu", gamma=1.0, **options
                )
        except (AssertionError, TypeError, ValueError) as error:
            raise ScenarioError(f"the options of {self.name} do not work: {error}") from error
        self.model.set_logger(Logger(None, []))
        self.model.policy.set_training_mode(False)
        self._connect()

    def _learning_rate(self, _remaining: float) -> float:
        return _RATE_SHARE * schedules.learning_rate(self._pace)

    # What each algorithm fills in

    def _needs(self) -> str | None:
        """The kind of actions that it needs, if the node's are not of that kind."""
        return None

    def _make_memory(self, options: dict[str, Any]) -> Memory:
        """It takes the place of the library's buffer, so it may change that one's options."""
        raise NotImplementedError

    def _connect(self) -> None:
        """Once the library's object is there."""

    def _choose(
        self, rows: torch.Tensor, masks: Array, dice: Dice | None, explore: bool
    ) -> tuple[Array, Array, Array]:
        """The actions, their log-probabilities, and their surprises. Without dice, the best."""
        raise NotImplementedError

    def _acting_modules(self) -> list[torch.nn.Module]:
        """What leads from a row to an action, when it does not draw."""
        raise NotImplementedError

    def _spread(self, weights: Array) -> list[Layer]:
        """That of its DenseNetwork, whose last layer has these weights."""
        raise NotImplementedError

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.model.policy.optimizer]

    # Acting and learning

    def _mask(self, info: Mapping[str, Any]) -> Array:
        mask = flat_mask(info)
        return np.ones(self._spaces.choices, bool) if mask is None else np.array(mask, bool)

    def act(self, decisions: Sequence[Decision], *, explore: bool) -> list[Any]:
        if not decisions:
            return []
        seen = np.array([self._features.raw(decision.observation) for decision in decisions])
        masks = np.array([self._mask(decision.info) for decision in decisions])
        rows = self._spaces.rows(self._features.scaled(seen), masks)
        with torch.no_grad():
            chosen = self._choose(rows, masks, self._dice(decisions, explore), explore)
        for decision, *notes in zip(decisions, *chosen, strict=True) if explore else ():
            self._chosen[decision.episode, decision.node] = notes[0], notes[1], notes[2]
        return [self._spaces.to_node(action) for action in chosen[0]]

    def _judged(self, codes: Array, scores: Array, masks: Array) -> tuple[Array, Array, Array]:
        """What `_choose` returns for choices that were drawn from the softmax of these scores."""
        log_probs, _, surprises, _ = self._head.judge(scores, masks, codes)
        return codes, log_probs, surprises

    def dense_network(self) -> DenseNetwork:
        layers = dense_layers(self._acting_modules())
        spread = self._spread(layers[-1][0]) if self._draws else []
        scaling = self._features.scaling() | self._spaces.scaling()
        return DenseNetwork(layers=layers, spread=spread, **scaling)

    def _recall(self, transition: Transition) -> tuple[dict[str, Any] | None, Array]:
        chosen = self._chosen.pop((transition.episode, transition.node), None)
        if self.steps == 1:  # It may have been given a model since it was built.
            tensors = self._tensors()
            for name in self.local_weights():
                tensors[name].copy_(tensors[name.replace(_TARGET, ".", 1)])
        self._count()
        if transition.action is None:
            return None, self._no_surprise
        mask = self._mask(transition.decision_info)
        forced = chosen is None or "forced_action" in transition.decision_info
        if chosen is None or forced:
            chosen = self._spaces.from_node(transition.action), 0.0, self._no_surprise
            if self._spaces.choices:  # The simulator may force what it forbids the agent.
                mask |= self._head.taken(chosen[0][None])[0]
        notes = {"code": chosen[0].astype(np.float32), "log_prob": chosen[1], "forced": forced}
        notes |= {"row": self._features.raw(transition.observation), "mask": mask}
        notes["next"] = self._features.raw(transition.next_observation)
        if self._experience.objective.adapts:
            notes["surprise"] = chosen[2]
        return notes | {"next_mask": self._mask(transition.info)}, chosen[2]

    def _surprises(self, batch: Batch) -> Array:
        return batch["surprise"]

    def _count(self) -> None:
        self.model.num_timesteps = self.steps
        done = min(self.progress, self._horizon)
        self.model._update_current_progress_remaining(done, self._horizon)

    def _rows(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Those before and after each step."""
        before, after = (self._features.scaled(batch[name]) for name in ("row", "next"))
        return (
            self._spaces.rows(before, batch["mask"], ~batch["forced"]),
            self._spaces.rows(after, batch["next_mask"]),
        )

    def _train(self, **arguments: int) -> Figures:
        """Returns the library's figures."""
        logged = self.model.logger.name_to_value
        with self._own_generators():
            self.model.train(**arguments)
        self.model.policy.set_training_mode(False)
        return {key.split("/")[-1]: float(v) for key, v in logged.items() if np.isfinite(v)}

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

    def _trained_arrays(self) -> Weights:
        return {name: tensor.numpy() for name, tensor in self._tensors().items()}

    def local_weights(self) -> list[str]:
        """Those of the target networks, which follow the others."""
        return [name for name in self._tensors() if _TARGET in name]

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

    def _state(self) -> dict[str, Any]:
        optimizers = {
            place: {
                index: {key: np.asarray(value) for key, value in state.items()}
                for index, state in optimizer.state_dict()["state"].items()
            }
            for place, optimizer in enumerate(self._optimizers())
        }
        return super()._state() | {
            "optimizers": optimizers,
            "library_updates": self.model._n_updates,
            "numpy_generator": self._numpy_state,
            "torch_generator": self._torch_state.numpy(),
        }

    def _earlier_state(self, folder: Path) -> dict[str, Any] | None:
        """weights.npz alone is enough to act, or to start training from."""
        if not (folder / "training.json").exists():
            return None
        try:
            return released.library_state(folder, self._spaces.features, self._spaces.choices)
        except (OSError, LookupError, TypeError, ValueError) as error:
            raise ScenarioError(f"{folder} is no checkpoint of {self.name}: {error!r}") from None

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        for place, optimizer in enumerate(self._optimizers()):
            tensors = {
                index: {key: torch.tensor(array) for key, array in arrays.items()}
                for index, arrays in state["optimizers"].get(place, {}).items()
            }
            optimizer.load_state_dict({**optimizer.state_dict(), "state": tensors})
        self._count()
        self.model._n_updates, self._chosen = state["library_updates"], {}
        generator = np.random.RandomState()
        generator.set_state(state["numpy_generator"])
        self._numpy_state = generator.get_state(legacy=False)
        self._torch_state = torch.tensor(state["torch_generator"])
