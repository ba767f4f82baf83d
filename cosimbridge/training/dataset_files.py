"""Writes Minari's files from the episodes' own, in a process of its own.

After a failed write, HDF5 may go on as if nothing had happened, or crash its process. As a script,
this takes the file with its plan.
"""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from cosimbridge.errors import CosimError
from cosimbridge.launch.process import Process
from cosimbridge.policies.packing import pack, read_packed
from cosimbridge.store.datasets import own_datasets
from cosimbridge.wire import simulator_pb2 as pb
from cosimbridge.wire.spaces import read_space

_ERRNO = re.compile(r"errno(?: =)? (\d+)", re.IGNORECASE)
# By data set: the seed, the facts and the arrays of each life.
_Lives = dict[str, list[tuple[int, dict[str, Any], dict[str, Any]]]]


def transitions_file(run: Path, episode: int) -> Path:
    return run / "episodes" / f"{episode:05d}" / "transitions.bin"


def write_datasets(
    run: Path,
    out: Path,
    datasets: Mapping[str, Any],
    episodes: Sequence[Sequence[str] | None],
) -> None:
    """Raises OSError if a write fails.

    `datasets` has, by name, the two spaces in their wire form and the metadata. `episodes` has the
    data set of each life, or None for an episode that is left only in the run's present data sets.
    """
    # Minari 0.5 cannot write to a relative path.
    plan = [str(run.absolute()), datasets, episodes]
    (file := out.absolute() / ".plan").write_bytes(pack(plan))
    with contextlib.closing(Process([sys.executable, "-P", "-m", __spec__.name, str(file)])) as job:
        job.wait()
    file.unlink()
    if job.status and (found := _ERRNO.search(job.tail)):
        raise OSError(int(found[1]), os.strerror(int(found[1])), str(out))
    if job.status:
        raise CosimError(f"the process that writes the data sets {job.fate()}{job.last_output()}")


class _PresentDatasets:
    """The run's data sets from before, for the episodes whose own file a user has deleted."""

    def __init__(self, run: Path) -> None:
        from minari.dataset.minari_storage import MinariStorage

        self.storages = {path.name: MinariStorage.read(path / "data") for path in own_datasets(run)}
        self._facts: dict[int, list[tuple[str, dict[str, Any]]]] = {}
        for name, storage in self.storages.items():
            for facts in storage.get_episode_metadata(range(storage.total_episodes)):
                self._facts.setdefault(int(facts["episode"]), []).append((name, facts))

    def lives(self, episode: int) -> Iterator[tuple[str, int, dict[str, Any], dict[str, Any]]]:
        for name, facts in self._facts.get(episode, ()):
            (arrays,) = self.storages[name].get_episodes([facts.pop("id")])
            del arrays["id"]
            yield name, facts.pop("seed"), facts, arrays


def _write(file: Path) -> None:
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    run, datasets, episodes = read_packed(file)
    present = _PresentDatasets(Path(run)) if None in episodes else None
    storages: dict[str, Any] = {}

    def new_storage(name: str) -> Any:
        if name in datasets:
            *messages, metadata = datasets[name]
            spaces = [read_space(pb.Space.FromString(data)) for data in messages]
        else:
            assert present
            old = present.storages[name]
            spaces = [old.observation_space, old.action_space]
            metadata = {key: old.metadata[key] for key in ("algorithm_name", "description")}
        (folder := file.with_name(name)).mkdir()
        # JPEG would change the values of an observation that looks like an image.
        storage = MinariStorage.new(folder / "data", spaces[0], spaces[1], jpeg_encoding=False)
        storage.update_metadata(
            {"dataset_id": name, "minari_version": minari.__version__} | metadata
        )
        return storage

    for number, names in enumerate(episodes):
        batches: _Lives = {}
        if names is None:
            assert present
            for name, seed, facts, arrays in present.lives(number):
                batches.setdefault(name, []).append((seed, facts, arrays))
        else:
            _, _, seed, lives = read_packed(transitions_file(Path(run), number))
            for name, (facts, arrays) in zip(names, lives, strict=True):
                facts = minari.EpisodeMetadataCallback()(arrays) | facts
                batches.setdefault(name, []).append((seed, facts, arrays))
        for name, batch in batches.items():
            if name not in storages:
                storages[name] = new_storage(name)
            storage, first = storages[name], storages[name].total_episodes
            storage.update_episodes(EpisodeBuffer(seed=seed, **arrays) for seed, _, arrays in batch)
            places = range(first, first + len(batch))
            storage.update_episode_metadata([facts for _, facts, _ in batch], places)


def _fail(error: BaseException | None) -> NoReturn:
    """At the first error, also at one that h5py would pass over, and with no closing of files."""
    print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    sys.excepthook = lambda _, error, __: _fail(error)
    sys.unraisablehook = lambda found: _fail(found.exc_value)
    _write(Path(sys.argv[1]))
