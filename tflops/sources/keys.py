"""Split a model's address into a key, so that two ways to write it compare equal.

An address is a path or a URL, followed by `::member` for each container that the model is in. For
example, `./app/../app/a.apk::assets/m.tflite` has the key `("app", "a.apk", "::assets/m.tflite")`.
A folder's key is a prefix of the keys of all that is in it.
"""

import os
import posixpath
from contextlib import suppress
from itertools import takewhile

from tflops.base.urls import SEPARATOR, is_url, without_secrets

Key = tuple[str, ...]  # folders, a file, and then each member in it, with its separator


def key_of(address: str) -> Key:
    """Split an address into its parts.

    Either slash separates folders, so that a scan from Windows also works on Linux. A backslash
    stays only if it is part of a real file's name.
    """
    path, *inner = in_this_locale(without_secrets(address)).split(SEPARATOR)
    inner = [member.replace("\\", "/") for member in inner]
    if "\\" in path and (os.sep == "\\" or not os.path.lexists(path)):
        path = path.replace("\\", "/")
    parts = [part for part in posixpath.normpath(path).rstrip("/").split("/") if part != "."]
    return (*parts, *(SEPARATOR + member for member in inner))


def in_this_locale(address: str) -> str:
    """Return an address with its path in this process's file system encoding.

    Letters that the locale cannot encode are taken to be UTF-8 on disk.
    """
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
    """Return the address that a key stands for. This is the inverse of `key_of`."""
    address = "/".join(key).replace(f"/{SEPARATOR}", SEPARATOR)
    return address.replace(":/", "://", 1) if is_hosted(key) else address


def is_hosted(key: Key) -> bool:
    """Whether a key is a URL's: it starts with a scheme, and not with a Windows drive."""
    return bool(key) and key[0].endswith(":") and len(key[0]) > len("C:")


def file_of(key: Key) -> Key:
    """Return the key of the outermost file, without any members."""
    return tuple(takewhile(lambda part: not part.startswith(SEPARATOR), key))


def is_below(key: Key, folder: Key) -> bool:
    """Whether a key is the folder's own, or that of something in it."""
    return key[: len(folder)] == folder


def are_nested(a: Key, b: Key) -> bool:
    return is_below(a, b) or is_below(b, a)


def relative_unless_absolute(given: str, address: str) -> str:
    """Return `address` relative to the working folder, unless `given` is an absolute path.

    `given` is a path that the user typed. Output then names files in the same way.
    """
    return address if os.path.isabs(given) else relative(address)


def relative(address: str, folder: str = os.curdir) -> str:
    """Return an address relative to a folder, with forward slashes. A URL stays as it is."""
    if is_url(address):
        return address
    path, mark, member = address.partition(SEPARATOR)
    return os.path.relpath(path, folder).replace(os.sep, "/") + mark + member
