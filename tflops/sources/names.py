"""What a file's name suggests. Its bytes decide what it is, and its name only where to look."""

import re

from tflops.base.urls import SEPARATOR


def _suffixes(listed: str) -> tuple[str, ...]:
    return tuple(f".{each}" for each in listed.split())


_MODELS = _suffixes("tflite lite tfl litert litertlm task")
_C_SOURCES = _suffixes("c cc cpp cxx h hh hpp inc ino")
_ARCHIVES = _suffixes("zip apk aab aar apks xapk ipa jar whl tar tgz tbz2 txz gz xz bz2")
_FIRMWARE = _suffixes("bin img fw elf axf out o a so dylib dll exe uf2 hex ihex srec s19 s37 mot")
_DOCUMENTS = _suffixes("md markdown mdx rst adoc asciidoc org tex rtf pdf ipynb qmd rmd html htm")
_DOCUMENT_NAME = re.compile(r"(readme|changelog|changes|news|notes|metadata|pkg-info)(\.txt)?")
_NOTES = _suffixes("txt text log patch diff")


def _leaf(name: str) -> str:
    """Compression does not change what a file is."""
    leaf = name.replace(SEPARATOR, "/").replace("\\", "/").rpartition("/")[2].lower()
    return leaf.removesuffix(".gz").removesuffix(".xz").removesuffix(".bz2")


def named_like_a_model(name: str) -> bool:
    # macOS keeps a file's attributes in a twin whose name starts with "._".
    return (leaf := _leaf(name)).endswith(_MODELS) and not leaf.startswith("._")


def named_like_c(name: str) -> bool:
    return _leaf(name).endswith(_C_SOURCES)


def named_like_firmware(name: str) -> bool:
    return (leaf := _leaf(name)).endswith(_FIRMWARE) or ".so." in leaf


def named_like_a_document(name: str) -> bool:
    return (leaf := _leaf(name)).endswith(_DOCUMENTS) or bool(_DOCUMENT_NAME.fullmatch(leaf))


def named_like_notes(name: str) -> bool:
    """Plain text, which may be a whole array that was saved so, or only quote one."""
    return _leaf(name).endswith(_NOTES)


def has_no_extension(name: str) -> bool:
    return "." not in _leaf(name)


def may_hold_a_model(name: str) -> bool:
    return named_like_a_model(name) or name.lower().endswith(_ARCHIVES + _C_SOURCES)
