"""Downloads the published models that the tests use: `python -m tests.fetch_models`.

They go to `.models`, or to the folder that `YNNVIZ_TEST_MODELS` names. Files that are there already are
only checked.
"""

import hashlib
import os
import sys
import tomllib
from pathlib import Path
from urllib.request import urlopen

SOURCES = Path(__file__).with_name("published_models.toml")
_PATIENCE_S = 60


def models_folder():
    return Path(os.environ.get("YNNVIZ_TEST_MODELS") or Path(__file__).parents[1] / ".models")


def pinned_files():
    """The name, the address and the checksum of each."""
    for repository, source in tomllib.loads(SOURCES.read_text(encoding="utf-8")).items():
        for name, path, checksum in source["files"]:
            yield name, f"https://github.com/{repository}/raw/{source['commit']}/{path}", checksum


def fetch(destination, address, checksum):
    """Only contents that have the checksum are written."""
    if destination.exists() and hashlib.sha256(destination.read_bytes()).hexdigest() == checksum:
        return
    print(f"Fetching {address}")
    with urlopen(address, timeout=_PATIENCE_S) as response:
        contents = response.read()
    if (found := hashlib.sha256(contents).hexdigest()) != checksum:
        raise ValueError(f"its SHA-256 is {found}, not {checksum}")
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_bytes(contents)


def main():
    for name, address, checksum in pinned_files():
        try:
            fetch(models_folder() / name, address, checksum)
        except (OSError, ValueError) as error:
            sys.exit(f"Cannot fetch {name} from {address}: {error}")
    print(f"The published models are in {models_folder()}")


if __name__ == "__main__":
    main()
