"""The one way to replace files and folders: the new is whole, and on disk, before the old goes."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

_DRAFT, _OLD = ".draft-", ".old-"


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write names no file by itself."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with naming(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Like `remove`, but a kill cannot leave half a folder under its proper name."""
    if os.path.lexists(path):
        remove(path.rename(_hidden(path.parent, _OLD)))


def write_file(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    with replacing(path) as draft:
        draft.write_bytes(data)
        with contextlib.suppress(OSError):  # It keeps the permissions that its user gave it.
            shutil.copymode(path, draft)


@contextlib.contextmanager
def replacing(place: Path) -> Iterator[Path]:
    """Gives a path at which to make a file, a link or a folder. That then takes the place whole."""
    with _drafting(place.parent, stands_for=place) as draft:
        yield draft
        _sync_all(draft)
        if _is_folder(draft) or _is_folder(place):
            _swap({place: draft})
        else:
            draft.replace(place)


@contextlib.contextmanager
def replacing_in(folder: Path, outdated: Iterable[Path] = ()) -> Iterator[Path]:
    """Gives an empty folder to fill. All of its entries then move into `folder`, or none does.

    With that, the entries of `folder` that are `outdated` go. All others stay.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with _drafting(folder, stands_for=folder) as draft:
        draft.mkdir()
        yield draft
        _sync_all(draft)
        _swap(dict.fromkeys(outdated) | {folder / new.name: new for new in sorted(draft.iterdir())})


def find_current(folder: Path, name: str) -> list[Path]:
    """At any depth, but not in hidden folders: those hold drafts, and what has been replaced."""
    found = folder.rglob(name)
    return [p for p in found if not any(part[0] == "." for part in p.relative_to(folder).parts)]


def is_left_over(name: str) -> bool:
    """Whether a kill has left this entry behind, in the middle of a replacement."""
    return bool(re.fullmatch(r"\.(draft|old)-[0-9a-f]{12}", name))


def remove_left_overs(folder: Path) -> None:
    """Only for whoever holds the folder's lock, since another's draft looks the same."""
    for path in folder.glob(".*"):
        if is_left_over(path.name):
            remove(path)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _hidden(folder: Path, prefix: str) -> Path:
    """A name of its own, so that two writers do not meet."""
    return folder / f"{prefix}{secrets.token_hex(6)}"


@contextlib.contextmanager
def _drafting(folder: Path, *, stands_for: Path) -> Iterator[Path]:
    """An error names the file that the user knows, and not its draft."""
    draft = _hidden(folder, _DRAFT)
    try:
        with naming(draft):
            yield draft
    except OSError as error:
        error.filename = str(error.filename).replace(str(draft), str(stands_for))
        raise
    finally:
        with contextlib.suppress(OSError):
            remove(draft)


def _sync_all(draft: Path) -> None:
    for path in [*draft.rglob("*"), draft] if _is_folder(draft) else [draft]:
        if not path.is_symlink():
            sync(path)


def _swap(drafts: Mapping[Path, Path | None]) -> None:
    """All old entries step aside before a new one comes, so that not even a kill mixes them."""
    aside = {place: _hidden(place.parent, _OLD) for place in drafts if os.path.lexists(place)}
    moves = [*aside.items(), *((draft, place) for place, draft in drafts.items() if draft)]
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if not os.path.lexists(source) and os.path.lexists(target):
                target.rename(source)
        raise
    for old in aside.values():
        with contextlib.suppress(OSError):  # On NFS, a reader keeps a folder from going.
            remove(old)
