"""`dataset = yes`: a run's transitions as Minari data sets.

HDF5 cannot be cut back, and a kill can ruin it. So each episode is first written to a file in its
own folder, which `--recover` drops with that folder. The data sets are made from those files.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gymnasium.spaces import Dict, Tuple

from cosimbridge.errors import ScenarioError
from cosimbridge.extras import require
from cosimbridge.files import write_file
from cosimbridge.messages import EpisodeResult
from cosimbridge.nodes import natural_key
from cosimbridge.policies.packing import pack, read_packed
from cosimbridge.running.assignments import Assignment, PolicyMap
from cosimbridge.running.job import EpisodeOutcome
from cosimbridge.running.trajectories import Trajectory
from cosimbridge.store.folder import DATASETS, OWN_DATASET
from cosimbridge.text import listed
from cosimbridge.wire.spaces import Space

log = logging.getLogger("cosimbridge")

_FILE = "transitions.bin"


def check_minari() -> None:
    for module in ("minari", "h5py", "PIL"):
        require(module, "minari")


def _keys(space: Space | None) -> Iterator[str]:
    if isinstance(space, Dict):
        yield from space.spaces
    if isinstance(space, Dict | Tuple):
        for part in space.values() if isinstance(space, Dict) else space:
            yield from _keys(part)


def _check_keys(assignment: Assignment) -> None:
    """HDF5 takes a key for a path, and Minari then cannot read what it has written."""
    spaces = assignment.spaces
    for space in (spaces.observation_space, spaces.action_space, assignment.state_space):
        for key in _keys(space):
            if "/" in key or key in ("", "."):
                raise ScenarioError(
                    f"dataset in [run] cannot work, since Minari cannot store the key {key!r} of "
                    f"{space}; rename it in the model, with letters and no /"
                )


class DatasetWriter:
    """Makes one data set for each agent, phase and baseline. A life is one of its episodes."""

    def __init__(self, run: Path, policy_map: PolicyMap, judged: Sequence[str]) -> None:
        """`judged` are the agents that a baseline replaces."""
        # Minari 0.5 cannot write to a relative path.
        self._run, self._policy_map, self._judged = run.absolute(), policy_map, judged
        self._warned: set[str] = set()
        for assignment in policy_map.assignments:
            _check_keys(assignment)

    def keep(
        self, trajectories: dict[str, Trajectory], result: EpisodeResult, outcome: EpisodeOutcome
    ) -> None:
        lives = []
        for node in sorted(trajectories, key=natural_key):
            life, assignment = trajectories[node], self._policy_map.assignment_of(node)
            if assignment is None:
                continue
            if any(action is None for action in life.actions):
                self._warn_of_gap(assignment, outcome)
                continue
            totals = result.nodes[node]
            facts = {
                "episode": outcome.number,
                "node": node,
                "trained": outcome.trained,
                "condition": outcome.condition,
                "end": totals.end,
                "early_reward": life.infos[0].get("early_reward", 0.0),
                "late_reward": totals.late_reward,
            }
            lives.append([facts, life.arrays(node, self._policy_map.catalog, totals.late_reward)])
        content = [outcome.phase, outcome.baseline, outcome.seed, lives]
        path = self._run / "episodes" / f"{outcome.number:05d}" / _FILE
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, pack(content))

    def _warn_of_gap(self, assignment: Assignment, outcome: EpisodeOutcome) -> None:
        name = self._name(assignment, outcome.phase, outcome.baseline)
        if name not in self._warned:
            self._warned.add(name)
            log.warning(
                "the data set %s leaves out each life in which the simulator's own rule acted, "
                "since its action is not known. The model can report it with `forced`",
                name,
            )

    def _name(self, assignment: Assignment, phase: str, baseline: str) -> str:
        """Minari takes only letters, digits, - and _. One data set has one pair of spaces."""
        own = [each for each in self._policy_map.assignments if each.agent is assignment.agent]
        alike = [each for each in own if each.spaces is assignment.spaces]
        parts = [assignment.agent.name, alike[0].name * (len(alike) < len(own)), phase, baseline]
        words = (re.sub(r"[^\w-]+", "_", part).strip("_") for part in parts)
        return "-".join([*filter(None, words), "v0"])

    def finish(self, episodes: int) -> None:
        """Makes the data sets from the run's first so many episodes. Each appears whole."""
        from minari import EpisodeMetadataCallback
        from minari.data_collector import EpisodeBuffer

        draft = self._run / "episodes" / "running" / DATASETS
        storages: dict[str, Any] = {}
        for number in range(episodes):
            phase, baseline, seed, lives = self._read(number)
            batches: dict[str, list[tuple[dict[str, Any], dict[str, Any]]]] = {}
            for facts, arrays in lives:
                assignment = self._policy_map.assignment_of(facts["node"])
                assert assignment
                name = self._name(assignment, phase, baseline)
                if name not in storages:
                    agent = assignment.agent
                    policy = baseline if baseline and agent.name in self._judged else agent.policy
                    storages[name] = _new_storage(draft / name, assignment, policy)
                batches.setdefault(name, []).append((facts, arrays))
            for name, batch in batches.items():
                storage, first = storages[name], storages[name].total_episodes
                storage.update_episodes(EpisodeBuffer(seed=seed, **arrays) for _, arrays in batch)
                storage.update_episode_metadata(
                    [EpisodeMetadataCallback()(arrays) | facts for facts, arrays in batch],
                    range(first, first + len(batch)),
                )
        home = self._run / DATASETS
        for name in storages:
            home.mkdir(exist_ok=True)
            (draft / name).rename(home / name)
        if storages:
            log.info("the data sets are in %s: %s", home, listed(list(storages)))

    def _read(self, number: int) -> Any:
        path = self._run / "episodes" / f"{number:05d}" / _FILE
        if not path.is_file():
            raise ScenarioError(f"{path} is missing, so the data sets cannot be made")
        return read_packed(path)


def _new_storage(folder: Path, assignment: Assignment, policy: str) -> Any:
    import minari
    from minari.dataset.minari_storage import MinariStorage

    folder.mkdir(parents=True)
    (folder / OWN_DATASET).touch()
    spaces = assignment.spaces.observation_space, assignment.spaces.action_space
    # JPEG would change the values of an observation that looks like an image.
    storage = MinariStorage.new(folder / "data", *spaces, jpeg_encoding=False)
    storage.update_metadata(
        {
            "dataset_id": folder.name,
            "minari_version": minari.__version__,
            "algorithm_name": str(policy),
            "description": f"The nodes {assignment.agent.nodes}, recorded by cosimbridge.",
        }
    )
    return storage
