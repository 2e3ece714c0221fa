"""Files from Hugging Face."""

from __future__ import annotations

import json
from pathlib import Path

from ynncore.errors import FormatError


def download(repository: str, file: str) -> Path:
    """The file in Hugging Face's own cache. The first call fetches it, with a progress bar."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # the client also lets through the errors of its transports
        reason = next(iter(str(error).splitlines()), type(error).__name__).rstrip(".")
        raise FormatError(
            f"cannot download '{file}' of {repository} from huggingface.co, and there is no copy in its "
            f"cache. Check the connection and HF_HUB_OFFLINE. ({reason}.)"
        ) from None


def imagenet_classes() -> list[str]:
    """The names of the 1,000 classes of the pretrained classifiers, in order. It downloads 70 kB."""
    names = json.loads(download("microsoft/resnet-50", "config.json").read_bytes())["id2label"]
    return [names[str(index)] for index in range(len(names))]
