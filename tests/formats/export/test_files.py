import os

import pytest

from ynncore.errors import FormatError
from ynnviz.formats.files import write_file


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.onnx"
    write_file(path, b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(FormatError, match=r"model\.onnx.*No space left"):
        write_file(path, b"new")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_links_and_permissions_are_kept(tmp_path):
    target, link, plain, fresh = (tmp_path / name for name in ("target", "link", "plain", "fresh"))
    target.touch(0o600)
    link.symlink_to(target)
    write_file(link, b"new")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, b"new", 0o600)
    plain.touch()
    write_file(fresh, b"")
    assert fresh.stat().st_mode == plain.stat().st_mode


def test_the_home_folder_expands(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_file("~/a", b"data")
    assert (tmp_path / "a").read_bytes() == b"data"


@pytest.mark.parametrize("name", ["missing/a", ".", "a\0"])
def test_bad_paths_are_refused(tmp_path, name):
    with pytest.raises(FormatError, match="cannot write"):
        write_file(tmp_path / name, b"data")
    assert not list(tmp_path.iterdir())
