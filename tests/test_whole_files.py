"""The one atomic write."""

import os
from pathlib import Path

import pytest

from unlearnlab._files import PARTIAL, drafted, write_whole


@pytest.mark.parametrize("folder", [False, True])
def test_a_failed_write_leaves_what_was_there_and_no_draft(tmp_path, folder):
    write_whole(tmp_path / "kept", b"old")
    with pytest.raises(OSError, match="full"), drafted(tmp_path / "kept") as draft:
        assert PARTIAL.sub("", draft.name) == "kept" != draft.name
        write_whole(draft / "inner" if folder else draft, b"new")
        raise OSError("full")
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"kept": b"old"}


def test_a_durable_folder_is_synced_before_it_is_named_and_its_name_after(tmp_path, monkeypatch):
    target, synced, fsync = tmp_path / "new" / "model", [], os.fsync

    def watched(descriptor):
        synced.append((os.fstat(descriptor).st_ino, target.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    with drafted(target, durable=True) as draft:
        write_whole(draft / "weights", b"1")
    expected = [(tmp_path, False), (target / "weights", False), (target, False), (target.parent, True)]
    assert synced == [(Path.stat(path).st_ino, named) for path, named in expected]
    assert (target / "weights").read_bytes() == b"1"
