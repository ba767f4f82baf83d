"""The frameworks that OMNeT++ projects build on, and where they are installed."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cosimbridge.errors import ScenarioError, suggest
from cosimbridge.launch.projects import binaries, ned


@dataclass(frozen=True)
class Framework:
    """What is known of a framework before it is found."""

    #: As the key `frameworks` names it.
    name: str
    title: str
    #: The NED package of its modules.
    package: str
    #: A file that only its own folder has.
    marker: str
    #: The file with its version, and a pattern for the numbers there.
    version: tuple[str, str]
    guide: str
    needs: tuple[str, ...] = ()

    @property
    def variable(self) -> str:
        return f"{self.name.upper()}_ROOT"

    def is_at(self, folder: Path) -> bool:
        return os.path.isfile(folder / self.marker)


_INET_H, _VEINS_H = "src/inet/common/INETDefs.h", "src/veins/veins.h"
_VEINS_INET_H = "src/veins_inet/veins_inet.h"
_VEINS_VERSION = r"#define \w+_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)"
#: Each comes after those that it needs.
FRAMEWORKS = {
    framework.name: framework
    for framework in (
        Framework(
            "inet", "INET", "inet", _INET_H,
            (_INET_H, r"#define INET_(?:VERSION|PATCH_LEVEL) +0x(\w\w)(\w\w)?"),
            "https://inet.omnetpp.org/Installation.html",
        ),
        Framework(
            "veins", "Veins", "org.car2x.veins", _VEINS_H, (_VEINS_H, _VEINS_VERSION),
            "https://veins.car2x.org/tutorial/",
        ),
        Framework(
            "veins_inet", "veins_inet", "org.car2x.veins.subprojects.veins_inet", _VEINS_INET_H,
            (_VEINS_INET_H, _VEINS_VERSION), "https://veins.car2x.org/tutorial/", ("inet", "veins"),
        ),
        Framework(
            "simu5g", "Simu5G", "simu5g", "bin/simu5g", ("Version", r"(\d+(?:\.\d+)+)"),
            "https://simu5g.org/", ("inet",),
        ),
    )
}  # fmt: skip


@dataclass(frozen=True)
class Installed:
    """The folder of a framework, or of any other project that a model builds on."""

    root: Path
    framework: Framework | None = None

    @classmethod
    def at(cls, root: Path) -> "Installed":
        return cls(root.resolve(), next((f for f in FRAMEWORKS.values() if f.is_at(root)), None))

    @property
    def name(self) -> str:
        return self.framework.name if self.framework else self.root.name

    @property
    def libraries(self) -> list[Path]:
        return binaries.libraries_in(self.root / "src") or binaries.libraries_in(self.root)

    @property
    def version(self) -> str:
        file, pattern = self.framework.version if self.framework else ("Version", r"(\d\S*)")
        with contextlib.suppress(OSError):
            text = (self.root / file).read_text(errors="replace")
            parts = [part for found in re.finditer(pattern, text) for part in found.groups("")]
            # INET writes its numbers in hexadecimal.
            return ".".join(str(int(p, 16)) if "0x" in pattern else p for p in parts if p)
        return ""

    def __str__(self) -> str:
        title = self.framework.title if self.framework else self.name
        return f"{f'{title} {self.version}'.strip()} in {self.root}"

    def ned_folders(self, names: Iterable[str]) -> list[Path]:
        """Its sources, and its other NED folders, such as examples, if they have one of `names`."""
        folders = ned.listed_folders(self.root)
        if not self.framework:
            return folders
        own, names = self.framework.package, list(names)
        return [
            folder
            for folder in folders
            if folder.is_relative_to(self.root / "src")
            or ((package := ned.root_package(folder)) != own
                and any(ned.is_in(name, package) for name in names))
        ]  # fmt: skip


def named_by(names: Iterable[str]) -> set[str]:
    """The frameworks that have these NED types."""
    inner_first = sorted(FRAMEWORKS.values(), key=lambda each: -len(each.package))
    owners = (
        next((f.name for f in inner_first if name.startswith(f"{f.package}.")), "")
        for name in names
    )
    return set(owners) - {""}


def around(path: Path) -> Installed | None:
    """The framework whose folder holds this path."""
    path = path.resolve()
    return next((at for p in (path, *path.parents) if (at := Installed.at(p)).framework), None)


def locate(framework: Framework, project: Path, hints: Sequence[Path] = ()) -> Installed | None:
    """`hints` are paths that the project itself names or links, so they count most."""
    for path in hints:
        if (found := around(path)) and found.framework == framework:
            return found
    above = [folder for folder in (project, *project.parents) if framework.is_at(folder)]
    if above:
        return Installed.at(above[0])
    if given := os.environ.get(framework.variable):
        if not framework.is_at(Path(given)):
            raise ScenarioError(
                f"{framework.variable} is {given}, but that folder has no {framework.marker}; "
                f"set it to the top folder of {framework.title}"
            )
        return Installed.at(Path(given))
    if framework.name == "veins_inet" and (veins := locate(FRAMEWORKS["veins"], project, hints)):
        inside = Installed.at(veins.root / "subprojects" / "veins_inet")
        if inside.framework:
            return inside
    beside = sorted(set(_beside(project, framework)), key=str)
    built = [each for each in beside if each.libraries] or beside[:1]
    if len(built) > 1:
        raise ScenarioError(
            f"the project may mean {' or '.join(map(str, built))}; "
            f"set {framework.variable} to one of them"
        )
    return built[0] if built else None


def _beside(project: Path, framework: Framework) -> Iterator[Installed]:
    """The IDE keeps the projects of a workspace side by side."""
    with contextlib.suppress(OSError):
        for folder in project.parent.iterdir():
            if folder.name.lower().startswith(framework.name) and framework.is_at(folder):
                yield Installed.at(folder)


def gather(wanted: Iterable[str], project: Path, hints: Sequence[Path]) -> list[Installed]:
    """The frameworks with these names or folders, and all that they need, in the order of loading.

    Raises ScenarioError for one that is missing or not built.
    """
    found: dict[str, Installed] = {}
    waiting, hints = [], list(hints)
    for word in wanted:
        if word.lower() in FRAMEWORKS:
            waiting.append(word.lower())
        elif (folder := Path(word)).is_dir():
            waiting.append((given := Installed.at(folder)).name)
            found[given.name] = given
        else:
            raise ScenarioError(
                f"frameworks in [simulator]: {folder.name} is not a framework that we know, "
                f"and there is no folder {folder}; {suggest(folder.name, FRAMEWORKS)}"
            )
    others = [name for name in found if name not in FRAMEWORKS]
    # From the top down, since a library tells which copy of the ones below it is meant.
    for name in (*others, *reversed(FRAMEWORKS)):
        if name not in waiting:
            continue
        if name not in found:
            found[name] = _require(FRAMEWORKS[name], project, hints)
        each = found[name]
        if each.framework and not each.libraries:
            raise ScenarioError(
                f"{each} has no library of a release build; run `make MODE=release` there"
            )
        links = [p for lib in each.libraries for p in binaries.linked(lib).values() if p]
        hints[:0] = links
        waiting += [*(each.framework.needs if each.framework else ()), *holding(links)]
    return [found[name] for name in (*FRAMEWORKS, *others) if name in found]


def holding(paths: Iterable[Path]) -> set[str]:
    """The frameworks whose folders hold these files."""
    return {found.name for path in paths if (found := around(path))}


def _require(framework: Framework, project: Path, hints: Sequence[Path]) -> Installed:
    if found := locate(framework, project, hints):
        return found
    raise ScenarioError(
        f"the model needs {framework.title}, which was not found; set {framework.variable} to its "
        f"folder, or name that folder as frameworks in [simulator]. See also {framework.guide}"
    )
