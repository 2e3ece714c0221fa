"""Files from Hugging Face."""

from __future__ import annotations

import json
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ynncore.errors import FormatError
from ynnviz.views.progress import Report, progress_bar

_REVISIONS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    "timm/mobilenetv2_100.ra_in1k": "5afa12513b048c79b9147a5d210e9bdc50035481",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
"""The commits that the zoo is tested with. Any other repository gives its main branch."""
_ANSWER_SECONDS = 15
_MB = 1_000_000


def download(repository: str, file: str) -> Path:
    """The file in Hugging Face's own cache. The first call fetches it, with a progress bar."""
    path = download_if_present(repository, file)
    if path is None:
        raise FormatError(f"cannot download '{file}' of {repository}: the repository has no such file.")
    return path


def download_if_present(repository: str, file: str, ask_hub: bool = True) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError, RepositoryNotFoundError

    revision = _REVISIONS.get(repository)
    try:
        if isinstance(cached := hub.try_to_load_from_cache(repository, file, revision=revision), str):
            return Path(cached)
        if not ask_hub:
            return None
        _require_usable(Path(hub.constants.HF_HUB_CACHE))
        # A download retries a silent hub for minutes, and this question is asked only once.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, revision=revision), timeout=_ANSWER_SECONDS)
        with progress_bar(f"Downloading {Path(file).name}", "MB") as report:
            return Path(hub.hf_hub_download(repository, file, revision=revision, tqdm_class=_bar_for(report)))
    except FormatError:
        raise
    except Exception as error:  # the client also lets through the errors of its transports
        if isinstance(error, EntryNotFoundError) and not isinstance(error, FileNotFoundError):
            return None
        if isinstance(error, HFValidationError | RepositoryNotFoundError):
            remedy = "Check the name, and log in with `hf auth login` if the model is gated."
        else:
            remedy = "Check the connection and HF_HUB_OFFLINE."
        reason = next(iter(str(error).splitlines()), type(error).__name__).rstrip(".")
        raise FormatError(
            f"cannot download '{file}' of {repository} from huggingface.co, and there is no copy in its "
            f"cache. {remedy} ({reason}.)"
        ) from None


def _bar_for(report: Report) -> Any:
    """The client's own bars would stay in a saved notebook, as widgets that no longer work."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        n: float

        def __init__(self, total: int | None = None, initial: int = 0, **_: object) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            before, self.n = self.n, self.n + (n or 0)
            if self.total and self.n // _MB > before // _MB:
                report(int(self.n // _MB), int(self.total // _MB))

    return Bar


def _require_usable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FormatError(
            f"cannot write to Hugging Face's cache folder '{folder}' ({error.strerror}). "
            "Set HF_HOME or HF_HUB_CACHE to a folder that you can write to."
        ) from None


def imagenet_classes() -> list[str]:
    """The names of the 1,000 classes of the pretrained classifiers, in order. It downloads 70 kB."""
    names = json.loads(download("microsoft/resnet-50", "config.json").read_bytes())["id2label"]
    return [names[str(index)] for index in range(len(names))]
