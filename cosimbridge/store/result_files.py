"""OMNeT++'s result files in a run folder as pandas tables, read through opp_scavetool."""

import io
import logging
import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cosimbridge.errors import ScenarioError, UsageError
from cosimbridge.extras import require

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger("cosimbridge")

_TOOL = "opp_scavetool"
#: Written by the C++ layer: on each line a host's module, a tab, and its node.
_HOSTS = "hosts.txt"
_OF_EPISODE = ["phase", "condition", "seed", "baseline", "trained"]
_KEYS = ["episode", *_OF_EPISODE, "policy", "node", "module", "name"]


class ResultFiles:
    """The .sca and .vec files of the episodes in episodes.csv."""

    def __init__(
        self,
        folder: Path | None,
        episodes: "DataFrame",
        metrics: "DataFrame",
        team: Collection[str],
    ) -> None:
        self._pandas = require("pandas", "report")
        self._folder, self._team = folder, team
        self._lives: dict[Any, DataFrame] = dict(iter(episodes.groupby("episode")))
        self._measured = metrics.groupby("episode")["node"].unique()

    def scalars(self) -> "DataFrame":
        options = ["--type", "sth", "--add-fields-as-scalars"]
        return self._read(self._lives, "scalar", options, ["value"], _scalar_values)

    def vectors(self, name: str, module: str, episodes: Iterable[int] | None) -> "DataFrame":
        numbers = list(self._lives if episodes is None else dict.fromkeys(episodes))
        if unknown := [number for number in numbers if number not in self._lives]:
            raise UsageError(f"the run has no episode {unknown[0]!r} in its episodes.csv")
        options = [
            "--type",
            "v",
            "--filter",
            f"name =~ {_quote(name)} AND module =~ {_quote(module)}",
        ]
        return self._read(numbers, "vector", options, ["sim_time", "value"], _vector_samples)

    def _read(
        self,
        numbers: Iterable[int],
        kind: str,
        options: list[str],
        values: list[str],
        unpack: Callable[[Any], Any],
    ) -> "DataFrame":
        def read(number: int) -> Any:
            if self._folder is None:
                return None
            folder = self._folder / "episodes" / f"{number:05d}"
            try:
                records = self._export(folder, f"*.{kind[:3]}", options)
            except ScenarioError as error:
                if "crashed" not in set(self._lives[number]["end"]):
                    raise
                log.warning("episode %d crashed, and is left out: %s", number, error)
                return None
            if records is None or not (records["type"] == kind).any():
                return None
            items = self._with_keys(number, folder, records, kind)
            return unpack(items)[_KEYS + values]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            tables = [table for table in pool.map(read, numbers) if table is not None]
        whole: DataFrame = self._pandas.concat(
            tables or [self._pandas.DataFrame(columns=_KEYS + values)], ignore_index=True
        )
        return whole

    def _export(self, folder: Path, pattern: str, options: list[str]) -> Any:
        files = [f"./{path.relative_to(folder)}" for path in sorted(folder.rglob(pattern))]
        if not files:
            return None
        if not shutil.which(_TOOL):
            raise UsageError(
                f"OMNeT++'s result files are read with {_TOOL}, which is not on the PATH; "
                "source OMNeT++'s setenv before you start Python"
            )
        command = [_TOOL, "export", "-F", "CSV-R", "-x", "precision=15", "-o", "-", *options]
        done = subprocess.run([*command, *files], cwd=folder, capture_output=True, check=False)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise ScenarioError(f"{_TOOL} cannot read the results in {folder}: {said}")
        if not done.stdout.startswith(b"run,"):
            return None
        return self._pandas.read_csv(
            io.BytesIO(done.stdout), dtype=str, na_filter=False, encoding_errors="replace"
        )

    def _with_keys(self, number: int, folder: Path, records: Any, kind: str) -> Any:
        """Each result, with its node and what episodes.csv says of that and of the episode."""
        lives = self._lives[number]
        is_item = records["type"] == kind
        items = records[is_item].copy()
        # Our own results name their node in an attribute, whose record follows the result's.
        named = records[(records["type"] == "attr") & (records["attrname"] == "node")]
        stated = dict(zip(is_item.cumsum()[named.index], named["attrvalue"], strict=True))
        nodes = {*lives["node"], *self._measured.get(number, ())}
        by_module = _nodes_of(folder, set(items["module"]), nodes)
        items["node"] = [
            stated[count] if count in stated and name.startswith("gym:") else by_module[module]
            for count, (module, name) in enumerate(
                zip(items["module"], items["name"], strict=True), 1
            )
        ]
        team = "+".join(sorted(set(lives[lives["agent"].isin(self._team)]["policy"])))
        policies = dict(zip(lives["node"], lives["policy"], strict=True))
        items["policy"] = [policies.get(node, team) for node in items["node"]]
        first = lives.iloc[0]
        return items.assign(episode=number, **{key: first.get(key, "") for key in _OF_EPISODE})


def _quote(pattern: str) -> str:
    return '"' + pattern.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _nodes_of(folder: Path, modules: Iterable[str], nodes: Collection[str]) -> Mapping[str, str]:
    """The node of the innermost host around each module, or "" if there is none."""
    hosts = None
    if (folder / _HOSTS).exists():
        lines = (folder / _HOSTS).read_text(encoding="utf-8", errors="replace").splitlines()
        hosts = dict(line.partition("\t")[::2] for line in lines)

    def node_of(path: str) -> str:
        parent, _, name = path.rpartition(".")
        if hosts is None:  # It crashed, or an earlier release wrote it. Then names must do.
            found = next((id_ for id_ in (path.partition(".")[2], name) if id_ in nodes), "")
        else:
            found = hosts.get(path, "")
        return found or (node_of(parent) if parent else "")

    return {module: node_of(module) for module in modules}


def _scalar_values(items: Any) -> Any:
    return items.assign(value=[float(text or "nan") for text in items["value"]])


def _vector_samples(items: Any) -> Any:
    times, values = (
        [np.array(text.split(), dtype=float) for text in items[column]]
        for column in ("vectime", "vecvalue")
    )
    rows = items[_KEYS].loc[items.index.repeat([len(own) for own in times])]
    return rows.assign(sim_time=np.concatenate(times), value=np.concatenate(values))
