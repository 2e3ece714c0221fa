import hashlib
import re

import pytest

from tests.fetch_models import fetch, pinned_files

CHECKSUM = hashlib.sha256(b"weights").hexdigest()


def test_a_missing_or_damaged_file_is_fetched_and_a_good_one_is_not(tmp_path):
    source, destination = tmp_path / "source", tmp_path / "models" / "samples" / "model"
    source.write_bytes(b"weights")
    fetch(destination, source.as_uri(), CHECKSUM)
    destination.write_bytes(b"wei")
    fetch(destination, source.as_uri(), CHECKSUM)
    source.unlink()
    fetch(destination, source.as_uri(), CHECKSUM)
    assert destination.read_bytes() == b"weights"


def test_other_contents_are_refused_and_not_written(tmp_path):
    (tmp_path / "source").write_bytes(b"something else")
    with pytest.raises(ValueError, match=CHECKSUM):
        fetch(tmp_path / "model", (tmp_path / "source").as_uri(), CHECKSUM)
    assert not (tmp_path / "model").exists()


def test_every_model_is_pinned_to_a_commit_and_has_its_checksum(models):
    for name, address, checksum in pinned_files():
        assert re.search("/raw/[0-9a-f]{40}/", address)
        assert hashlib.sha256((models / name).read_bytes()).hexdigest() == checksum
