"""A model's address as its parts, so that any two spellings of it compare equal."""

import os
import posixpath
from contextlib import suppress
from itertools import takewhile

from tflops.base.urls import SEPARATOR, is_url, without_secrets

Key = tuple[str, ...]  # folders, a file, and then each member in it, with its separator


def key_of(address: str) -> Key:
    """Split an address into its parts.

    Either slash separates folders, so that a scan from one system serves on another. A backslash
    stays only if it is part of a real file's name.
    """
    path, *inner = in_this_locale(without_secrets(address)).split(SEPARATOR)
    inner = [member.replace("\\", "/") for member in inner]
    if "\\" in path and (os.sep == "\\" or not os.path.lexists(path)):
        path = path.replace("\\", "/")
    parts = [part for part in posixpath.normpath(path).rstrip("/").split("/") if part != "."]
    return (*parts, *(SEPARATOR + member for member in inner))


def in_this_locale(address: str) -> str:
    """An address as this process sees it. Letters that its locale lacks are UTF-8 on disk."""
    if address.isascii() or is_url(address):
        return address
    path, mark, member = address.partition(SEPARATOR)
    try:
        path = os.fsdecode(os.fsencode(path))  # it may have been saved in another locale
    except UnicodeEncodeError:
        with suppress(UnicodeEncodeError):  # half of a surrogate pair, which names no file
            path = os.fsdecode(path.encode("utf-8", "surrogateescape"))
    return path + mark + member


def absolute_key(address: str) -> Key:
    is_absolute = is_url(address) or os.path.isabs(address)
    return key_of(address if is_absolute else os.path.join(os.getcwd(), address))


def address_of(key: Key) -> str:
    return "/".join(key).replace(f"/{SEPARATOR}", SEPARATOR).replace(":/", "://", is_hosted(key))


def is_hosted(key: Key) -> bool:
    return bool(key) and key[0].endswith(":") and len(key[0]) > len("C:")


def file_of(key: Key) -> Key:
    return tuple(takewhile(lambda part: not part.startswith(SEPARATOR), key))


def is_below(key: Key, folder: Key) -> bool:
    return key[: len(folder)] == folder


def are_nested(a: Key, b: Key) -> bool:
    return is_below(a, b) or is_below(b, a)


def spelt_like(given: str, address: str) -> str:
    """An absolute address, relative to the working folder if the one that the user gave is."""
    return address if os.path.isabs(given) else relative(address)


def relative(address: str, folder: str = os.curdir) -> str:
    if is_url(address):
        return address
    path, mark, member = address.partition(SEPARATOR)
    return os.path.relpath(path, folder).replace(os.sep, "/") + mark + member
