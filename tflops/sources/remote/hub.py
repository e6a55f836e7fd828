"""The Hugging Face hub. Its own file system is synchronous, so it only lists."""

from huggingface_hub import hf_hub_url, parse_hf_uri
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from tflops.errors import TflopsError
from tflops.reading.data import Bytes
from tflops.sources.files import IS_A_FOLDER
from tflops.sources.remote.driver import Driver
from tflops.sources.remote.pages import RemotePages
from tflops.sources.remote.web import Web


class Hub:
    def open(self, url: str, first_bytes: int) -> RemotePages | Bytes:
        try:
            place = parse_hf_uri("hf" + url[2:])
        except ValueError:
            raise TflopsError("a file on the hub is written hf://OWNER/REPO/PATH") from None
        if not place.path_in_repo:
            raise TflopsError(IS_A_FOLDER)
        if place.type == "bucket":
            return Driver(url).open(url, first_bytes)
        address = hf_hub_url(
            place.id, place.path_in_repo, repo_type=place.type, revision=place.revision
        )
        return Web(build_hf_headers()).open(address, first_bytes)

    def is_folder(self, url: str) -> bool:
        return Driver(url).is_folder(url)

    def files(self, folder: str, depth: int | None) -> list[str]:
        return Driver(folder).files(folder, depth)
