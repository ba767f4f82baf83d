"""Which files of a folder are a report's own. A user's files may lie among them."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from cosimbridge.errors import UsageError
from cosimbridge.files import replacing_in
from cosimbridge.store.migrate import is_unlisted_report

REPORT, PAGE = "report", "report.html"
#: It names the files, and says which results they show.
_LIST = ".report.json"


def _read_list(folder: Path) -> tuple[list[str], str, bool]:
    """The files, what they show, and whether figures of ours may be missing from them."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        found = json.loads((folder / _LIST).read_bytes())
        names = [name for name in os.listdir(folder) if name in (_LIST, *found["files"])]
        return names, found["results"], found["incomplete"]
    unlisted = is_unlisted_report(folder / PAGE)
    return [PAGE] * unlisted, "", unlisted


def own_files(folder: Path) -> list[Path]:
    """For the report in a run's own folder, where figures that no list names count as ours."""
    names, _, incomplete = _read_list(folder)
    unlisted = [*folder.glob("*.png"), *folder.glob("*.pdf")] if incomplete else []
    return list(dict.fromkeys([*(folder / name for name in names), *unlisted]))


def check_folder(folder: Path) -> None:
    """Refuses what can be refused before any figure is drawn."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; a report needs a folder")
    _check_free(folder / PAGE, _read_list(folder)[0])


def _check_free(path: Path, own: list[str]) -> None:
    if os.path.lexists(path) and path.name not in own:
        raise UsageError(
            f"{path} is not from a report of cosimbridge; move it, or choose another --out"
        )


@contextlib.contextmanager
def replacing_report(folder: Path, results: str) -> Iterator[Path]:
    """Gives a folder to write a report into. `results` is a checksum of what it shows.

    Earlier figures of the same results stay, such as those in another format. Others go.
    """
    check_folder(folder)
    own, before, incomplete = _read_list(folder)
    kept = own if results == before else []
    with replacing_in(folder, [folder / name for name in own if name not in kept]) as draft:
        yield draft
        for name in () if incomplete else os.listdir(draft):
            _check_free(folder / name, own)
        files = sorted({*kept, *os.listdir(draft)} - {_LIST})
        listing = {"files": files, "results": results, "incomplete": incomplete}
        (draft / _LIST).write_text(json.dumps(listing, indent=2))
