"""Open a path, a URL or bytes, and describe a model that is found in one.

A model inside a container is addressed as `file::member`, as in `app.apk::assets/net.tflite`.
"""

import os
from typing import NamedTuple

from tflops.base.errors import TflopsError, Unavailable, describe
from tflops.base.graph import LanguageBundle, Model
from tflops.base.urls import SEPARATOR, is_url, url_in, without_secrets
from tflops.reading.data import Bytes, InMemory
from tflops.reading.model import read_model
from tflops.reading.tensors import TensorDetail
from tflops.sources.files import STDIN, load

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


class Bundle(NamedTuple):
    """A `.litertlm` or `.task`, which ships as one model."""

    name: str
    size: int


class Member(NamedTuple):
    """A file, or a part of one, that has been found but not yet parsed.

    If its bytes could not be obtained, `content` is the error, which `data` raises. One bad member
    therefore does not stop the search for the others.
    """

    name: str
    content: Bytes | TflopsError
    weights_size: int | None = None  # if its weights are in another section of a `.litertlm`
    bundle: Bundle | None = None  # the outermost one that it is in
    is_linked: bool = False  # into a firmware image, so other bytes follow it
    language_bundle: LanguageBundle | None = None  # if it is a section of a `.litertlm` file

    @property
    def is_prefill_decode(self) -> bool:
        """Whether its name marks it as the main model of a language model's bundle."""
        return "prefill_decode" in self.name.rpartition(SEPARATOR)[2].lower()

    @property
    def data(self) -> Bytes:
        if isinstance(self.content, TflopsError):
            raise self.content
        return self.content

    def read(self, detail: TensorDetail = TensorDetail.SCALES, *, zeros: bool = False) -> Model:
        detail = TensorDetail.WEIGHTS if zeros else detail
        model = read_model(self.data, self.weights_size, detail, is_linked=self.is_linked)
        return model._replace(bundle=self.language_bundle)

    def sha256(self) -> str | None:
        """Return the SHA-256 in hex, or None for a large hosted model, which is not downloaded."""
        return None if self.data.is_remote else self.data.digest().hex()


def split_address(address: str, folder: str = "") -> tuple[str, str]:
    """Split `app.apk::assets/net.tflite` into the path and the member.

    If an existing file has `::` in its name, that name is taken as the path.
    """
    if url := url_in(address):
        return url.file, url.member.removeprefix(SEPARATOR)
    parts = address.split(SEPARATOR)
    for end in range(len(parts), 1, -1):
        if os.path.lexists(os.path.join(folder, path := SEPARATOR.join(parts[:end]))):
            return path, SEPARATOR.join(parts[end:])
    return parts[0], SEPARATOR.join(parts[1:])


def place_of(address: str) -> tuple[str, ...]:
    """Return a value that is equal for every way to write one model's address.

    A link to a folder is resolved. A link to a model is not, because it ships as a second file.
    """
    if is_url(address) or "\0" in address:
        return (address,)
    path, member = split_address(address)
    return os.path.realpath(os.path.dirname(path)), os.path.basename(path), member


def open_source(source: Source, folder: str = "") -> tuple[Member, str]:
    """Return the whole file of a source, and the full name of the member that it asks for.

    That name is empty if it asks for none. A relative path starts from `folder`.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        view = memoryview(source)
        flat = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        return Member("<bytes>", InMemory(flat)), ""
    if not isinstance(source, str | os.PathLike):
        raise TflopsError(f"a model is a path or bytes, not {type(source).__name__}")
    path, inner = split_address(os.fspath(source), folder)
    name = "<stdin>" if path == STDIN else without_secrets(path)
    wanted = f"{name}{SEPARATOR}{inner}" if inner else ""
    try:
        return Member(name, _load(path, folder)), wanted
    except OSError as error:
        return Member(name, Unavailable(describe(error))), wanted
    except TflopsError as error:
        return Member(name, Unavailable(str(error))), wanted


def _load(path: str, folder: str) -> Bytes:
    if is_url(path):
        from tflops.sources import remote

        return remote.load(path)
    return load(path if path in (STDIN, "") else os.path.join(folder, path))
