"""The one way to replace files."""

import errno
import itertools
from pathlib import Path

import pytest

from cosimbridge.files import replacing, replacing_in


def content(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_text() for p in folder.rglob("*")}


def test_an_error_names_the_file_and_leaves_the_old_one(tmp_path):
    (path := tmp_path / "a").write_text("old")
    with pytest.raises(OSError) as error, replacing(path) as draft:
        draft.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (error.value.filename, content(tmp_path)) == (str(path), {"a": "old"})


def test_several_entries_are_replaced_all_or_none(tmp_path, monkeypatch):
    (tmp_path / "folder").mkdir()
    for name in ("file", "folder/inner", "outdated", "mine"):
        (tmp_path / name).write_text("old")
    before, rename = content(tmp_path), Path.rename

    def interrupted(source, target):
        rename(source, target)
        if next(moves) == fails_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    for fails_after in itertools.count():  # noqa: B007
        moves = itertools.count()
        try:
            with replacing_in(tmp_path, [tmp_path / "outdated"]) as draft:
                (draft / "folder").mkdir()
                (draft / "file").write_text("new")
            break
        except KeyboardInterrupt:
            assert content(tmp_path) == before
    assert fails_after == 5
    assert content(tmp_path) == {"file": "new", "folder": False, "mine": "old"}
