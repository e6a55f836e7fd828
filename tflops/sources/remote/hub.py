"""The store for `hf://` URLs, on the Hugging Face hub.

The hub's own file system makes one request at a time, so it is used only to list folders and to
read buckets. Other files are read over HTTP, where many ranges can be fetched at once.
"""

import re

from huggingface_hub import hf_hub_url, is_offline_mode, parse_hf_uri
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from tflops.base.errors import TflopsError
from tflops.reading.data import Bytes
from tflops.sources.files import IS_A_FOLDER
from tflops.sources.remote.driver import Driver
from tflops.sources.remote.pages import RemotePages
from tflops.sources.remote.web import Web


class Hub:
    def __init__(self) -> None:
        if is_offline_mode():
            raise TflopsError("HF_HUB_OFFLINE is set, so the hub is not asked; give a local path")

    def open(self, url: str, first_bytes: int) -> RemotePages | Bytes:
        try:
            file = parse_hf_uri(_without_models_prefix(url))
        except ValueError:
            raise TflopsError("a file on the hub is written hf://OWNER/REPO/PATH") from None
        if not file.path_in_repo:
            raise TflopsError(IS_A_FOLDER)
        if file.type == "bucket":
            return Driver(url).open(url, first_bytes)
        address = hf_hub_url(
            file.id, file.path_in_repo, repo_type=file.type, revision=file.revision
        )
        return Web(build_hf_headers(), redirects=1).open(address, first_bytes)

    def is_folder(self, url: str) -> bool:
        return Driver(_without_models_prefix(url)).is_folder(url)

    def files(self, folder: str, depth: int | None) -> list[str]:
        return Driver(_without_models_prefix(folder)).files(folder, depth)


def _without_models_prefix(url: str) -> str:
    """Return the URL as the hub's library lists it, without `models/`."""
    return re.sub(r"^(?i:hf)://(models/)?", "hf://", url)
